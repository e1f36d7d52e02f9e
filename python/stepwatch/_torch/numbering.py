"""What number a step has, above all after a resume."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from stepwatch import _current
from stepwatch._earlier_attempts import earlier_progress
from stepwatch._run import Run
from stepwatch._scalars import to_count

# Whether this process has read a checkpoint, which it may do before its run is open.
has_loaded = False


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
        self._earlier_last, self._had_finished = earlier_progress(run) or (None, False)
        self._steps = 0
        self._resumed_at: int | None = None
        self._guess = 0
        if self._earlier_last is not None and not self._had_finished:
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
            # A finished run that is launched again starts over, unless something was loaded.
            if has_loaded:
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
