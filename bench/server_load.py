"""A server under 128 agents of 8 ranks. `python bench/server_load.py PROGRAMS [POINTS_PER_SECOND]`

Meanwhile one thread asks for a chart of that job, and a browser watches another job's chart.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time

from playwright.sync_api import Page, sync_playwright

import stepwatch
from serving import Server, serve

AGENTS = 128
SECONDS = 40


def _summary(seconds: list[float]) -> str:
    return (
        f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s of {len(seconds)}"
    )


def _seconds_to_screen(run: stepwatch.Run, page: Page) -> float:
    """An event has the point shipped at once."""
    value = time.monotonic_ns() % 997
    start = time.monotonic()
    run.log({"probe": value})
    run.event("ship")
    page.wait_for_selector(f".value:text-is('{value}')", timeout=60_000)
    return time.monotonic() - start


def _ask_for_charts(server: Server, load: subprocess.Popen[bytes], seconds: list[float]) -> None:
    time.sleep(3)
    while load.poll() is None:
        start = time.monotonic()
        server.get("chart?run=load&key=metric0&wait=0")
        seconds.append(time.monotonic() - start)
        time.sleep(2)


def measure(server: Server, generator: list[str], page: Page) -> None:
    run = stepwatch.init("watched", server=server.url, strict=True)
    run.log({"probe": 0})
    page.goto(f"{server.url}/#/run?project=default&run=watched&tab=metrics")
    page.wait_for_selector(".value")
    idle = []
    for pause in range(10):
        time.sleep(0.3 + pause / 25)
        idle.append(_seconds_to_screen(run, page))

    charts: list[float] = []
    loaded = []
    start = time.monotonic()
    with subprocess.Popen(generator, stdout=subprocess.PIPE) as load:
        asking = threading.Thread(target=_ask_for_charts, args=(server, load, charts))
        asking.start()
        while load.poll() is None:
            loaded.append(_seconds_to_screen(run, page))
            time.sleep(0.5)
        acknowledged = int(load.communicate()[0])
    server.get("pulse?run=load")
    seconds = time.monotonic() - start
    asking.join()
    run.finish()
    [row] = (
        stepwatch.open(server.url)
        .sql("select sum(count) n from summaries where run = 'load'")
        .to_dicts()
    )
    print(
        f"  {row['n']:,} of {acknowledged:,} points synced and indexed in {seconds:.1f} s: "
        f"{row['n'] / seconds / 1e6:.2f} million/s"
    )
    print(f"  a chart across all ranks meanwhile: {_summary(charts)}")
    print(f"  from shipment to screen: idle, {_summary(idle)}; under load, {_summary(loaded)}")


def main() -> None:
    rate = sys.argv[2] if len(sys.argv) > 2 else "1800000"
    print(f"Server, {AGENTS} agents of 8 ranks offering {int(rate):,} points/s for {SECONDS} s")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["STEPWATCH_SPOOL"] = f"{folder}/spool"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = int(rate) * SECONDS // (AGENTS * 8 * 10)
        options = f"--ranks {AGENTS * 8} --steps {steps} --seconds {SECONDS}".split()
        with serve(f"{folder}/runs") as server:
            measure(server, [f"{sys.argv[1]}/simulate", "--server", server.url, *options], page)
            print(f"  peak memory {server.peak_mib():.0f} MiB")


if __name__ == "__main__":
    main()
