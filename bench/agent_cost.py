"""The agent's CPU and memory while it serves eight ranks that take 100 ms a step."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

RANKS = 8
SECONDS = 20

_RANK = """
import itertools, select, stepwatch
run = stepwatch.init("agent-cost")
for step in itertools.count():
    with run.step(step):
        for phase in ("data", "forward", "backward", "optimizer"):
            with run.phase(phase):
                if select.select([0], [], [], 0.025)[0]:
                    raise SystemExit
        run.log({f"key_{i}": i / (step + 1) for i in range(10)})
"""


def _find_agent(folder: Path) -> Path | None:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_agent = (process / "comm").read_text() == "stepwatch-agent\n"
            if is_agent and bytes(folder) in (process / "environ").read_bytes():
                return process
    return None


def _cpu_seconds(process: Path) -> float:
    return sum(int(file.read_text().split()[0]) for file in process.glob("task/*/schedstat")) / 1e9


def measure(folder: Path, spool: bool) -> tuple[float, float, bool]:
    """Percent of a core, peak MiB, and whether it was gone a second after the job."""
    env = {**os.environ, "STEPWATCH_DIR": str(folder / "runs"), "WORLD_SIZE": str(RANKS)}
    if spool:
        env["STEPWATCH_SPOOL"] = str(folder / "spool")
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", _RANK],
            env={**env, "RANK": str(rank)},
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for rank in range(RANKS)
    ]
    try:
        time.sleep(3)
        agent = _find_agent(folder)
        if agent is None:
            raise RuntimeError("no agent is running")
        before = _cpu_seconds(agent)
        time.sleep(SECONDS)
        percent = 100 * (_cpu_seconds(agent) - before) / SECONDS
        peak_kib = int((agent / "status").read_text().split("VmHWM:")[1].split()[0])
    finally:
        for rank in ranks:
            rank.communicate()
    time.sleep(1)
    return percent, peak_kib / 1024, _find_agent(folder) is None
