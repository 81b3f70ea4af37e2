"""Releases: the catalog, the decision to publish, the destinations, rollback and gc."""
