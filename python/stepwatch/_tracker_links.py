"""Links to the same run in trackers that the program already uses. Imports none of them."""

from __future__ import annotations

import contextlib
import sys


def tracker_links() -> dict[str, str]:
    links = {}
    # Another library's state is no reason to disturb the job.
    with contextlib.suppress(Exception):
        wandb = sys.modules.get("wandb")
        if wandb is not None and wandb.run is not None and not wandb.run.offline and wandb.run.url:
            links["wandb/run_url"] = str(wandb.run.url)
    with contextlib.suppress(Exception):
        mlflow = sys.modules.get("mlflow")
        if mlflow is not None and (active := mlflow.active_run()) is not None:
            server = str(mlflow.get_tracking_uri()).rstrip("/")
            if server.startswith(("http://", "https://")):
                page = f"#/experiments/{active.info.experiment_id}/runs/{active.info.run_id}"
                links["mlflow/run_url"] = f"{server}/{page}"
    return links
