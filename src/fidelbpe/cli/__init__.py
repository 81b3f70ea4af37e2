"""The command line. Each command imports what it needs when it runs, so that the light ones start at once."""

import atexit
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence

from fidelbpe.cli import arguments, interrupts
from fidelbpe.errors import FidelError
from fidelbpe.text import garbage
from fidelbpe.text.bytelevel import readable


@garbage.collected_seldom()
def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return the exit code."""
    _print_in_utf8()
    # At exit, the garbage collector would take its time over all that Prefect and Numba made. Frozen, they are skipped.
    atexit.register(gc.freeze)

    if argv is None:
        argv = sys.argv[1:]
    args = arguments.parse(argv)
    try:
        arguments.strip_credentials(args)
        handler = pkgutil.resolve_name(args.handler)
        handler(args)
        sys.stdout.flush()  # Here and not at exit, so that a broken pipe is caught below.
    except FidelError as error:
        lines = [readable(line) for line in error.for_terminal.split("\n")]
        print("Error: " + "\n".join(lines), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return interrupts.EXIT_CODE
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes at exit.
        _discard_stdout()
    except OSError as error:
        print(f"Error: {readable(str(error))}", file=sys.stderr)
        return 1
    return 0


def _print_in_utf8() -> None:
    """The locale's encoding may have no Ethiopic letters."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _discard_stdout() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())
