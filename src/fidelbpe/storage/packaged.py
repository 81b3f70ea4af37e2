"""The data that ships with fidelbpe."""

from pathlib import Path


def folder(in_package: str, in_checkout: str) -> Path:
    """A wheel has the folder inside the package. An editable install leaves it where it is in the checkout."""
    package = Path(__file__).parent.parent
    installed_folder = package / in_package
    if installed_folder.is_dir():
        return installed_folder
    checkout = package.parent.parent  # There, the package is src/fidelbpe.
    return checkout / in_checkout
