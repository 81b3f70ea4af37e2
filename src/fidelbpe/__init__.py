"""Train and use byte-level BPE tokenizers, built first for Ge'ez-script languages."""

from fidelbpe.api import evaluate, load, prepare, train
from fidelbpe.errors import FidelError, InputError
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.version import __version__

__all__ = ["FidelError", "InputError", "Tokenizer", "__version__", "evaluate", "load", "prepare", "train"]
