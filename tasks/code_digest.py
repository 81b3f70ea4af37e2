"""The digest of the code that a task runs: its module, and every module of ours that this can reach."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fidelbpe import errors

_PACKAGE = "fidelbpe"
# How a task is run and cached has no bearing on what it makes.
_MACHINERY = f"{__package__}.stage_task"


@cache
def of(module: str) -> str:
    state = hashlib.sha256()
    for name in sorted(reachable(module)):
        source = _source_of(name)
        assert source
        # Data that a module reads is named after it, as report.html.jinja is after report.py.
        for path in sorted(source.parent.glob(f"{source.stem}.*")):
            state.update(f"{name} {path.name}".encode() + hashlib.sha256(path.read_bytes()).digest())
    return state.hexdigest()


def reachable(module: str) -> set[str]:
    found, pending = set[str](), [module]
    while pending:
        if (name := pending.pop()) not in found and name != _MACHINERY:
            found.add(name)
            pending += imported_by(name)
    return found


@cache
def imported_by(module: str) -> set[str]:
    """The modules of ours that it imports anywhere, or names in a table to import later."""
    source = _source_of(module)
    assert source
    return {name for name in _named_in(ast.parse(source.read_bytes())) if _source_of(name)}


def _named_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if _source_of(member) else node.module for member in members)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.startswith(f"{_PACKAGE}."):
            yield node.value


@cache
def _source_of(module: str) -> Path | None:
    """Found without importing anything. In a checkout, flows/ and tasks/ lie beside src/."""
    top, *inside = module.split(".")
    if top != _PACKAGE or not all(part.isidentifier() for part in inside):
        return None
    roots = (Path(errors.__file__).parent, Path(__file__).parent.parent)
    for path in (root.joinpath(*inside) for root in roots):
        for source in (path.with_suffix(".py"), path / "__init__.py"):
            # Where file names ignore case, the class `Tokenizer` would pass for the module `tokenizer`.
            if source.is_file() and module.islower():
                return source
    return None
