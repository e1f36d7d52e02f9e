"""What other programs, and the job itself, may do to a recorder without harming the job."""

import os
import shutil
import signal
import subprocess

import pytest

IN_TWO_PARTS = """
    run = stepwatch.init("r")
    for step in range(3000):
        run.log({"x": step}, step)
        if step in (999, 1999):
            print(flush=True)
            input()
"""


def at_pause(job):
    assert job.stdout.readline() == "\n", job.stderr.read()


def go_on(job):
    print(file=job.stdin, flush=True)


def stored_and_dropped(work):
    stored = work.value("select count(*) from all_metrics where key = 'x'")
    return stored, work.value("select dropped from runs")


@pytest.mark.parametrize("size", [0, 4096, 20_000])
def test_a_segment_is_cut_under_the_job(work, size):
    job = work.start(IN_TWO_PARTS, stdin=-1)
    at_pause(job)
    for segment in work.dir.glob("runs/*/rank*/*.raw"):
        os.truncate(segment, size)
    go_on(job)
    at_pause(job)
    go_on(job)
    work.wait(job)
    stored, dropped = stored_and_dropped(work)
    assert dropped > 0
    assert 3000 <= stored + dropped < 3020
    assert work.value("select status from runs") == "finished"


@pytest.mark.filterwarnings("ignore:stepwatch.*damaged")
def test_the_directory_is_restored_under_the_job(work):
    job = work.start(IN_TWO_PARTS, stdin=-1)
    at_pause(job)
    subprocess.run(["cp", "-a", work.dir, "backup"], check=True)
    go_on(job)
    at_pause(job)
    subprocess.run(["cp", "-a", "backup/.", work.dir], check=True)
    go_on(job)
    work.wait(job)
    stored, dropped = stored_and_dropped(work)
    assert 1000 <= stored <= 2000
    # A count that is taken in the middle of the copying includes what is then put back.
    assert 3000 <= stored + dropped <= 4020


@pytest.mark.filterwarnings("ignore:stepwatch.*damaged")
def test_points_whose_names_were_overwritten_are_counted(work):
    work.python(
        """
        import glob
        run = stepwatch.init("r")
        segment = min(glob.glob("runs/runs/*/rank*/*.raw"))
        older = open(segment, "rb").read()
        for step in range(1000):
            run.log({"x": step}, step)
            if step == 20:
                with open(segment, "r+b") as file:
                    file.write(older)
        """
    )
    stored, dropped = stored_and_dropped(work)
    assert 1000 <= stored + dropped < 1020


def test_the_jobs_own_bus_error_still_kills_it(work):
    work.python(
        """
        import mmap
        stepwatch.init("r")
        with open("mine", "w+b") as file:
            file.truncate(8192)
            memory = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
            memory[5000]
        """,
        exit_code=-signal.SIGBUS,
    )
    assert work.value("select status from runs") != "finished"


def test_the_spool_is_deleted_under_the_job(work):
    server = work.serve()
    server.kill()
    job = work.start(IN_TWO_PARTS, stdin=-1, env=work.node(server))
    at_pause(job)
    # An agent that is still opening its journal would lose its first sample, and count that.
    work.until(lambda: any(work.folder.glob("node-spool/**/agent-*/00000001.raw")))
    shutil.rmtree(work.folder / "node-spool", ignore_errors=True)
    go_on(job)
    at_pause(job)
    server.start()
    go_on(job)
    work.wait(job)
    work.until(lambda: not work.agents())
    work.cli("sync", env=work.node(server))
    assert stored_and_dropped(work) == (3000, 0)


@pytest.mark.parametrize("route", ["directory", "server"])
def test_a_job_that_closes_all_descriptors_keeps_its_own_files(work, route):
    work.python(
        """
        run = stepwatch.init("r", log_interval=0.1)
        with run.step(0):
            run.log({"x": 0})
        time.sleep(0.5)
        os.closerange(3, 4096)
        files = [open(f"own-{n}", "w") for n in range(600)]
        for step in range(1, 30):
            with run.step(step):
                run.log({"x": step})
                print(step)
                time.sleep(0.1)
        run.finish()
        for file in files:
            file.write("mine")
            file.close()
        """,
        env=work.node(work.serve()) if route == "server" else {},
    )
    assert {path.read_text() for path in work.folder.glob("own-*")} == {"mine"}
    work.until(lambda: not work.agents())
    assert stored_and_dropped(work) == (30, 0)


def in_container(work):
    as_root = ["--map-root-user"] if os.geteuid() else []
    work.launcher = ["unshare", *as_root, "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_a_containers_first_process_has_no_child_and_survives_sigterm(work):
    in_container(work)
    result = work.python(
        """
        run = stepwatch.init("r")
        time.sleep(1)
        os.kill(1, signal.SIGTERM)
        run.log({"x": 1})
        try:
            os.wait()
        except ChildProcessError:
            print(os.getpid(), "has no child")
        """
    )
    assert result.stdout == "1 has no child\n"
    assert work.value("select status from runs") == "finished"
    assert work.rows("select 1 from summaries where key like 'system/%'")


def test_a_pickled_model_does_not_refer_to_stepwatch(work):
    code = """
        import cloudpickle, torch
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 1)
            def forward(self, x):
                return self.layer(x)
        model = Model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            model(torch.ones(2)).backward()
            optimizer.step()
        open("model.pickle", "wb").write(cloudpickle.dumps((model, optimizer)))
    """
    work.unchanged(code)
    assert work.value("select count from summaries where key = 'phase/forward'") >= 4
    assert b"stepwatch" not in (work.folder / "model.pickle").read_bytes().replace(
        bytes(work.folder), b""
    )


def test_a_masked_value_is_not_a_zero(work):
    work.python(
        """
        import numpy
        values = numpy.ma.array([1.0, 2.0], mask=[True, False])
        stepwatch.init("r").log({"a": values[0], "b": values[:1], "c": values[1:]})
        """
    )
    assert (work.field("summary"), work.value("select dropped from runs")) == ({"c": 2}, 2)


HANGING_LOOKUP = """
    #include <dlfcn.h>
    #include <netdb.h>
    #include <string.h>
    #include <unistd.h>
    int getaddrinfo(const char* name, const char* port, const struct addrinfo* hints, struct addrinfo** found) {
        while (name && strstr(name, ".invalid")) sleep(600);
        return ((typeof(getaddrinfo)*) dlsym(RTLD_NEXT, "getaddrinfo"))(name, port, hints, found);
    }
"""


def test_a_name_lookup_that_hangs_holds_up_no_exit(work):
    source = work.plain_script(HANGING_LOOKUP, "lookup.c")
    subprocess.run(
        ["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", "lookup.so"], check=True
    )
    env = {
        "LD_PRELOAD": str(work.folder / "lookup.so"),
        "STEPWATCH_SERVER": "http://watch.invalid:7480",
        "STEPWATCH_SPOOL": str(work.folder / "spool"),
        "no_proxy": "*",
    }
    job = work.start(
        """
        import torch, stepwatch.torch
        stepwatch.torch.watch("r").log({"x": 1})
        """,
        env=env,
    )
    assert "watch.invalid" in work.cli("runs", env=env, exit_code=1).stderr
    assert "stepwatch sync" in work.wait(job).stderr
    for agent in work.agents():
        os.kill(agent, signal.SIGKILL)
