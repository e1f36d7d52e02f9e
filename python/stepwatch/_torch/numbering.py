"""What number a step has, above all after a resume."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterable
from typing import Any

from stepwatch import _current
from stepwatch._earlier_attempts import earlier_progress
from stepwatch._run import Run
from stepwatch._scalars import to_count

# When the newest checkpoint that this process has read was written. It may be read before the run
# is open.
_loaded_written_at = 0.0


def note_load(path: object) -> None:
    """A checkpoint that is no local file may be of any time, and so counts as new."""
    global _loaded_written_at
    try:
        written_at = os.stat(path).st_mtime  # type: ignore[arg-type]
    except (OSError, TypeError, ValueError):
        written_at = math.inf
    _loaded_written_at = max(_loaded_written_at, written_at)


def updates_made_by(optimizer: Any) -> int:
    """0 for an optimizer that is new or, like SGD, does not count."""
    with contextlib.suppress(Exception):
        records = [*optimizer.state.values(), *optimizer.param_groups]
        return max((int(record["step"]) for record in records if "step" in record), default=0)
    return 0


class Numbering:
    """An attempt supersedes earlier ones from its first step on, so that number must not be low.

    After a resume the first step therefore gets its number only when it is over, and the script
    has had the chance to log at a step of its own.
    """

    def __init__(self, run: Run) -> None:
        self.given: Callable[[], Any] | None = None
        self.idle_updates = 0  # which checkpoint loaders make, to create an optimizer's state
        self._run = run
        earlier = earlier_progress(run)
        self._earlier_last = earlier[0] if earlier else None
        self._finished_began = earlier[1] if earlier else None
        self._steps = 0
        self._resumed_at: int | None = None
        self._guess = 0
        if self._earlier_last is not None and self._finished_began is None:
            self._guess = self._earlier_last + 1
            run._set_latest_step(self._guess)

    def choose(self, counted: int, optimizers: Iterable[Any]) -> int | None:
        """The number of the step that begins, or None if that must wait."""
        self._steps += 1
        if self.given is not None:
            number = None
            with contextlib.suppress(Exception):  # such as a variable that is not yet set
                number = to_count(self.given())
            if number is not None:
                return number
        if self._steps == 1:
            for optimizer in optimizers:
                self.note_first_update(optimizer)
            if self._earlier_last is None:
                return self._resumed_at or 0
            # A finished run that is launched again starts over, unless it has loaded what it saved.
            if _loaded_written_at >= (self._finished_began or 0):
                self._guess = self._earlier_last + 1
            self._run._set_latest_step(self._resumed_at or self._guess)
            self._run._take_logged_step()
            return None
        # A checkpoint may have been loaded after a trial run of the model.
        if self._steps == 2 and self._resumed_at and self._earlier_last is None:
            return self._resumed_at + 1
        return counted

    def note_first_update(self, optimizer: Any) -> None:
        if self._steps <= 1 and (count := updates_made_by(optimizer)) > self.idle_updates:
            self._resumed_at = max(count, self._resumed_at or 0)

    def number_first_step(self) -> tuple[int, bool]:
        """Its number, and whether it is safe to supersede from there."""
        number = self._resumed_at or self._guess
        logged = self._run._take_logged_step()
        # The optimizer's count lags behind the script's by the updates that a scaler skipped.
        if logged is not None and logged >= (self._resumed_at or 0):
            return logged, True
        # A script that logs for itself may count from 1. The last point that it logged before its
        # checkpoint then has this step's number, and must not be superseded.
        return number, self._run is _current.automatic or not self._resumed_at
