"""Numbers and names out of whatever a training loop passes."""

from __future__ import annotations

import math
import operator
from typing import Any

_INT64_MAX = 2**63 - 1


def to_text(value: object) -> str:
    """The value as a string that encodes to UTF-8."""
    try:
        text = str.__str__(value) if isinstance(value, str) else str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def to_count(value: Any) -> int | None:
    """The value as a 64-bit integer, or None if it is not one."""
    try:
        whole = isinstance(value, float) and value.is_integer()
        count = int(value) if whole else operator.index(value)
    except Exception:
        return None
    return count if abs(count) <= _INT64_MAX else None


def array_shape(value: object) -> tuple[int, ...] | None:
    """The shape of a tensor, array or NumPy scalar; None for anything else."""
    shape = None if isinstance(value, type) else getattr(value, "shape", None)
    return tuple(shape) if isinstance(shape, tuple) else None


def is_scalar(value: object) -> bool:
    """Whether the value offers itself as one real number."""
    if isinstance(value, (str, bytes, complex)):
        return False
    shape = array_shape(value)
    if shape is None:
        return hasattr(type(value), "__float__") or hasattr(type(value), "__index__")
    # NumPy's kinds for strings, complex numbers, dates and records.
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return math.prod(shape) == 1 and kind not in ("U", "S", "c", "M", "O")


def to_float(value: Any) -> float:
    """The number in a scalar. `item` comes first, as it keeps no graph and warns of nothing."""
    if type(value).__module__.startswith("numpy.ma") and value.mask.any():
        raise ValueError("the value is masked")
    return float(
        value.item() if array_shape(value) is not None and hasattr(value, "item") else value
    )


def excerpt(value: object) -> str:
    """The start of a value, in quotes, for a message about it."""
    return f"'{to_text(value)[:40]}'"
