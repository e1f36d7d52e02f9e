"""One job of two ranks, the faults that strike it, and what must be true afterwards."""

import collections
import contextlib
import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import rank
from cutting_proxy import CuttingProxy
from faulty_disk import Disk

PROGRAM = os.environ.get("PROGRAM_UNDER_TEST") or Path(sys.executable).with_name("stepwatch")
STEPS = 3000
DEADLINE_SECONDS = 90
# The recorder waits 2 s for a slow disk, once. The rest is for a busy machine.
BLOCKED_SECONDS = 10
POINTS = """select rank, count(*) stored, count(distinct step) steps, max(step) + 1 reach,
                   sum(value != 2 * step + rank) wrong
            from all_metrics where key = 'x' group by rank"""


def until(condition, what):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"{what} took too long"
        time.sleep(0.01)


class Round:
    def __init__(self, seed, folder, library):
        self.rng = random.Random(seed)
        self.totals = collections.Counter()
        self.story = []
        self.folder = folder
        self.route = self.rng.choice(("direct", "spool", "server", "server"))
        self.keys = self.rng.choice((3, 250))  # 250 fill three segments
        self.plain = {k: v for k, v in os.environ.items() if not k.startswith("STEPWATCH_")}
        self.env = {**self.plain, "LD_PRELOAD": str(library), "FAULTY_DISKS": str(folder / "disks")}
        self.home = Disk(folder / "disks" / "home", self.env)
        self.node = self.home
        self.env["STEPWATCH_DIR"] = self.plain["STEPWATCH_DIR"] = str(self.home.path)
        self.job_env = {**self.env, "JOB_OF": str(folder)}
        if self.route != "direct":
            self.node = Disk(folder / "disks" / "node", self.env)
            self.job_env["STEPWATCH_SPOOL"] = str(self.node.path)
        self.proxy = CuttingProxy(seed)
        if self.route == "server":
            self.job_env["STEPWATCH_SERVER"] = self.proxy.url
        self.server = None
        self.ranks, self.ledgers, self.children = [], [], []
        # Of each rank's points, how many must survive, once a fault has excused the rest.
        self.owed = None
        self.node_lost_power = False
        self.was_tampered_with = False
        self.longest_call_seconds = 0

    def spawn(self, *command, env, **options):
        with (self.folder / "stderr").open("a") as stderr:
            options = {"stdout": subprocess.DEVNULL, "stderr": stderr, **options}
            self.children.append(subprocess.Popen(list(map(str, command)), env=env, **options))
        return self.children[-1]

    def ask(self, *words, env=None):
        command = [PROGRAM, *words, "--json"]
        done = subprocess.run(
            command,
            env=env or self.plain,
            capture_output=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        assert done.returncode == 0, f"{words[0]}: {done.stdout} {done.stderr}"
        return json.loads(done.stdout)

    def agents(self):
        """Those that this round's ranks started."""
        pids = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "stepwatch-agent\n" and (
                    f"JOB_OF={self.folder}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()
                ):
                    pids.append(int(pid))
        return pids

    def returned(self):
        return [ledger[rank.RETURNED] for ledger in self.ledgers]

    def start_server(self):
        command = (PROGRAM, "serve", "--port", 0, "--json")
        self.server = self.spawn(*command, env=self.env, stdout=subprocess.PIPE)
        with self.server.stdout as output:
            self.proxy.server_port = int(json.loads(output.readline())["url"].split(":")[2][:-1])

    def stop_server(self):
        assert self.server.poll() is None, "the server died"
        self.proxy.server_port = None
        self.server.kill()
        self.server.wait()

    def start_ranks(self):
        for number in range(2):
            ledger = self.folder / f"ledger{number}"
            ledger.write_bytes(bytes(32))
            self.ledgers.append(rank.open_ledger(ledger))
            command = (sys.executable, rank.__file__, ledger, number, STEPS, self.keys)
            self.ranks.append(self.spawn(*command, env=self.job_env, stdin=subprocess.PIPE))
        until(lambda: any(self.returned()), "init")

    def kill_rank(self):
        self.rng.choice(self.ranks).kill()

    def kill_agent(self):
        for pid in self.agents():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill_indexer(self):
        indexer = self.spawn(PROGRAM, "sql", POINTS, env=self.env)
        time.sleep(self.rng.uniform(0.01, 0.08))
        indexer.kill()
        indexer.wait()

    def kill_server(self):
        self.stop_server()
        self.start_server()

    def freeze_server(self):
        self.server.send_signal(signal.SIGSTOP)

    def cut_connections(self):
        self.proxy.cut_chance = self.rng.choice((0.1, 0.5, 1))

    def fail_disk(self, error):
        disk = self.rng.choice((self.home, self.node))
        if disk is self.node and self.owed is None:
            self.owed = self.returned()
        disk.fail(error, self.rng.choice((10, 50, 100)))
        self.story.append(f"on {disk.path.name}")

    def fill_disk(self):
        self.fail_disk(errno.ENOSPC)

    def break_disk(self):
        self.fail_disk(errno.EIO)

    def close_descriptors(self):
        self.rng.choice(self.ledgers)[rank.MUST_CLOSE_DESCRIPTORS] = 1

    def raw_segments(self):
        return list(self.node.path.glob("runs/*/rank*/*.raw"))

    def tamper(self):
        """What another program has destroyed is owed no more, but must be counted."""
        self.owed = [0, 0]
        self.was_tampered_with = True

    def cut_segment(self):
        self.tamper()
        for segment in self.raw_segments():
            with contextlib.suppress(FileNotFoundError):
                os.truncate(
                    segment, min(segment.stat().st_size, self.rng.choice((0, 4096, 70_000)))
                )

    def restore_directory(self):
        self.tamper()
        copies = {}
        for segment in self.raw_segments():
            with contextlib.suppress(FileNotFoundError):
                copies[segment] = segment.read_bytes()
        time.sleep(self.rng.uniform(0, 0.1))
        for segment, content in copies.items():
            with contextlib.suppress(FileNotFoundError), segment.open("r+b") as file:
                file.truncate(0)
                file.write(content)

    def delete_spool(self):
        self.tamper()
        shutil.rmtree(self.node.path / "runs", ignore_errors=True)

    def cut_servers_power(self):
        self.stop_server()
        self.home.lose_power(self.rng)
        self.start_server()

    def cut_nodes_power(self):
        """Owes what had been delivered or, without a spool, the ranks that had finished."""
        for process in self.ranks:
            process.kill()
            process.wait()
        until(lambda: self.kill_agent() or not self.agents(), "killing the agent")
        self.recover()
        if self.route == "direct":
            finished = [STEPS * ledger[rank.HAS_FINISHED] for ledger in self.ledgers]
            self.owed = list(map(min, finished, self.owed or finished))
        else:
            delivered = {row["rank"]: row["stored"] for row in self.ask("sql", POINTS)}
            self.owed = [delivered.get(number, 0) for number in range(2)]
            self.home.sync()
        self.node.lose_power(self.rng)
        self.node_lost_power = True

    def recover(self):
        self.home.recover()
        self.node.recover()
        self.proxy.cut_chance = 0
        if self.server:
            self.server.send_signal(signal.SIGCONT)

    def strike(self, *faults):
        fault = self.rng.choice(faults)
        self.story.append(f"{fault.__name__} at {self.returned()}")
        self.totals[fault.__name__] += 1
        fault()

    def strike_at_random(self, count):
        faults = [self.kill_rank, self.kill_agent, self.kill_indexer, self.fill_disk]
        faults += [self.break_disk, self.close_descriptors]
        if self.server:
            faults += [self.kill_server, self.freeze_server, self.cut_connections]
            faults += [self.cut_servers_power]
        for _ in range(count):
            time.sleep(self.rng.uniform(0, 0.6 / count))
            self.strike(*faults, *faults, self.cut_nodes_power)
            if self.rng.random() < 0.3:
                time.sleep(self.rng.uniform(0, 0.2))
                self.recover()

    def strike_by_tampering(self):
        """Alone, since the disks' record of what was synced does not know of it."""
        time.sleep(self.rng.uniform(0, 0.6))
        if self.route == "direct":
            self.strike(self.cut_segment, self.restore_directory)
        else:
            self.strike(self.cut_segment, self.delete_spool)

    def has_trained(self):
        pairs = zip(self.ranks, self.returned(), strict=True)
        return all(process.poll() is not None or count == STEPS for process, count in pairs)

    def play(self):
        if self.route == "server":
            self.start_server()
        self.start_ranks()
        if self.rng.random() < 0.15:
            self.strike_by_tampering()
        else:
            self.strike_at_random(self.rng.randint(1, 6))
        until(self.has_trained, "training, with the faults in place,")
        self.recover()
        for process in self.ranks:
            process.stdin.close()
        if self.rng.random() < 0.3:  # while the ranks end
            time.sleep(self.rng.uniform(0, 0.03))
            self.strike(self.kill_rank, self.kill_agent, *[self.kill_server] * bool(self.server))
        for process in self.ranks:
            assert process.wait(DEADLINE_SECONDS) in (0, -signal.SIGKILL), "a rank was harmed"
        until(lambda: not self.agents(), "the agent's leaving")
        if self.route != "direct":
            self.ask("sync", env=self.job_env)
        if self.route != "spool" and not self.was_tampered_with and self.rng.random() < 0.5:
            self.strike(self.cut_servers_power if self.server else self.cut_nodes_power)
        if self.server:
            self.stop_server()

    def verify(self):
        self.longest_call_seconds = max(one[rank.LONGEST_CALL_NS] for one in self.ledgers) / 1e9
        assert self.longest_call_seconds < BLOCKED_SECONDS, "a call blocked"
        indexed = self.ask("sql", POINTS)
        shutil.rmtree(self.home.path / "index", ignore_errors=True)
        rebuilt = self.ask("sql", POINTS)
        if not self.node_lost_power and not self.was_tampered_with:
            assert indexed == rebuilt, "the index differs from the journals"
            self.ask("check")
        for rows in (indexed, rebuilt):
            stored = [0, 0]
            for row in rows:
                assert row["stored"] == row["steps"], f"doubled: {row}"
                assert row["wrong"] == 0, f"changed: {row}"
                assert row["reach"] <= self.returned()[row["rank"]] + 1, f"invented: {row}"
                stored[row["rank"]] = row["stored"]
            owed = self.returned() if self.owed is None else self.owed
            assert all(map(int.__ge__, stored, owed)), f"lost: {stored} of {owed}"
        if all(one[rank.HAS_FINISHED] for one in self.ledgers) and not self.node_lost_power:
            [run] = self.ask("sql", "select status, dropped from runs")
            assert run["status"] == "finished", run
            assert sum(stored) + run["dropped"] / self.keys >= 2 * STEPS, (
                f"uncounted: {stored} {run}"
            )
        self.totals.update({f"rounds, {self.route}": 1, "calls owed and found": sum(owed)})

    def clean_up(self):
        for process in self.children:
            process.kill()
            process.wait()
        self.kill_agent()
        self.proxy.close()
