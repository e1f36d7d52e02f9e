"""Scripts that know nothing of stepwatch, under torchrun with gloo."""

import json
from importlib.metadata import version

import pytest

import stepwatch

needs_gloo_flight_recorder = pytest.mark.skipif(
    version("torch").startswith("2.7."), reason="gloo has no flight recorder before PyTorch 2.8"
)

JOB = """
    import os, sys, time
    import torch, torch.distributed as dist
    from torch import nn
    from torch.utils.data import DataLoader, Dataset

    WRAPPER, DELAY = sys.argv[1:3]
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)

    def work(place, seconds=0.0):
        time.sleep(seconds + (0.05 if place == DELAY and rank == 1 else 0))

    class Samples(Dataset):
        root = "s3://corpus/shards"
        def __init__(self):
            self.root = Samples.root
        def __len__(self):
            return 45 * 8
        def __getitem__(self, index):
            if index % 8 == 0 and DELAY == "data" and rank == 1:
                time.sleep(0.5)
            return torch.randn(16, generator=torch.Generator().manual_seed(index + 1000 * rank))

    class Delay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            work("forward", 0.02)
            return x.clone()
        @staticmethod
        def backward(ctx, gradient):
            work("backward", 0.02)
            return gradient

    class Block(nn.Module):
        def __init__(self, delays):
            super().__init__()
            self.linear, self.norm, self.delays = nn.Linear(16, 16), nn.BatchNorm1d(16), delays
        def forward(self, x):
            x = self.norm(self.linear(x)).relu()
            return Delay.apply(x) if self.delays else x

    model = nn.Sequential(Block(False), Block(True), Block(False), nn.Linear(16, 1))
    if WRAPPER == "ddp":
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.001)
    else:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard
        mesh = init_device_mesh("cpu", (dist.get_world_size(),), mesh_dim_names=("shard",))
        for index in range(3):
            fully_shard(model[index], mesh=mesh, reshard_after_forward=index != 2)
        fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for batch in DataLoader(Samples(), batch_size=8, num_workers=2, multiprocessing_context="fork"):
        loss = (model(batch) - batch[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0:
            print(loss.item().hex())
    dist.destroy_process_group()
"""


def findings():
    return stepwatch.open().diagnose("r")["findings"]


@pytest.mark.parametrize(
    ("wrapper", "phase"),
    [
        pytest.param("ddp", "data", marks=pytest.mark.long),
        pytest.param("ddp", "forward", marks=pytest.mark.long),
        pytest.param("ddp", "backward", marks=pytest.mark.old_torch),
        pytest.param("fsdp2", "data", marks=pytest.mark.long),
        pytest.param("fsdp2", "forward"),
        pytest.param("fsdp2", "backward", marks=pytest.mark.long),
    ],
)
def test_the_delayed_rank_and_its_phase_are_named(work, wrapper, phase):
    work.torchrun(JOB, wrapper, phase, unchanged=True)
    assert [(f["kind"], f["ranks"], f["phase"]) for f in findings()] == [("slow_rank", [1], phase)]


@pytest.mark.parametrize("wrapper", [pytest.param("ddp", marks=pytest.mark.long), "fsdp2"])
def test_a_healthy_job_has_no_finding_and_the_same_losses(work, wrapper):
    watched = work.torchrun(JOB, wrapper, "none", unchanged=True)
    assert "stepwatch: warning" not in watched.stderr
    assert findings() == []
    assert work.rows("select name, status, world_size, attempts, dropped from runs") == [
        ("r", "finished", 3, 1, 0)
    ]
    journals = [path.name.split("-")[0] for path in work.dir.glob("runs/*/rank*")]
    assert sorted(journals) == ["rank0", "rank1", "rank2"]
    losses = work.rows(
        "select value from metrics where key = 'loss/backward' and rank = 0 order by step"
    )
    assert [value.hex() for (value,) in losses] == watched.stdout.split()
    assert work.torchrun(JOB, wrapper, "none").stdout == watched.stdout

    [facts] = work.json("sql", "select * from run_facts")
    assert (facts["parallelism"], facts["precision"], facts["optimizers"]) == (
        wrapper,
        "fp32",
        '["AdamW"]',
    )
    assert (facts["data_location"], facts["parameters"]) == ("s3", 3 * (16 * 17 + 32) + 17)
    assert facts["sharding_strategy"] == ("NO_SHARD" if wrapper == "ddp" else "FULL_SHARD")
    if wrapper == "fsdp2":
        assert json.loads(facts["device_mesh"]) == {"shape": [3], "names": ["shard"]}
        assert json.loads(facts["modules"])["2"] == {"sharding_strategy": "SHARD_GRAD_OP"}


