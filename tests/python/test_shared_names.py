"""Jobs that share a name, and people who share a directory."""

import os
import shutil
import stat
import subprocess
import time

import pytest

UNTIL_TOLD = """
    run = stepwatch.init("r")
    for step in range(10):
        run.log({"x": int(sys.argv[1])}, step)
    print(run.name, flush=True)
    input()
"""

PLAIN_SGD = """
    import os, sys, torch
    model = torch.nn.Linear(2, 1)
    model.load_state_dict(torch.load(sys.argv[1]))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(30):
        model(torch.ones(2)).backward()
        optimizer.step()
    torch.save(model.state_dict(), "model.pt")
"""


def finish(work, job):
    print(file=job.stdin, flush=True)
    return work.wait(job)


def test_two_live_jobs_under_one_name_stay_two_runs(work):
    jobs = [work.start(UNTIL_TOLD, number, stdin=-1) for number in range(3)]
    names = [job.stdout.readline().strip() for job in jobs]
    assert sorted(names) == ["r", "r-2", "r-3"]
    assert "running" in work.cli("rm", "r", exit_code=1).stderr
    errors = [finish(work, job).stderr for job in jobs]
    assert sum("another job has the name 'r'" in text for text in errors) == 2
    assert work.rows("select run, count, last from summaries where key = 'x' order by last") == [
        (name, 10, number) for number, name in enumerate(names)
    ]


def test_all_ranks_of_a_second_launch_take_the_same_name(work):
    launches = []
    for number, name in enumerate(["r", "r-2"]):
        env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(29500 + number)}
        launches += work.start_ranks(UNTIL_TOLD, 3, number, env=env, stdin=-1)
        assert [rank.stdout.readline().strip() for rank in launches[-3:]] == [name] * 3
    for rank in launches:
        finish(work, rank)
    assert work.rows("select name, attempts, world_size from runs order by name") == [
        ("r", 1, 3),
        ("r-2", 1, 3),
    ]


def started(work, *arguments, **options):
    job = work.start(UNTIL_TOLD, *arguments, stdin=-1, **options)
    return job, job.stdout.readline().strip()


def test_a_renamed_job_that_is_requeued_goes_back_to_its_own_run(work):
    first, _ = started(work, 1, env={"SLURM_JOB_ID": "1"})
    second, name = started(work, 2, env={"SLURM_JOB_ID": "2"})
    second.kill()
    finish(work, first)
    assert started(work, 2, env={"SLURM_JOB_ID": "2"})[1] == name == "r-2"


def test_launches_are_told_apart_whatever_the_order_of_their_ranks(work):
    assert started(work, 0)[1] == "r"
    names = [
        started(work, 0, env={"RANK": rank, "WORLD_SIZE": "2", "MASTER_PORT": port})[1]
        for rank, port in [("0", "1"), ("1", "2"), ("0", "2"), ("1", "1")]
    ]
    assert names == ["r-2", "r-3", "r-3", "r-2"]
    assert started(work, 0, env={"RANK": "0", "WORLD_SIZE": "2"})[1] == "r-4"


def test_a_renamed_jobs_child_attaches_to_its_parents_run(work):
    started(work, 0)
    child = work.script("stepwatch.init('r', attach=True).log({'y': 1})")
    work.python(
        f"import subprocess; stepwatch.init('r'); subprocess.run([sys.executable, '{child}'])"
    )
    assert work.rows("select run from summaries where key = 'y'") == [("r-2",)]


def test_rm_refuses_a_run_whose_earlier_attempt_still_writes(work):
    server = work.serve()
    first = work.start(UNTIL_TOLD, 0, stdin=-1, env=work.node(server, "a"))
    first.stdout.readline()
    finish(work, work.start(UNTIL_TOLD, 1, stdin=-1, env=work.node(server, "b")))
    work.until(lambda: work.rows("select attempts, status from runs") == [(2, "finished")])
    assert "running" in work.cli("rm", "r", exit_code=1).stderr
    finish(work, first)


