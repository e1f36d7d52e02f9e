"""Telemetry for distributed training: record every rank, and find the one that is slow."""

from stepwatch._errors import Error
from stepwatch._recorder import VERSION as __version__  # noqa: N811
from stepwatch._run import Run, init
from stepwatch._runs import Runs, open  # noqa: A004
from stepwatch._table import Table

__all__ = ["Error", "Run", "Runs", "Table", "__version__", "init", "open"]
