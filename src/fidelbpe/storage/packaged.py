"""The data that ships with fidelbpe."""

import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)

# Where each folder is in a checkout, and in the package.
_EXAMPLES = {"configs": "configs", "data/sample": "sample"}


def folder(in_package: str, in_checkout: str) -> Path:
    """A wheel has the folder inside the package. An editable install leaves it where it is in the checkout."""
    package = Path(__file__).parent.parent
    installed_folder = package / in_package
    if installed_folder.is_dir():
        return installed_folder
    checkout = package.parent.parent  # There, the package is src/fidelbpe.
    return checkout / in_checkout


def example_at(location: str) -> str | None:
    """The package's copy of a path that the manual names, such as configs/crawl.yaml, if there is no such path here."""
    for in_checkout, in_package in _EXAMPLES.items():
        if Path(location).is_relative_to(in_checkout) and not os.path.lexists(location):
            copy = folder(in_package, in_checkout) / Path(location).relative_to(in_checkout)
            return str(copy) if copy.exists() else None
    return None


def or_example(location: str) -> str:
    copy = example_at(location)
    if copy:
        log.info("There is no %s here, so this run reads the one that comes with fidelbpe.", location)
    return copy or location
