"""A real Slurm of two nodes, in a network namespace of its own. It needs root."""

import contextlib
import os
import subprocess
from pathlib import Path

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/{tracker}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
KillWait=10
ReturnToService=2
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    """From its start on, all that `work` runs is in its namespace."""

    def __init__(self, work):
        self.work = work
        folder = work.folder / "slurm"
        folder.mkdir()
        # With a cgroup, as on real clusters, a step's end also kills the agent.
        tracker = "cgroup" if Path("/sys/fs/cgroup/freezer").exists() else "linuxproc"
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, tracker=tracker))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "key").write_bytes(os.urandom(64))
        holding = "ip link set lo up && ip address add 192.0.2.1 dev lo && hostname localhost && echo && exec sleep 900"
        holder = work.spawn("unshare", "--net", "--uts", "sh", "-c", holding)
        assert holder.stdout.readline(), holder.stderr.read()
        work.launcher = ["nsenter", f"--target={holder.pid}", "--net", "--uts", "env"]
        work.launcher += [f"SLURM_CONF={folder}/slurm.conf"]
        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        quiet = {"stderr": subprocess.DEVNULL}
        work.spawn(
            "munged", "-Ff", *(f"--{flag}={folder / name}" for flag, name in files.items()), **quiet
        )
        work.until((folder / "munge.socket").exists)
        work.spawn("slurmctld", "-D", **quiet)
        for node in ("n1", "n2"):
            work.spawn("slurmd", "-D", "-N", node, **quiet)
        work.until(lambda: self.run("sinfo", "-h", "-o", "%D %t") == "2 idle")

    def run(self, *command):
        return self.work.wait(self.work.spawn(*command)).stdout.strip()

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", *options, self.work.plain_script(script, "job.sh"))

    def wait(self, seconds=120):
        self.work.until(lambda: not self.run("squeue", "-h"), seconds)

    def remove_cgroups(self):
        for folder in sorted(Path("/sys/fs/cgroup").glob("*/slurm_n[12]/**/"), reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()
