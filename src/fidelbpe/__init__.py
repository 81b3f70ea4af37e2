"""Train and use byte-level BPE tokenizers, built first for Ge'ez-script languages."""

from fidelbpe.api import load, train
from fidelbpe.errors import FidelError, InputError
from fidelbpe.tokenizer import Tokenizer

__version__ = "0.2.0"
__all__ = ["FidelError", "InputError", "Tokenizer", "load", "train"]
