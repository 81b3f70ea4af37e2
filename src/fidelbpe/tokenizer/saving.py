"""Saving a tokenizer to a plain folder, which a later save may replace."""

from collections.abc import Mapping

from fidelbpe import storage
from fidelbpe.config.releasing import Compress
from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import credentials, manifests, outputs
from fidelbpe.storage.urls import join
from fidelbpe.text import garbage
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.backends import JSON_FILE, Backend
from fidelbpe.tokenizer.forms.form import Export


@garbage.collected_seldom()
def files_of(backend: Backend, *, roles: Mapping[str, str], chat_template: str | None) -> dict[str, bytes]:
    """The files of every form that can hold the tokenizer."""
    export = Export(backend=backend, roles=roles, compress=Compress(), is_ours=False, chat_template=chat_template)
    written = forms.write_all(export)
    if written.broken:
        first_name, *_other_names = written.broken
        problem = written.broken[first_name]
        raise FidelError(f"Nothing was saved, because {first_name} would be broken: {problem}.")
    return written.files


def replace_in(folder: str, files: Mapping[str, bytes]) -> None:
    """Write the files, and remove what is left of an earlier save, which could be loaded in their place."""
    folder = credentials.stripped(folder)
    if manifests.manifest(folder) or manifests.latest(folder):
        raise InputError(f"{folder} holds a release, which never changes. Save to another folder.")
    ours = outputs.our_files(folder)
    # Loading prefers a tokenizer.json to any other form, so one that is not ours would hide this tokenizer.
    would_keep_json = JSON_FILE not in files and JSON_FILE not in ours
    if would_keep_json and storage.kind(join(folder, JSON_FILE)):
        raise InputError(f"{folder} has a {JSON_FILE} that would be loaded in this one's place. Move it away.")

    # A tokenizer that is saved where it was loaded from keeps its credits.
    if JSON_FILE in ours and storage.read_if_there(join(folder, JSON_FILE)) == files.get(JSON_FILE):
        credit_names = [name for name in ours if name.endswith(("README.md", "credits.txt"))]
        files = {name: storage.read(join(folder, name)) for name in credit_names} | dict(files)
    outputs.write_files(folder, files)
