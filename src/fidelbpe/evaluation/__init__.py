"""Measuring tokenizers on samples of text, and the gates that a candidate must pass."""
