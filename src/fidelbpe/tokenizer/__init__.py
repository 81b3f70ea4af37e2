"""`Tokenizer`, and the forms in which one is saved and loaded."""

from fidelbpe.tokenizer.tokenizer import Tokenizer

__all__ = ["Tokenizer"]
