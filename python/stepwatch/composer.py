"""Composer: a logger in place of MosaicMLLogger and SystemMetricsMonitor."""

from __future__ import annotations

import inspect
import os
import traceback
from typing import Any

import composer
from composer import Trainer
from composer.callbacks import CheckpointSaver, MemoryMonitor, SpeedMonitor
from composer.loggers import LoggerDestination, MLFlowLogger, MosaicMLLogger, WandBLogger
from composer.utils import dist, ensure_tuple

from stepwatch import _facts
from stepwatch._run import Run
from stepwatch._schema import Event
from stepwatch._timeline import EVAL
from stepwatch._torch.trainers import TrainerLink

__all__ = ["StepwatchLogger"]

_UNITS_OF_PROGRESS = ("ep", "ba", "tok", "sp")


class StepwatchLogger(MosaicMLLogger):
    """Records every rank's metrics, phases and hardware. It sends nothing to MosaicML.

    It is a MosaicMLLogger only so that Composer and LLM Foundry hand it their metadata.

    Args:
        log_interval: Seconds between shipments from this node.
        ignore_keys: Shell globs for keys that are not to be recorded.
        ignore_exceptions: If false, raise for what cannot be recorded.
        log_all_data: Accepted from SystemMetricsMonitor. Every rank's readings are always kept.
        run: The run to record into. By default the one that is open, or a new one.
        options: Passed to `stepwatch.init`, such as `name`, `project` and `tags`.
    """

    def __init__(
        self,
        log_interval: float | None = None,
        ignore_keys: list[str] | None = None,
        ignore_exceptions: bool = True,
        log_all_data: bool = False,
        *,
        run: Run | None = None,
        **options: Any,
    ) -> None:
        self.log_interval = log_interval
        self.ignore_keys = ignore_keys
        self.ignore_exceptions = ignore_exceptions
        self.log_all_data = log_all_data
        given = {
            "log_interval": log_interval,
            "ignore_keys": ignore_keys,
            "strict": not ignore_exceptions,
        }
        self._options = {**{name: value for name, value in given.items() if value}, **options}
        self._given_run = run
        self._trainers_name: str | None = None
        self._opened: TrainerLink | None = None

    @property
    def run(self) -> Run:
        return self._link.run

    @property
    def _link(self) -> TrainerLink:
        if self._opened is None:
            is_named = os.environ.get("STEPWATCH_RUN") or os.environ.get("RUN_NAME")
            self._opened = TrainerLink(
                self._given_run,
                self._options,
                starts_over=True,
                name=None if is_named else self._trainers_name,
                rank=dist.get_global_rank(),
                world_size=dist.get_world_size(),
            )
        return self._opened

    def log_hyperparameters(self, hyperparameters: dict[str, Any]) -> None:
        self.run._log_config(hyperparameters)

    def log_metrics(self, metrics: dict[str, Any], step: int | None = None) -> None:
        self.run.log(metrics, step)

    def log_table(
        self, columns: list[str], rows: list[Any], name: str = "Table", step: int | None = None
    ) -> None:
        self.run.log_table(name, columns, rows, step)

    def log_metadata(self, metadata: dict[str, Any], force_flush: bool = False) -> None:
        if "checkpoint_uploaded_time" in metadata:
            self.run.event(Event.CHECKPOINT_UPLOADED)
        self.run.log_metadata(metadata)

    def init(self, state: Any, logger: Any) -> None:
        self._trainers_name = state.run_name
        _facts.record(self.run, _arguments_of_trainer)
        self._record_facts(state)
        if (training := self._link.training) is not None:
            training.readings.logs_speed = not _among(state.callbacks, SpeedMonitor)
            training.readings.logs_memory = not _among(state.callbacks, MemoryMonitor)

    def after_load(self, state: Any, logger: Any) -> None:
        if int(state.timestamp.batch) > 0 and state.load_path is not None:
            self.run.event(Event.CHECKPOINT_RESUMED, path=state.load_path)
        self.run.event(Event.MODEL_INITIALIZED)
        self._record_facts(state)
        for prefix, kind in (("wandb", WandBLogger), ("mlflow", MLFlowLogger)):
            for other in _among(state.callbacks, kind):
                if url := getattr(other, "run_url", None):
                    self.run.log_metadata({f"{prefix}/run_url": url})

    def fit_start(self, state: Any, logger: Any) -> None:
        self.run.event(Event.TRAIN_STARTED)
        self._record_facts(state)

    def batch_start(self, state: Any, logger: Any) -> None:
        self._link.begin_step(int(state.timestamp.batch))

    def batch_end(self, state: Any, logger: Any) -> None:
        self._link.end_step()
        self._record_progress(state)

    def fit_end(self, state: Any, logger: Any) -> None:
        self.run.event(Event.TRAIN_FINISHED)
        self._record_progress(state)

    def eval_start(self, state: Any, logger: Any) -> None:
        if int(state.timestamp.batch) == 0 or state.max_duration is None:
            self._record_facts(state)
        self._link.begin_pause(EVAL)

    def eval_batch_end(self, state: Any, logger: Any) -> None:
        self._link.note_progress_in_pause()

    def eval_end(self, state: Any, logger: Any) -> None:
        self._link.end_pause(EVAL)

    def close(self, state: Any, logger: Any) -> None:
        """Composer closes loggers however the process ends, so the exit decides the status."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _flush_metadata(self, force_flush: bool = False, future: bool = True) -> None:
        """Nothing is buffered: what was logged is in the journal."""

    def _record_facts(self, state: Any) -> None:
        """Called early for a job that dies while loading, and again as the Trainer learns more."""
        _facts.record(self.run, lambda: _facts_of(state), lambda: _checkpoint_facts(state))

    def _record_progress(self, state: Any) -> None:
        now, length = state.timestamp, state.dataloader_len
        self.run.progress(
            epoch=int(now.epoch),
            batch=int(now.batch),
            batch_in_epoch=int(now.batch_in_epoch),
            batches_per_epoch=None if length is None else int(length),
            token=int(now.token),
            sample=int(now.sample),
        )


def _among(objects: Any, kind: type) -> list[Any]:
    return [item for item in objects if isinstance(item, kind)]


def _facts_of(state: Any) -> dict[str, object]:
    limit = state.max_duration
    has_progress = limit is not None and limit.unit.value in _UNITS_OF_PROGRESS
    return {
        "framework": "composer",
        "framework_version": composer.__version__,
        "precision": state.precision.value,
        "algorithms": _facts.class_names(state.algorithms),
        "loggers": _facts.class_names(_among(state.callbacks, LoggerDestination)),
        "eval_loaders": [evaluator.label for evaluator in state.evaluators],
        "max_duration": str(limit) if has_progress else None,
        "state_dict_type": state.fsdp_state_dict_type if state.fsdp_enabled else None,
    }


def _checkpoint_facts(state: Any) -> dict[str, object]:
    facts: dict[str, object] = {"load_location": _facts.location_of(state.load_path)}
    for saver in _among(state.callbacks, CheckpointSaver)[:1]:
        uploader = saver.remote_uploader
        facts["checkpoint_location"] = uploader.remote_backend_name if uploader else "local"
        # Composer keeps an interval only in the closure that it makes of it.
        is_function = inspect.isfunction(saver.save_interval)
        kept = inspect.getclosurevars(saver.save_interval).nonlocals if is_function else {}
        facts["save_interval"] = str(kept.get("time_interval", "callable"))
    return facts


def _arguments_of_trainer() -> dict[str, object]:
    """At `init` these are nowhere but in the arguments of the Trainer that is being made."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == Trainer.__module__ and "autoresume" in frame.f_locals:
            return {
                "autoresume": bool(frame.f_locals["autoresume"]),
                "load_location": _facts.location_of(frame.f_locals.get("load_path")),
            }
    return {}


def _add_to_options(options: dict[str, Any]) -> None:
    loggers = ensure_tuple(options.get("loggers"))
    if _among(loggers, StepwatchLogger):
        return
    # On its own platform Composer adds a MosaicMLLogger, but would take ours for one.
    on_platform = os.environ.get("MOSAICML_PLATFORM", "").lower() == "true"
    wants_original = on_platform and "MOSAICML_ACCESS_TOKEN_FILE" in os.environ
    original = [MosaicMLLogger()] if wants_original and not _among(loggers, MosaicMLLogger) else []
    options["loggers"] = [*loggers, *original, StepwatchLogger()]
