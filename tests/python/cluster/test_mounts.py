"""Run directories on real FUSE mounts."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fake_services import Collector

pytestmark = pytest.mark.long

JOB = """
    run = stepwatch.init("r", log_interval=0.2)
    longest = 0
    for step in range(600):
        start = time.monotonic()
        run.log({"x": step}, step)
        longest = max(longest, time.monotonic() - start)
        time.sleep(0.02)
    print(longest)
"""


@pytest.fixture
def mount(work):
    mounted = []

    def start(name, *command):
        point = work.folder / name
        point.mkdir()
        work.dir.mkdir(exist_ok=True)
        command = command or (sys.executable, Path(__file__).with_name("network_mount.py"))
        work.spawn(*command, work.dir, point, stderr=subprocess.DEVNULL)
        work.until(lambda: os.path.ismount(point))
        mounted.append(point)
        return point

    yield start
    for point in mounted:
        subprocess.run(["fusermount3", "-uz", point], check=True)


def on_node(work, point):
    spool = work.folder / f"spool-{point.name}"
    return {"STEPWATCH_DIR": str(point), "STEPWATCH_SPOOL": str(spool)}


@pytest.mark.parametrize("fault", ["stall", "stale"])
def test_a_failing_mount_neither_holds_up_the_job_nor_loses_a_point(work, mount, fault):
    nodes = [mount("a"), mount("b")]
    ranks = [
        work.start(JOB, env={**on_node(work, node), "RANK": str(rank), "WORLD_SIZE": "2"})
        for rank, node in enumerate(nodes)
    ]
    work.until(lambda: work.rows("select 1 from summaries where key = 'x'"))
    for node in nodes:
        node.with_suffix(f".{fault}").touch()
        time.sleep(4)
        node.with_suffix(f".{fault}").unlink()
    assert max(float(work.wait(rank).stdout) for rank in ranks) < 2
    for node in nodes:
        work.cli("sync", env=on_node(work, node))
    time.sleep(3)
    query = (
        "select rank, count(*) n, sum(value) total from all_metrics where key = 'x' group by rank"
    )
    for directory in (work.dir, *nodes):
        assert work.json("sql", query, "--dir", directory) == [
            {"rank": rank, "n": 600, "total": sum(range(600))} for rank in range(2)
        ]
    work.cli("check")


def test_two_servers_whose_locks_do_not_see_each_other_export_each_point_once(work, mount):
    with Collector() as collector:
        for name in "ab":
            work.serve("--dir", mount(name), "--export", f"otlp={collector.url}")
        work.python(JOB)
        work.until(lambda: len(collector.points["x"]) >= 600)
        time.sleep(5)
    assert [point["value"] for point in collector.points["x"]] == list(range(600))


def test_an_object_stores_mount_is_refused_at_the_start(work, mount):
    bucket = mount("bucket", "rclone", "mount", "--config=/dev/null")
    env = on_node(work, bucket)
    for command in (("run", "--", "true"), ("serve", "--port", 0)):
        assert "object store" in work.cli(*command, env=env, exit_code=1).stderr
    assert "object store" in work.python('stepwatch.init("r").log({"x": 1})', env=env).stderr
    assert work.field("summary") == {"x": 1}


def test_a_default_spool_in_a_containers_own_layer_is_warned_of(work):
    for name in ("lower", "upper", "work", "root"):
        (work.folder / name).mkdir()
    layers = "lowerdir=lower,upperdir=upper,workdir=work"
    env = {"STEPWATCH_SERVER": work.serve().url, "TMPDIR": str(work.folder / "root")}
    mounting = (
        f'mount -t overlay -o {layers} overlay root && mount --bind root /var/tmp && exec "$@"'
    )
    work.launcher = ["unshare", "--mount", "sh", "-c", mounting, "sh"]
    job = 'stepwatch.init("r")'
    assert "set STEPWATCH_SPOOL" in work.python(job, env=env).stderr
    assert "vanishes" not in work.python(job, env={**env, "STEPWATCH_SPOOL": "volume"}).stderr
