"""Runs, steps, progress, tables and settings."""

import json
import sys
import threading
import time
import types

import pandas as pd
import pytest

import stepwatch

RESUMABLE = """
    first, last = map(int, sys.argv[1:3])
    run = stepwatch.init("r")
    for step in range(first, last + 1):
        with run.step(step):
            run.log({"loss": first + 1})
    if len(sys.argv) > 3:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_and_resumed_run_is_one_curve(work):
    work.python(RESUMABLE, 0, 150, "die", exit_code=-9)
    assert "warning" not in work.python(RESUMABLE, 100, 120).stderr
    history = stepwatch.open().history("r", ["loss"]).to_numpy()
    assert history["step"].tolist() == list(range(121))
    assert history["loss"].tolist() == [1] * 100 + [101] * 21
    assert work.value("select count(*) from all_metrics where key = 'loss'") == 172
    assert [attempt["status"] for attempt in work.json("show", "r")["lifecycle"]] == [
        "killed",
        "finished",
    ]
    assert "had finished" in work.python(RESUMABLE, 0, 1).stderr


def test_a_late_evaluation_attaches(work):
    work.python(RESUMABLE, 0, 1000)
    with stepwatch.init("r", attach=True) as run:
        run.log({"eval/acc": 0.5}, step=500)
        run.log({"eval/acc": 0.2}, step=200)
    assert work.rows(
        "select key, count, last from summaries where key in ('loss', 'eval/acc') order by 1"
    ) == [
        ("eval/acc", 2, 0.5),
        ("loss", 1001, 1),
    ]
    assert work.value("select attempts from runs") == 1


def test_log_takes_a_counter_and_then_the_latest_step(work):
    with stepwatch.init("r") as run:
        run.log({"x": 0})
        run.log({"x": 1}, step=50)
        run.log(values={"x": 2})
        with run.step(7):
            run.log({"x": 3})
        run.log({"x": 4})
    assert work.rows("select step, value from metrics where key = 'x'") == [
        (0, 0),
        (1, 2),
        (7, 4),
        (50, 1),
    ]


def test_threads_log_and_time_phases_at_once(work):
    with stepwatch.init("r", strict=True) as run:

        def log_many():
            for step in range(2000):
                with run.phase("load"):
                    run.log({"x": 1, "nested": {"y": 2}}, step)

        threads = [threading.Thread(target=log_many) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert work.rows(
        "select key, count(*) from all_metrics where key not like 'system/%' group by 1"
    ) == [
        ("nested/y", 8000),
        ("phase/load", 8000),
        ("x", 8000),
    ]


def test_each_unnamed_init_is_a_new_run_and_says_where(work, capfd):
    names = {stepwatch.init().name for _ in range(3)}
    stepwatch.init(name := names.pop(), attach=True).finish()
    assert len(names) == 2
    assert f"stepwatch show --dir {work.dir} {name}" in capfd.readouterr().err


def test_an_argument_beats_its_variable(work):
    code = "run = stepwatch.init({}); print(run.project, run.name, run.rank, run.world_size)"
    variables = {
        "RUN_NAME": "c",
        "STEPWATCH_PROJECT": "p",
        "SLURM_PROCID": "3",
        "SLURM_NTASKS": "4",
    }
    assert work.python(code.format(""), env=variables).stdout == "p c 3 4\n"
    variables["STEPWATCH_RUN"] = "b"
    assert work.python(code.format(""), env=variables).stdout == "p b 3 4\n"
    assert (
        work.python(code.format("'a', project='q', rank=0, world_size=2"), env=variables).stdout
        == "q a 0 2\n"
    )


def test_unnamed_ranks_agree_or_ask_for_a_name(work):
    results = [work.wait(rank) for rank in work.start_ranks("stepwatch.init()", 3)]
    assert work.rows("select world_size, attempts from runs") == [(3, 1)]
    assert "STEPWATCH_RUN" in results[0].stderr


def test_disabled_records_and_says_nothing(work):
    result = work.python(
        """
        with stepwatch.init("r", config={"a": 1}, strict=True) as run, run.step(0), run.phase("x"):
            run.log({"x": 1, "y": {"z": "text"}})
            run.event("e")
            run.progress(batch=1)
        """,
        env={"STEPWATCH_DISABLED": "1"},
    )
    assert result.stderr == ""
    assert not work.dir.exists()


def test_ignore_keys_match_whole_top_level_keys(work):
    ignored = ["loss", "debug*", "layer[!0]", "train_*_time"]
    with stepwatch.init("r", ignore_keys=ignored, config={"debug": 1, "lr": 2}) as run, run.step(0):
        run.log({"loss": 1, "loss/train": 1, "debug/a/b": 1, "layer0": 1, "layer1": 1})
        run.log({"loss": {"nested": 1}, "debug_note": "text"})
    assert work.field("summary") == {"loss/train": 1, "layer0": 1}
    assert work.field("config") == {"lr": 2}
    assert work.field("metadata") == {}
    assert work.value("select dropped from runs") == 0


def test_progress_is_shown_with_a_time_remaining(work):
    with stepwatch.init("r", max_duration="3ep", tags=["big", "bf16"]) as run:
        run.progress(epoch=0, batch=0, batch_in_epoch=0, batches_per_epoch=5)
        start = time.time()
        time.sleep(0.3)
        run.progress(epoch=2, batch=11, batch_in_epoch=1)
        elapsed = time.time() - start
        metadata = work.field("metadata")
        assert metadata["training_progress"] == "[epoch=3/3]"
        assert metadata["training_sub_progress"] == "[batch=1/5]"
        assert metadata["time_remaining_seconds"] == pytest.approx(elapsed * 4 / 11, rel=0.3)
        assert "remaining" in work.cli("show", "r").stdout
    assert "time_remaining_seconds" not in work.field("metadata")
    assert work.field("tags") == ["big", "bf16"]


def test_lifecycle_events_become_metadata(work):
    before = time.time()
    with stepwatch.init("r") as run:
        run.event("model_initialized")
        run.event("checkpoint_resumed", path="s3://a/1")
        with run.step(0):
            run.event("checkpoint_uploaded", path="s3://a/2", name="latest")
    metadata = work.field("metadata")
    times = [
        metadata[f"{name}_time"]
        for name in ("model_initialized", "train_started", "checkpoint_uploaded", "train_finished")
    ]
    assert before < times[0] < times[1] < times[2] < times[3] < time.time()
    assert metadata["checkpoint_resumed_path"] == "s3://a/1"


def test_links_to_hosted_trackers_are_kept(work, monkeypatch):
    space = types.SimpleNamespace
    active = space(info=space(experiment_id="1", run_id="f0"))
    with stepwatch.init("r"):
        monkeypatch.setitem(
            sys.modules, "wandb", space(run=space(offline=False, url="https://wandb.example/r"))
        )
        monkeypatch.setitem(
            sys.modules,
            "mlflow",
            space(active_run=lambda: active, get_tracking_uri=lambda: "https://ml.example/"),
        )
    assert work.field("metadata") == {
        "wandb/run_url": "https://wandb.example/r",
        "mlflow/run_url": "https://ml.example/#/experiments/1/runs/f0",
    }


def test_tables_are_stored_up_to_their_limit(work):
    with stepwatch.init("r") as run:
        run.log_table(
            "eval/outputs",
            ["prompt", "score"],
            [["2+2", 0.5], {"score": 1, "prompt": "3+3"}],
            step=4,
        )
        run.log_table("large", ["text"], [["x" * 1000]] * 20_000)
    (step, small), (_, large) = work.rows("select step, data from events where name = 'table'")
    assert step == 4
    assert json.loads(small) == {
        "name": "eval/outputs",
        "columns": ["prompt", "score"],
        "rows": [["2+2", 0.5], ["3+3", 1]],
        "omitted_rows": 0,
    }
    large = json.loads(large)
    assert 1000 < len(large["rows"]) == 20_000 - large["omitted_rows"] < 1100
    assert work.value("select dropped from runs") == large["omitted_rows"]


def test_a_table_may_be_a_data_frame_and_must_fit_its_columns(work):
    with stepwatch.init("r", strict=True) as run:
        run.log_table("frame", ["b", "a"], pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))
        run.log_table("bare", ["text"], ["hello"])
        with pytest.raises(stepwatch.Error, match="row 0 has 1 cells for 2 columns"):
            run.log_table("short", ["a", "b"], [[1]])
    assert work.rows("select data ->> 'rows' from events") == [
        ('[["x",1],["y",2]]',),
        ('[["hello"]]',),
    ]


def test_a_definition_chooses_the_best_value(work):
    with stepwatch.init("r") as run:
        run.define_metric("acc", unit="1", description="Top-1", best="max")
        for value in (0.1, 0.9, float("nan"), 0.5):
            run.log({"acc": value})
    assert work.rows("select last, best, unit, description from summaries where key = 'acc'") == [
        (0.5, 0.9, "1", "Top-1")
    ]
