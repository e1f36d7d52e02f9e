"""Any Python object as bounded JSON, without changing it or advancing it."""

from __future__ import annotations

import enum
import json
import math
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from types import SimpleNamespace
from typing import Any

from stepwatch._device_values import is_on_device
from stepwatch._scalars import array_shape, is_scalar, to_text

MAX_DEPTH = 32
MAX_ITEMS = 10_000
MAX_TOTAL_ITEMS = 200_000
MAX_TEXT = 65_536
MAX_TOTAL_TEXT = 4_000_000
MAX_DESCRIPTION = 1_000


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def fields_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The named parts of a mapping, dataclass, namespace or pydantic model; else None."""
    if isinstance(value, Mapping):
        return value.items()
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        return [(name, getattr(value, name, None)) for name in kind.__dataclass_fields__]
    argparse = sys.modules.get("argparse")
    is_namespace = isinstance(value, argparse.Namespace) if argparse else False
    if is_namespace or isinstance(value, SimpleNamespace) or hasattr(kind, "model_fields"):
        return dict(vars(value)).items()
    return None


class JsonConverter:
    """Converts the values of one call within one budget. What is left out leaves a <marker>."""

    def __init__(self) -> None:
        self._items_left = MAX_TOTAL_ITEMS
        self._text_left = MAX_TOTAL_TEXT
        self._ancestors: list[int] = []

    @property
    def exhausted(self) -> bool:
        return self._items_left <= 0 or self._text_left <= 0

    def convert(self, value: object) -> Any:
        self._items_left -= 1
        try:
            return self._convert(value)
        except Exception as error:
            return f"<unreadable {type(value).__name__}: {type(error).__name__}>"

    def _convert(self, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, enum.Enum):
            return self._text(value.value if isinstance(value, str) else value.name, MAX_TEXT)
        if isinstance(value, (str, os.PathLike)):
            return self._text(value, MAX_TEXT)
        if isinstance(value, (int, float)):
            return _number(value)
        if isinstance(value, (bytes, bytearray, memoryview)):
            return f"<{len(value)} bytes>"
        if (shape := array_shape(value)) is not None:
            return self._array(value, shape)
        if (fields := fields_of(value)) is not None:
            return self._nested(value, fields)
        if _is_plain_collection(value):
            return self._nested(value, None)
        return _number(float(value)) if is_scalar(value) else self._describe(value)

    def _text(self, value: object, limit: int) -> str:
        text = to_text(value)
        self._text_left -= min(len(text), limit)
        return (
            text if len(text) <= limit else f"{text[:limit]}<{len(text) - limit} more characters>"
        )

    def _array(self, value: Any, shape: tuple[int, ...]) -> Any:
        if math.prod(shape) == 1 and hasattr(value, "item") and not is_on_device(value):
            item = value.item()
            return self.convert(item) if array_shape(item) is None else _number(float(item))
        return f"{type(value).__name__} of shape {list(shape)}"

    def _describe(self, value: Any) -> str:
        kind: Any = type(value)
        # A model prints at length, and the default form holds only an address.
        unprintable = kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__
        opaque = unprintable or callable(value) or isinstance(value, Iterator)
        if isinstance(value, type) or not opaque:
            return self._text(value, MAX_DESCRIPTION)
        name = getattr(value, "__qualname__", None)
        return f"<{name if isinstance(name, str) else kind.__qualname__}>"

    def _nested(self, value: Any, fields: Iterable[tuple[Any, Any]] | None) -> Any:
        if id(value) in self._ancestors:
            return "<cycle>"
        if len(self._ancestors) >= MAX_DEPTH:
            return "<too deep>"
        self._ancestors.append(id(value))
        try:
            return self._list(value) if fields is None else self._object(fields)
        finally:
            self._ancestors.pop()

    def _is_full(self, count: int) -> bool:
        # The top level always gets its share, so that one huge value costs only itself.
        return count >= MAX_ITEMS or (self.exhausted and len(self._ancestors) > 1)

    def _object(self, fields: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for count, (key, item) in enumerate(fields):
            if self._is_full(count):
                result["<cut>"] = "<more keys>"
                break
            result[self._text(key, MAX_DESCRIPTION)] = self.convert(item)
        return result

    def _list(self, items: Any) -> list[Any]:
        result: list[Any] = []
        for item in items:
            if self._is_full(len(result)):
                result.append(f"<{len(items) - len(result)} more items>")
                break
            result.append(self.convert(item))
        return result


def convert_table(columns: Iterable[Any], rows: Any) -> dict[str, Any]:
    """Rows may be sequences, dicts, bare values for one column, or a DataFrame's."""
    names = list(columns)
    converter = JsonConverter()
    kept: list[Any] = []
    total = len(rows)
    for row in rows[names].itertuples(index=False) if hasattr(rows, "itertuples") else rows:
        if len(kept) >= MAX_ITEMS or converter.exhausted:
            break
        if isinstance(row, Mapping):
            cells = [row.get(name) for name in names]
        else:
            cells = [row] if isinstance(row, str) or not isinstance(row, Iterable) else list(row)
        if len(cells) != len(names):
            raise ValueError(f"row {len(kept)} has {len(cells)} cells for {len(names)} columns")
        kept.append([converter.convert(cell) for cell in cells])
    return {
        "columns": [to_text(name) for name in names],
        "rows": kept,
        "omitted_rows": total - len(kept),
    }


def _number(value: float) -> float | str:
    if isinstance(value, int):
        if -(2**63) <= value < 2**64:
            return int(value)
        bits = value.bit_length()
        return str(int(value)) if bits <= 4096 else f"<integer of {bits} bits>"
    if math.isfinite(value):
        return float(value)
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _is_plain_collection(value: object) -> bool:
    """Whether iterating is free of effects. Other sequences, such as datasets, may load data."""
    if isinstance(value, (list, tuple, range, deque, Set)):
        return True
    return isinstance(value, Sequence) and type(value).__module__.startswith("omegaconf")
