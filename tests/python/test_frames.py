"""From the rank to the line: samples, stacks, and the lines of output that explain a failure."""

import signal
import subprocess
import sys

import pytest

# Three ranks in step. The test's code defines `work(rank, step)`, and may end a rank.
IN_STEP = """
import ctypes, multiprocessing, threading

{code}

def train(rank, barrier):
    run = stepwatch.init("r", rank=rank, world_size=3, logs=True, hang_seconds=2)
    for step in range({steps}):
        with run.step(step):
            with run.phase("forward"):
                time.sleep(0.03)
                work(rank, step)
            with run.phase("sync", wait=True):
                barrier.wait({timeout})

fork = multiprocessing.get_context("fork")
barrier = fork.Barrier(3)
for rank in range(3):
    fork.Process(target=train, args=(rank, barrier)).start()
"""


def finding_of(work, code, steps=50, timeout=1):
    work.python(IN_STEP.format(code=code, steps=steps, timeout=timeout))
    work.until(lambda: not work.agents())
    [finding] = work.planted_findings()
    return finding


def functions_of(frames):
    return [frame["function"] for frame in frames]


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("threading.Event().wait(0.05)", "off the CPU"),
        ("end = time.monotonic() + 0.05\n    while time.monotonic() < end: pass", "on the CPU"),
    ],
)
def test_a_slow_ranks_extra_time_is_traced_to_its_function(work, body, state):
    code = f"def upload():\n    {body}\ndef work(rank, step):\n    if rank == 1: upload()"
    finding = finding_of(work, code, timeout=60)
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert functions_of(finding["frames"]) == ["upload", "work", "train", "<module>"]
    [sentence] = [
        line for line in finding["evidence"] if "% of its extra time is in `upload`" in line
    ]
    assert sentence.endswith(f"{state}.")
    assert finding["advice"].startswith("Look at `upload` (job0.py:")
    assert work.cli("hosts", "--blamed").stdout == ""


def test_a_rank_that_is_slower_at_the_same_line_puts_its_host_on_the_list(work):
    finding = finding_of(
        work, "def work(rank, step): time.sleep(0.04 + 0.04 * (rank == 2))", timeout=60
    )
    assert (finding["ranks"], functions_of(finding["frames"])[0]) == ([2], "work")
    [host] = work.json("hosts")
    assert (host["findings"], host["blamed"], host["kinds"]) == (1, True, ["slow_rank"])
    assert host["lost_seconds"] == pytest.approx(finding["lost_seconds"])
    assert work.cli("hosts", "--blamed").stdout == f"{host['host']}\n"


def test_sampling_interrupts_no_call_and_keeps_nothing_alive(work):
    code = """
        import ctypes, weakref
        class Batch: pass
        def step():
            batch = Batch()
            assert ctypes.CDLL(None).usleep(60_000) == 0
            return weakref.ref(batch)
        run = stepwatch.init("r")
        signal.signal(signal.SIGPROF, lambda *_: sys.exit("a signal came"))
        for number in range(20):
            with run.step(number):
                assert step()() is None
    """
    assert "stepwatch: warning" not in work.python(code).stderr


@pytest.mark.parametrize(
    ("fault", "summary"),
    [("ctypes.string_at(0)", "killed"), ("os.abort()", "killed"), ("{}[1]", "KeyError")],
)
def test_a_crash_has_its_frames_and_last_lines(work, fault, summary):
    code = f"def work(rank, step):\n    if (rank, step) == (2, 3):\n        print('doom', flush=True)\n        {fault}"
    finding = finding_of(work, code)
    assert (finding["kind"], finding["ranks"]) == ("crash", [2])
    assert summary in finding["summary"] or "died" in finding["summary"]
    assert finding["frames"][0] == {
        "rank": 2,
        "file": str(work.folder / "job0.py"),
        "line": 9,
        "function": "work",
    }
    assert [line["text"] for line in finding["log_lines"]] == ["doom"]
    assert not finding["blames_host"]
    [group] = work.json("stacks", "r", "--rank", "2")["groups"]
    assert functions_of(group["frames"])[:2] == ["work", "train"]


def test_a_programs_own_fault_handler_still_reports(work):
    code = "import ctypes, faulthandler\n{}\nctypes.string_at(0)"
    calls = ["faulthandler.enable()", "stepwatch.init('r')"]
    for order in (calls, calls[::-1]):
        result = work.python(code.format("\n".join(order)), exit_code=-signal.SIGSEGV)
        assert result.stderr.count("Fatal Python error: Segmentation fault") == 1


