"""Changing a tokenizer that exists, other people's or ours: appending tokens, or trimming it."""
