"""Ingest, charts and space on each store. `python bench/stores.py PROGRAMS [MILLIONS...]`"""

import contextlib
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from serving import Server, seconds_of, serve

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"
STORES = {
    "SQLite": None,
    "ClickHouse 18.16, two shards": "clickhouse_cluster.py",
    "Today's ClickHouse, in chdb": "chdb_server.py",
}
RANKS = 1024
KEYS = 10


@contextlib.contextmanager
def _started(script: str | None) -> Iterator[str]:
    """Gives its address, which is empty if this system lacks it."""
    if script is None:
        yield "sqlite"
        return
    command = [sys.executable, str(SCRIPTS / script), "sh", "-c", "echo $STEPWATCH_STORE; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        assert engine.stdout is not None
        yield engine.stdout.readline().decode().strip()


def _index_bytes(folder: Path, store: str) -> int:
    if store == "sqlite":
        return sum(path.stat().st_size for path in (folder / "index").iterdir())
    query = b"SELECT sum(bytes_on_disk) FROM system.parts WHERE active"
    total = 0
    for host in urllib.parse.urlsplit(store).netloc.split(","):
        with urllib.request.urlopen(f"http://{host}/?default_format=TSV", query, 60) as reply:
            total += int(reply.read())
    return total


def _await_index(server: Server) -> None:
    for _ in range(30):
        with contextlib.suppress(urllib.error.HTTPError):
            server.get("pulse?run=load")
            return
    raise TimeoutError("the index did not catch up")


def measure(simulate: Path, store: str, millions: int) -> str:
    steps = -(-millions * 10**6 // (RANKS * KEYS))
    points = steps * RANKS * KEYS
    with tempfile.TemporaryDirectory() as folder, serve(folder, store) as server:
        # Ten million points a second are offered.
        options = f"--server {server.url} --steps {steps} --seconds {max(millions // 10, 1)}"
        start = time.perf_counter()
        subprocess.run([simulate, *options.split()], check=True, capture_output=True)
        _await_index(server)
        rate = points / (time.perf_counter() - start)
        assert sum(row[4] for row in server.get("summaries?run=load")["rows"]) == points
        time.sleep(millions / 5)  # for merges
        chart = seconds_of(lambda: server.get("chart?run=load&key=metric0&wait=0"), 7)
        return (
            f"{rate / 1e6:.1f} million points/s, a chart in {chart:.2f} s, "
            f"{_index_bytes(Path(folder), store) / points:.1f} bytes a point, "
            f"{server.peak_mib():.0f} MiB in the server"
        )


def main(programs: str, *sizes: str) -> None:
    for millions in map(int, sizes or ("10", "100")):
        print(f"Stores, {millions} million points from {RANKS:,} ranks", flush=True)
        for name, script in STORES.items():
            with _started(script) as store:
                if store:
                    print(
                        f"  {name}: {measure(Path(programs, 'simulate'), store, millions)}",
                        flush=True,
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
