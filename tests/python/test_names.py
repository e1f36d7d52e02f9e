"""A name that the user chose steers the verdict only by the rules in docs/names.md."""

import math
import signal
from pathlib import Path

import pytest

import stepwatch


def kinds(name="r"):
    return [finding["kind"] for finding in stepwatch.open().diagnose(name)["findings"]]


@pytest.mark.parametrize(
    ("name", "wait", "expected"),
    [
        ("data_parallel_sync", True, []),
        ("data", True, []),
        ("database_lookup", False, []),
        ("DataLoader", False, ["input_bound"]),
    ],
)
def test_only_loading_data_is_input(work, name, wait, expected):
    rows = [
        f"{step},{rank},{phase}"
        for step in range(60)
        for rank in range(4)
        for phase in ("forward,0.4,0", f"{name},0.6,{int(wait)}")
    ]
    Path("timings.csv").write_text("\n".join(["step,rank,phase,seconds,wait", *rows]))
    work.cli("import", "timings.csv", "--name", "r")
    assert kinds() == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("value_loss", ["divergence"]),
        ("retrieval/loss", ["divergence"]),
        ("latest_loss", ["divergence"]),
        ("val_loss", []),
        ("glossary_size", []),
    ],
)
def test_a_loss_is_known_by_whole_words(work, key, expected):
    with stepwatch.init("r") as run:
        for step in range(50):
            run.log({key: 1 / (step + 1) if step < 42 else math.nan})
    assert kinds() == expected


@pytest.mark.parametrize("name", ["exception", "rank_died", "oom_kill", "xid", "stack"])
def test_the_users_own_event_is_no_cause_of_a_crash(work, name):
    job = """
        run = stepwatch.init("r")
        for step in range(31):
            with run.step(step):
                if step == 3:
                    run.event(sys.argv[1], **{"class": "Skipped", "message": "a bad sample", "stack": "a bad sample", "code": 79})
                if step == 30:
                    os.kill(os.getpid(), signal.SIGKILL)
    """
    work.python(job, name, exit_code=-signal.SIGKILL)
    work.until(lambda: not work.agents())
    [crash] = work.planted_findings()
    assert (crash["kind"], crash["since_step"]) == ("crash", 30)
    assert not any(text in str(crash) for text in ("a bad sample", "XID", "out of memory"))
    assert work.rows("select status from runs") == [("killed",)]
    assert work.rows("select name from events where step = 3 and data ->> 'code' = 79") == [(name,)]


def test_an_uncaught_exception_stays_the_cause_while_another_thread_steps_on(work):
    job = """
        import threading
        run = stepwatch.init("r")
        def train():
            threading.main_thread().join()
            with run.step(1):
                pass
        threading.Thread(target=train).start()
        raise ValueError("boom")
    """
    work.python(job, exit_code=1)
    assert "ValueError: boom" in work.value("select summary from findings")