def test_a_cause_in_the_output_is_told_from_its_echoes(work):
    """The cause is slow to die, as it is while NCCL tears down, so its victims end first."""
    code = """
def work(rank, step):
    if step == 3 and rank == 1:
        os.write(2, b"CUDA error: an illegal memory access was encountered\\n")
        time.sleep(1)
        os.abort()
    if step == 3:
        os.write(2, b"[Rank] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\\n")
        os.abort()
"""
    finding = finding_of(work, code)
    assert finding["ranks"] == [1]
    assert [(line["rank"], line["text"][:10]) for line in finding["log_lines"]] == [
        (1, "CUDA error")
    ]
    assert "CUDA_LAUNCH_BLOCKING" in finding["advice"]
    assert any("ranks 0, 2" in line and "echoes" in line for line in finding["evidence"])


def test_slurms_time_limit_is_no_crash(work):
    code = """
        run = stepwatch.init("r", logs=True)
        with run.step(0):
            os.write(2, b"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 10:00 DUE TO TIME LIMIT ***\\n")
            os.kill(os.getpid(), signal.SIGKILL)
    """
    work.python(code, exit_code=-signal.SIGKILL)
    report = work.json("diagnose", "r")
    assert report["findings"] == []
    assert "Slurm ended the job at its time limit." in report["notes"]


def test_running_out_of_memory_says_what_was_asked_for_held_and_allowed(work):
    code = """
        import resource, numpy
        stepwatch.init("r")
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        held = numpy.zeros(1 << 30, "b")
        numpy.zeros(3 << 30, "b")
    """
    work.python(code, exit_code=1, env={"OPENBLAS_NUM_THREADS": "1"})
    [finding] = work.json("diagnose", "r")["findings"]
    [sentence] = [line for line in finding["evidence"] if line.startswith("It asked for 3.00 GiB")]
    assert ", and held 1." in sentence
    assert sentence.endswith("The limit is its limit on data (ulimit -d), 2.00 GiB.")


LIVE_RANK = """
    def fetch():
        time.sleep(600)
    def spin():
        while True: pass
    run = stepwatch.init("r")
    with run.step(4):
        print(flush=True)
        spin() if run.rank == 2 else fetch()
"""


def start_live_ranks(work, environments):
    script = work.script(LIVE_RANK)
    ranks = [
        work.spawn(sys.executable, script, env={"RANK": str(rank), "WORLD_SIZE": "3", **env})
        for rank, env in enumerate(environments)
    ]
    for rank in ranks:
        rank.stdout.readline()
    return ranks


def places_in(stacks):
    return [
        (one["ranks"], functions_of(one["frames"])[0], one["is_current"])
        for one in stacks["groups"]
    ]


def test_stacks_asks_a_live_job_and_groups_its_ranks(work):
    ranks = start_live_ranks(work, [{}] * 3)
    assert places_in(work.json("stacks", "r")) == [([2], "spin", True), ([0, 1], "fetch", True)]
    assert "ranks 0, 1 on " in work.cli("stacks", "r").stdout
    assert not list(work.dir.glob("stacks-*"))
    for rank in ranks:
        rank.kill()
        rank.wait()
    assert [place[:2] for place in places_in(work.json("stacks", "r"))] == [
        ([2], "spin"),
        ([0, 1], "fetch"),
    ]


def test_a_read_token_gets_the_stacks_of_two_nodes_through_a_server(work, monkeypatch):
    tokens = {"STEPWATCH_TOKEN": "w" * 32, "STEPWATCH_READ_TOKEN": "r" * 32}
    server = work.serve(env=tokens)
    nodes = [{**work.node(server, name), **tokens} for name in "aab"]
    start_live_ranks(work, nodes)
    monkeypatch.setenv("STEPWATCH_TOKEN", "r" * 32)
    work.until(lambda: work.value("select count(*) from ranks") == 3)
    stacks = work.json("stacks", "r", "--server", server.url)
    assert places_in(stacks) == [([2], "spin", True), ([0, 1], "fetch", True)]
    assert "token" in work.cli("rm", "r", "-f", "--server", server.url, exit_code=1).stderr


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.long)])
def test_a_stuck_loader_worker_gives_its_frames(work, start):
    code = f"""
        import time, torch
        class Clips(torch.utils.data.Dataset):
            def __len__(self):
                return 99
            def __getitem__(self, index):
                time.sleep(600 * (index == 9))
                return torch.ones(2)
        if __name__ == "__main__":
            model = torch.nn.Linear(2, 1)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for batch in torch.utils.data.DataLoader(Clips(), num_workers=2, multiprocessing_context="{start}"):
                model(batch).sum().backward()
                optimizer.step()
    """
    options = ("--name", "r", "--hang-seconds", "2", "--on-hang", "stop")
    script = work.plain_script(code)
    job = work.spawn(
        work.program, "run", *options, "--", sys.executable, script, stdout=subprocess.DEVNULL
    )
    assert "Look at `__getitem__` (train.py:7)" in work.wait(job, 124).stderr
    [finding] = work.planted_findings()
    assert (finding["cause"], functions_of(finding["frames"])) == (
        "loader",
        ["__getitem__", "<module>"],
    )
    assert "A worker of the loader" in work.cli("stacks", "r").stdout
