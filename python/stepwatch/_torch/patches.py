"""Everything that stepwatch replaces in PyTorch and its frameworks, as no public hook reaches it."""

from __future__ import annotations

from stepwatch._schema import Operation
from stepwatch._torch import probes
from stepwatch._torch.groups import ALL_TO_ALL
from stepwatch._torch.patching import OperatorPatch, Patch

# Private names are trusted only within a major version, and only if they are there.
PUBLIC = ((2, 0), (10**6, 0))
PRIVATE = ((2, 4), (3, 0))

# By operation, the methods of ProcessGroup and the functional operators that it has had.
_METHODS = {
    "all_reduce": "allreduce allreduce_coalesced",
    "all_gather": "allgather allgather_coalesced _allgather_base allgather_into_tensor_coalesced all_gather_single all_gather_single_coalesced",
    "reduce_scatter": "reduce_scatter _reduce_scatter_base reduce_scatter_tensor_coalesced reduce_scatter_single reduce_scatter_single_coalesced",
    ALL_TO_ALL: "alltoall alltoall_base all_to_all_single",
    "broadcast": "broadcast",
    "gather": "gather gather_single gather_into_tensor",
    "reduce": "reduce",
    "scatter": "scatter",
    Operation.BARRIER: "barrier monitored_barrier",
    Operation.SEND: "send",
    Operation.RECEIVE: "recv recv_anysource",
}
_OPERATORS = {
    "all_reduce": "all_reduce all_reduce_ all_reduce_coalesced all_reduce_coalesced_",
    "all_gather": "all_gather_into_tensor all_gather_into_tensor_out all_gather_into_tensor_coalesced",
    "reduce_scatter": "reduce_scatter_tensor reduce_scatter_tensor_out reduce_scatter_tensor_coalesced",
    ALL_TO_ALL: "all_to_all_single",
    "broadcast": "broadcast broadcast_",
}

# fmt: off
PATCHES: tuple[Patch | OperatorPatch, ...] = (
    Patch("data", PRIVATE, "torch.utils.data.dataloader", "_BaseDataLoaderIter.__next__", probes.fetch),
    Patch("data", PUBLIC, "torch.utils.data.dataloader", "DataLoader.__iter__", probes.start_loader),
    Patch("data", PRIVATE, "torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", probes.start_worker, True),
    Patch("forward", PRIVATE, "torch.nn", "Module._compiled_call_impl", None),  # per model class
    *(Patch("pickles", PUBLIC, f"{package}cloudpickle.cloudpickle", "_extract_class_dict", probes.without_probe, True) for package in ("", "ray.", "joblib.externals.", "pyspark.")),
    Patch("backward", PUBLIC, "torch.autograd", "backward", probes.backward),
    Patch("backward wait", PRIVATE, "torch.autograd", "Variable._execution_engine.queue_callback", None),
    Patch("backward wait", PRIVATE, "torch", "Tensor._backward_hooks", None),
    Patch("loss", PUBLIC, "torch.amp", "GradScaler.scale", probes.scale),
    Patch("loss", PUBLIC, "torch.amp", "GradScaler.update", probes.update_scale),
    Patch("optimizer", PUBLIC, "torch.optim", "Optimizer.__init__", probes.new_optimizer),
    Patch("norm", PUBLIC, "torch.nn.utils", "clip_grad_norm_", probes.clip),
    Patch("norm", PUBLIC, "torch.distributed.fsdp", "FullyShardedDataParallel.clip_grad_norm_", probes.clip, True),
    Patch("ranks", PUBLIC, "torch.distributed", "init_process_group", probes.new_process_group),
    Patch("ranks", PUBLIC, "torch.distributed.device_mesh", "init_process_group", probes.new_process_group, True),
    Patch("set-up", PRIVATE, "torch.distributed", "distributed_c10d._new_process_group_helper", probes.join, True),
    Patch("set-up", PRIVATE, "torch.distributed", "_verify_params_across_processes", probes.join, True),
    Patch("set-up", PUBLIC, "torch.distributed", "destroy_process_group", probes.leave),
    Patch("backward wait", PUBLIC, "torch.nn.parallel", "DistributedDataParallel.__init__", probes.new_reducer),
    Patch("wait", PRIVATE, "torch.distributed", "_broadcast_coalesced", probes.collective("broadcast")),
    Patch("wait", PUBLIC, "torch.distributed", "Work.wait", probes.wait_for_work),
    *(Patch("wait", PRIVATE, "torch.distributed", f"ProcessGroup.{name}", probes.collective(operation), True) for operation, names in _METHODS.items() for name in names.split()),
    OperatorPatch("wait", PRIVATE, "_c10d_functional", {
        **dict.fromkeys(("wait_tensor", "wait_tensors"), probes.wait_for_result),
        **{name: probes.functional_collective(operation) for operation, names in _OPERATORS.items() for name in names.split()},
    }),
    Patch("shard wait", PUBLIC, "torch.cuda", "Stream.wait_event", probes.stream_wait),
    Patch("graphs", PUBLIC, "torch.cuda", "CUDAGraph.replay", probes.replay),
    Patch("graphs", PUBLIC, "torch.cuda", "CUDAGraph.capture_begin", probes.begin_capture),
    Patch("graphs", PUBLIC, "torch.cuda", "CUDAGraph.capture_end", probes.end_capture),
    Patch("pipeline", PRIVATE, "torch.distributed.pipelining.stage", "_PipelineStageBase.forward_one_chunk", probes.stage_forward),
    Patch("pipeline", PRIVATE, "torch.distributed.pipelining.stage", "_PipelineStageBase.backward_one_chunk", probes.stage_backward),
    Patch("pipeline", PRIVATE, "torch.distributed.pipelining.stage", "_PipelineStageBase.backward_weight_one_chunk", probes.weight_gradients, True),
    Patch("checkpoint", PUBLIC, "torch", "save", probes.save),
    Patch("checkpoint", PUBLIC, "torch", "load", probes.load),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "save", probes.save_sharded),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "async_save", probes.save_sharded),
    Patch("checkpoint", PUBLIC, "torch.distributed.checkpoint", "load", probes.load_sharded),
    Patch("loss", PUBLIC, "torch.distributed.fsdp.sharded_grad_scaler", "ShardedGradScaler.scale", probes.scale, True),
    Patch("loss", PUBLIC, "torch.distributed.fsdp.sharded_grad_scaler", "ShardedGradScaler.update", probes.update_scale, True),
    Patch("DeepSpeed", PUBLIC, "deepspeed.runtime.engine", "DeepSpeedEngine.backward", probes.scale),
    Patch("DeepSpeed", PUBLIC, "deepspeed.runtime.engine", "DeepSpeedEngine._take_model_step", probes.wrapped_update),
    Patch("DeepSpeed", PUBLIC, "deepspeed.runtime.engine", "DeepSpeedEngine.save_checkpoint", probes.save_engine),
    Patch("Megatron", PUBLIC, "megatron.core.pipeline_parallel.schedules", "custom_backward", probes.backward),
    Patch("Megatron", PUBLIC, "megatron.core.optimizer.optimizer", "MegatronOptimizer.scale_loss", probes.scale),
    *(Patch("Megatron", PUBLIC, "megatron.core.optimizer.optimizer", f"{name}Optimizer.step", probes.wrapped_update) for name in ("Chained", "MixedPrecision", "FP32")),
    Patch("Megatron", PUBLIC, "megatron.core.dist_checkpointing", "save", probes.save_engine),
)
# fmt: on
