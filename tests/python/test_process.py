"""How a process ends, forks and is signalled."""

import json
import signal

import pytest

LOGGED = "select count(*) from all_metrics where key = 'x'"


@pytest.mark.parametrize(
    ("ending", "exit_code", "status"),
    [
        ("pass", 0, "finished"),
        ("sys.exit(0)", 0, "finished"),
        ("sys.exit(3)", 3, "failed"),
        ("del run; sys.exit('why')", 1, "failed"),
        ("1 / 0", 1, "failed"),
        ("run.finish(); sys.exit(3)", 3, "finished"),
        ("with run: sys.exit(4)", 4, "failed"),
        ("try: 1 / 0\nfinally: run.finish()", 1, "failed"),
        ("os.kill(os.getpid(), signal.SIGTERM); print('survived')", -signal.SIGTERM, "terminated"),
        ("os.kill(os.getpid(), signal.SIGINT); time.sleep(9)", -signal.SIGINT, "terminated"),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "killed"),
        ("os._exit(0)", 0, "killed"),
    ],
)
def test_status_follows_the_ending(work, ending, exit_code, status):
    result = work.python(
        f"run = stepwatch.init('r')\nrun.log({{'x': 1}})\n{ending}", exit_code=exit_code
    )
    assert result.stdout == ""
    assert work.rows(f"select status, ended_at >= started_at, ({LOGGED}) from runs") == [
        (status, 1, 1)
    ]


@pytest.mark.parametrize("handler_first", [True, False])
@pytest.mark.parametrize("code", [0, 7])
def test_the_users_sigterm_handler_stays_theirs(work, handler_first, code):
    lines = ["signal.signal(signal.SIGTERM, handler)", "run = stepwatch.init('r')"]
    result = work.python(
        f"""
        def handler(*_):
            run.log({{"x": 1}})
            print("handled")
            sys.exit({code})
        {"; ".join(lines if handler_first else reversed(lines))}
        assert signal.getsignal(signal.SIGTERM) is handler
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(9)
        """,
        exit_code=code,
    )
    assert result.stdout == "handled\n"
    assert work.rows(f"select status, ({LOGGED}) from runs") == [("terminated", 1)]


def test_sigterm_in_the_middle_of_logging_terminates(work):
    for attempt in range(10):
        job = work.start(
            f"""
            run = stepwatch.init("r{attempt}")
            print(flush=True)
            while True:
                run.log({{"x": 1.0}})
            """
        )
        job.stdout.readline()
        job.terminate()
        work.wait(job, -signal.SIGTERM)
    assert work.rows("select status, count(*) from runs group by 1") == [("terminated", 10)]


def test_every_returned_call_survives_sigkill(work):
    acknowledged = work.folder / "acknowledged"
    acknowledged.write_bytes(bytes(8))
    job = work.start(
        """
        import itertools, mmap
        file = open(sys.argv[1], "r+b")
        count = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        run = stepwatch.init("r")
        for step in itertools.count():
            run.log({"x": step, "y": 0.5}, step)
            count[0] = step + 1
        """,
        acknowledged,
    )
    work.until(lambda: int.from_bytes(acknowledged.read_bytes(), "little") > 200_000)
    job.kill()
    job.wait()
    returned = int.from_bytes(acknowledged.read_bytes(), "little")
    assert (
        work.value(
            "select count(*) from metrics where key = 'x' and value = step and step < ?", returned
        )
        == returned
    )
    assert work.json("check")["ok"]
    assert not list(work.dir.rglob("rank*/*.raw")), "the reader seals what a dead writer left"


def test_an_uncaught_exception_is_an_event(work):
    result = work.python(
        """
        class OutOfTokens(Exception):
            def __init__(self):
                super().__init__("none left at https://me:hunter2@host")
                self.needed, self.where = 3, object()
        run = stepwatch.init("r", rank=2, world_size=4)
        with run.step(7):
            raise OutOfTokens
        """,
        exit_code=1,
    )
    assert "Traceback" in result.stderr
    [(rank, step, data)] = work.rows("select rank, step, data from events where name = 'exception'")
    event = json.loads(data)
    assert (rank, step, event["rank"], event["class"]) == (2, 7, 2, "OutOfTokens")
    assert event["message"] == "none left at https://me:[redacted]@host"
    assert event["attributes"] == {"needed": 3, "where": "<object>"}
    assert "raise OutOfTokens" in event["traceback"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(
    ("ending", "exit_code", "status"),
    [("pass", 0, "finished"), ("1 / 0", 1, "failed"), ("sys.exit(5)", 5, "failed")],
)
def test_a_multiprocessing_child_ends_its_run(work, method, ending, exit_code, status):
    work.python(
        f"""
        import multiprocessing
        def child():
            run = stepwatch.init("r")
            for step in range(100):
                run.log({{"x": step}})
            {ending}
        if __name__ == "__main__":
            process = multiprocessing.get_context("{method}").Process(target=child)
            process.start()
            process.join()
            sys.exit(process.exitcode)
        """,
        exit_code=exit_code,
    )
    assert work.rows(f"select status, ({LOGGED}) from runs") == [(status, 100)]
    classes = work.rows("select data ->> 'class' from events where name = 'exception'")
    assert (("ZeroDivisionError",) in classes) == (ending == "1 / 0")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_add_points_and_never_end_the_run(work, method):
    job = work.start(
        f"""
        import multiprocessing, threading
        def worker(run, index):
            run = run if index % 2 else stepwatch.init("r")
            run.log({{"x": index}}, step=index)
            sys.exit(3)
        if __name__ == "__main__":
            run = stepwatch.init("r", rank=1, world_size=2)
            done = threading.Event()
            def chatter():
                while not done.wait(0.0001):
                    run.log({{"noise": 1}})
            threading.Thread(target=chatter).start()
            for step in range(100, 110):
                with run.step(step):
                    run.log({{"x": step}})
                    process = multiprocessing.get_context("{method}").Process(target=worker, args=(run, step - 100))
                    process.start()
                    process.join()
            done.set()
            print(flush=True)
            sys.stdin.read()
        """,
        stdin=-1,
    )
    job.stdout.readline()
    assert work.rows("select status, attempts from runs") == [("running", 1)]
    work.wait(job)
    assert work.rows("select status, attempts from runs") == [("finished", 1)]
    assert work.rows("select rank, count(*) from metrics where key = 'x' group by 1") == [(1, 20)]
    assert work.value(LOGGED) == 20


def test_a_forked_child_that_exits_normally_leaves_the_run_alone(work):
    work.python(
        """
        run = stepwatch.init("r")
        with run.step(0):
            if os.fork() == 0:
                sys.exit(9)
            os.wait()
        run.log({"x": 1})
        """
    )
    assert work.rows(f"select status, attempts, ({LOGGED}) from runs") == [("finished", 1, 1)]


def test_a_stderr_that_nobody_reads_blocks_nothing(work):
    work.python(
        """
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        try:
            while True:
                os.write(write_end, b"x" * 4096)
        except BlockingIOError:
            os.set_blocking(write_end, True)
        os.dup2(write_end, 2)
        stepwatch.init("r").log({"x": 1, "bad": 10**400})
        """
    )
    assert work.value(LOGGED) == 1


def test_recording_loads_no_heavy_library(work):
    result = work.python(
        """
        stepwatch.init("r").log({"x": 1})
        print(open("/proc/self/maps").read(), *sys.modules)
        """
    )
    assert not [
        name for name in ("sqlite", "curl", "nvidia", "numpy", "torch") if name in result.stdout
    ]
