"""What timing PyTorch adds to a step. `python bench/torch_overhead.py [cuda]`

Blocks of steps with and without stepwatch alternate in one process, so that both see the same
machine. The models do almost no arithmetic, so that the difference stands out.
"""

import gc
import itertools
import statistics
import sys
import tempfile
import time
from typing import Any

import torch

import stepwatch.torch

PAIRS = 250
WARM_UP_STEPS = 6


def _median_step_seconds(model: Any, optimizer: Any, device: str, steps: int) -> float:
    rows = torch.ones(WARM_UP_STEPS + steps, 4)
    ends = []
    for batch in torch.utils.data.DataLoader(rows):
        model(batch.to(device)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    return statistics.median(b - a for a, b in itertools.pairwise(ends[WARM_UP_STEPS:]))


def measure(tensors: int, device: str, distributed: bool, folder: str) -> str:
    model = torch.nn.Sequential(*[torch.nn.Linear(4, 4) for _ in range(tensors // 2)]).to(device)
    if distributed:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    # Two ranks are claimed so that backward is split into work and waiting, as in a real job.
    gc.collect()
    run = stepwatch.init(
        f"{tensors}-{distributed}",
        dir=folder,
        rank=0,
        world_size=2 if distributed else 1,
        strict=True,
    )
    steps = 30 if tensors < 100 else 8
    bare, added = [], []
    for pair in range(PAIRS):
        seconds = {}
        for watched in (True, False) if pair % 2 else (False, True):
            if watched:
                stepwatch.torch.watch(run)
            else:
                stepwatch.torch.unwatch()
            seconds[watched] = _median_step_seconds(model, optimizer, device, steps)
        bare.append(seconds[False] * 1e6)
        added.append((seconds[True] - seconds[False]) * 1e6)
    run.finish()
    added.sort()
    spread = round(0.98 * PAIRS**0.5)  # of the median's 95% confidence interval, in places
    low, middle, high = (added[PAIRS // 2 + offset] for offset in (-spread, 0, spread))
    return (
        f"  {'DDP' if distributed else 'plain':5} {tensors:3} tensors  {middle:.0f} µs added "
        f"(95%: {low:.0f} to {high:.0f}) to a step of {statistics.median(bare):.0f} µs"
    )


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    torch.set_num_threads(1)
    gc.freeze()  # or each `watch` would search all of PyTorch's own objects again
    print(f"PyTorch {torch.__version__} on {device}, {PAIRS} pairs")
    with tempfile.TemporaryDirectory() as folder:
        backend = "gloo" if device == "cpu" else "nccl"
        torch.distributed.init_process_group(backend, f"file://{folder}/s", rank=0, world_size=1)
        for distributed, tensors in itertools.product((False, True), (2, 300)):
            print(measure(tensors, device, distributed, folder), flush=True)
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
