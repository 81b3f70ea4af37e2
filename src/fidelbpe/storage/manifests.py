"""How a release is recognised and checked: its manifest, and the pointer to the latest one under a name.

A name's *home* is the folder that holds its version folders and the pointer, such as `artifacts/releases/NAME`.
"""

import logging
import re
from dataclasses import asdict, dataclass
from typing import NamedTuple

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import basename, is_web, join

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
# The files that describe a release's tokenizer.
CARD_FILE = "README.md"
REPORT_FILE = "report.html"
METRICS_FILE = "training_metrics.json"
CONFIG_FILE = "training_config.yaml"
POINTER = "latest.json"
VERSION = re.compile(r"v\d+-[0-9a-f]{8}")

_HOME_IN_A_STORE = re.compile(r"(?s)(?P<store>.*/|)releases/(?P<name>[^/]+)/*")
_REQUIRED_TYPES = {
    "name": str,
    "version": str,
    "created": str,
    "identity": str,
    "recipe": str,
    "vocab_size": int,
    "files": dict,
}


@dataclass(frozen=True)
class InputRecord:
    """An input file, as a manifest lists it."""

    source: str
    name: str
    sha256: str


@dataclass(frozen=True)
class Manifest:
    """The fields are the keys of a release's manifest.json."""

    fidelbpe: str  # The version that wrote it.
    name: str
    version: str
    created: str
    identity: str
    recipe: str
    vocab_size: int
    files: dict[str, str]  # The digest of each.
    # Releases of 0.1.0 lack the rest.
    inputs: list[InputRecord]
    libraries: dict[str, str]
    split: str | None  # A digest of the settings that decide which documents are held out.
    better: dict[str, float]  # The earlier releases that beat this one, and by how much.
    # Releases up to 0.2.0 lack these.
    text: str | None  # A digest of the corpus's distinct documents.
    withdrawn: list[str]  # The earlier releases that had been rolled back, which the Hub has no other place for.
    is_redacted: bool  # Whether its files are free of the user's sentences, file names and folders.

    def to_bytes(self) -> bytes:
        return versioned.dumps_versioned(asdict(self))


class Pointer(NamedTuple):
    version: str | None
    withdrawn: list[str]
    is_lost: bool = False  # latest.json is missing or damaged, and this is what stands in for it.


def pointer(home: str) -> Pointer:
    """What latest.json says. If it is missing or damaged, its copy counts, or else the newest whole release."""
    original = _read_pointer(join(home, POINTER))
    if original:
        return original

    for location in pointer_copies(home):
        copy = _read_pointer(location)
        if copy:
            return Pointer(copy.version, copy.withdrawn, is_lost=True)

    for version in reversed(version_names(home)):
        listed = manifest(join(home, version)) if is_whole(join(home, version)) else None
        if listed:
            return Pointer(version, listed.withdrawn, is_lost=True)
    return Pointer(version=None, withdrawn=[])


def pointer_copies(home: str) -> list[str]:
    """Where a second copy may be, so that a lost pointer doesn't undo a rollback: a store's, then a destination's."""
    if is_web(home):
        return []
    beside_the_pointer = join(home, f".{POINTER}")
    parts = _HOME_IN_A_STORE.fullmatch(home)
    if not parts:
        return [beside_the_pointer]
    return [f"{parts['store']}records/{parts['name']}/{POINTER}", beside_the_pointer]


def latest(home: str) -> str | None:
    return pointer(home).version


def warn_if_lost(home: str, current: Pointer) -> None:
    if current.is_lost:
        repair = f"fidelbpe rollback {basename(home)} {current.version}"
        log.warning(
            "%s is missing or damaged, so %s is taken for the latest. `%s` writes it again.",
            join(home, POINTER),
            current.version,
            repair,
        )


def number(version: str) -> int:
    """The 3 of "v3-1a2b3c4d"."""
    prefix, _, _ = version.partition("-")
    return int(prefix.removeprefix("v"))


def version_names(home: str) -> list[str]:
    """The version folders in a home, finished or not, oldest first. A web server can't list them, and so has none."""
    if is_web(home):
        return []
    versions = [name for name in storage.names(home) if VERSION.fullmatch(name)]
    return sorted(versions, key=number)


def manifest(folder: str) -> Manifest | None:
    """None if the folder is not a finished release of ours."""
    location = join(folder, MANIFEST)
    data = storage.read_if_there(location)
    if data is None:
        return None
    # In a version folder it is ours even if it is damaged.
    is_in_version_folder = VERSION.fullmatch(basename(folder))
    if is_ours(data) or is_in_version_folder:
        return parse(data, location)
    return None


def is_ours(data: bytes) -> bool:
    """Other programs write a manifest.json too. Ours has the key "fidelbpe", for the version that wrote it."""
    return b'"fidelbpe"' in data


def parse(data: bytes, location: str) -> Manifest:
    document = versioned.parse(data, location)
    for key, kind in _REQUIRED_TYPES.items():
        if not isinstance(document.get(key), kind):
            raise InputError(f"{location} is damaged.")
    try:
        inputs = [InputRecord(**file) for file in document.get("inputs", [])]
    except TypeError:
        raise InputError(f"{location} is damaged.") from None
    required = {key: document[key] for key in _REQUIRED_TYPES}
    return Manifest(
        **required,
        fidelbpe=document.get("fidelbpe", ""),
        inputs=inputs,
        libraries=document.get("libraries", {}),
        split=document.get("split"),
        better=document.get("better", {}),
        text=document.get("text"),
        withdrawn=document.get("withdrawn", []),
        is_redacted=document.get("is_redacted", False),
    )


def is_whole(folder: str) -> bool:
    """Whether the folder is a finished release whose files are all as its manifest lists them."""
    try:
        listed = manifest(folder)
    except InputError:
        return False
    return listed is not None and storage.match_digests(folder, listed.files)


def _read_pointer(location: str) -> Pointer | None:
    try:
        document = versioned.read(location) or {}
    except versioned.Damaged:
        return None
    version = document.get("version")
    withdrawn = document.get("withdrawn")
    names_a_version = isinstance(version, str) and VERSION.fullmatch(version)
    if names_a_version and isinstance(withdrawn, list):
        return Pointer(version, withdrawn)
    return None
