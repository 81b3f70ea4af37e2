"""A model's tensors: rows for new tokens, and their calibration."""
