"""The ways in which a Python process ends that the C++ recorder cannot see for itself."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from stepwatch import _output, _recorder
from stepwatch._errors import Error
from stepwatch._exceptions import describe_exception, exit_code_for, hide_wrappers, is_failure

_watched_pid: int | None = None


def watch(before_exit: Callable[[], None]) -> None:
    """Install the hooks, once in each process. `before_exit` runs while Python still works."""
    global _watched_pid
    if _watched_pid == os.getpid():
        return
    if _watched_pid is None:
        atexit.register(before_exit)
        _watch_uncaught_exceptions()
        _watch_signal_handlers()
    _watched_pid = os.getpid()
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        _watch_child(before_exit)


def _record(error: BaseException | None) -> None:
    if error is not None and is_failure(error):
        with contextlib.suppress(Error):
            _recorder.record_exception_in_all(describe_exception(error))


def _watch_uncaught_exceptions() -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            hide_wrappers(error)
            # At a prompt, an uncaught exception ends nothing.
            if not (hasattr(sys, "ps1") or sys.flags.interactive):
                _record(error)
                # Not left to the exit, which may hang on a thread or come as a signal.
                _recorder.end_all(exit_code_for(error) or 1)
        finally:
            previous(kind, error, trace)

    sys.excepthook = hook


def _watch_signal_handlers() -> None:
    """Setting a handler displaces the recorder's own, so that is put back in front each time."""
    set_handler = _signal.signal

    @functools.wraps(set_handler)
    def set_handler_and_watch(*arguments: Any) -> Any:
        previous = set_handler(*arguments)
        _recorder.watch_signals()
        return previous

    _signal.signal = set_handler_and_watch


def _watch_child(before_exit: Callable[[], None]) -> None:
    """multiprocessing catches its child's exception, and may leave with no exit handler run.

    From Python 3.12.4 its finalisers come only when the exception and the exit code are gone. So
    those are taken from two calls that its `_bootstrap` makes earlier.
    """
    import traceback
    from multiprocessing import util

    exit_code = 0

    def note_exception(bootstrap: FrameType) -> None:
        _record(sys.exc_info()[1])
        _recorder.end_all(exit_code_for(sys.exc_info()[1]) or 1)

    def note_exit_code(bootstrap: FrameType) -> None:
        nonlocal exit_code
        exit_code = bootstrap.f_locals.get("exitcode", 0)

    def finish() -> None:
        error = sys.exc_info()[1]
        _record(error)
        before_exit()
        if error is None:  # or its traceback would come to follow what it has always preceded
            _output.flush()
        _recorder.finish_all(exit_code_for(error) or exit_code)

    _when_bootstrap_calls(traceback, "print_exc", note_exception)
    _when_bootstrap_calls(util, "_flush_std_streams", note_exit_code)
    util.Finalize(None, finish, exitpriority=-100)


def _when_bootstrap_calls(module: object, name: str, note: Callable[[FrameType], None]) -> None:
    original = getattr(module, name)
    pid = os.getpid()

    @functools.wraps(original)
    def note_and_call(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_name == "_bootstrap" and os.getpid() == pid:
            note(caller)
        return original(*args, **kwargs)

    setattr(module, name, note_and_call)
