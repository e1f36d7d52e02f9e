"""The rows that the benchmarks log."""

import math
import random
import runpy
import struct
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, float]

# The reference input, where the checkout has it beside it.
METRIC_MIX = Path(__file__).resolve().parents[2] / "shared" / "metric_mix.py"


def name() -> str:
    return "metric_mix.py" if METRIC_MIX.exists() else "ten noisy float32 curves"


def rows(steps: int) -> Iterator[Row]:
    """Ten floats for each step."""
    if METRIC_MIX.exists():
        yield from runpy.run_path(str(METRIC_MIX))["rows"](steps)
        return
    rng = random.Random(0)
    for step in range(steps):
        curves = [rng.gauss(1 + i / math.log(step + 2), 0.05) for i in range(10)]
        narrowed = struct.unpack("10f", struct.pack("10f", *curves))
        yield {f"train/curve_{i}": value for i, value in enumerate(narrowed)}
