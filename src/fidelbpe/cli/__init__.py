"""The command line. Each command imports what it needs when it runs, so that the light ones start at once."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from fidelbpe.cli import arguments, interrupts
from fidelbpe.errors import FidelError
from fidelbpe.text.bytelevel import readable


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    atexit.register(gc.freeze)  # Python's last sweep of all that Prefect and Numba made would delay the exit.
    args = arguments.parse(sys.argv[1:] if argv is None else argv)
    module, _, function = args.command.partition(".")
    try:
        arguments.part_credentials(args)
        getattr(importlib.import_module(f"fidelbpe.cli.{module}"), function)(args)
        sys.stdout.flush()
    except FidelError as error:
        print("Error: " + "\n".join(map(readable, str(error).split("\n"))), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return interrupts.EXIT_CODE
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"Error: {readable(str(error))}", file=sys.stderr)
        return 1
    return 0
