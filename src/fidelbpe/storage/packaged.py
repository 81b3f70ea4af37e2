"""The data that ships with fidelbpe."""

import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)

CONFIGS = "configs"
SAMPLE = "data/sample"
READY_MADE = "artifacts/ready"
# From each folder's place in a checkout to its name in a wheel's package.
_IN_A_WHEEL = {CONFIGS: "configs", SAMPLE: "sample", READY_MADE: "ready"}


def folder(in_checkout: str) -> Path:
    """A wheel has the folder inside the package. An editable install leaves it where it is in the checkout."""
    package = Path(__file__).parent.parent
    installed_folder = package / _IN_A_WHEEL[in_checkout]
    if installed_folder.is_dir():
        return installed_folder
    checkout = package.parent.parent  # There, the package is src/fidelbpe.
    return checkout / in_checkout


def or_example(location: str) -> str:
    """The location, or the package's copy if it is a path from the manual, such as configs/crawl.yaml."""
    path = Path(os.path.normpath(location))
    for examples in (CONFIGS, SAMPLE):
        if not path.is_relative_to(examples):
            continue
        # Whoever has a `configs` or a `data` of their own means that one, and must hear if a file is missing from it.
        top_folder = path.parts[0]
        copy = folder(examples) / path.relative_to(examples)
        if copy.exists() and not os.path.lexists(top_folder):
            log.info("There is no %s here, so this run reads the one that comes with fidelbpe.", location)
            return str(copy)
    return location
