"""What makes a checkpoint's key. It is a digest of four things, and of no path, name, time or worker count:

- the task's code: its module, and every module of ours that this can reach;
- the versions of Python and of the libraries that those modules import;
- the settings among its arguments;
- the content digests of the files that its arguments refer to.
"""

import dataclasses
import hashlib
import json
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fidelbpe import errors
from fidelbpe.config import parsing
from fidelbpe.storage import digests

_PACKAGE = "fidelbpe"
_RUNTIME = "fidelbpe.tasks.runtime"  # It only runs tasks and can't change a result, so no key covers it.
# Imports are found by patterns, since `ast.parse` can fail on several threads in Python 3.11.
# A test checks that the patterns find what `ast` does.
_PLAIN_IMPORT = re.compile(r"^ *import ([\w.]+)", re.MULTILINE)
_FROM_IMPORT = re.compile(r"^ *from ([\w.]+) import (\([^)]*\)|[\w, ]+)", re.MULTILINE)
_QUOTED_MODULE = re.compile(r'"(fidelbpe\.[\w.]+)"')
# The libraries that are installed under another name than they are imported by.
_DISTRIBUTIONS = {
    "backports": "backports.zstd",
    "google": "protobuf",
    "markdown_it": "markdown-it-py",
    "xz": "python-xz",
    "yaml": "PyYAML",
}
# These only carry bytes or run tasks, so an upgrade of one can't change a result.
_CARRIERS = {"aiohttp", "filelock", "fsspec", "huggingface_hub", "prefect", "tenacity"}


@dataclass(frozen=True)
class Key:
    name: str  # Of the checkpoint's folder.
    made_from: dict[str, str]  # Its parts, by which a later run can say what changed.


def key_of(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Key:
    module = function.__module__
    code = code_digest(module)
    libraries = library_versions(module)
    digest = digests.fingerprint([function.__name__, code, libraries, _content(arguments)])
    _, _, module_name = module.rpartition(".")  # Such as "count", so that a checkpoint's folder says what made it.
    made_from = _describe(arguments) | libraries | {"code": code[:16]}
    return Key(f"{module_name}-{digest[:32]}", made_from)


def _content(value: Any) -> Any:
    """An argument as JSON, without the fields that say where a file is or what it is called."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return _content(_compared_fields(value))
    if isinstance(value, Mapping):
        return {name: _content(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    return value


def _compared_fields(instance: Any) -> dict[str, Any]:
    """A dataclass keeps a field out of every key by marking it `compare=False`, as a Ref does with its location."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.compare}


def _describe(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Each setting under its name in the config, and one digest for all the arguments that refer to files."""
    arguments = dict(arguments)
    if "method" in arguments:
        # People know a Method's fields by their own names, such as vocab_size.
        arguments |= _compared_fields(arguments.pop("method"))

    described = {}
    inputs = []
    for name, value in arguments.items():
        content = _content(value)
        refers_to_files = '"sha256"' in json.dumps(content)  # Every Ref has that field, however deep it lies.
        # A plain list, such as `views`, is worked out from the inputs and is no setting that a user knows.
        if refers_to_files or isinstance(value, list):
            inputs.append(content)
            continue
        # A section of the config is named after its class, so `settings: Dedupe` gives keys like "dedupe.threshold".
        section = type(value).__name__.lower() if isinstance(value, BaseModel) else name
        for key, setting in parsing.dotted({section: content}):
            described[key] = json.dumps(setting, ensure_ascii=False)
    described["input"] = digests.fingerprint(inputs)[:16]
    return described


@cache
def code_digest(module: str) -> str:
    """A digest of the source of the module, and of every module of ours that it can reach."""
    state = hashlib.sha256()
    for name in sorted(reachable(module)):
        source = _source_of(name)
        assert source
        # Data that a module reads is named after it, as languages.npz is after languages.py.
        for path in sorted(source.parent.glob(f"{source.stem}.*")):
            state.update(f"{name} {path.name}".encode())
            state.update(hashlib.sha256(path.read_bytes()).digest())
    return state.hexdigest()


@cache
def library_versions(module: str) -> dict[str, str]:
    # Python's own tables of Unicode change with its minor version.
    versions = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for library in sorted(libraries_of(module)):
        distribution = _DISTRIBUTIONS.get(library, library)
        # An extra may not be installed.
        with suppress(metadata.PackageNotFoundError):
            versions[distribution] = _installed_version(distribution)
    return versions


@cache
def _installed_version(distribution: str) -> str:
    return metadata.version(distribution)


def libraries_of(module: str) -> set[str]:
    """The other people's libraries that the module can reach, by the names that they are imported by."""
    libraries = set()
    for reached in reachable(module):
        for imported in _imports(reached):
            library, _, _ = imported.partition(".")
            libraries.add(library)
    return libraries - sys.stdlib_module_names - _CARRIERS - {_PACKAGE}


def reachable(module: str) -> set[str]:
    """The module, those of ours that it imports, those that they import, and so on."""
    reached: set[str] = set()
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in reached and not name.startswith(_RUNTIME):
            reached.add(name)
            pending += imported_by(name)
    return reached


def imported_by(module: str) -> set[str]:
    """The modules of ours that it imports anywhere, or names in a table to import later."""
    return {name for name in _imports(module) if _source_of(name)}


@cache
def _imports(module: str) -> set[str]:
    """Every module that its source imports or names in quotes, whether ours or a library's."""
    source = _source_of(module)
    assert source
    text = source.read_text("utf-8")
    modules = set(_PLAIN_IMPORT.findall(text))
    modules.update(_QUOTED_MODULE.findall(text))
    for parent, names in _FROM_IMPORT.findall(text):
        for name in re.findall(r"\w+", names):
            # In `from a import b`, b is either a module of its own or a name in a.
            member = f"{parent}.{name}"
            modules.add(member if _source_of(member) else parent)
    return modules


@cache
def _source_of(module: str) -> Path | None:
    """The file of one of our modules, found without importing anything."""
    package, *inside = module.split(".")
    if package != _PACKAGE or not all(part.isidentifier() for part in inside):
        return None
    # Where file names ignore case, the class `Tokenizer` would pass for the module `tokenizer`.
    if not module.islower():
        return None
    # In a checkout, flows/ and tasks/ lie beside src/ and not in the package's folder.
    package_folder = Path(errors.__file__).parent
    parent_of_tasks = Path(__file__).parents[2]  # This file is tasks/runtime/keys.py.
    for root in (package_folder, parent_of_tasks):
        path = root.joinpath(*inside)
        for source in (path.with_suffix(".py"), path / "__init__.py"):
            if source.is_file():
                return source
    return None
