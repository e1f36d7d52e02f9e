"""Acting on a hang, and the verdict at a job's end."""

import json
import signal
import sys
from pathlib import Path

import pytest

# Rank 1 does what the test gives it in step 5, while rank 0 waits for a file that says it is done.
TWO_RANKS = """
    run = stepwatch.init("r'; $(touch injected)", hang_seconds=2)
    for step in range(8):
        with run.step(step):
            with run.phase("forward"):
                time.sleep(0.01)
                if (run.rank, step) == (1, 5):
                    {}
                    open("done", "w").close()
            with run.phase("sync", wait=True):
                while step == 5 and not os.path.exists("done"):
                    time.sleep(0.05)
"""
RECORD_CALL = 'cat >> stdin.json; echo "$STEPWATCH_FINDING_RANKS $STEPWATCH_RUN" >> calls'


@pytest.mark.parametrize("place", ["directory", pytest.param("server", marks=pytest.mark.long)])
def test_a_hang_runs_the_command_once_and_ends_the_ranks_of_every_node(work, place):
    server = work.serve() if place == "server" else None
    script = work.script(TWO_RANKS.format("time.sleep(600)"))
    asked = {"STEPWATCH_ON_HANG": "stop", "STEPWATCH_HANG_COMMAND": RECORD_CALL, "WORLD_SIZE": "2"}
    ranks = []
    for rank in "01":
        node = work.node(server, rank) if server else {"STEPWATCH_SPOOL": f"spool{rank}"}
        ranks.append(work.spawn(sys.executable, script, env={**asked, **node, "RANK": rank}))
    for rank in ranks:
        assert "because the job hangs" in work.wait(rank, 124).stderr

    assert Path("calls").read_text() == "1 r'; $(touch injected)\n"
    assert not Path("injected").exists()
    told = json.loads(Path("stdin.json").read_text())
    assert (told["kind"], told["cause"], told["frames"][0]["line"]) == ("hang", "stuck", 10)
    work.until(lambda: not work.agents())
    assert work.rows("select kind, cause, ranks from findings") == [("hang", "stuck", "[1]")]


def test_ranks_that_are_at_work_are_reported_but_never_stopped(work):
    """Each of these stands still for longer than an idle rank is given."""
    bodies = {
        "saving": 'open("state", "ab").write(bytes(50_000)); time.sleep(0.5)',
        "compiling": "sum(range(10**6)); time.sleep(0.02)",
    }
    ranks = []
    for name, body in bodies.items():
        (work.folder / name).mkdir()
        loop = f"end = time.monotonic() + 17\n{' ' * 20}while time.monotonic() < end: {body}"
        code = TWO_RANKS.format(loop).replace("r'; $(touch injected)", name)
        ranks += work.start_ranks(code, 2, env={"STEPWATCH_ON_HANG": "stop"}, cwd=name)
    work.until(lambda: work.value("select count(*) from findings where kind = 'hang'") == 2)
    for rank in ranks:
        work.wait(rank)
    activities = "select distinct run, data ->> 'activity' from events where name = 'rank_activity' and rank = 1"
    assert sorted(work.rows(activities)) == [("compiling", "busy"), ("saving", "transferring")]


RESUMING_JOB = """
    import os, time, torch, torch.distributed as dist
    restart = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store{restart}", rank=int(os.environ["RANK"]), world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.Adam(model.parameters())
    first = 0
    if restart:
        first, weights, state = torch.load("checkpoint")
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
        print("again", time.time(), flush=True)
    def fetch(step):
        if (restart, dist.get_rank(), step) == (0, 1, 15):
            print("hung", time.time(), flush=True)
            time.sleep(600)
    for step in range(first, 30):
        loss = model(torch.ones(2)).sum()
        fetch(step)
        loss.backward()
        optimizer.step()
        if step == 9 and dist.get_rank() == 0:
            torch.save((10, model.state_dict(), optimizer.state_dict()), "checkpoint")
    dist.barrier()
"""


@pytest.mark.long
def test_torchrun_restarts_a_job_that_was_stopped(work):
    options = {"options": ["--max-restarts=1"], "ranks": 2, "env": {"STEPWATCH_ON_HANG": "stop"}}
    result = work.torchrun(RESUMING_JOB, unchanged=True, **options)
    moments = dict(line.split() for line in result.stdout.splitlines())
    print(f"training again after {float(moments['again']) - float(moments['hung']):.0f} s")
    assert work.rows("select status, attempts from runs") == [("finished", 2)]
    [hang] = work.planted_findings()
    assert (hang["cause"], hang["ranks"], hang["frames"][0]["function"]) == ("stuck", [1], "fetch")
    assert work.rows("select step from metrics where key = 'loss/backward' and rank = 0") == [
        (step,) for step in range(30)
    ]
    assert result.stderr.count("r (finished): 1 finding.") == 1


FAILING_JOB = """
    import os, stepwatch
    def load():
        {}
    with stepwatch.init().step(0):
        load()
"""


def test_the_verdict_is_in_a_file_by_the_time_the_job_has_ended(work):
    script = work.plain_script(FAILING_JOB.format("raise ValueError('bad batch')"))
    with open("err", "w") as file:
        job = work.spawn(
            work.program, "run", "--name", "r", "--", sys.executable, script, stderr=file
        )
        assert job.wait() == 1
    *_, heading, finding, more = Path("err").read_text().splitlines()
    assert heading.startswith("stepwatch: r (failed): 1 finding.")
    assert finding.endswith("ValueError: bad batch. Look at `load` (train.py:4).")
    assert more.endswith(f"stepwatch diagnose --dir {work.dir} r")


def test_one_verdict_follows_a_shell_script_or_a_kill_and_one_setting_silences_it(work):
    script = work.plain_script(FAILING_JOB.format("os.kill(os.getpid(), 9)"))
    run = (work.program, "run", "--name")
    ranks = f"for r in 0 1; do RANK=$r WORLD_SIZE=2 {sys.executable} {script} & done; wait"
    assert work.wait(work.spawn(*run, "a", "sh", "-c", ranks)).stderr.count("a (killed)") == 1
    killed = work.wait(work.spawn(*run, "b", sys.executable, script), -signal.SIGKILL)
    assert "b (killed)" in killed.stderr
    quiet = work.spawn(*run, "c", sys.executable, script, env={"STEPWATCH_QUIET": "1"})
    assert work.wait(quiet, -signal.SIGKILL).stderr == ""
    assert work.cli("run", "true").stderr == ""


def test_a_run_that_cannot_be_read_costs_the_job_only_a_deadline(work):
    server = work.serve()
    server.process.send_signal(signal.SIGSTOP)
    script = work.plain_script("import os, stepwatch\nstepwatch.init()\nos._exit(0)")
    result = work.cli("run", "--name", "r", sys.executable, script, env=work.node(server))
    assert "could not be read in time" in result.stderr
