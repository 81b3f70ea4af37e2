"""The stage adapt: fitting the rows that a model's new tokens start from."""

import json
import logging
import time

import safetensors.torch
from prefect import task

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.tasks.model import Calibrated, Rework
from fidelbpe.tasks.runtime import progress
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.weights import delivering, initializing
from fidelbpe.weights.texts import Text

log = logging.getLogger(__name__)

_STEP = "calibration"
_SECONDS_BETWEEN_LINES = 10


@task(name="adapt-calibrate", **OPTIONS)
@checkpointed
def calibrate(workspace: Workspace, rework: Rework, *, training: Ref, measured: list[Text]) -> Calibrated:
    """Fit the new tokens' output rows on the `training` passages, and measure them beside the mean of pieces."""
    change = rework.change()
    with delivering.running(InputError, "The base"):
        calibration = initializing.calibrate(
            change,
            tokenizer=stock_loading.auto_tokenizer(rework.read_tokenizer_files()),
            base_tokenizer=delivering.tokenizer_in(rework.path),
            training=json.loads(training.read()),
            measured=measured,
            advance=_Progress().advance,
        )
    if calibration is None:
        return Calibrated(rows=None, bits_per_byte={})
    # safetensors refuses tensors that share memory, as tied ones do.
    separate_rows = {name: rows.clone() for name, rows in calibration.fitted.items()}
    rows_file = workspace.checkpoint.put("rows.safetensors", safetensors.torch.save(separate_rows))
    return Calibrated(rows_file, calibration.bits_per_byte)


class _Progress:
    """Moves the step's bar, and now and then logs the time that is left."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._last_line: float | None = None
        self._done = 0

    def advance(self, work: int) -> None:
        self._done += work
        progress.report(_STEP, done=self._done, total=initializing.WORK)
        now = time.monotonic()
        share = self._done / initializing.WORK
        is_due = self._last_line is None or now - self._last_line >= _SECONDS_BETWEEN_LINES
        if is_due and share < 1:
            seconds_left = (now - self._started) * (1 - share) / share
            log.info(f"Calibration is {share:.0%} done, with about {seconds_left:,.0f} s left.")
            self._last_line = now
