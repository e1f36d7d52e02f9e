"""The reading commands and `stepwatch.open`."""

import math

import pytest

import stepwatch


@pytest.fixture
def three_ranks(work):
    """Ranks that log different keys, in different orders, or nothing."""
    for rank in range(3):
        with stepwatch.init(
            "llama-7b", project="pre", rank=rank, world_size=3, config={"lr": 0.1}
        ) as run:
            for step in range(4 if rank < 2 else 0):
                run.log(
                    {"loss": 10 - step + rank, "lr": 0.1}
                    if rank == 0
                    else {"acc": step, "loss": 10 - step + rank}
                )
            if rank == 1:
                run.log({"loss": math.nan}, step=4)


def test_metrics_names_the_rank_that_holds_each_extreme(work, three_ranks):
    rows = work.json("metrics", "llama-7b", "loss")
    del rows[0]["time"]
    assert rows[0] == {
        "step": 0,
        "min": 10,
        "min_rank": 0,
        "max": 11,
        "max_rank": 1,
        "mean": 10.5,
        "ranks": 2,
        "nans": 0,
    }
    assert (rows[4]["min"], rows[4]["ranks"], rows[4]["nans"]) == (None, 1, 1)
    every = work.json("metrics", "llama-7b", "loss", "--all-ranks")
    assert [(row["step"], row["rank"], row["value"]) for row in every[:3]] == [
        (0, 0, 10),
        (0, 1, 11),
        (1, 0, 9),
    ]


def test_people_get_aligned_tables_and_sparklines(work, three_ranks):
    header, row = work.cli("runs").stdout.splitlines()
    assert header.index("status") == row.index("finished")
    assert "█▆▃▁" in work.cli("metrics", "llama-7b").stdout
    assert "!" in work.cli("metrics", "llama-7b", "loss", "--all-ranks").stdout
    assert "max_rank" in work.cli("metrics", "llama-7b", "loss").stdout
    assert "lr  0.1" in work.cli("show", "pre/llama-7b").stdout
    assert (
        work.cli("sql", "select '語語' a, 1 b union all select 'x', 22").stdout
        == "a      b\n語語   1\nx     22\n"
    )


def test_history_in_numpy_and_pandas(work, three_ranks):
    table = stepwatch.open(work.dir).history("llama-7b", ["loss", "acc"])
    assert table.columns == ["step", "rank", "time", "loss", "acc"]
    assert len(table) == 9
    assert table.to_numpy()["step"].dtype == "int64"
    assert table.to_pandas().groupby("rank")["acc"].count().to_dict() == {0: 0, 1: 4}
    assert stepwatch.open().history("llama-7b").columns[3:] == ["acc", "loss", "lr"]
    with pytest.warns(UserWarning, match="did you mean 'loss'"):
        assert len(stepwatch.open().history("llama-7b", "los")) == 0


def test_sql_in_numpy_and_pandas(work, three_ranks):
    table = stepwatch.open().sql(
        "select key, step, value, step from metrics where key = ? and rank = ?", ["loss", 1]
    )
    arrays = table.to_numpy()
    assert [str(array.dtype) for array in arrays.values()] == [
        "object",
        "int64",
        "float64",
        "int64",
    ]
    assert math.isnan(arrays["value"][-1])
    assert list(table.to_pandas().columns) == ["key", "step", "value", "step_2"]
    with pytest.raises(stepwatch.Error, match="read-only"):
        stepwatch.open().sql("delete from runs")


def test_unknown_and_ambiguous_names_say_what_exists(work, three_ranks):
    assert "did you mean 'llama-7b'" in work.cli("diagnose", "lama7b", exit_code=1).stderr
    assert "did you mean 'loss'" in work.cli("metrics", "llama-7b", "Loss", exit_code=1).stderr
    stepwatch.init("llama-7b", project="tune").finish()
    result = work.cli("show", "llama-7b", "--json", exit_code=1)
    assert "'pre/llama-7b', 'tune/llama-7b'" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "arguments",
    [[], ["nonsense"], ["show"], ["runs", "--nonsense"], ["metrics", "r", "--all-ranks"]],
)
def test_wrong_usage_exits_2(work, arguments):
    assert work.cli(*arguments, exit_code=2).stderr


def test_common_slips_get_a_hint(work):
    assert "no command 'diagnos'" in work.cli("diagnos", "r", exit_code=2).stderr
    assert "has project, name," in work.cli("sql", "select run from RUNS", exit_code=1).stderr
    assert "put python" in work.cli("run", "--", "train.py", exit_code=127).stderr


def test_reading_an_absent_directory_creates_nothing(work):
    assert "no run directory" in work.cli("runs", exit_code=1).stderr
    assert work.rows("select * from runs") == []
    assert not work.dir.exists()
    work.dir.mkdir()
    assert work.json("runs") == []
    assert "No runs" in work.cli("runs").stdout


def test_rm_deletes_all_the_named_runs_or_none(work, three_ranks):
    with stepwatch.init("live"):
        assert "still running" in work.cli("rm", "llama-7b", "live", exit_code=1).stderr
        assert len(work.json("runs")) == 2
    assert work.json("rm", "llama-7b", "live") == {"removed": ["default/live", "pre/llama-7b"]}
    assert work.rows("select count(*) from all_metrics") == [(0,)]
    assert not list(work.dir.rglob("rank*"))


def test_ctrl_c_stops_a_query(work):
    result = work.python(
        """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            stepwatch.open().sql("with recursive n(i) as (select 1 union all select i from n) select max(i) from n")
        except KeyboardInterrupt:
            print("stopped")
        """
    )
    assert result.stdout == "stopped\n"
