import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import urllib.parse
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import stepwatch

pytest_plugins = ["fake_driver", "skips"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PROGRAM_UNDER_TEST") or Path(sys.executable).with_name("stepwatch"))


class Server:
    """`stepwatch serve` on a loopback port of its own."""

    def __init__(self, work, arguments, env):
        self.port = work.free_port()
        self._start = lambda: work.spawn(
            work.program, "serve", "--json", "--port", self.port, *arguments, env=env
        )
        self.start()

    def start(self):
        self.process = self._start()
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = json.loads(line)["url"].rstrip("/")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def request(self, method, path, body=None, headers=None, **parameters):
        """The status, and the reply if it is JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        with contextlib.closing(connection):
            target = path if path.startswith("/") else f"/api/v1/{path}"
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request(
                method, f"{target}?{urllib.parse.urlencode(parameters)}", content, headers or {}
            )
            reply = connection.getresponse()
            text = reply.read()
            return reply.status, json.loads(text) if "json" in reply.headers[
                "Content-Type"
            ] else text

    def get(self, path, **parameters):
        status, reply = self.request("GET", path, **parameters)
        assert status == 200, reply
        return reply


class Workspace:
    """An empty run directory, and the ways in which a user fills and reads it."""

    def __init__(self, folder):
        self.folder = folder
        self.dir = folder / "runs"
        self.program = PROGRAM
        self.launcher = []
        self._processes = []

    def script(self, code):
        path = self.folder / f"job{len(list(self.folder.glob('job*.py')))}.py"
        path.write_text("import os, signal, sys, time\nimport stepwatch\n" + textwrap.dedent(code))
        return path

    def spawn(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen(
            [str(word) for word in (*self.launcher, *command)],
            env={**os.environ, **(env or {})},
            **options,
        )
        self._processes.append(process)
        return process

    def start(self, code, *arguments, **options):
        return self.spawn(sys.executable, self.script(code), *arguments, **options)

    def start_ranks(self, code, count, *arguments, env=None, **options):
        script = self.script(code)
        launcher = [
            {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(count)}
            for rank in range(count)
        ]
        return [
            self.spawn(sys.executable, script, *arguments, env={**(env or {}), **own}, **options)
            for own in launcher
        ]

    def plain_script(self, code, name="train.py"):
        """One that does not import stepwatch, unless its code does."""
        path = self.folder / name
        path.write_text(textwrap.dedent(code))
        return path

    def unchanged(self, code, *arguments, exit_code=0, **options):
        script = self.plain_script(code)
        command = ("run", "--name", "r", "--", sys.executable, script, *arguments)
        return self.cli(*command, exit_code=exit_code, **options)

    def start_torchrun(self, code, *arguments, options=(), unchanged=False, ranks=3, env=None):
        return self.spawn(
            *([self.program, "run", "--name", "r", "--"] if unchanged else []),
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--master-addr=127.0.0.1", f"--master-port={self.free_port()}", *options),
            *(self.plain_script(code), *arguments),
            env={"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "100", **(env or {})},
        )

    def torchrun(self, *arguments, exit_code=0, **options):
        return self.wait(self.start_torchrun(*arguments, **options), exit_code)

    def serve(self, *arguments, env=None):
        return Server(self, arguments, env)

    def node(self, server, name="node"):
        """The environment of a machine that shares no folder with the server."""
        return {
            "STEPWATCH_SERVER": server.url,
            "STEPWATCH_SPOOL": str(self.folder / f"{name}-spool"),
        }

    def agents(self):
        return self.processes("stepwatch-agent")

    def processes(self, name):
        """The pids of the programs of this name that this workspace's jobs started."""
        pids = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                has_name = (process / "comm").read_text() == name[:15] + "\n"
                if (
                    has_name
                    and f"STEPWATCH_DIR={self.dir}\0".encode() in (process / "environ").read_bytes()
                ):
                    pids.append(int(process.name))
        return pids

    def wait(self, process, exit_code=0):
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == exit_code, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def python(self, code, *arguments, exit_code=0, **options):
        return self.wait(self.start(code, *arguments, **options), exit_code)

    def cli(self, *arguments, exit_code=0, **options):
        return self.wait(self.spawn(self.program, *arguments, **options), exit_code)

    def json(self, *arguments, exit_code=0):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(
            self.cli(*arguments, "--json", exit_code=exit_code).stdout, parse_constant=refuse
        )

    def rows(self, query, *parameters):
        return [tuple(row.values()) for row in stepwatch.open(self.dir).sql(query, parameters)]

    def value(self, query, *parameters):
        [(value,)] = self.rows(query, *parameters)
        return value

    def field(self, column):
        """A JSON column of the only run."""
        return json.loads(self.value(f"select {column} from runs"))

    def planted_findings(self):
        """Those of the run "r", without the kinds that a busy machine truly brings about."""
        incidental = ("pauses", "slowdown", "slow_network", "input_bound")
        return [f for f in self.json("diagnose", "r")["findings"] if f["kind"] not in incidental]

    def log(self, name):
        """What the agents or the servers have written to their log so far."""
        path = self.folder / "logs" / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def free_port(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.05)
        return result

    def stop_processes(self):
        for process in self._processes:
            if "torch.distributed.run" in process.args:  # which alone can end its ranks
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(40)
            process.kill()
            process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                if pipe:
                    pipe.close()


@pytest.fixture
def work(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("STEPWATCH_", "SLURM_", "OMPI_")) or name in (
            "RANK",
            "WORLD_SIZE",
            "RUN_NAME",
        ):
            monkeypatch.delenv(name)
    workspace = Workspace(tmp_path)
    monkeypatch.setenv("STEPWATCH_DIR", str(workspace.dir))
    monkeypatch.setenv("STEPWATCH_LOG_DIR", str(tmp_path / "logs"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    yield workspace
    workspace.stop_processes()


@pytest.fixture
def caps(work, request):
    """Each process that `work` starts gets 1 GiB of memory, unless marked, and 60 s of CPU."""
    marker = request.node.get_closest_marker("memory_cap_mib")
    work.launcher = ["prlimit", f"--data={(marker.args[0] if marker else 1024) << 20}", "--cpu=60"]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public traces are not here")
    return folder


FLEET_JOB = """
    import multiprocessing, torch, stepwatch.torch
    def train(name, project, rank, barrier):
        run = stepwatch.torch.watch(name, project=project, rank=rank, world_size=3)
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(30):
            with torch.autocast("cpu", enabled=project == "text"):
                loss = model(torch.ones(2)).sum()
            time.sleep(0.04 if project == "vision" and rank == 1 else 0.01)
            loss.backward()
            with run.phase("sync", wait=True):
                barrier.wait()
            optimizer.step()
            run.log({"loss": 1 / (step + ord(name))})
        if name == "d" and rank == 0:
            with run:
                raise MemoryError("no room")
    import torch._dynamo
    for name, project in zip("abcd", ("vision", "vision", "text", "text")):
        barrier = multiprocessing.Barrier(3)
        ranks = [multiprocessing.get_context("fork").Process(target=train, args=(name, project, rank, barrier)) for rank in range(3)]
        [rank.start() for rank in ranks]
        [rank.join() for rank in ranks]
"""


@pytest.fixture
def fleet(work):
    """Four runs in two projects: two have a slow rank, and one fails. Gives their host's name."""
    work.python(FLEET_JOB)
    return socket.gethostname()
