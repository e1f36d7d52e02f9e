"""The wrappers and hooks that tell the current Training what PyTorch is doing.

While torch.compile traces one, it is only a call of the original. When it really runs, compilation
is kept out of it (`FRAMES`) and of what it calls (`notify`).
"""

from __future__ import annotations

import os
from collections.abc import Callable
from types import CodeType
from typing import Any

from torch.compiler import is_compiling

from stepwatch._timeline import WAIT
from stepwatch._torch.training import Training

Function = Callable[..., Any]


def ignore(*_: Any) -> Any:
    return None


# Calls a method of the current Training, if there is one and this is its thread.
notify: Function = ignore
on_sign_of_training: Function = ignore


def _bracket(enter: Function, leave: Function = Training.leave) -> Callable[[Function], Function]:
    """`enter` gets the call's arguments and returns a token, or None to leave the call alone."""

    def wrap(original: Function) -> Function:
        def probe(*args: Any, **kwargs: Any) -> Any:
            if is_compiling() or (token := notify(enter, args, kwargs)) is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                notify(Training.leave, token, None, not isinstance(error, StopIteration))
                raise
            notify(leave, token, result)
            return result

        return probe

    return wrap


def _after(report: Function) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def probe(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if not is_compiling():
                report(args, kwargs, result)
            return result

        return probe

    return wrap


def _argument(args: Any, kwargs: Any, position: int, name: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(name)


def _path_of(file: Any) -> str | None:
    """None for a buffer in memory, which is how tensors are pickled."""
    path = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return str(path) if isinstance(path, (str, os.PathLike)) else None


def _sharded_path(kwargs: Any) -> str | None:
    storage = kwargs.get("storage_writer") or kwargs.get("storage_reader")
    return _path_of(kwargs.get("checkpoint_id") or getattr(storage, "path", None))


def _save(training: Training, args: Any, kwargs: Any) -> int | None:
    path = _path_of(_argument(args, kwargs, 1, "f"))
    return None if path is None else training.begin_save(path, "full")


def _load(training: Training, args: Any, kwargs: Any) -> None:
    training.note_load(_path_of(_argument(args, kwargs, 0, "f")))


def _new_optimizer(args: Any, *_: Any) -> None:
    on_sign_of_training(False)
    notify(Training.note_optimizer, args[0])


def _new_process_group(*_: Any) -> None:
    on_sign_of_training(False)


fetch = _bracket(Training.begin_data, Training.end_data)
start_loader = _bracket(Training.begin_loader)
wait = _bracket(lambda training, *_: training.timeline.push(WAIT))
stream_wait = _bracket(Training.begin_stream_wait)
save = _bracket(_save)
load = _bracket(_load)
save_sharded = _bracket(lambda t, _, kwargs: t.begin_save(_sharded_path(kwargs), "sharded"))
load_sharded = _bracket(lambda t, _, kwargs: t.note_load(_sharded_path(kwargs)))
scale = _bracket(lambda t, args, kwargs: t.note_unscaled(_argument(args, kwargs, 1, "outputs")))
update_scale = _bracket(Training.note_scale_update)
new_optimizer = _after(_new_optimizer)
new_process_group = _after(_new_process_group)


def _begin_backward(training: Training, args: Any, kwargs: Any) -> int | None:
    return training.begin_backward(_argument(args, kwargs, 0, "tensors"), _first_gradient)


def backward(original: Function) -> Function:
    timed = _bracket(_begin_backward, Training.end_backward)(original)

    def probe(*args: Any, **kwargs: Any) -> Any:
        if notify is ignore and not is_compiling():
            on_sign_of_training(True)
        return timed(*args, **kwargs)

    return probe


def _first_gradient(_: Any) -> None:
    if not is_compiling():
        notify(Training.queue_last, _last_gradient)


def _last_gradient() -> None:
    notify(Training.end_own_backward)


def call_module(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not is_compiling():
        notify(Training.note_forward, module)
    return module._call_impl(*args, **kwargs)


def before_optimizer_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not is_compiling():
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        notify(Training.begin_optimizer, optimizer, callable(closure))


def after_optimizer_step(optimizer: Any, *_: Any) -> None:
    if not is_compiling():
        notify(Training.end_optimizer, optimizer)


FRAMES: tuple[CodeType, ...] = tuple(
    function.__code__
    for function in (
        wait(ignore),
        new_optimizer(ignore),
        backward(ignore),
        _new_optimizer,
        _first_gradient,
        _last_gradient,
        call_module,
        before_optimizer_step,
        after_optimizer_step,
    )
)
