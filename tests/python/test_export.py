"""`stepwatch export`, read back by DuckDB."""

import csv
import json
import math
import re
import shutil

import duckdb
import pytest

import stepwatch


def load(folder, suffix):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for path in folder.glob(f"*.{suffix}"):
        database.execute(f"create view {path.stem} as select * from '{path}'")
    return database


def test_duckdb_answers_the_fleet_queries_from_parquet_as_sql_does(work, root, fleet):
    work.cli("export", "--format", "parquet", "--out", "out")
    database = load(work.folder / "out", "parquet")
    queries = re.findall(r"```sql\n(.*?)```", (root / "docs/fleet-queries.md").read_text(), re.S)
    assert len(queries) == 5
    for query in [
        *queries,
        "select * from run_facts order by run",
        "select * from findings order by run",
    ]:
        assert database.execute(query).fetchall() == work.rows(query) != []
    types = {name: kind for name, kind, *_ in database.execute("describe metrics").fetchall()}
    assert (
        types.items()
        >= {"key": "VARCHAR", "step": "BIGINT", "time": "DOUBLE", "value": "DOUBLE"}.items()
    )


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_a_run_larger_than_a_batch_comes_through_a_server_whole(work, suffix):
    work.python(
        """
        stepwatch.init("other").log({"x": 1})
        run = stepwatch.init("r")
        for step in range(260_000):
            run.log({"x": step / 7}, step if step < 200_000 else step * 10**9)
        run.log({"rare": 1}, -5)
        """
    )
    server = work.serve("--sql-rows", 110_000)
    written = work.json("export", "r", "--format", suffix, "--out", "out", "--server", server.url)
    assert {row["file"] for row in written} == {
        str(path.relative_to(work.folder)) for path in work.folder.glob("out/*")
    }
    query = "select run, key, step, value from {} where key in ('x', 'rare') and run = 'r' order by step"
    assert duckdb.sql(query.format(f"'out/metrics.{suffix}'")).fetchall() == work.rows(
        query.format("metrics")
    )
    assert duckdb.sql(f"select name from 'out/runs.{suffix}'").fetchall() == [("r",)]


def test_odd_text_and_numbers_survive_and_no_csv_cell_is_a_formula(work):
    keys = ["=1+1", "+x", "-x", "@x", " =x", "\tx", 'a,"b"\nc', "NULL", "é"]
    with stepwatch.init("=cmd()", config={"empty": "", "none": None}) as run:
        run.log(dict.fromkeys(keys, -1.0) | {"nan": math.nan, "inf": -math.inf})
    for suffix in ("parquet", "csv", "jsonl"):
        work.cli("export", "--format", suffix, "--out", "out")
    database = load(work.folder / "out", "parquet")
    for query in (
        "select run, key, value, is_nan from metrics where key not like 'system/%' order by key",
        "select key, text from config order by key",
    ):
        assert database.execute(query).fetchall() == work.rows(query)
    lines = [
        json.loads(line)
        for line in (work.folder / "out/metrics.jsonl").read_text().split("\n")[:-1]
    ]
    assert {line["key"]: line["value"] for line in lines}.items() >= {
        "=1+1": -1,
        "inf": "-Infinity",
        "nan": None,
    }.items()
    with open("out/metrics.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["key"].startswith("system/")]
    assert {row["key"] for row in rows} == {f"'{key}" for key in keys[:6]} | {
        *keys[6:],
        "nan",
        "inf",
    }
    assert {(row["run"], row["value"]) for row in rows} == {
        ("'=cmd()", "-1.0"),
        ("'=cmd()", ""),
        ("'=cmd()", "-Infinity"),
    }


def test_without_pyarrow_it_says_what_to_install_and_leaves_no_file(work):
    work.wait(work.spawn(work.program.with_name("python"), "-m", "venv", "--without-pip", "bare"))
    [packages] = work.folder.glob("bare/lib/*/site-packages")
    shutil.copytree(stepwatch.__path__[0], packages / "stepwatch")
    program = shutil.copy(work.program, work.folder / "bare/bin")
    work.python('stepwatch.init("r").log({"x": 1})')
    assert (
        "pip install pyarrow"
        in work.wait(work.spawn(program, "export", "--format", "parquet", "--out", "out"), 1).stderr
    )
    assert list(work.folder.glob("out/*")) == []
    assert (
        "no run 'q'"
        in work.cli("export", "q", "--format", "csv", "--out", "out", exit_code=1).stderr
    )
