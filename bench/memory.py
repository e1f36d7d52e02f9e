"""Prints the MiB of resident memory that recording has added, at its peak, after so many steps."""

import json
import re
import sys
from pathlib import Path


def _status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(directory: str, *checkpoints: str) -> None:
    row = {f"key_{i}": i / 7 for i in range(10)}
    before = _status_mib("VmRSS")
    import stepwatch

    added = []
    step = 0
    with stepwatch.init(dir=directory, strict=True) as run:
        for checkpoint in map(int, checkpoints):
            while (step := step + 1) < checkpoint:
                with run.step(step), run.phase("forward"):
                    run.log(row)
            added.append(_status_mib("VmHWM") - before)
    print(json.dumps(added))


if __name__ == "__main__":
    main(*sys.argv[1:])
