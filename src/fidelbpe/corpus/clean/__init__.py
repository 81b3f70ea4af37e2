"""The cleaning rules, the filters and language detection."""
