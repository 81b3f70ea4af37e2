"""Appending tokens to a tokenizer, other people's or ours."""
