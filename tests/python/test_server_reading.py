"""The API, and the commands that read through it."""

import math
import os
import pty
import select
import shutil
import sys
import time

import jsonschema
import openapi_spec_validator
import pytest

import stepwatch

JOB = """
    for rank in range(3):
        with stepwatch.init("a/b c&d", project="p", rank=rank, world_size=3, tags=["t"], config={"seed": 2**64 - 1}) as run:
            for step in range(12):
                with run.step(step), run.phase("forward"):
                    time.sleep(0.03 if rank == 1 else 0.002)
                    run.log({"loss": [1.0, float("nan"), float("-inf"), 0.1][step % 4]})
            run.event("saved", path="Infinity")
            run.log_table("answers", ["text"], [["a"]])
"""
RUN = "a/b c&d"


@pytest.fixture
def server(work):
    work.python(JOB)
    work.until(lambda: not work.agents())
    return work.serve()


def test_every_reading_command_prints_the_same_through_a_server(work, server):
    commands = [
        ["runs"],
        ["show", RUN],
        ["diagnose", f"p/{RUN}", "--gpu-hour-price", "2.5"],
        ["metrics", RUN],
        ["metrics", RUN, "system/"],
        ["metrics", RUN, "loss"],
        ["metrics", RUN, "loss", "--all-ranks"],
        ["check"],
        ["top"],
        ["sql", "select 'Infinity', 1e999, 1.0, 1, null, * from metrics"],
    ]
    for command in commands:
        for form in ([], ["--json"]):
            local = work.cli(*command, *form).stdout
            assert (
                work.cli(
                    *command, *form, "--server", server.url, env={"STEPWATCH_DIR": "none"}
                ).stdout
                == local
            ), command
    for command in (["show", "a/b c&e"], ["metrics", RUN, "los"], ["sql", "delete from runs"]):
        remote = work.cli(*command, env={"STEPWATCH_SERVER": server.url}, exit_code=1).stderr
        here = work.cli(*command, exit_code=1).stderr
        assert remote == here.replace(str(work.dir), "the server's run directory")
    assert work.json("rm", RUN, "--server", f"127.0.0.1:{server.port}/") == {
        "removed": [f"p/{RUN}"]
    }
    assert work.json("runs", "--server", server.url) == []
    server.kill()
    assert "cannot reach" in work.cli("runs", "--server", server.url, exit_code=1).stderr
    work.cli("runs", "--dir", work.dir, env={"STEPWATCH_SERVER": server.url})


def test_a_directory_that_is_named_beats_the_servers_variable(work):
    server = work.serve()
    node = work.node(server)
    work.python("stepwatch.init('argument', dir='here').finish()", env=node)
    job = work.script("stepwatch.init().finish()")
    work.cli("run", "--dir", "here", "--name", "flag", "--", sys.executable, job, env=node)
    assert {run["name"] for run in work.json("runs", "--dir", "here")} == {"argument", "flag"}
    assert work.json("runs", "--server", server.url) == []


def test_python_reads_the_same_through_a_server(work, server, monkeypatch):
    local = stepwatch.open()
    monkeypatch.setenv("STEPWATCH_SERVER", server.url)
    remote = stepwatch.open()
    assert server.url in repr(remote)
    for read in (
        lambda runs: runs.sql(
            "select ?, ?, ?, ?, value from metrics", [1, 1.0, "x", -math.inf]
        ).to_dicts(),
        lambda runs: runs.history(RUN).to_dicts(),
        lambda runs: runs.history(RUN, ["phase/step", "absent"]).to_dicts(),
        lambda runs: runs.diagnose(RUN),
    ):
        assert repr(read(remote)) == repr(read(local))
    with pytest.raises(stepwatch.Error, match="no run 'other'"):
        remote.diagnose("other")


