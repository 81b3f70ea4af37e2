"""The data that ships with fidelbpe."""

from pathlib import Path


def folder(in_package: str, in_checkout: str) -> Path:
    """An editable install leaves it where it is in the checkout."""
    package = Path(__file__).parents[1]
    return package / in_package if (package / in_package).is_dir() else package.parents[1] / in_checkout
