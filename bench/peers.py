"""stepwatch beside other trackers, each in processes of its own. `make bench-peers`"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

QUIET = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
}

# How each starts, logs `row` at `step`, and ends.
TRACKERS = {
    "JSON line": (
        "import json; file = open('metrics.jsonl', 'w')",
        "file.write(json.dumps(row) + '\\n'); file.flush()",
        "file.close()",
    ),
    "stepwatch": ("import stepwatch; run = stepwatch.init()", "run.log(row, step)", "run.finish()"),
    "wandb": ("import wandb; run = wandb.init()", "run.log(row, step)", "run.finish()"),
    "mlflow": (
        "import mlflow; mlflow.set_tracking_uri('sqlite:///mlflow.db'); mlflow.start_run()",
        "mlflow.log_metrics(row, step)",
        "mlflow.end_run()",
    ),
    "tensorboard": (
        "from tensorboard.summary import Writer; writer = Writer('events')",
        "for key, value in row.items(): writer.add_scalar(key, value, step)",
        "writer.close()",
    ),
    "trackio": ("import trackio; trackio.init('p')", "trackio.log(row, step)", "trackio.finish()"),
}

# Nothing but `time` is imported before the clock starts.
TRIAL = """
import time
began = time.perf_counter()
{}
figures = [time.perf_counter() - began]
def log(row, step):
    {}
import sys, json, log_latency, workload
steps, paced_steps = map(int, sys.argv[1:])
if steps:
    rows = list(workload.rows(steps + paced_steps))
    figures += log_latency.time_calls(log, rows[:steps])
    figures += log_latency.time_calls(log, rows[steps:], 0.01, first_step=steps)
{}
print(json.dumps(figures))
"""


def trial(name: str, steps: int = 0, paced_steps: int = 0) -> list[float]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        own = {"HOME": folder, "TRACKIO_DIR": folder, "PYTHONPATH": str(Path(__file__).parent)}
        done = subprocess.run(
            [sys.executable, "-c", TRIAL.format(*TRACKERS[name]), str(steps), str(paced_steps)],
            cwd=folder,
            env={**os.environ, **QUIET, **own},
            check=True,
            capture_output=True,
        )
    figures: list[float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def main() -> None:
    print("| Logger | Import and init | Tight loop, median / p99 | After a 10 ms sleep |")
    for name in TRACKERS:
        start = statistics.median(trial(name)[0] for _ in range(7))
        tight, tight_p99, paced, paced_p99 = trial(name, 2000, 300)[1:]
        release = "" if name in ("JSON line", "stepwatch") else f" {version(name)}"
        print(
            f"| {name}{release} | {start * 1e3:,.0f} ms | {tight:,.1f} / {tight_p99:,.1f} µs | "
            f"{paced:,.0f} / {paced_p99:,.0f} µs |",
            flush=True,
        )


if __name__ == "__main__":
    main()
