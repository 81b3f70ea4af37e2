"""`prefect`'s command line, in a process that ends when its parent does, even if the parent is killed.

`starting.py` runs this module as a program.
"""

import gc
import os
import runpy
import signal
import sys
import threading

# Prefect makes many lasting objects as it starts. Collecting garbage after every 700, as Python usually does,
# would take a tenth of the start-up time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _stop_with_parent() -> None:
    # The parent holds the other end of stdin and never writes to it, so this read returns only once the parent is gone.
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    runpy.run_module("prefect", run_name="__main__")