RESTARTING = """
    import os, sys
    import torch, torch.distributed as dist
    restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.init_process_group(
        "gloo", init_method=f"file://{os.getcwd()}/store{restarts}",
        rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"]),
    )
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = getattr(torch.optim, sys.argv[1])(model.parameters(), lr=0.01)
    first = 0
    if os.path.exists("saved.pt"):
        first, weights, state = torch.load("saved.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
    for step in range(first, 40):
        if step == 20 and dist.get_rank() == 0 and first == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), "saved.pt")
        output = model(torch.ones(2, 4))
        if step == 25 and dist.get_rank() == 2 and restarts == "0":
            raise MemoryError("no room")
        (output.sum() * 0 + step).backward()
        optimizer.step()
"""


def curve(work):
    return work.rows(
        "select step, value, attempt from metrics where key = 'loss/backward' and rank = 0 order by step"
    )


def test_a_restart_is_a_second_attempt_that_goes_on_from_the_optimizers_step(work):
    work.torchrun(RESTARTING, "Adam", options=["--max-restarts=1"], unchanged=True)
    assert work.rows("select status, attempts from runs") == [("finished", 2)]
    assert curve(work) == [(step, step, 1 if step < 20 else 2) for step in range(40)]
    [crash] = [finding for finding in findings() if finding["kind"] == "crash"]
    assert crash["ranks"] == [2]
    assert "MemoryError" in crash["summary"]
    assert work.field("metadata")["checkpoint_resumed_path"] == "saved.pt"


@pytest.mark.long
def test_a_restart_whose_optimizer_does_not_count_supersedes_nothing(work):
    work.torchrun(RESTARTING, "SGD", options=["--max-restarts=1"], unchanged=True)
    assert [value for _, value, _ in curve(work)] == [*range(25), *range(20, 40)]


def test_the_users_comm_hook_and_accumulation_without_sync_keep_working(work):
    result = work.torchrun(
        """
        import contextlib
        import torch, torch.distributed as dist
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        calls = []
        model.register_comm_hook(None, lambda _, bucket: calls.append(1) or allreduce_hook(None, bucket))
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for step in range(6):
            optimizer.zero_grad()
            for syncs in (False, False, True):
                with contextlib.nullcontext() if syncs else model.no_sync():
                    model(torch.tensor([float(dist.get_rank())])).sum().backward()
            optimizer.step()
        if dist.get_rank() == 0:
            print(len(calls), model.module.weight.grad.item())
        dist.destroy_process_group()
        """,
        unchanged=True,
    )
    assert result.stdout == "6 3.0\n"
    assert work.value("select count from summaries where key = 'phase/step'") == 3 * 6


HANGING = """
    import time
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(40):
        loss = model(torch.ones(2, 4)).sum()
        while step == 30 and dist.get_rank() == 1 and not __import__("os").path.exists("go"):
            time.sleep(0.1)
        loss.backward()
        optimizer.step()
    dist.destroy_process_group()
"""


def test_a_hang_names_the_rank_that_never_came(work):
    job = work.start_torchrun(HANGING, unchanged=True)
    work.until(lambda: work.rows("select 1 from findings where kind = 'hang'"))
    [hang] = [finding for finding in findings() if finding["kind"] == "hang"]
    (work.folder / "go").touch()
    work.wait(job)
    assert hang["ranks"] == [1]
    if not version("torch").startswith("2.7."):
        assert "all_reduce" in json.dumps(hang["evidence"])
    assert "hang" not in [finding["kind"] for finding in findings()]


def test_torchrun_makes_one_run_and_the_rank_that_crashed_is_named(work):
    work.torchrun(
        """
        import os, signal, time
        import stepwatch, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        run = stepwatch.init()
        for step in range(20):
            with run.step(step):
                if step == 15 and run.rank == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
                with run.phase("sync", wait=True):
                    dist.all_reduce(torch.ones(1))
        """,
        exit_code=1,
    )
    assert work.rows("select status, world_size, attempts from runs") == [("killed", 3, 1)]
    assert work.rows("select kind, ranks from findings") == [("crash", "[1]")]
    work.until(lambda: not work.agents())


@needs_gloo_flight_recorder
def test_gloos_own_flight_recorder_dumps_name_the_absent_rank(work):
    (work.folder / "dumps").mkdir()
    work.torchrun(
        """
        import os, pickle, time
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for _ in range(3):
            dist.all_reduce(torch.ones(1))
        if dist.get_rank() != 1:
            dist.all_reduce(torch.ones(1), async_op=True)
        dump = torch._C._distributed_c10d._dump_fr_trace
        while sum(entry["retired"] for entry in pickle.loads(dump())["entries"]) < 3:
            time.sleep(0.05)
        name = f"trace_{dist.get_rank()}"
        with open(name, "wb") as file:
            file.write(dump())
        os.rename(name, f"dumps/{name}")
        while len(os.listdir("dumps")) < 3:
            time.sleep(0.05)
        os._exit(0)
        """,
    )
    work.cli("import", "dumps/")
    [hang] = stepwatch.open().diagnose("dumps")["findings"]
    assert hang["ranks"] == [1]
    assert "all_reduce" in json.dumps(hang["evidence"])
