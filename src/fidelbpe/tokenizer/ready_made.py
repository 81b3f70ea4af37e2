"""The tokenizers that ship with fidelbpe. Once released, a name's ids never change."""

import os

from fidelbpe.storage import packaged

NAMES = ("amharic", "horn")


def resolved(model: str) -> str:
    """The folder of a ready-made name, unless a path of that name exists. Any other model is returned as it is."""
    if model not in NAMES or os.path.exists(model):
        return model
    ready_folder = packaged.folder(in_package="ready", in_checkout="artifacts/ready")
    return str(ready_folder / model)
