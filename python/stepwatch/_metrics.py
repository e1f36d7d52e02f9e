"""Sorts the values of a `log` call into numbers, device values and metadata."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from stepwatch._device_values import Snapshot, is_on_device, take_snapshot
from stepwatch._json_values import MAX_DEPTH, MAX_TOTAL_ITEMS
from stepwatch._scalars import is_scalar, to_float, to_text


class SortedValues:
    def __init__(self, values: Mapping[Any, Any], ignores: Callable[[str], bool] | None) -> None:
        self.numbers: dict[str, float] = {}
        self.snapshots: dict[str, Snapshot] = {}
        self.metadata: dict[str, object] = {}
        self.problems: dict[str, str] = {}
        self._ignores = ignores
        self._items_left = MAX_TOTAL_ITEMS
        self._add_all("", values, ())

    def _add_all(self, prefix: str, values: Mapping[Any, Any], ancestors: tuple[int, ...]) -> None:
        if id(values) in ancestors or len(ancestors) >= MAX_DEPTH:
            raise ValueError("it holds itself or nests too deep")
        for name, value in list(values.items()):
            key = prefix + (name if type(name) is str and name.isascii() else to_text(name))
            self._items_left -= 1
            if self._items_left < 0:
                self.problems[key] = f"one call takes {MAX_TOTAL_ITEMS} values at most"
                return
            if self._ignores is not None and self._ignores(key):
                continue
            try:
                if isinstance(value, (float, int)):
                    self.numbers[key] = float(value)
                elif isinstance(value, Mapping):
                    self._add_all(key + "/", value, (*ancestors, id(values)))
                elif not is_scalar(value):
                    self.metadata[key] = value
                elif is_on_device(value):
                    self.snapshots[key] = take_snapshot(value)
                else:
                    self.numbers[key] = to_float(value)
            except Exception as error:
                self.problems[key] = to_text(error)
