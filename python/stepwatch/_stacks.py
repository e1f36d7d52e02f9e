"""Lets the recorder save this process's Python stacks when it stalls or crashes, or on request."""

from __future__ import annotations

import atexit
import faulthandler
import os
import signal

from stepwatch import _recorder

_SIGNAL = signal.SIGRTMAX - 3
_offered = False


def offer_stacks() -> None:
    """faulthandler needs no GIL. It writes into memory, from where the recorder takes the text."""
    global _offered
    if _offered or signal.getsignal(_SIGNAL) != signal.SIG_DFL:
        return
    _offered = True
    _register()
    _recorder.watch_fatal_signals()
    os.register_at_fork(after_in_child=_register)
    atexit.register(_recorder.set_stack_source, 0, -1)


def offer_stacks_to_rank() -> None:
    """For a loader's worker."""
    offer_stacks()
    _recorder.answer_as_loader_worker()


def _register() -> None:
    # Builds of Python for old systems, such as uv's and conda's, have no os.memfd_create.
    if (descriptor := _recorder.open_stack_memory()) >= 0:
        faulthandler.register(_SIGNAL, descriptor, all_threads=True)
        _recorder.set_stack_source(_SIGNAL, descriptor)
