"""The examples of docs/deployment.md, under real Slurm and in their tools' validators."""

import os
import re
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml
from slurm_cluster import Slurm

pytestmark = pytest.mark.long

TRAINING = """
    import os, time, torch
    import torch.distributed as dist
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.Adam(model.parameters())
    first = 0
    if os.path.exists("saved.pt"):
        first, state = torch.load("saved.pt")
        optimizer.load_state_dict(state)
    for step in range(first, int(os.environ["STEPS"])):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        time.sleep(0.05)
        if step == 19 and dist.get_rank() == 0:
            torch.save((step + 1, optimizer.state_dict()), "saved.pt")
        if dist.get_rank() == 0:
            print(step, file=open("progress", "a"))
"""

SHORT_JOB = """
    with stepwatch.init(*sys.argv[1:]) as run:
        for step in range(30):
            with run.step(step):
                time.sleep(0.1)
"""


def example(root, language, heading):
    section = (root / "docs/deployment.md").read_text().split(f"## {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.S)[1]


@pytest.fixture
def slurm(work, monkeypatch):
    monkeypatch.setenv("PATH", f"{work.program.parent}:/usr/sbin:{os.environ['PATH']}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("HOME", str(work.folder))
    cluster = Slurm(work)
    yield cluster
    cluster.run("scancel", "--me")
    cluster.wait()
    cluster.remove_cgroups()


@pytest.fixture
def submit_example(work, root, slurm, monkeypatch):
    """The example as it is printed, but for its sizes and its server's address."""
    (work.folder / ".stepwatch-token").write_text("token\n")
    server = work.serve(env={"STEPWATCH_TOKEN": "token"})
    monkeypatch.setenv("STEPWATCH_SPOOL", str(work.folder / "spool"))
    work.plain_script(TRAINING)
    script = example(root, "sh", "Slurm").replace("https://watch.example.org:7480", server.url)
    script = script.replace("16", "2").replace(" --gpus-per-node=8", "").replace("node 8", "node 1")

    def submit(steps, *options):
        monkeypatch.setenv("STEPS", str(steps))
        return slurm.submit(script, *options)

    return submit


def steps_done(work):
    progress = work.folder / "progress"
    return len(progress.read_text().split()) if progress.exists() else 0


def test_a_requeued_job_is_the_runs_next_attempt(work, slurm, submit_example):
    job = submit_example(200)
    work.until(lambda: steps_done(work) > 30)
    slurm.run("scontrol", "requeue", job)
    work.until(lambda: slurm.run("squeue", "-h", "-o", "%t") == "PD")
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    slurm.wait(240)
    run = work.json("show", "llama-7b")
    assert [one["status"] for one in run["lifecycle"]] == ["terminated", "finished"]
    assert (run["world_size"], run["facts"]["slurm_job_id"]) == (2, job)
    assert run["lifecycle"][1]["first_step"] == 20
    assert work.value("select count(*) from metrics where key = 'phase/step'") == 2 * 200


@pytest.mark.parametrize("end", ["scancel", "time limit"])
def test_a_job_that_slurm_ends_has_all_its_steps_at_the_server(work, slurm, submit_example, end):
    job = submit_example(100_000, "--time=1" if end == "time limit" else "--time=10")
    work.until(lambda: steps_done(work) > 30)
    if end == "scancel":
        slurm.run("scancel", job)
    slurm.wait(180)
    assert work.rows("select status, attempts from runs") == [("terminated", 1)]
    assert work.value("select step from runs") >= steps_done(work) - 2


def test_an_arrays_tasks_are_runs_of_their_own(work, slurm):
    script = work.script(SHORT_JOB)
    slurm.submit(
        f"#!/bin/bash\nsrun {sys.executable} {script} &\nsrun --overlap {sys.executable} {script} sweep\nwait",
        "--array=0-1",
    )
    slurm.wait()
    assert work.rows("select status, attempts, step from runs") == [("finished", 1, 29)] * 4


def test_the_steps_of_one_job_are_runs_of_their_own(work, slurm):
    step = f"srun {sys.executable} {work.script(SHORT_JOB)}"
    slurm.submit(f"#!/bin/bash\n{step}\n{step}", "--nodes=2", "--ntasks=4")
    slurm.wait()
    assert work.rows("select status, attempts, world_size from runs") == [("finished", 1, 4)] * 2


def test_systemd_accepts_the_unit(work, root):
    unit = example(root, "ini", "The server").replace(
        "/opt/stepwatch/bin/stepwatch", str(work.program)
    )
    command = ["systemd-analyze", "verify", work.plain_script(unit, "stepwatch.service")]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_the_kubernetes_job_fits_the_schema(root):
    job = yaml.safe_load(example(root, "yaml", "Kubernetes"))
    assert kubernetes_validate.validate(job, "1.34", strict=True)
