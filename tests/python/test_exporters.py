"""Cloud Monitoring, OTLP, alerts and Prometheus."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from fake_services import RATE_QUOTA, CloudMonitoring, Collector, Webhook

STEERED_JOB = """
    import multiprocessing
    def train(rank, barrier, stopping):
        run = stepwatch.init(sys.argv[1], rank=rank, world_size=3)
        run.define_metric("loss", unit="nats/token", description="Cross-entropy")
        for step in range(100_000):
            with run.step(step):
                with run.phase("forward"):
                    time.sleep(0.06 if rank == 1 and os.path.exists("slow") else 0.02)
                if rank == 0:
                    stopping.value = os.path.exists("stop") or not os.path.exists(f"/proc/{sys.argv[2]}")
                with run.phase("sync", wait=True):
                    barrier.wait()
                    stops = stopping.value
                    barrier.wait()
                run.log({"loss": 0.25 if stops else 2.5})
                if step == 10:
                    run.event("checkpoint_start")
                    run.event("checkpoint_end")
            if stops:
                with run:
                    if rank == 2 and os.path.exists("fail"):
                        raise MemoryError("no room")
                return
    barrier, stopping = multiprocessing.Barrier(3), multiprocessing.Value("b")
    for rank in range(3):
        multiprocessing.get_context("fork").Process(target=train, args=(rank, barrier, stopping)).start()
