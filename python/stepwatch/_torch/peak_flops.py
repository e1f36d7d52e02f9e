"""NVIDIA's published dense peaks."""

from __future__ import annotations

import torch

# Words of the lower-cased model name; TFLOP/s at 16 bits, fp8, tf32 and fp32. The first match wins.
_PEAKS = (
    (("h200",), (989.5, 1979, 494.5, 67)),
    (("h100", "hbm3"), (989.5, 1979, 494.5, 67)),
    (("h100", "pcie"), (756.5, 1513, 378, 51)),
    (("h100", "hbm2e"), (756.5, 1513, 378, 51)),
    (("a100",), (312, None, 156, 19.5)),
    (("a10",), (125, None, 62.5, 31.2)),
    (("v100", "sxm"), (125, None, None, 15.7)),
    (("v100", "pcie"), (112, None, None, 14)),
    (("t4",), (65, None, None, 8.1)),
)


def peak_flops_of(model: str, precision: str | None) -> float | None:
    words = [word.rstrip("2345") if word.startswith("sxm") else word for word in _words(model)]
    for needed, (half, fp8, tf32, fp32) in _PEAKS:
        if precision is None or "nvl" in words or not all(word in words for word in needed):
            continue
        peak: float | None
        if precision == "fp32":
            peak = tf32 if tf32 and torch.backends.cuda.matmul.allow_tf32 else fp32
        else:
            peak = fp8 if precision.endswith("fp8") else half if precision.endswith("16") else None
        return None if peak is None else peak * 1e12
    return None


def _words(model: str) -> list[str]:
    return model.lower().replace("-", " ").split()
