"""How far a run had come before this launch."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import urllib.parse
import urllib.request

from stepwatch._run import Run

_DEADLINE_SECONDS = 3


def earlier_progress(run: Run) -> tuple[int, float | None] | None:
    """The last completed step, and when its attempt began if that has finished.

    Both are rank 0's, so that all ranks agree. None if there is none, or none in time.
    """
    found = [run._earlier_progress()]
    if found[0] is None and run._server is not None:
        # A socket's timeout does not cover looking up the server's name.
        asking = threading.Thread(target=lambda: found.append(_ask_server(run)), daemon=True)
        asking.start()
        asking.join(_DEADLINE_SECONDS)
    return found[-1]


def _ask_server(run: Run) -> tuple[int, float | None] | None:
    query = urllib.parse.urlencode({"project": run.project, "run": run.name, "wait": 1})
    request = urllib.request.Request(f"{run._server}/api/v1/pulse?{query}")
    if token := os.environ.get("STEPWATCH_TOKEN"):
        request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
    with (
        contextlib.suppress(Exception),
        urllib.request.urlopen(request, timeout=_DEADLINE_SECONDS) as reply,
    ):
        pulse = json.load(reply)
        return int(pulse["last_completed_step"]), pulse.get("finished_attempt_began")
    return None
