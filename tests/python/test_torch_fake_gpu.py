"""Unchanged DDP jobs on a fake GPU whose host runs ahead, and of which rank 0 alone reads the loss."""

import json
from pathlib import Path

import pytest

JOB = """
    import os, sys, threading, time
    import torch, torch.distributed as dist
    import fake_gpu

    dist.init_process_group("gloo")
    rank, FAULT = dist.get_rank(), sys.argv[1]
    gpu = fake_gpu.install(uuid=f"{rank}abc")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    model.register_comm_hook(gpu, fake_gpu.all_reduce_on_device)

    def wait_for_go():
        while not os.path.exists("go"):
            time.sleep(0.1)

    def kernel(seconds, step):
        if rank == 2 and step == 45 and FAULT == "stuck device":
            wait_for_go()
        time.sleep(seconds * (1.5 if rank == 2 and step >= 15 else 1))

    def launch(seconds):
        gpu.compute.launch(lambda step=step: kernel(seconds, step))

    model.module.register_forward_hook(lambda *_: launch(0.02))
    model.module.weight.register_hook(lambda _: launch(0.04))
    optimizer = torch.optim.SGD(model.parameters(), lr=0, foreach=False)
    for step in range(60):
        if step == 10:
            earlier, gpu.compute = gpu.compute, fake_gpu.Stream()
            gpu.compute.wait_stream(earlier)
        loss = model(torch.ones(2, 4)).sum()
        if rank == 2 and step == 45 and FAULT == "stuck host":
            wait_for_go()
        loss.backward()
        optimizer.step()
        if rank == 0:
            gpu.compute.synchronize()  # as `loss.item()` does
    gpu.compute.synchronize()
    dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("stuck device", "device_stuck"), pytest.param("stuck host", "stuck", marks=pytest.mark.long)],
)
def test_a_gpu_that_is_slow_and_then_stands_still_is_named_and_rank_0_is_not(work, fault, cause):
    job = work.start_torchrun(
        JOB, fault, unchanged=True, env={"PYTHONPATH": str(Path(__file__).parent)}
    )
    work.until(lambda: work.rows("select 1 from findings where kind = 'hang'"), 120)
    findings = work.planted_findings()
    (work.folder / "go").touch()
    work.wait(job)
    assert [finding["kind"] for finding in findings] == ["hang", "slow_rank"]
    [hang, slow] = findings
    assert (hang["cause"], hang["ranks"], hang["phase"], hang["since_step"]) == (
        cause,
        [2],
        "forward",
        45,
    )
    assert hang["lost_seconds"] < 15
    assert (slow["ranks"], slow["since_step"]) == ([2], 15)
    assert "in dp, ranks 0, 1 wait" in json.dumps(slow["evidence"])
    assert slow["lost_gpu_hours"] == pytest.approx(3 * slow["lost_seconds"] / 3600, rel=0.01)
    assert work.rows("select rank, gpu_uuid from ranks") == [(0, "0abc"), (1, "1abc"), (2, "2abc")]
