"""The wrappers and hooks that tell the current Training what PyTorch is doing.

While torch.compile traces one, it is only a call of the original. When it really runs, compilation
is kept out of it (`FRAMES`) and of what it calls (`notify`).
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

from torch._C import DispatchKey
from torch.compiler import is_compiling

from stepwatch._stacks import offer_stacks_to_rank
from stepwatch._torch import numbering
from stepwatch._torch.patching import redispatcher
from stepwatch._torch.training import Training

Function = Callable[..., Any]

# The compiler works out shapes by calling operators on tensors that hold no data.
_META = DispatchKey.Meta


def ignore(*_: Any) -> Any:
    return None


# Calls a method of the current Training, if there is one and this is its thread.
notify: Function = ignore
on_sign_of_training: Function = ignore
# False during the steps whose collectives are not timed.
times_collectives = True


def _bracket(
    enter: Function, leave: Function = Training.leave, is_collective: bool = False
) -> Callable[[Function], Function]:
    """`enter` gets the call's arguments and returns a token, or None to leave the call alone."""

    def wrap(original: Function) -> Function:
        def probe(*args: Any, **kwargs: Any) -> Any:
            if (
                is_compiling()
                or (is_collective and not times_collectives)
                or (token := notify(enter, args, kwargs)) is None
            ):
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


def _loader(enter: Function) -> Callable[[Function], Function]:
    def note(args: Any, kwargs: Any, loaded: object) -> None:
        # A tensor or a list is data, which a script may have cached for its next launch.
        if loaded is None or isinstance(loaded, Mapping) or hasattr(loaded, "state_dict"):
            numbering.note_load(
                _path_of(kwargs.get("checkpoint_id") or _argument(args, kwargs, 0, "f"))
            )

    return lambda original: _after(note)(_bracket(enter)(original))


def without_probe(original: Function) -> Function:
    """For cloudpickle, which saves a script's class with all that is set on it."""

    def extract(kind: type) -> Any:
        attributes = original(kind)
        return {name: value for name, value in attributes.items() if value is not call_module}

    return extract


def _new_optimizer(args: Any, *_: Any) -> None:
    on_sign_of_training(False)
    notify(Training.note_optimizer, args[0])


def _new_reducer(args: Any, *_: Any) -> None:
    notify(Training.note_reducer, args[0])


def _new_norm(_: Any, __: Any, norm: Any) -> None:
    notify(Training.note_gradient_norm, norm)


def _end_call(training: Training, token: int, work: Any) -> None:
    training.collectives.end_call(token, work)


def collective(operation: str) -> Callable[[Function], Function]:
    return _bracket(
        lambda t, args, _: t.collectives.begin_call(operation, args), _end_call, is_collective=True
    )


def _note_issued(training: Training, operation: str, args: Any, result: Any) -> None:
    """The arguments are the dispatcher's keys, the input, and last of all the group."""
    if not args[0].has(_META):
        training.collectives.note_issued(operation, args[-1], args[1], result)


def _begin_wait_for_result(training: Training, args: Any, _: Any) -> int | None:
    return None if args[0].has(_META) else training.collectives.begin_wait_for_result(args[1])


def functional_collective(operation: str) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def probe(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if not is_compiling():
                notify(_note_issued, operation, args, result)
            return result

        return probe

    return wrap


def _placement_in(args: Any, kwargs: Any) -> dict[str, int] | None:
    """What `init_process_group` is told of this rank. None if only its result will tell."""
    world_size, rank = _argument(args, kwargs, 3, "world_size"), _argument(args, kwargs, 4, "rank")
    if isinstance(rank, int) and isinstance(world_size, int) and 0 <= rank < world_size:
        return {"rank": rank, "world_size": world_size}
    return {} if "RANK" in os.environ and "WORLD_SIZE" in os.environ else None


def new_process_group(original: Function) -> Function:
    """The run is opened first, so that it shows who waits here for a rank that never comes."""
    timed = join(original)

    def probe(*args: Any, **kwargs: Any) -> Any:
        if (placement := _placement_in(args, kwargs)) is not None:
            on_sign_of_training(False, placement)
        result = timed(*args, **kwargs)
        on_sign_of_training(False)
        return result

    return probe


fetch = _bracket(Training.begin_data, Training.end_data)
start_worker = _after(lambda *_: offer_stacks_to_rank())
start_loader = _bracket(Training.begin_loader)
wait_for_work = _bracket(
    lambda t, args, _: t.collectives.begin_wait_for_work(args[0]), is_collective=True
)
wait_for_result = _bracket(_begin_wait_for_result)
stream_wait = _bracket(Training.begin_stream_wait, is_collective=True)
join = _bracket(lambda t, *_: t.collectives.begin_joining())
leave = _bracket(lambda t, *_: t.collectives.begin_leaving())
replay = _bracket(lambda t, *_: t.graphs.note_replay())
begin_capture = _bracket(lambda t, *_: t.graphs.begin_capture())
end_capture = _bracket(lambda t, *_: t.graphs.end_capture())
stage_forward = _bracket(Training.begin_stage_forward)
stage_backward = _bracket(
    lambda t, args, kwargs: t.begin_stage_backward(args, kwargs, _first_gradient),
    Training.end_backward,
)
weight_gradients = _bracket(Training.begin_weight_gradients)
wrapped_update = _bracket(Training.begin_wrapped_update, Training.end_wrapped_update)
save_engine = _bracket(
    lambda t, args, kwargs: t.begin_save(
        _path_of(_argument(args, kwargs, 1, "save_dir")), "sharded"
    )
)
save = _bracket(_save)
load = _loader(_load)
save_sharded = _bracket(lambda t, _, kwargs: t.begin_save(_sharded_path(kwargs), "sharded"))
load_sharded = _loader(lambda t, _, kwargs: t.note_load(_sharded_path(kwargs)))
scale = _bracket(lambda t, args, kwargs: t.note_unscaled(_argument(args, kwargs, 1, "outputs")))
update_scale = _bracket(Training.note_scale_update)
new_optimizer = _after(_new_optimizer)
new_reducer = _after(_new_reducer)
clip = _after(_new_norm)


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
        notify(Training.note_forward, module, args, kwargs)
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
        fetch(ignore),
        functional_collective("")(ignore),
        redispatcher(None, None),
        new_optimizer(ignore),
        backward(ignore),
        _new_optimizer,
        _new_reducer,
        _new_norm,
        _first_gradient,
        _last_gradient,
        call_module,
        before_optimizer_step,
        after_optimizer_step,
    )
)
