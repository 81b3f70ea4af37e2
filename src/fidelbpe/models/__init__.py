"""Other people's tokenizers and weights."""
