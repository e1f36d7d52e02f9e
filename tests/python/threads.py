"""Busy servers and agents under ThreadSanitizer. `make test-threads` runs this on such a build."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_services import Collector, Webhook

JOB = """
    run = stepwatch.init("r", log_interval=0.05)
    for step in range(300):
        with run.step(step), run.phase("forward"):
            run.log({"loss": step})
            time.sleep(0.01)
        if step % 50 == 0:
            run.event("tick")
"""
QUESTIONS = [
    "pulse",
    "run",
    "diagnosis",
    "chart",
    "heat-map",
    "ranks",
    "events",
    "summaries",
    "runs",
    "/metrics",
]


@pytest.fixture(autouse=True)
def no_race_is_reported(work, monkeypatch):
    assert b"__tsan_init" in work.program.read_bytes()
    monkeypatch.setenv("TSAN_OPTIONS", f"log_path={work.folder}/race")
    monkeypatch.setenv("STEPWATCH_AGENT", str(work.program.with_name("stepwatch-agent")))
    yield
    work.until(lambda: not work.agents())
    assert not "".join(report.read_text() for report in work.folder.glob("race.*"))


def test_a_server_that_ingests_answers_exports_and_deletes_at_once(work):
    with Collector() as outside, Webhook() as hook:
        exports = ("--export", f"otlp={outside.url}", "--export", f"webhook={hook.url}")
        server = work.serve(*exports, "--retention", "10s")
        ranks = work.start_ranks(JOB, 3, env=work.node(server))

        def keep_asking(question):
            while any(rank.poll() is None for rank in ranks):
                assert server.request("GET", question, run="r", key="loss", wait=1)[0] in (200, 404)
                assert server.request("POST", "sql", {"query": "select * from findings"})[0] == 200
                time.sleep(0.05)

        with ThreadPoolExecutor(len(QUESTIONS)) as pool:
            list(pool.map(keep_asking, QUESTIONS))
        work.until(lambda: not work.agents())
        assert server.get("chart", run="r", key="loss")["max"][-1] == 299
        work.until(lambda: server.get("runs")["total"] == 0)
        server.process.terminate()
        work.wait(server.process)


def test_an_agent_that_samples_ships_and_exports_at_once(work):
    with Collector() as outside:
        env = {"STEPWATCH_SPOOL": "spool", "STEPWATCH_EXPORT": f"otlp={outside.url}"}
        for rank in work.start_ranks(JOB, 3, env=env):
            work.wait(rank)
        work.until(lambda: not work.agents())
    assert work.value("select count(*) from metrics where key = 'loss'") == 900