"""


@pytest.fixture
def job(work):
    started = []

    def start(name="r", **options):
        started.append(work.start(STEERED_JOB, name, os.getpid(), **options))
        return started[-1]

    yield start
    (work.folder / "stop").touch()
    for process in started:
        process.wait(30)


def steer(work, *names):
    for name in names:
        (work.folder / name).touch()


@pytest.fixture
def cloud(work):
    with CloudMonitoring() as cloud:
        (work.folder / "key.json").write_text(json.dumps(cloud.service_account()))
        cloud.spec = f"gcm=p,endpoint={cloud.url}"
        yield cloud
        assert cloud.rejected == []


def scrape(server):
    lines = server.get("/metrics").decode().splitlines()
    return {
        name: float(value)
        for name, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")
    }


def test_a_live_job_reaches_cloud_monitoring_through_429s_503s_and_restarts(work, cloud, job):
    cloud.faults += [503, None, RATE_QUOTA, *[None] * 7, RATE_QUOTA, 503]
    server = work.serve("--export", f"{cloud.spec},credentials=key.json,location=us-central1")
    assert "monitoring/dashboards?project=p" in server.process.stderr.readline()
    training = job(env=work.node(server))
    work.until(lambda: cloud.values("metric/loss"))
    # The server is killed while it waits to try again, so no request is in doubt.
    with cloud.lock:
        cloud.faults += [503] * 1000
        cloud.retry_after, refusals = "600", cloud.refusals
    work.until(lambda: cloud.refusals > refusals)
    work.until(lambda: scrape(server)['stepwatch_export_failing{destination="gcm p",position="1"}'])
    server.kill()
    cloud.faults.clear()
    server.start()
    count = len(cloud.values("metric/loss"))
    work.until(lambda: len(cloud.values("metric/loss")) > count)
    server.process.terminate()
    server.process.wait()
    server.start()
    steer(work, "stop")
    work.wait(training)
    work.until(lambda: cloud.values("metric/loss").count(0.25) == 3)

    for rank in "012":
        labels = {"rank": rank, "run": "r", "host": socket.gethostname()}
        assert (
            cloud.values("event/checkpoint_start", **labels)
            == cloud.values("event/checkpoint_end", **labels)
            == [10]
        )
        assert set(cloud.values("heartbeat", **labels)) == {True}
        assert min(cloud.values("step_time", **labels)) >= 0.02
    assert 0 < cloud.values("goodput")[-1] <= 100
    assert len(cloud.registrations) == len(cloud.descriptors) == 7
    loss = cloud.descriptors["custom.googleapis.com/stepwatch/metric/loss"]
    assert (loss.unit, loss.description) == ("{nats}/{token}", "Cross-entropy")
    assert scrape(server)['stepwatch_export_lost_total{destination="gcm p",position="1"}'] == 0


@pytest.mark.parametrize("credentials", ["service account", "gcloud user", "instance"])
def test_without_a_server_the_agent_exports_with_any_credentials_and_any_keys(
    work, cloud, credentials
):
    (work.folder / "application_default_credentials.json").write_text(json.dumps(cloud.user()))
    env = {
        "service account": {
            "STEPWATCH_EXPORT": cloud.spec,
            "GOOGLE_APPLICATION_CREDENTIALS": "key.json",
        },
        "gcloud user": {"STEPWATCH_EXPORT": cloud.spec, "CLOUDSDK_CONFIG": str(work.folder)},
        "instance": {
            "STEPWATCH_EXPORT": f"{cloud.spec},credentials=instance",
            "GCE_METADATA_HOST": cloud.url.removeprefix("http://"),
        },
    }[credentials]
    result = work.python(
        """
        keys = ["a b", "a_b", "t(s)//gen/", "é", "../x", "k" * 900, *map(str, range(300))]
        stepwatch.init("r").log(dict.fromkeys(keys, 1))
        """,
        env=env,
    )
    assert "monitoring/dashboards?project=p" in result.stderr
    work.until(lambda: not work.agents())
    assert len([key for key in cloud.series if "/metric/" in key[0][1]]) == 306


def test_what_cloud_monitoring_does_not_take_is_counted_once_and_not_sent_again(work, cloud):
    cloud.unwelcome = "/bad"
    env = {"STEPWATCH_EXPORT": f"{cloud.spec},credentials=key.json,ignore=secret*,heartbeat"}
    work.python(
        'stepwatch.init("r").log({"good": 1, "bad": 2, "nan": float("nan"), "secret/x": 3})',
        env=env,
    )
    work.until(lambda: not work.agents())
    report = json.loads(work.value("select data from events where name = 'export_incomplete'"))
    assert (report["sent"], report["lost"], cloud.values("metric/good")) == (1, 2, [1])
    assert work.rows("select status, attempts from runs") == [("finished", 1)]


def test_a_mistaken_export_is_an_error_for_commands_and_a_warning_for_a_job(work):
    for spec, message in [
        ("gcp=p", "'gcp' is unknown"),
        ("otlp=host", "takes a URL"),
        ("slack=http://h,key=x", "has the options"),
        ("webhook=http://h,kinds=slow", "not one of"),
        ("gcm=p", "cannot read"),
    ]:
        result = work.cli(
            "serve", "--port", 0, "--export", spec, env={"HOME": str(work.folder)}, exit_code=1
        )
        assert message in result.stderr
    assert "unknown" in work.cli("run", "--export", "gcp=p", "--", "true", exit_code=1).stderr
    result = work.python(
        'stepwatch.init("r").log({"x": 1})',
        env={"STEPWATCH_EXPORT": "gcm=p", "HOME": str(work.folder)},
    )
    assert result.stderr.count("warning: export: cannot read") == 1
    assert work.field("summary") == {"x": 1}


def test_otlp_gets_every_point_once_across_a_restart_while_another_destination_hangs(work):
    work.python('stepwatch.init("earlier").log({"x": -1})', env={"STEPWATCH_AGENT": "off"})
    with Collector() as collector, socket.create_server(("127.0.0.1", 0)) as silent:
        collector.faults += [503, None, 429]
        exports = (
            f"otlp=http://127.0.0.1:{silent.getsockname()[1]} otlp={collector.url},keys=x,phase/*"
        )
        server = work.serve(
            env={"STEPWATCH_EXPORT": exports, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b"}
        )
        training = work.start(
            """
            run = stepwatch.init("r")
            run.define_metric("x", unit="By")
            for step in range(60_000):
                run.log({"x": step, "y": 0}, step)
                if step == 45_000:
                    input()
            with run.step(7), run.phase("forward"):
                run.event("saved")
            """,
            env=work.node(server),
            stdin=-1,
        )
        work.until(lambda: len(collector.points["x"]) == 45_001)
        server.process.terminate()
        assert work.wait(server.process).stderr.count(f"otlp {collector.url[7:]} fails") == 1
        server.start()
        print(file=training.stdin, flush=True)
        work.until(lambda: collector.points["stepwatch.step"])
    assert [point["value"] for point in collector.points["x"]] == list(range(60_000))
    assert collector.points["x"][0].items() >= {"project": "default", "run": "r", "rank": 0}.items()
    assert abs(collector.points["x"][0]["time"] - time.time()) < 300
    assert (
        collector.metrics["x"].unit,
        collector.metrics["phase/forward"].unit,
        collector.headers["x-key"],
    ) == ("By", "s", "a b")
    assert "y" not in collector.metrics
    assert collector.points["stepwatch.event.saved"][0]["value"] == 7


def test_otlps_refusals_and_partial_successes_are_counted_and_not_retried(work):
    with Collector() as collector:
        collector.faults, collector.rejects = [500], 2
        server = work.serve("--export", f"otlp={collector.url},ignore=heartbeat")
        lost = f'stepwatch_export_lost_total{{destination="otlp {collector.url[7:]}",position="1"}}'
        for name, total in (("first", 3), ("second", 5)):
            work.python(f'stepwatch.init("{name}").log({{"a": 1, "b": 2, "c": 3}})')
            work.until(lambda total=total: scrape(server)[lost] == total)
    assert [point["run"] for point in collector.points["a"]] == ["second"]


def test_alerts_open_clear_and_fail_once_each_across_restarts(work, job):
    with Webhook() as hook:
        hook.faults += [503]
        server = work.serve(
            "--export",
            f"webhook={hook.url}/plain",
            "--export",
            f"slack={hook.url}/slack,kinds=run_failed,link=http://watch/",
        )

        def restart_after(event):
            work.until(lambda: event in [call["event"] for call in hook.calls["/plain"]], 90)
            server.process.terminate()
            server.process.wait()
            server.start()

        steer(work, "slow")
        training = job("<!channel> & co", env=work.node(server))
        restart_after("finding_opened")
        (work.folder / "slow").unlink()
        restart_after("finding_cleared")
        steer(work, "fail", "stop")
        work.wait(training)
        work.until(lambda: hook.calls["/slack"])
        restart_after("run_failed")
        # Whatever the restarted server repeats comes before its alerts about a later run.
        work.python('stepwatch.init("later"); 1 / 0', exit_code=1, env=work.node(server))
        work.until(lambda: all("later" in json.dumps(calls[-1]) for calls in hook.calls.values()))
    opened, cleared, failed, _ = [
        call for call in hook.calls["/plain"] if call["finding"]["kind"] in ("slow_rank", "crash")
    ]
    assert (opened["finding"]["ranks"], opened["run"], opened["status"]) == (
        [1],
        "<!channel> & co",
        "running",
    )
    assert (cleared["id"], cleared["status"]) == (opened["alert"] + "-cleared", "running")
    assert "Rank 2 raised" in failed["summary"]
    message, _ = hook.calls["/slack"]
    assert message["text"].startswith(
        "default/&lt;!channel&gt; &amp; co: Attempt 1 has ended as failed."
    )
    assert failed["id"] in message["text"]
    assert "http://watch/#/run?project=default" in message["text"]


def test_a_finding_that_comes_and_goes_while_the_webhook_is_down_is_still_told(work, job):
    def destinations_that_know_of(kind):
        return len(
            work.spawn("grep", "-lsa", kind, *work.dir.glob("exports/*/r-*"), "/dev/null")
            .communicate()[0]
            .split()
        )

    with Webhook() as down, Webhook() as up:
        down.faults += [503] * 1000
        server = work.serve(
            "--export",
            f"webhook={down.url}/h,kinds=slow_rank,run_failed webhook={up.url}/h,kinds=slow_rank",
        )
        work.python('stepwatch.init("first"); 1 / 0', exit_code=1)
        steer(work, "slow")
        training = job(env=work.node(server))
        work.until(lambda: up.calls["/h"])
        work.until(lambda: destinations_that_know_of("slow_rank") == 2)
        steer(work, "stop")
        work.wait(training)
        down.faults.clear()
        work.until(lambda: len(down.calls["/h"]) == 3)
    assert [(call["event"], call["status"]) for call in down.calls["/h"] if call["run"] == "r"] == [
        ("finding_opened", "running"),
        ("finding_cleared", "finished"),
    ]


def test_the_agent_alerts_of_each_killed_attempt_without_a_server(work):
    with Webhook() as hook:
        for _ in range(2):
            rank = work.start(
                'stepwatch.init("r").log({"x": 1}); input()',
                env={
                    "STEPWATCH_EXPORT": f"webhook={hook.url}/h",
                    "STEPWATCH_SPOOL": str(work.folder / "spool"),
                },
                stdin=subprocess.PIPE,
            )
            work.until(lambda pid=rank.pid: f"process {pid}," in work.log("agent"))
            rank.kill()
            work.until(lambda: not work.agents())
    assert [call["summary"][:31] for call in hook.calls["/h"]] == [
        f"Attempt {n} has ended as killed. " for n in (1, 2)
    ]
    work.cli("rm", "r")
    assert [path.name for path in work.dir.glob("exports/*/*")] == ["since"]


def test_fail_on_exits_with_3_only_for_the_named_kinds(work):
    work.python('stepwatch.init("r"); 1 / 0', exit_code=1)
    for kinds, code in [("crash", 3), ("hang,Crash", 3), ("any", 3), ("hang", 0), ("crsh", 2)]:
        work.cli("diagnose", "--fail-on", kinds, "r", exit_code=code)
    assert work.json("diagnose", "r", "--fail-on", "crash", exit_code=3)["findings"]


def debian_program(name):
    found = shutil.which(name, path=Path(sys.prefix) / "debian/usr/bin") or shutil.which(name)
    assert found, f"{name} is not installed"
    return found


def test_real_prometheus_returns_the_loss_and_fires_the_straggler_alert(work, root, job):
    server = work.serve()
    settings = (
        shutil.copytree(root / "examples" / "prometheus", work.folder / "prometheus")
        / "prometheus.yml"
    )
    quickly = "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
    settings.write_text(quickly + settings.read_text().replace("7480", str(server.port)))
    subprocess.run([debian_program("promtool"), "check", "config", settings], check=True)
    address = f"127.0.0.1:{work.free_port()}"
    work.spawn(
        debian_program("prometheus"),
        f"--config.file={settings}",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={work.folder}/tsdb",
        stderr=subprocess.DEVNULL,
    )
    steer(work, "slow")
    job('a "b"\\\n', env=work.node(server))

    def query(expression):
        try:
            with urllib.request.urlopen(
                f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
            ) as reply:
                return json.load(reply)["data"]["result"]
        except OSError:
            return []

    [alert] = work.until(
        lambda: query('ALERTS{alertname="StepwatchStraggler",alertstate="firing"}')
    )
    assert (alert["metric"]["ranks"], alert["metric"]["run"]) == ("1", 'a "b"\\\n')
    assert query('stepwatch_metric{key="loss"}')[0]["value"][1] == "2.5"
    subprocess.run(
        [debian_program("promtool"), "check", "metrics"], input=server.get("/metrics"), check=True
    )


def test_the_page_for_prometheus_is_bounded_and_filtered(work):
    server = work.serve("--export", "prometheus,ignore=k0")
    work.start(
        'stepwatch.init("r").log({"z/loss": float("nan"), **{f"k{n}": n for n in range(5000)}}); input()',
        stdin=-1,
    )
    # So many keys take several records, and a scrape may come between them.
    page = work.until(lambda: (page := scrape(server))["stepwatch_omitted"] >= 4900 and page)
    keys = [name.split('"')[-2] for name in page if name.startswith("stepwatch_metric")]
    assert (len(keys), page["stepwatch_omitted"]) == (100, 4900)
    assert "z/loss" in keys
    assert "k0" not in keys
