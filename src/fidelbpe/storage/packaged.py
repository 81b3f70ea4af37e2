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
    copy = _copy_of(location)
    # Whoever has a `configs` or a `data` of their own means that one, and must hear if a file is missing from it.
    if copy is None or os.path.lexists(_top_folder(location)):
        return location
    log.info("There is no %s here, so this run reads the one that comes with fidelbpe.", location)
    return str(copy)


def hint(missing_location: str) -> str:
    """What to add to the error, if the user may have meant the package's copy."""
    copy = _copy_of(missing_location)
    if copy is None:
        return ""
    top_folder = _top_folder(missing_location)
    return f" Since you have a `{top_folder}` of your own, name the one that comes with fidelbpe in full: {copy}"


def _copy_of(location: str) -> Path | None:
    path = Path(os.path.normpath(location))
    for examples in (CONFIGS, SAMPLE):
        if path.is_relative_to(examples):
            copy = folder(examples) / path.relative_to(examples)
            return copy if copy.exists() else None
    return None


def _top_folder(location: str) -> str:
    return Path(os.path.normpath(location)).parts[0]
