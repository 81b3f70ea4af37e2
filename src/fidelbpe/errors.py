"""Errors, typed by what the caller should do about them."""

import difflib
import re
from collections.abc import Iterable

# Messages name the flags of the command line. Each pattern here is a flag, with what stands for it in a flow's run.
_FLAGS_AS_PARAMETERS = {
    r"\b([Aa]dd) --set (\S+=\S*[^\s.,;])": r"\1 `\2` to `settings`",
    r"(?<!\S)--set\b": "`settings`",
    r"(?<!\S)--column\b": "`input.columns` in `settings`",
    r"(?<!\S)--(data|name|out|output)\b": r"`\1`",
}


class FidelError(Exception):
    """A failure whose message is all that a person needs; it is shown with no traceback."""

    exit_code = 1
    # Prefect shows an error as `str` gives it. So one that passes through a flow's run is marked, and names no flag.
    is_in_a_run = False

    @property
    def for_terminal(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return with_parameters(self.for_terminal) if self.is_in_a_run else self.for_terminal


class InputError(FidelError, ValueError):
    """A bad call, config or input. Fix it: trying again won't help."""

    exit_code = 2


class StorageError(FidelError):
    """Storage refused or is full. Finished checkpoints are safe; repair it and run again."""


class TransientError(StorageError):
    """Storage or the network did not answer. Trying again may help."""

    retry_after: float = 0  # The seconds that the server asked us to wait.


class GateError(FidelError):
    """A tokenizer or a model is broken or got worse, and was not published or written."""


def with_parameters(message: str) -> str:
    """The message as the Prefect UI should have it, with a flow's parameters in place of flags."""
    for flag, parameter in _FLAGS_AS_PARAMETERS.items():
        message = re.sub(flag, parameter, message)
    return message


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
