"""The tokenizers that ship with fidelbpe. Once released, a name's ids never change."""

import os

from fidelbpe.storage import packaged

NAMES = ("amharic", "horn")


def resolved(model: str) -> str:
    """The folder of a ready-made name, unless a path of that name exists."""
    if model not in NAMES or os.path.exists(model):
        return model
    return str(packaged.folder("ready", "artifacts/ready") / model)
