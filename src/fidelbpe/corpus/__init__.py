"""Readers, normalization, duplicates and sampling."""
