"""Exports, the packed format, the model card and destinations."""
