"""Saving a tokenizer to a plain folder, which a later save may replace."""

from collections.abc import Mapping

from fidelbpe import storage
from fidelbpe.config.releasing import Compress
from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import credentials, manifests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.backends import JSON_FILE, Backend
from fidelbpe.tokenizer.forms.form import Export

_SAVED_LIST = ".fidelbpe.json"


def save(backend: Backend, roles: Mapping[str, str], chat_template: str | None, folder: str) -> None:
    """Write every form that can hold the tokenizer."""
    written = forms.write_all(Export(backend, roles, Compress(), is_ours=False, chat_template=chat_template))
    if written.broken:
        name, problem = next(iter(written.broken.items()))
        raise FidelError(f"Nothing was saved, because {name} would be broken: {problem}.")
    replace_in(credentials.parted(folder), written.files)


def replace_in(folder: str, files: Mapping[str, bytes]) -> None:
    """Write the files, and remove the forms of one that we saved there before, which could be loaded in their place."""
    if manifests.manifest(folder) or manifests.latest(folder):
        raise InputError(f"{folder} holds a release, which never changes. Save to another folder.")
    earlier = set((versioned.read_if_sound(join(folder, _SAVED_LIST)) or {}).get("files", ()))
    if JSON_FILE not in {*files, *earlier} and storage.kind(join(folder, JSON_FILE)):
        raise InputError(f"{folder} has a {JSON_FILE} that would be loaded in this one's place. Move it away.")
    for name, data in files.items():
        storage.write(join(folder, name), data)
    for name in earlier - set(files):
        if "/" not in name:  # The list may have been edited.
            storage.remove(join(folder, name))
    versioned.write(join(folder, _SAVED_LIST), {"files": sorted(files)})
