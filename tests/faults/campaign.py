"""Seeded rounds of faults. A seed fixes a round's faults and their timing, not the scheduler's."""

import argparse
import collections
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fault_round import Round
from faulty_disk import build_library


def play(seed, folder, library):
    one = Round(seed, folder, library)
    try:
        one.play()
        one.verify()
    except Exception:
        one.totals["failed rounds"] += 1
        print(
            f"Seed {seed} failed, in {folder}: {one.route}, {one.keys} keys", *one.story, sep="; "
        )
        print(traceback.format_exc(limit=-2), flush=True)
    finally:
        one.clean_up()
    if not one.totals["failed rounds"]:
        shutil.rmtree(folder, ignore_errors=True)
    return one.totals, one.longest_call_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=4)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="stepwatch-campaign-")).resolve()
    library = build_library(folder)
    seeds = range(options.first_seed, options.first_seed + options.rounds)
    with ThreadPoolExecutor(options.at_once) as pool:
        results = list(pool.map(lambda seed: play(seed, folder / str(seed), library), seeds))
    totals = sum((totals for totals, _ in results), collections.Counter())
    for name, count in sorted(totals.items()):
        print(f"{count:12,}  {name.replace('_', ' ')}")
    print(f"The longest log call took {max(seconds for _, seconds in results):.3f} s.")
    print(f"{totals['failed rounds']} of {options.rounds:,} rounds failed.")
    if not totals["failed rounds"]:
        shutil.rmtree(folder)
    return totals["failed rounds"] > 0


if __name__ == "__main__":
    sys.exit(main())
