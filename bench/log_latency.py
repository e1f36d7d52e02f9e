"""The time of one Python `log` call, beside a flushed JSON line."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import stepwatch
import workload
from workload import Row


class Latency(NamedTuple):
    median_us: float
    p99_us: float


def time_calls(
    call: Callable[[Row, int], object],
    rows: list[Row],
    pause_seconds: float = 0,
    first_step: int = 0,
) -> Latency:
    """Each figure includes one reading of the clock."""
    clock = time.perf_counter_ns
    durations = []
    for step, stored in enumerate(rows, first_step):
        if pause_seconds:
            time.sleep(pause_seconds)
        row = {key: value + 0.0 for key, value in stored.items()}  # new, as a training loop's is
        start = clock()
        call(row, step)
        durations.append(clock() - start)
    durations.sort()
    return Latency(
        durations[len(durations) // 2] / 1e3, durations[len(durations) * 99 // 100] / 1e3
    )


def _json_line(folder: Path, rows: list[Row], pause_seconds: float) -> Latency:
    with (folder / "metrics.jsonl").open("w") as file:

        def write_line(row: Row, step: int) -> None:
            file.write(json.dumps(row) + "\n")
            file.flush()

        return time_calls(write_line, rows, pause_seconds)


def _stepwatch(folder: Path, rows: list[Row], pause_seconds: float) -> Latency:
    with stepwatch.init(dir=folder, strict=True) as run:
        return time_calls(run.log, rows, pause_seconds)


def measure(folder: Path, steps: int, pause_seconds: float = 0) -> tuple[Latency, Latency]:
    """The JSON line's and stepwatch's, each the median of three alternating rounds."""
    rows = list(workload.rows(steps))
    rounds = [
        (_json_line(folder, rows, pause_seconds), _stepwatch(folder, rows, pause_seconds))
        for _ in range(3)
    ]
    json_line, ours = (
        Latency(*map(statistics.median, zip(*logger, strict=True)))
        for logger in zip(*rounds, strict=True)
    )
    return json_line, ours
