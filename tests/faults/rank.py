"""A rank that keeps count, in a file that outlives it, of the calls that have returned."""

import ctypes
import mmap
import os
import sys
import time

import stepwatch

RETURNED, LONGEST_CALL_NS, HAS_FINISHED, MUST_CLOSE_DESCRIPTORS = range(4)


def open_ledger(path):
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def replace_descriptors():
    """Returns the files that have taken the numbers."""
    ctypes.CDLL(None).close_descriptors_between_syncs()
    return [os.open("/dev/null", os.O_RDWR) for _ in range(600)]


def main(ledger, rank, steps, keys):
    run = stepwatch.init("r", rank=rank, world_size=2, log_interval=0.1)
    row = {"x": 0, **{f"key{index}": index for index in range(1, keys)}}
    own_files = []
    for step in range(steps):
        if ledger[MUST_CLOSE_DESCRIPTORS] and not own_files:
            own_files = replace_descriptors()
        row["x"] = 2 * step + rank
        start = time.monotonic_ns()
        run.log(row, step)
        ledger[RETURNED] = step + 1
        ledger[LONGEST_CALL_NS] = max(ledger[LONGEST_CALL_NS], time.monotonic_ns() - start)
        if step % 50 == 0:
            time.sleep(0.01)
    sys.stdin.read()
    run.finish()
    assert all(os.readlink(f"/proc/self/fd/{number}") == "/dev/null" for number in own_files)
    ledger[HAS_FINISHED] = 1


if __name__ == "__main__":
    main(open_ledger(sys.argv[1]), *map(int, sys.argv[2:]))
