"""A model's tensors under a new tokenizer: their rows, their calibration and the checks of the result."""
