"""Runs code when a module has been imported, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


class _Loader:
    def __init__(self, spec: ModuleSpec, finder: _Finder) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._finder.callbacks.pop(self._spec.name, ()):
            callback(module)


class _Finder:
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callback]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec


_finder = _Finder()


def when_imported(name: str, callback: Callback) -> None:
    """Calls back now if the module is there. The callback must not raise."""
    if (module := sys.modules.get(name)) is not None:
        callback(module)
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.callbacks.setdefault(name, []).append(callback)
