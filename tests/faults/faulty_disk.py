"""A folder that can fill up, fail, and forget what was not synced. See faulty_disk.cc."""

import shutil
import subprocess
from pathlib import Path

PAGE = 4096


def build_library(folder):
    library = folder / "faulty_disk.so"
    source = Path(__file__).with_suffix(".cc")
    subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


class Disk:
    def __init__(self, path, environment):
        self.path = path
        self._state = path.with_suffix(".state")
        self._environment = environment
        path.mkdir(parents=True)
        self._state.mkdir()
        self.sync()

    def fail(self, error, percent):
        (self._state / "fault").write_text(f"{error} {percent}")

    def recover(self):
        (self._state / "fault").unlink(missing_ok=True)

    def sync(self):
        self.recover()
        paths = [self.path, *self.path.rglob("*")]
        subprocess.run(["sync", *paths], env=self._environment, capture_output=True, check=False)

    def lose_power(self, rng):
        """No process may be using it. Of what was not synced, either nothing or some is kept."""
        synced = self._state.rename(self._state.with_suffix(".synced"))
        self._state.mkdir()
        self.sync()
        luck = rng.choice((0, 0.5, 0.9))

        def read(state, inode):
            return (state / inode).read_bytes() if (state / inode).exists() else b""

        def restore(inode, path):
            old = read(synced, inode)
            is_lucky = (self._state / inode).exists() and rng.random() < luck
            new = read(self._state, inode) if is_lucky else old
            if inode.startswith("d"):
                path.mkdir()
                for line in sorted(new.decode().splitlines()):
                    child, name = line.split()
                    restore(child, path / name)
            else:
                written = rng.randint(0, len(new.rstrip(b"\0")) // PAGE + 1) * PAGE
                path.write_bytes((new[:written] + old[written:]).ljust(len(new), b"\0"))

        [root] = self._state.glob(f"d{self.path.stat().st_ino}-*")
        shutil.rmtree(self.path)
        restore(root.name, self.path)
        shutil.rmtree(synced)
        self.sync()
