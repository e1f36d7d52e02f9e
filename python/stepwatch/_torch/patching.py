"""Replaces attributes of PyTorch, and puts them back."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

import torch

from stepwatch._imports import when_imported

_ABSENT = object()
Version = tuple[int, ...]


class Patch(NamedTuple):
    probe: str
    versions: tuple[Version, Version]  # from, and up to but not including
    module: str
    path: str
    wrap: Callable[[Any], Any] | None  # None for a private name that is used where it is


class Patcher:
    def __init__(self) -> None:
        self.unavailable: set[str] = set()  # probes
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        self._is_undone = False

    def apply(self, patches: Iterable[Patch]) -> None:
        version = tuple(int(part) for part in re.findall(r"\d+", str(torch.__version__))[:2])
        for patch in patches:
            if patch.versions[0] <= version < patch.versions[1]:
                when_imported(patch.module, functools.partial(self._apply, patch))
            else:
                self.unavailable.add(patch.probe)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def undo(self) -> None:
        """A wrapper that someone has wrapped in turn stays, and passes calls through."""
        self._is_undone = True
        for owner, name, original, value in reversed(self._replaced):
            if vars(owner).get(name) is not value:
                continue
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
        self._replaced.clear()

    def _apply(self, patch: Patch, module: ModuleType) -> None:
        if self._is_undone:
            return
        *parents, name = patch.path.split(".")
        try:
            owner = functools.reduce(getattr, parents, module)
            original = getattr(owner, name)
            if patch.wrap is None:
                return
            wrapper = functools.update_wrapper(patch.wrap(original), original)
            self.replace(owner, name, wrapper)
        except (AttributeError, TypeError):
            self.unavailable.add(patch.probe)
            return
        # Pickle looks a function up where it was defined.
        home = sys.modules.get(getattr(original, "__module__", None) or "")
        if home is not None and vars(home).get(name) is original:
            self.replace(home, name, wrapper)
