"""What only a GPU can show. Ranks share the first one."""

import json
import shutil

import pytest

import stepwatch

pytestmark = pytest.mark.skipif(shutil.which("nvidia-smi") is None, reason="there is no NVIDIA GPU")

# NCCL refuses two ranks on one GPU unless it takes them to be on two hosts.
OWN_HOST = """
    import os, sys, time
    os.environ.update(NCCL_HOSTID="host" + os.environ["RANK"], NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_NET="Socket")
    import torch, torch.distributed as dist
    from torch import nn
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    rank = dist.get_rank()
    torch.manual_seed(0)
"""


def test_a_logged_tensor_is_snapshotted_without_waiting(work):
    work.python(
        """
        import torch
        run = stepwatch.init("r", strict=True)
        value = torch.full((), 3.0, device="cuda")
        run.log({"x": value}, step=0)
        value += 1
        torch.cuda.synchronize()
        torch.cuda._sleep(2_000_000_000)
        value += 1
        run.log({"x": value}, step=1)
        assert not torch.cuda.current_stream().query()
        value += 1
        """
    )
    assert work.rows("select step, value from metrics where key = 'x'") == [(0, 3), (1, 5)]


def test_phases_are_timed_on_the_device_without_a_synchronise(work):
    job = """
        import torch
        torch.manual_seed(0)
        model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192) for _ in range(4)]).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
        x = torch.randn(16384, 8192, device="cuda")
        if sys.argv[1] == "watched":
            stepwatch.torch.watch("r", flops_per_step=22 * 16384 * 8192**2, strict=True)
        torch.cuda.set_sync_debug_mode("error")
        losses = []
        for step in range(80):
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(x).float().square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        torch.cuda.set_sync_debug_mode("default")
        print([loss.item() for loss in losses])
    """
    losses = work.python(job, "watched").stdout
    assert losses == work.python(job, "bare").stdout
    assert [
        value for (value,) in work.rows("select value from metrics where key = 'loss/backward'")
    ] == json.loads(losses)
    forward, backward = (
        work.value(
            "select avg(value) from metrics where key = ? and step > 5", f"phase/device/{phase}"
        )
        for phase in ("forward", "backward")
    )
    assert 1.2 < backward / forward < 2.5  # seven matrix products against four
    summary = work.field("summary")
    assert summary["memory/peak_allocated_mem"] > summary["memory/current_allocated_mem"] > 1
    assert summary["system/gpu_memory_used_bytes"] > 1e9
    assert summary["system/gpu_power_usage_W"] > 10
    assert work.rows("select precision, gpu_model like 'NVIDIA%' from run_facts") == [
        ("amp_bf16", 1)
    ]
    assert work.rows("select kind from findings") == []


SHARED_GPU = (
    OWN_HOST
    + """
    WRAPPER, DELAY = sys.argv[1:3]
    class Delay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            time.sleep(0.03 + 0.15 * (DELAY == "forward" and rank == 1))
            return x.clone()
        @staticmethod
        def backward(ctx, gradient):
            time.sleep(0.03 + 0.15 * (DELAY == "backward" and rank == 1))
            return gradient
    class Block(nn.Sequential):
        def forward(self, x):
            return Delay.apply(super().forward(x)) if len(self) == 3 else super().forward(x)
    blocks = [Block(nn.Linear(64, 64), nn.BatchNorm1d(64), *[nn.ReLU()] * (index == 1)) for index in range(3)]
    model = nn.Sequential(*blocks).cuda()
    if WRAPPER == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    elif WRAPPER == "fsdp1":
        from torch.distributed.fsdp import FullyShardedDataParallel, wrap
        model = FullyShardedDataParallel(model, auto_wrap_policy=wrap.ModuleWrapPolicy([Block]))
    else:
        from torch.distributed.fsdp import fully_shard
        for module in (*blocks, model):
            fully_shard(module)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(40):
        model(torch.randn(8, 64, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()
"""
)


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp1", "fsdp2"])
@pytest.mark.parametrize("phase", ["none", "forward", "backward"])
def test_the_delayed_rank_is_told_from_those_that_wait_in_nccl(work, wrapper, phase):
    work.torchrun(SHARED_GPU, wrapper, phase, unchanged=True)
    expected = [] if phase == "none" else [("slow_rank", "[1]", phase)]
    assert work.rows("select kind, ranks, phase from findings") == expected
    assert work.rows("select parallelism, nccl_version like '2.%' from run_facts") == [(wrapper, 1)]


def test_a_hang_keeps_nccls_flight_record(work):
    job = work.start_torchrun(
        OWN_HOST
        + """
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(40):
        loss = model(torch.ones(2, 4, device="cuda")).sum()
        while step == 30 and rank == 1 and not os.path.exists("go"):
            time.sleep(0.1)
        loss.backward()
        optimizer.step()
        loss.item()
    dist.destroy_process_group()
    """,
        unchanged=True,
    )
    work.until(lambda: work.rows("select 1 from findings where kind = 'hang'"), 90)
    [hang] = [f for f in stepwatch.open().diagnose("r")["findings"] if f["kind"] == "hang"]
    (work.folder / "go").touch()
    work.wait(job)
    assert hang["ranks"] == [1]
    assert "all_reduce" in json.dumps(hang["evidence"])
