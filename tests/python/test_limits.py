"""Far past each stated limit, with the kernel capping memory and CPU time."""

import json
import socket
import struct
import threading

import pytest
import zstandard

import stepwatch

pytestmark = pytest.mark.usefixtures("caps")

DEVICE_VALUE = """
    class NeverReady:
        shape = ()
        def is_ready(self): return False
        def copy(self): return self
        def item(self): raise AssertionError
"""
NESTED = "deep = []\nfor _ in range(100_000): deep = [deep]\nrun.log_metadata({'m': deep})"


@pytest.mark.parametrize(
    ("code", "query", "expected"),
    [
        ("run.log({'k' * 50_000_000: 1})", "select dropped from runs", 1),
        ("for i in range(500_000): run.log({str(i): 1})", "select dropped from runs", 450_000),
        (
            "for i in range(100_000):\n  with run.phase(str(i)): pass",
            "select count(*) from summaries where key like 'phase/%'",
            1000,
        ),
        (
            "spans = [run.phase('p') for _ in range(100_000)]\n[s.__enter__() for s in spans]\n[s.__exit__(None) for s in spans[::-1]]",
            "select count(*) from all_metrics where key = 'phase/p'",
            256,
        ),
        (NESTED, "select length(metadata) < 1000 from runs", 1),
        ("run.log_metadata({'m': [0] * 10**7})", "select json_array_length(metadata, '$.m') from runs", 10_001),
        ("run.log_metadata({'m': 'x ' * 10**7 * 5})", "select length(metadata) < 66000 from runs", 1),
        ("run.event('e', m=[['x ' * 30_000] * 9000] * 9000)", "select length(data) <= 1 << 20 from events where name = 'e'", 1),
        ("run.log_table('t', ['a'], [[1]] * 10**7)", "select data ->> 'omitted_rows' from events where name = 'table'", 10**7 - 10_000),
        (f"if True:{DEVICE_VALUE}\nfor i in range(20_000): run.log({{'x': NeverReady()}})", "select dropped from runs", 20_000),
    ],
    ids=["name", "keys", "phases", "open_spans", "depth", "items", "string", "event", "table", "device_values"],
)  # fmt: skip
def test_a_job_goes_on_past_a_recording_limit(work, code, query, expected):
    work.python("run = stepwatch.init('r')\n" + code)
    assert list(work.json("sql", query)[0].values()) == [expected]
    assert work.json("runs")[0]["status"] == "finished"


def lines(header, row, count):
    return header + "\n" + "".join(row.format(index) + "\n" for index in range(count))


TIMINGS = "step,rank,phase,seconds"
IMPORTS = {
    "huge.csv": ("step,loss\n", 5 << 30, "4 GiB at most"),
    "huge.jsonl": ('{"step": 1}\n', 5 << 30, "4 GiB at most"),
    "line.jsonl": ('{"step": 1, "x": 1}\n', 3 << 30, "256 MiB at most"),
    "document.json": ('[{"step": 1},\n', 1 << 30, "256 MiB at most"),
    "events.out.tfevents.1": ("", 65 << 30, "64 GiB at most"),
    "dumps/rank_0": ("{", 1 << 30, "256 MiB at most"),
    "row.csv": ("step,loss\n1,1\n2," + "1" * (9 << 20), 0, "1 MiB"),
    "keys.csv": (lines("step,key,value", "1,k{},1", 200_000), 0, "50,000 keys"),
    "runs.csv": (lines("step,run,loss", "1,r{},1", 200_000), 0, "1,000 runs"),
    "ranks.csv": (lines(TIMINGS, "0,{},forward,1", 200_000), 0, "ranks"),
    "phases.csv": (lines(TIMINGS, "0,0,p{},1", 200_000), 0, "phases"),
}


