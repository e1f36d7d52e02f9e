"""Prints pickles of plain data as JSON, a line each, for the `import` command."""

from __future__ import annotations

import json
import pickle
import sys
from typing import NoReturn


class _PlainUnpickler(pickle.Unpickler):
    """Loading a class or function is the only way in which a pickle can run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is read")


def main(paths: list[str]) -> int:
    for path in paths:
        try:
            with open(path, "rb") as file:
                line = json.dumps(_PlainUnpickler(file).load())
        except Exception as error:
            print(f"!{path}: this pickle cannot be read: {error}".replace("\n", " "))
            return 1
        print(line)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