def closed(schema):
    """Makes a field that the file does not describe an error."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | strict


def test_the_openapi_file_describes_every_reply(server):
    document = server.get("openapi.json")
    openapi_spec_validator.validate(document)
    update = {
        "getRunsData": {"filters": {"name": {"in": ["m"]}}},
        "updateRunMetadataData": {"metadata": {"a": 1}},
    }
    bodies = {
        "/api/v1/ingest": b'{"pieces": []}\n',
        "/graphql": {"query": "mutation { updateRunMetadata }", "variables": update},
        "/api/v1/sql": {"query": "select * from metrics"},
        "/api/v1/history": {"run": RUN},
        "/api/v1/logs": {},
        "/api/v1/stacks": {},
        "/api/v1/compare": {"runs": [RUN, RUN]},
        "/api/v1/check": {},
        "/api/v1/edit": {"tags": ["u"]},
        "/api/v1/remove": {"runs": [RUN]},
    }
    examples = {"run": RUN, "key": "loss", "rank": 1, "name": "answers"}
    components = closed(document["components"])
    for path, operations in sorted(document["paths"].items(), key=lambda one: "remove" in one[0]):
        [(method, operation)] = operations.items()
        declared = [
            components["parameters"].get(p.get("$ref", "").rpartition("/")[2], p)
            for p in operation.get("parameters", [])
        ]
        parameters = {p["name"]: examples[p["name"]] for p in declared if p.get("required")}
        status, reply = server.request(method.upper(), path, bodies.get(path), **parameters)
        assert status == 200, (path, reply)
        [content] = operation["responses"]["200"]["content"].values()
        schema = content.get("schema", {})
        jsonschema.validate(reply, closed(schema) | {"components": components})
        if parameters:
            status, reply = server.request(method.upper(), path, bodies.get(path))
            assert status == 400
            jsonschema.validate(reply, components["schemas"]["Error"])


def test_the_heat_map_and_its_cells_tell_the_slow_rank(server):
    heat = server.get("heat-map", run=RUN, phase="forward", columns=4)
    assert heat["columns"] == [[0, 2], [3, 5], [6, 8], [9, 11]]
    assert min(heat["percent"][1]) > 100 > max(heat["percent"][0])
    [forward] = [
        phase
        for phase in server.get("cell", run=RUN, rank=1, to=5)["phases"]
        if phase["name"] == "forward"
    ]
    assert forward["seconds"] >= 0.029 > forward["peers"]


def test_runs_are_searched_and_sorted_with_nan_last(work):
    work.python(
        """
        for name, lr, losses in [("low", 0.1, [3, 0.5]), ("nan", 0.01, [1, float("nan")]), ("inf", 0.001, [2, float("inf")]), ("none", 1, [])]:
            with stepwatch.init(name, config={"opt": {"lr": lr}}, tags=[f"tag-{name}"]) as run:
                for loss in losses:
                    run.log({"loss": loss, "accuracy": -loss})
        """
    )
    server = work.serve()

    def names(**parameters):
        return [run["name"] for run in server.get("runs", **parameters)["runs"]]

    assert names(sort="last:loss", order="asc")[:2] == ["low", "inf"]
    assert names(sort="last:loss")[:2] == ["inf", "low"]
    assert (
        names(sort="best:loss", order="asc")
        == names(sort="best:accuracy")
        == ["low", "nan", "inf", "none"]
    )
    assert names(q="opt/lr<=0.01 N") == ["inf", "nan"]
    assert names(q="opt/lr != 0.1") == ["none", "inf", "nan"]
    assert names(q="opt/lr=1e-1") == names(tag="tag-low") == names(offset=3) == ["low"]
    work.cli("rm", "low")
    work.python('stepwatch.init("none").log({"loss": 0})')
    assert names(sort="last:loss", order="asc") == ["none", "inf", "nan"]


def test_what_is_remembered_of_a_finished_run_gives_way_when_it_goes_on(work):
    job = """
        step = int(sys.argv[1])
        run = stepwatch.init("r", config={"from": step}, tags=[f"tag{step}"])
        run.log({"loss": step}, step)
        run.log_metadata({"part": step})
    """

    def listed():
        page = work.serve().get("runs", sort="last:loss")["runs"]
        return work.json("sql", "select * from runs"), page

    for step in (1, 2):
        work.python(job, step)
        work.until(lambda: not work.agents())
        # Answers are cached only for a run whose folder has not changed for 2 s.
        [folder] = work.dir.glob("runs/*")
        work.until(lambda folder=folder: time.time() - folder.stat().st_ctime > 2)
        first, remembered = listed(), listed()
        assert first == remembered
        assert first[0][0]["attempts"] == first[1][0]["step"] == step
    shutil.rmtree(work.dir / "index")
    assert listed() == remembered


def test_top_draws_in_a_terminal_and_gives_it_back(work, server):
    keyboard, terminal = pty.openpty()
    top = work.spawn(work.program, "top", "--server", server.url, stdin=terminal, stdout=terminal)
    shown = bytearray()

    def has_shown(text, times=1):
        while select.select([keyboard], [], [], 0)[0]:
            shown.extend(os.read(keyboard, 65536))
        return shown.count(text) >= times

    work.until(lambda: has_shown(b"slow_rank: Rank 1", times=2))
    server.kill()
    work.until(lambda: has_shown(b"Not up to date"))
    os.write(keyboard, b"q")
    work.wait(top)
    assert has_shown(b"\x1b[?1049l")
    assert work.json("top")["ranks"][1]["status"] == "finished"


def test_the_demo_ends_by_serving_its_run_in_a_terminal(work):
    keyboard, terminal = pty.openpty()
    demo = work.spawn(
        work.program,
        "demo",
        "--steps",
        20,
        stdin=terminal,
        stdout=terminal,
        start_new_session=True,
    )
    try:
        with open(keyboard, closefd=False) as screen:
            address = next(line.split()[-1] for line in screen if line.startswith("The run is at"))
        assert stepwatch.open(address).sql("select step from runs").to_dicts() == [{"step": 19}]
    finally:
        os.killpg(demo.pid, 2)
    work.wait(demo)
