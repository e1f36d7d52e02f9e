"""The `stepwatch` command of a wheel. The program is in the package, beside its libraries."""

import os
import signal
import sys


def main() -> None:
    os.environ["_STEPWATCH_PYTHON"] = sys.executable
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "stepwatch")
    os.execv(program, [program, *sys.argv[1:]])
