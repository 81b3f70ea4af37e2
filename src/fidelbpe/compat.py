"""The two classes of EthioBBPE, over `fidelbpe.train`. docs/ethiobbpe.md has the differences."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import fidelbpe
from fidelbpe.bpe import special_tokens
from fidelbpe.config.releasing import Compress
from fidelbpe.errors import InputError
from fidelbpe.storage import compression, manifests
from fidelbpe.storage.urls import join
from fidelbpe.tokenizer import forms, saving
from fidelbpe.tokenizer.forms.form import Export
from fidelbpe.tokenizer.forms.vocab_and_merges import VOCAB_FILE

__all__ = ["BBPEConfig", "EthioBBPETrainer"]
MODEL_DIR = "models"
_BEST_GZIP_LEVEL = 9


@dataclass
class BBPEConfig:
    vocab_size: int = 32_000
    min_frequency: int = 2
    special_tokens: list[str] = field(default_factory=lambda: list(special_tokens.DEFAULT))
    show_progress: bool = True
    use_checkpoint: bool = True
    save_compressed: bool = True
    data_dir: str = "data"
    model_name: str = "tokenizer"
    model_save_dir: str = MODEL_DIR


class EthioBBPETrainer:
    def __init__(self, config: BBPEConfig | None = None) -> None:
        self.config = config or BBPEConfig()
        self.tokenizer: fidelbpe.Tokenizer | None = None

    def train(self, files: str | Sequence[str] | None = None) -> fidelbpe.Tokenizer:
        config = self.config
        self.tokenizer = fidelbpe.train(
            files=files or config.data_dir,
            vocab_size=config.vocab_size,
            min_frequency=config.min_frequency,
            special_tokens=config.special_tokens,
        )
        return self.tokenizer

    def save(self, model_name: str | None = None) -> str:
        """Write the files to `model_save_dir/NAME`, and return that folder."""
        tokenizer = self._trained()
        compress = Compress(format="gzip" if self.config.save_compressed else "none")
        export = Export(backend=tokenizer.backend, roles=tokenizer.roles, compress=compress, is_ours=True)
        return copy_for_old_readers(
            forms.write_all(export).files,
            directory=os.fspath(self.config.model_save_dir),
            name=model_name or self.config.model_name,
        )

    def tokenize(self, text: str) -> list[str]:
        return self._trained().tokens(text)

    def encode(self, text: str) -> list[int]:
        return self._trained().encode(text)

    def decode(self, ids: Sequence[int]) -> str:
        return self._trained().decode(ids)

    def _trained(self) -> fidelbpe.Tokenizer:
        if self.tokenizer is None:
            raise InputError("There is no tokenizer yet. Call train() first.")
        return self.tokenizer


def copy_for_old_readers(files: Mapping[str, bytes], directory: str, name: str) -> str:
    """Write the files where EthioBBPE's users look for them, in a plain folder that each run replaces."""
    copies = dict(files)
    copies.pop(manifests.MANIFEST, None)  # With a manifest, the folder would count as a release and never be replaced.
    # With compression on, EthioBBPE's users expect a vocab.json.gz too.
    has_compressed_form = any(compression.split_suffix(filename).method for filename in files)
    if has_compressed_form and VOCAB_FILE in files:
        copies["vocab.json.gz"] = compression.compress(files[VOCAB_FILE], "gzip", level=_BEST_GZIP_LEVEL)
    folder = join(directory, name)
    saving.replace_in(folder, copies)
    return folder
