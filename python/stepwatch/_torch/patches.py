"""Everything in PyTorch that stepwatch replaces, because no public hook reaches it."""

from __future__ import annotations

from stepwatch._torch import probes
from stepwatch._torch.patching import Patch

# Private names are trusted only within a major version, and only if they are there.
PUBLIC = ((2, 0), (10**6, 0))
PRIVATE = ((2, 4), (3, 0))

_COLLECTIVES = (
    "allgather allreduce alltoall alltoall_base barrier broadcast gather reduce reduce_scatter "
    "scatter _allgather_base _reduce_scatter_base"
)

# fmt: off
PATCHES = (
    Patch("data", PRIVATE, "torch.utils.data.dataloader", "_BaseDataLoaderIter.__next__", probes.fetch),
    Patch("data", PUBLIC, "torch.utils.data.dataloader", "DataLoader.__iter__", probes.start_loader),
    Patch("forward", PRIVATE, "torch.nn", "Module._compiled_call_impl", None),  # per model class
    Patch("backward", PUBLIC, "torch.autograd", "backward", probes.backward),
    Patch("backward wait", PRIVATE, "torch.autograd", "Variable._execution_engine.queue_callback", None),
    Patch("backward wait", PRIVATE, "torch", "Tensor._backward_hooks", None),
    Patch("loss", PUBLIC, "torch.amp", "GradScaler.scale", probes.scale),
    Patch("loss", PUBLIC, "torch.amp", "GradScaler.update", probes.update_scale),
    Patch("optimizer", PUBLIC, "torch.optim", "Optimizer.__init__", probes.new_optimizer),
    Patch("ranks", PUBLIC, "torch.distributed", "init_process_group", probes.new_process_group),
    Patch("wait", PRIVATE, "torch.distributed", "_broadcast_coalesced", probes.wait),
    Patch("wait", PUBLIC, "torch.distributed", "Work.wait", probes.wait),
    *(Patch("wait", PRIVATE, "torch.distributed", f"ProcessGroup.{name}", probes.wait) for name in _COLLECTIVES.split()),
    Patch("shard wait", PUBLIC, "torch.cuda", "Stream.wait_event", probes.stream_wait),
    Patch("checkpoint", PUBLIC, "torch", "save", probes.save),
    Patch("checkpoint", PUBLIC, "torch", "load", probes.load),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "save", probes.save_sharded),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "async_save", probes.save_sharded),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "load", probes.load_sharded),
)
# fmt: on