@pytest.mark.parametrize("name", IMPORTS)
def test_an_import_past_a_limit_is_refused_and_leaves_nothing(work, name):
    text, size, message = IMPORTS[name]
    (work.folder / name).parent.mkdir(exist_ok=True)
    with (work.folder / name).open("w") as file:
        file.write(text)
        file.truncate(size or None)
    assert message in work.cli("import", name.split("/")[0], exit_code=1).stderr
    assert work.rows("select * from runs") == []


@pytest.mark.memory_cap_mib(4000)
def test_an_import_stops_at_100_million_points(work):
    with (work.folder / "wide.csv").open("w") as file:
        file.write("step" + "".join(f",k{key}" for key in range(1000)) + "\n")
        file.writelines(f"{step}{',1' * 1000}\n" for step in range(100_100))
    assert "100 million points" in work.cli("import", "wide.csv", exit_code=1).stderr


@pytest.mark.memory_cap_mib(5000)
def test_a_result_stops_at_4_gib(work):
    query = "with recursive n(i) as (select 1 union all select i + 1 from n) select hex(zeroblob(500000)) from n"
    assert "4096 MiB" in work.cli("sql", query, exit_code=1).stderr


def test_an_oversized_segment_is_read_only_up_to_the_limit(work):
    stepwatch.init("r").finish()
    [journal] = work.dir.glob("runs/*/rank0-*")
    with (journal / "00000001.raw").open("wb") as file:
        file.write(b"SWJ-RAW\n" + struct.pack("<II", 1, 1))
        file.truncate(50 << 30)
    assert work.json("runs")[0]["status"] == "finished"


def test_a_server_refuses_each_oversized_body(work):
    server = work.serve()
    for route, mib in (("ingest", 16), ("/graphql", 4), ("sql", 1)):
        assert server.request("POST", route, b" " * ((mib << 20) + 1))[0] == 413
    piece = {"run": "r", "journal": "j", "form": "end", "segment": 0, "offset": 0, "size": 0}
    reply = server.request("POST", "ingest", json.dumps({"pieces": [piece] * 1025}) + "\n")[1]
    assert "1024 pieces" in reply["error"]


@pytest.mark.parametrize("declares_size", [True, False])
def test_a_shipment_is_limited_once_decompressed(work, declares_size):
    bomb = zstandard.ZstdCompressor(write_content_size=declares_size).compress(bytes(2 << 30))
    status, reply = work.serve().request("POST", "ingest", bomb, {"Content-Encoding": "zstd"})
    assert status == 413
    assert "decompressed" in reply["error"]


def test_a_server_holds_a_bounded_sum_of_bodies(work):
    server = work.serve()
    head = f"POST /api/v1/ingest HTTP/1.1\r\nHost: localhost\r\nContent-Length: {16 << 20}\r\n\r\n"
    senders = [socket.create_connection(("127.0.0.1", server.port), 20) for _ in range(200)]
    for sender in senders:
        sender.sendall(head.encode())
    assert b" 503 " in senders[-1].recv(100)
    for sender in senders:
        sender.close()
    work.until(lambda: server.request("POST", "sql", {"query": "select 1"})[0] == 200)


def test_a_server_limits_history_and_all_ranks(work):
    with stepwatch.init("r") as run:
        row = dict.fromkeys("abcde", 1)
        for _ in range(1_000_001):
            run.log(row)
    server = work.serve()
    with pytest.raises(stepwatch.Error, match="the limit is 5000000"):
        stepwatch.open(server.url).history("r")
    command = ("metrics", "r", "a", "--all-ranks", "--json", "--server", server.url)
    assert "the limit is 1000000" in work.cli(*command, exit_code=1).stderr


def test_a_server_turns_away_queries_past_its_queue(work):
    server = work.serve("--sql-seconds", 0.2)
    body = {
        "query": "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"
    }
    together, statuses = threading.Barrier(100), []

    def ask():
        together.wait()
        statuses.append(server.request("POST", "sql", body)[0])

    askers = [threading.Thread(target=ask) for _ in range(100)]
    for asker in askers:
        asker.start()
    for asker in askers:
        asker.join()
    assert set(statuses) == {400, 503}
