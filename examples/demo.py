"""Trains a small network in four processes that average gradients, and diagnoses the job.

One process is slowed partway through. Its step time stays the same as everyone's, since the
others wait for it, and stepwatch has to tell the cause from the victims.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import time
import urllib.parse
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

# One thread a process, as each stands for one accelerator.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
from numpy.typing import NDArray

import stepwatch

Array = NDArray[np.float32]

WORLD_SIZE = 4
BATCH = 512
CLASSES = 3
WIDTHS = [2, 256, 256, CLASSES]
SHAPES = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(WIDTHS)]
PARAMETERS = sum(rows * columns for rows, columns in SHAPES)
LEARNING_RATE = 0.1
MOMENTUM = 0.9


def spiral_batch(rng: np.random.Generator) -> tuple[Array, NDArray[np.int64]]:
    labels = rng.integers(CLASSES, size=BATCH)
    radius = rng.uniform(0.1, 2, BATCH)
    angle = 2 * np.pi * labels / CLASSES + 2 * radius + rng.normal(0, 0.2, BATCH)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).astype(np.float32), labels


def as_layers(flat: Array) -> list[Array]:
    """Views of the parameter vector: a matrix for each layer, with its bias as the last row."""
    ends = np.cumsum([rows * columns for rows, columns in SHAPES])
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), SHAPES, strict=False)]


def forward(layers: list[Array], inputs: Array) -> list[Array]:
    """Every layer's input, and last the class probabilities."""
    values = [inputs]
    for layer in layers[:-1]:
        values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
    logits = values[-1] @ layers[-1][:-1] + layers[-1][-1]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return [*values, odds / odds.sum(1, keepdims=True)]


def backward(layers: list[Array], values: list[Array], labels: Any, gradient: Array) -> None:
    error = (values[-1] - np.eye(CLASSES, dtype=np.float32)[labels]) / BATCH
    for layer, inputs, out in reversed([*zip(layers, values, as_layers(gradient), strict=False)]):
        out[:-1] = inputs.T @ error
        out[-1] = error.sum(0)
        error = (error @ layer[:-1].T) * (inputs > 0)


def train(rank: int, options: argparse.Namespace, shared: Any, barrier: Barrier) -> None:
    run = stepwatch.init(
        options.name,
        dir=options.dir,
        rank=rank,
        world_size=WORLD_SIZE,
        config={"lr": LEARNING_RATE, "batch": BATCH, "model": {"widths": WIDTHS}},
        max_duration=f"{options.steps}ba",
    )
    run.define_metric("loss", description="Cross-entropy", best="min")
    gradients = np.frombuffer(shared, dtype=np.float32).reshape(WORLD_SIZE, PARAMETERS)
    weights = np.random.default_rng(0).normal(0, 0.1, PARAMETERS).astype(np.float32)
    velocity = np.zeros_like(weights)
    layers = as_layers(weights)
    rng = np.random.default_rng(1 + rank)

    for step in range(options.steps):
        with run.step(step):
            with run.phase("data"):
                inputs, labels = spiral_batch(rng)
            with run.phase("forward"):
                values = forward(layers, inputs)
                if rank == options.slow_rank and step >= options.slow_from:
                    time.sleep(options.delay)
            with run.phase("backward"):
                backward(layers, values, labels, gradients[rank])
            with run.phase("sync", wait=True):
                barrier.wait(timeout=60)
                gradient = gradients.mean(0)
                barrier.wait(timeout=60)
            with run.phase("optimizer"):
                velocity = MOMENTUM * velocity + gradient
                weights -= LEARNING_RATE * velocity
            run.log(
                {
                    "loss": -np.log(values[-1][np.arange(BATCH), labels] + 1e-9).mean(),
                    "accuracy": (values[-1].argmax(1) == labels).mean(),
                }
            )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default=f"demo-{time.strftime('%Y%m%d-%H%M%S')}")
    parser.add_argument("--dir", help="the run directory")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--slow-rank", type=int, default=2)
    parser.add_argument("--slow-from", type=int, default=80, metavar="STEP")
    parser.add_argument("--delay", type=float, default=0.01, metavar="SECONDS")
    parser.add_argument(
        "--healthy", action="store_const", const=None, dest="slow_rank", help="slow no rank"
    )
    return parser.parse_args()


def serve(program: Path, directory: list[str], name: str) -> None:
    print("\n$ stepwatch serve", flush=True)
    command = [str(program), "serve", "--port", "0", "--json", *directory]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        assert server.stdout is not None
        project = os.environ.get("STEPWATCH_PROJECT") or "default"
        page = urllib.parse.urlencode({"project": project, "run": name})
        print(f"The run is at {json.loads(server.stdout.readline())['url']}#/run?{page}")
        print("Ctrl+C stops the server.", flush=True)
        server.wait()


def main() -> int:
    options = parse_options()
    fault = f"rank {options.slow_rank} is slowed in forward from step {options.slow_from}"
    plan = "no rank is slowed" if options.slow_rank is None else fault
    print(f"Training in {WORLD_SIZE} processes; {plan}.", flush=True)
    context = multiprocessing.get_context("spawn")
    shared = context.RawArray("f", WORLD_SIZE * PARAMETERS)
    barrier = context.Barrier(WORLD_SIZE)
    ranks = [
        context.Process(target=train, args=(rank, options, shared, barrier))
        for rank in range(WORLD_SIZE)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    if any(process.exitcode for process in ranks):
        return 1

    program = Path(sys.executable).with_name("stepwatch")
    directory = ["--dir", options.dir] if options.dir else []
    for command in ("metrics", "diagnose"):
        print(f"\n$ stepwatch {command} {options.name}", flush=True)
        subprocess.run([program, command, *directory, options.name], check=True)
    if sys.stdout.isatty() and sys.stdin.isatty():
        serve(program, directory, options.name)
    else:
        print("\nFor the dashboard: stepwatch serve", *directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
