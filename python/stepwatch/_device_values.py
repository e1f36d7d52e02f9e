"""Scalars that an accelerator is still computing. Reading one would stall the step."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

MAX_PENDING = 4096


class Snapshot(NamedTuple):
    """A copy that later changes to the original do not reach."""

    value: Any
    is_ready: Callable[[], bool]


def is_on_device(value: Any) -> bool:
    """Whether reading the value now might wait for an accelerator."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return bool(value.device.type not in ("cpu", "meta"))
    return callable(getattr(value, "is_ready", None)) and not value.is_ready()


def take_snapshot(value: Any) -> Snapshot:
    """Queue a copy of a value for which `is_on_device` holds, without waiting for it."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _snapshot_tensor(torch, value.detach())
    # A JAX array cannot change, but the next step may donate its buffer.
    copy = value.copy() if hasattr(value, "copy") else value
    return Snapshot(copy, copy.is_ready)


def _snapshot_tensor(torch: Any, tensor: Any) -> Snapshot:
    if tensor.device.type != "cuda":
        return Snapshot(tensor.clone(), lambda: True)
    on_host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    on_host.copy_(tensor, non_blocking=True)
    copied = torch.cuda.Event()
    copied.record(torch.cuda.current_stream(tensor.device))
    return Snapshot(on_host, copied.query)


class PendingValue(NamedTuple):
    key: str
    step: int
    unix_ns: int
    snapshot: Snapshot

    def is_ready(self) -> bool:
        try:
            return self.snapshot.is_ready()
        except Exception:
            return True  # reading it will fail too, and that is reported


class PendingValues:
    """Snapshots in the order they were logged. Only ever read on a thread that called the run."""

    def __init__(self) -> None:
        self._queue: deque[PendingValue] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, value: PendingValue) -> bool:
        """Returns False if the queue is full."""
        if len(self._queue) >= MAX_PENDING:
            return False
        self._queue.append(value)
        return True

    def take_ready(self, wait_seconds: float = 0.0) -> Iterator[PendingValue]:
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                oldest = self._queue.popleft()
            except IndexError:
                return
            while not oldest.is_ready():
                if time.monotonic() >= deadline:
                    self._queue.appendleft(oldest)
                    return
                time.sleep(0.001)
            yield oldest

    def discard(self) -> int:
        count = len(self._queue)
        self._queue.clear()
        return count
