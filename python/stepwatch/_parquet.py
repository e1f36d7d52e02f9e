"""Writes one Parquet file for `stepwatch export`: `python -m stepwatch._parquet PATH COLUMNS`.

Batches of CSV come on stdin, each after a line with its size. A size of 0 ends them.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Any

_TYPES = {"TEXT": "string", "INTEGER": "int64", "REAL": "double", "NUMERIC": "double"}
_ROW_GROUP_BYTES = 32 << 20


def _row_groups() -> Iterator[bytes]:
    group = bytearray()
    while size := int(sys.stdin.buffer.readline()):
        group += sys.stdin.buffer.read(size)
        if len(group) >= _ROW_GROUP_BYTES:
            yield bytes(group)
            group.clear()
    if group:
        yield bytes(group)


def _write(path: str, columns: list[list[str]]) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    schema = pa.schema([(name, _TYPES[kind]) for name, kind in columns])
    options: dict[str, Any] = {
        "parse_options": csv.ParseOptions(newlines_in_values=True),
        "convert_options": csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    }
    with parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _row_groups():
            reading = csv.ReadOptions(
                column_names=schema.names, block_size=len(group) + 1, use_threads=False
            )
            writer.write_table(csv.read_csv(pa.py_buffer(group), reading, **options))


def main() -> None:
    path, columns = sys.argv[1:]
    draft = os.path.join(os.path.dirname(path), f".draft-{os.getpid()}")
    try:
        _write(draft, [column.split() for column in columns.split(",")])
        os.replace(draft, path)
    except ImportError:
        print(f"!Parquet needs pyarrow: {shlex.quote(sys.executable)} -m pip install pyarrow")
    except (OSError, ValueError, KeyboardInterrupt) as error:
        with contextlib.suppress(BrokenPipeError):
            print(f"!{path}: {error}", flush=True)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


if __name__ == "__main__":
    main()
