"""A small classifier in plain Python, so that the demo needs no other package."""

import math
import random
from collections.abc import Sequence
from operator import mul

Vector = Sequence[float]

BATCH = 32
HIDDEN = 16
CLASSES = 3
INPUTS = 3  # two coordinates, and a 1 for the bias
PARAMETERS = HIDDEN * INPUTS + CLASSES * HIDDEN


def spiral_batch(rng: random.Random) -> tuple[list[Vector], list[int]]:
    labels = [rng.randrange(CLASSES) for _ in range(BATCH)]
    points: list[Vector] = []
    for label in labels:
        radius = rng.uniform(0.2, 2)
        angle = 2 * math.pi * label / CLASSES + 1.5 * radius + rng.gauss(0, 0.2)
        points.append((radius * math.cos(angle), radius * math.sin(angle), 1))
    return points, labels


def _times(rows: Sequence[Vector], others: Sequence[Vector]) -> list[list[float]]:
    """The first matrix times the transpose of the second."""
    return [[sum(map(mul, row, other)) for other in others] for row in rows]


def _transposed(rows: Sequence[Vector]) -> list[Vector]:
    return list(zip(*rows, strict=True))


def _softmax(logits: Vector) -> Vector:
    highest = max(logits)
    odds = [math.exp(logit - highest) for logit in logits]
    total = sum(odds)
    return [odd / total for odd in odds]


class Pass:
    """The forward pass over one batch, which can then give its gradient."""

    def __init__(self, weights: Vector, points: list[Vector], labels: list[int]) -> None:
        split = HIDDEN * INPUTS
        first = [weights[at : at + INPUTS] for at in range(0, split, INPUTS)]
        self._second = [weights[at : at + HIDDEN] for at in range(split, PARAMETERS, HIDDEN)]
        self._points = points
        self._hidden = [[max(value, 0) for value in row] for row in _times(points, first)]
        chances = map(_softmax, _times(self._hidden, self._second))
        self._outcomes = list(zip(chances, labels, strict=True))

    def loss(self) -> float:
        return -sum(math.log(chances[label] + 1e-9) for chances, label in self._outcomes) / BATCH

    def accuracy(self) -> float:
        return sum(chances[label] == max(chances) for chances, label in self._outcomes) / BATCH

    def gradient(self) -> list[float]:
        errors = [
            [(chance - (index == label)) / BATCH for index, chance in enumerate(chances)]
            for chances, label in self._outcomes
        ]
        passed_back = _times(errors, _transposed(self._second))
        hidden_errors = [
            [error * (value > 0) for error, value in zip(*rows, strict=True)]
            for rows in zip(passed_back, self._hidden, strict=True)
        ]
        first = _times(_transposed(hidden_errors), _transposed(self._points))
        second = _times(_transposed(errors), _transposed(self._hidden))
        return [value for row in first + second for value in row]
