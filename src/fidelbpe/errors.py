"""Errors, typed by what the caller should do about them."""

import difflib
from collections.abc import Iterable


class FidelError(Exception):
    """A failure whose message is all that a person needs; it is shown with no traceback."""

    exit_code = 1


class InputError(FidelError, ValueError):
    """A bad call, config or input. Fix it: trying again won't help."""

    exit_code = 2


class StorageError(FidelError):
    """Storage refused or is full. Finished checkpoints are safe; repair it and run again."""


class TransientError(StorageError):
    """Storage or the network did not answer. Trying again may help."""

    retry_after: float = 0  # The seconds that the server asked us to wait.


class GateError(FidelError):
    """The candidate is broken or worse than the latest release, and was not published."""

    candidates: tuple[str, ...] = ()  # The folders in which the refused ones are kept.


def suggestion(wrong: str, known: Iterable[str], otherwise: str = "") -> str:
    """Advice on a wrong name: the closest known one, or else `otherwise`, or else the list of them all."""
    names = list(known)
    close_names = difflib.get_close_matches(wrong.lower(), names, n=1)
    if close_names:
        return f"Did you mean '{close_names[0]}'?"
    if otherwise:
        return otherwise
    return f"Choose from: {', '.join(names)}."


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f"{purpose} needs the '{extra}' extra. In a checkout: pip install '.[{extra}]'")