def steps_by_run(work):
    return work.rows(
        "select run, min(step), max(step) from metrics where key = 'phase/step' group by run"
    )


def test_a_finished_run_goes_on_only_from_a_checkpoint_of_its_own(work):
    work.python("import torch; torch.save(torch.nn.Linear(2, 1).state_dict(), 'pretrained.pt')")
    work.unchanged(PLAIN_SGD, "pretrained.pt")
    assert "--new" in work.unchanged(PLAIN_SGD, "pretrained.pt").stderr
    assert steps_by_run(work) == [("r", 0, 29)]
    work.unchanged(PLAIN_SGD, "model.pt")
    assert steps_by_run(work) == [("r", 0, 59)]


@pytest.mark.parametrize("chosen", ["", "'r', project='p'"])
def test_new_always_takes_a_free_name(work, chosen):
    script = work.script(f"stepwatch.init({chosen}).log({{'x': 1}})")
    for _ in range(3):
        work.cli("run", "--new", "--name", "r", "--", work.program.with_name("python"), script)
    assert work.rows("select name, attempts from runs order by name") == [
        ("r", 1),
        ("r-2", 1),
        ("r-3", 1),
    ]


@pytest.mark.parametrize("mode", [0o1777, 0o2770, 0o775], ids=oct)
def test_folders_in_a_teams_directory_follow_its_permissions(work, mode):
    work.dir.mkdir()
    work.dir.chmod(mode)
    work.python("os.umask(0o022); stepwatch.init('r').log({'x': 1})")
    work.cli("show", "r")
    work.cli("edit", "r", "--note", "a note")
    shared = [*work.dir.glob("*/"), *work.dir.glob("runs/*/"), *work.dir.glob("claims/*/*/")]
    assert {"runs", "index"} <= {path.name for path in shared}
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in shared} == dict.fromkeys(
        shared, mode
    )


@pytest.mark.parametrize("how", ["replaced", "overwritten"])
def test_the_index_follows_journals_that_are_restored_from_an_older_copy(work, how):
    job = work.start(
        """
        run = stepwatch.init("r")
        for step in range(300):
            run.log({"x": step}, step)
            if step == 138:
                print(flush=True)
                input()
        """,
        stdin=-1,
        env={"STEPWATCH_AGENT": "off"},
    )
    job.stdout.readline()
    subprocess.run(["cp", "-a", work.dir / "runs", "backup"], check=True)
    finish(work, job)
    time.sleep(3)
    count = "select count(*) from metrics where key = 'x'"
    assert work.value(count) == 300
    if how == "replaced":
        shutil.rmtree(work.dir / "runs")
        subprocess.run(["cp", "-a", "backup", work.dir / "runs"], check=True)
    else:
        for segment in work.dir.glob("runs/*/*/*"):
            segment.unlink()
        subprocess.run(["cp", "-a", "backup/.", work.dir / "runs"], check=True)
    assert work.value(count) == 139


@pytest.mark.parametrize("command", ["check", "runs"])
def test_a_directory_that_does_not_exist_is_an_error(work, command):
    assert "no run directory" in work.cli(command, "--dir", "typo", exit_code=1).stderr
    assert not os.path.exists("typo")


def test_a_servers_outage_is_not_the_jobs_loss(work):
    server = work.serve()
    work.start(
        """
        run = stepwatch.init("r", log_interval=0.1)
        for step in range(10_000):
            with run.step(step):
                time.sleep(0.02)
        """,
        env=work.node(server),
    )
    work.until(lambda: work.rows("select 1 from runs where step > 100"))
    server.kill()
    time.sleep(1)
    before = work.json("diagnose", "r")["goodput"]["percent"]
    time.sleep(4)
    assert work.json("diagnose", "r")["goodput"]["percent"] == pytest.approx(before)
    server.start()
    work.stop_processes()
    for agent in work.agents():
        os.kill(agent, 9)
