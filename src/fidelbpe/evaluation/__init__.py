"""Metrics, gates and the report."""
