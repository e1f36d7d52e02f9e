"""Works out steps and phases from what PyTorch is seen to do."""

from __future__ import annotations

import contextlib
import weakref
from collections import OrderedDict
from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch

from stepwatch import _facts
from stepwatch._run import Run
from stepwatch._timeline import (
    BACKWARD,
    CHECKPOINT,
    DATA,
    EVAL,
    FORWARD,
    NO_PHASE,
    OPTIMIZER,
    WAIT,
    Timeline,
)
from stepwatch._torch import facts
from stepwatch._torch.flight import FlightWatch
from stepwatch._torch.inventory import Inventory
from stepwatch._torch.numbering import Numbering
from stepwatch._torch.readings import Readings

# An optimizer that lets this many backward passes go by is not the one that trains.
_MAX_ACCUMULATION = 4096
_HOOK_KEY = -1


class Training:
    """A step runs from its first batch to the end of its optimizer's `step`.

    Forward runs from a call of the model up to whatever comes next, so it includes the loss.
    Methods named `begin_*` return a token for `leave`, or None if they began nothing.
    """

    def __init__(
        self,
        run: Run,
        watch_calls_of: Callable[[type], None],
        can_split_backward: bool,
        on_stop: Callable[[], None],
    ) -> None:
        self.run = run
        self.timeline = run._timeline = Timeline(run, self)
        self.numbering = Numbering(run)
        self.readings = Readings(run, self.timeline)
        self.inventory = Inventory(watch_calls_of)
        self._flight = FlightWatch(run, self.timeline)
        self._can_split_backward = can_split_backward
        self._on_stop = on_stop
        self._trained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._is_unconfirmed = True  # nothing since the last step has proved a new one
        self._saw_forward = False
        self._forward_follows_data = False
        self._ran_without_gradients = self._trains_in_evaluation_mode = False
        self._backward_passes = 0
        self._gradient_hooks: list[Any] = []  # one for each backward pass in progress
        self._optimizer_depth: int | None = None
        self._stepping = 0  # the id of the optimizer in whose `step` the job is
        self._lead = 0  # and of the one that ends steps
        self._stepped: set[int] = set()
        self._is_distributed = self._is_sharded = self._has_ended_a_step = False
        self._loaded_path: str | None = None
        self._autocast: Any = None
        _facts.record(run, _facts.program_facts, facts.versions, replace=False)

    def look_around(self) -> None:
        self.inventory.scan()

    def admits_thread(self, method: Any) -> bool:
        """Autograd runs a GPU's hooks on a thread of its own, and training may start on any."""
        if self._gradient_hooks:
            return bool(torch._C._current_graph_task_id() != -1)
        if method.__name__ == "_begin_backward" and not self._has_ended_a_step:
            self.timeline.thread = get_ident()
            return True
        return False

    def leave(self, token: int, _: Any = None, failed: bool = False) -> None:
        if failed and self._gradient_hooks and self._gradient_hooks[-1][0] == token:
            self._end_pass()
        self.timeline.pop(token, failed)

    def begin_loader(self, args: Any, _: Any) -> int:
        if not self._has_ended_a_step:
            self.inventory.note_dataset(args[0].dataset)
        return self.begin_data()

    def begin_data(self, *_: Any) -> int:
        timeline = self.timeline
        if not self._lead:
            self._end_step_if_updated_unseen()
        if self._is_unconfirmed:
            timeline.prepare_step()
        if self._ran_without_gradients:
            timeline.rest_in(EVAL)  # a whole batch has gone by without training
        elif timeline.resting is FORWARD:
            timeline.resting = NO_PHASE
        return timeline.push(DATA)

    def end_data(self, token: int, batch: Any) -> None:
        self.readings.note_batch(batch)
        if self._forward_follows_data:
            self._ran_without_gradients = not torch.is_grad_enabled()
            self.timeline.resting = EVAL if self._ran_without_gradients else FORWARD
        self.timeline.pop(token)

    def note_forward(self, module: Any) -> None:
        timeline = self.timeline
        if self._gradient_hooks or timeline.current is DATA:
            return  # activations being recomputed, or a transform
        if self._optimizer_depth is not None:
            timeline.replace(self._optimizer_depth, FORWARD)  # in a closure
        elif not self._lead:
            self._end_step_if_updated_unseen()
        if self._is_evaluating(module):
            self._ran_without_gradients = True
            timeline.rest_in(EVAL)
        elif torch.is_grad_enabled():
            if timeline.resting is not FORWARD or self._is_unconfirmed:
                self.begin_forward()
                if module.training and id(module) not in self._trained:
                    self._trained[id(module)] = module
            self._ran_without_gradients = False
            if not self._has_ended_a_step:
                self._autocast = self._autocast or facts.autocast_type()
        elif timeline.resting is NO_PHASE:
            if self._is_unconfirmed:
                timeline.prepare_step()
            self._ran_without_gradients = True
            timeline.rest_in(FORWARD)

    def begin_forward(self) -> None:
        self._saw_forward = True
        self._forward_follows_data = self._ran_without_gradients = False
        if self._is_unconfirmed:
            self._confirm_step()
        self.timeline.rest_in(FORWARD)

    def begin_backward(self, tensors: Any, first_gradient: Callable[[Any], None]) -> int:
        timeline = self.timeline
        loss = tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors
        if not self._gradient_hooks:
            self._begin_outermost_backward(loss)
        token = timeline.push(BACKWARD)
        node = loss.grad_fn if self._is_distributed and isinstance(loss, torch.Tensor) else None
        hooks = None
        if node is not None:
            # What `register_hook` does, in a third of the time.
            if (hooks := loss._backward_hooks) is None:
                hooks = loss._backward_hooks = OrderedDict()
                node._register_hook_dict(loss)
            hooks[_HOOK_KEY] = first_gradient
        self._gradient_hooks.append((token, hooks))
        return token

    def queue_last(self, callback: Callable[[], None]) -> None:
        """Autograd runs this after all gradients, before DDP's and FSDP's own callbacks wait."""
        torch.autograd.Variable._execution_engine.queue_callback(callback)

    def end_own_backward(self) -> None:
        self.timeline.push(WAIT)

    def end_backward(self, token: int, _: Any) -> None:
        self._end_pass()
        timeline = self.timeline
        has_no_optimizer = not self.inventory.optimizers
        if self._gradient_hooks or not (
            has_no_optimizer or self._backward_passes > _MAX_ACCUMULATION
        ):
            timeline.pop(token)
        else:
            self._end_step(token)

    def begin_stream_wait(self, args: Any, _: Any) -> int | None:
        """A sharded model's GPU waits for its parameters and gradients by waiting for streams."""
        is_computing = self.timeline.current is FORWARD or self.timeline.current is BACKWARD
        if self._is_sharded and is_computing and self.readings.is_timed_stream(args[0]):
            return self.timeline.push(WAIT)
        return None

    def note_unscaled(self, loss: Any) -> None:
        self.readings.unscaled_loss = loss

    def note_scale_update(self, *_: Any) -> None:
        """If no optimizer has stepped, the scaler skipped it and the step is tried again."""
        if self._backward_passes and not self._stepped and self._lead:
            self.readings.forget_loss()

    def note_optimizer(self, optimizer: Any) -> None:
        self.inventory.note_optimizer(optimizer)

    def begin_optimizer(self, optimizer: Any, has_closure: bool) -> None:
        if self._optimizer_depth is not None:
            if self._stepping != id(optimizer):
                return  # one that another wraps
            self.timeline.pop(self._optimizer_depth, True)  # its last step raised
        self._stepping = id(optimizer)
        if self.timeline.resting is FORWARD:
            self.timeline.resting = NO_PHASE
        self._optimizer_depth = self.timeline.push(FORWARD if has_closure else OPTIMIZER)
        if not self._has_ended_a_step:
            self.numbering.note_first_update(optimizer)

    def end_optimizer(self, optimizer: Any) -> None:
        token = self._optimizer_depth
        if token is None or self._stepping != id(optimizer):
            return
        self._optimizer_depth = None
        if self._backward_passes == 0:
            self.numbering.idle_updates += 1
        # Of several optimizers the first ends each step, until another is seen to go on without it.
        elif self._lead in (0, self._stepping) or self._stepping in self._stepped:
            self._lead = self._stepping
            self._end_step(token)
            return
        else:
            self._stepped.add(self._stepping)
        self.timeline.pop(token)

    def begin_save(self, path: str | None, state_dict_type: str) -> int:
        found = {"checkpoint_location": _facts.location_of(path)}
        if self._is_sharded:
            found["state_dict_type"] = state_dict_type
        _facts.record(self.run, lambda: found, replace=False)
        if self.timeline.resting is EVAL:
            self.timeline.resting = NO_PHASE
        return self.timeline.push(CHECKPOINT)

    def end_pause(self, token: int) -> None:
        self._ran_without_gradients = False
        self.timeline.resting = NO_PHASE
        self.timeline.pop(token)

    def note_load(self, path: str | None) -> None:
        if path is not None and not self._has_ended_a_step and self.timeline.current is not DATA:
            self._loaded_path = path

    def step_ended(self, number: int) -> None:
        self._is_unconfirmed = True
        self._backward_passes = 0
        if self._stepped:
            self._stepped.clear()
        self.readings.step_ended(number)
        if not self._has_ended_a_step:
            self._has_ended_a_step = True
            self._describe_job(number)

    def flush(self) -> None:
        with contextlib.suppress(Exception):
            if not self._lead:
                self._end_step_if_updated_unseen()
            if self.numbering.first_step_is_over:
                self._settle_first_step(is_last=True)
            self.readings.flush()

    def stop(self) -> None:
        self.timeline.device = None
        self.detach()

    def detach(self) -> None:
        """Touches neither the journal nor a GPU, so a forked child may call it."""
        self.run._timeline = None
        self.readings.stop()
        self._flight.stop()
        self._on_stop()

    def _is_evaluating(self, module: Any) -> bool:
        """A teacher is in evaluation mode too, and some scripts never leave it."""
        if module.training:
            return False
        if torch.is_grad_enabled():
            return id(module) in self._trained and not self._trains_in_evaluation_mode
        return id(module) in self._trained or not (self._trained or self._has_ended_a_step)

    def _end_step_if_updated_unseen(self) -> None:
        """A compiled optimizer calls no hooks, but it does change the parameters."""
        if self._backward_passes and self.inventory.parameters_have_changed():
            self._end_step(len(self.timeline.pushed))

    def _confirm_step(self) -> None:
        if self.numbering.first_step_is_over:
            self._settle_first_step()
        self.timeline.prepare_step()
        self._is_unconfirmed = False
        timeline = self.timeline
        if timeline.steps_are_given:
            return
        number = self.numbering.choose(timeline.number, self.inventory.optimizers)
        if number is not None:
            timeline.confirm_step(number)

    def _begin_outermost_backward(self, loss: Any) -> None:
        if not self._lead and self._optimizer_depth is None:
            self._end_step_if_updated_unseen()
        if not (self._has_ended_a_step or self._backward_passes):
            self.inventory.scan()
            self._is_sharded = any(map(facts.is_sharded, self.inventory.models()))
            self._is_distributed = self._can_split_backward and self.run.world_size > 1
            self.readings.start(loss)
            self._flight.start()
        elif not self._saw_forward:
            self._trains_in_evaluation_mode |= self.timeline.resting is EVAL
            self._forward_follows_data = True
        self._saw_forward = self._ran_without_gradients = False
        if self._is_unconfirmed:
            self._confirm_step()
        self._backward_passes += 1
        if self.timeline.resting is EVAL:
            self.timeline.rest_in(NO_PHASE)
        self.timeline.resting = NO_PHASE
        if self._optimizer_depth is not None:
            self.timeline.replace(self._optimizer_depth, OPTIMIZER)
        elif not self._lead:
            self.inventory.note_parameters()
        self.readings.note_loss(loss)

    def _end_pass(self) -> None:
        _, hooks = self._gradient_hooks.pop()
        if hooks is not None:
            hooks.pop(_HOOK_KEY, None)

    def _end_step(self, token: int) -> None:
        timeline = self.timeline
        if timeline.in_step and not timeline.steps_are_given:
            timeline.pop(token, True)
            timeline.end_step()
            return
        timeline.pop(token)
        self._backward_passes = 0
        if not timeline.steps_are_given:
            self._is_unconfirmed = self.numbering.first_step_is_over = True

    def _settle_first_step(self, is_last: bool = False) -> None:
        number, is_sure = self.numbering.settle_first_step()
        if self.timeline.steps_are_given:
            return
        if is_sure or is_last:
            self.timeline.confirm_step(number)
            self.timeline.end_step()
        else:
            self.timeline.number = number + 1
            self.step_ended(number)

    def _describe_job(self, first_step: int) -> None:
        if self._loaded_path is not None and first_step > 0 and not self.timeline.steps_are_given:
            self.run.event("checkpoint_resumed", path=self._loaded_path)
        models = self.inventory.models()
        optimizers = list(self.inventory.optimizers)
        trained = facts.trained_among(models, optimizers)
        self.readings.precision = precision = facts.precision_of(trained, self._autocast)
        _facts.record(
            self.run,
            lambda: {
                "precision": precision,
                "load_location": _facts.location_of(self._loaded_path),
            },
            lambda: facts.of_optimizers(optimizers),
            lambda: facts.of_models(trained, self.run.world_size),
            lambda: {"data_location": self.inventory.data_location},
            replace=False,
        )
