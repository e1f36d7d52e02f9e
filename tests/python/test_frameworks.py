"""Real PyTorch and JAX values, torchrun, and a real flight recorder, all on the CPU."""

import json
import sys

import stepwatch


def test_tensors_convert_and_keep_no_graph(work):
    result = work.python(
        """
        import weakref, torch
        run = stepwatch.init("r", config={"model": torch.nn.Linear(2, 2), "dtype": torch.bfloat16}, strict=True)
        loss = (torch.ones(3, requires_grad=True, dtype=torch.bfloat16) / 2).sum()
        reference = weakref.ref(loss)
        run.log({"loss": loss, "one": torch.tensor([[42]]), "vector": torch.zeros(3)})
        del loss
        assert reference() is None
        """
    )
    assert "arning" not in result.stderr
    assert work.field("summary") == {"loss": 1.5, "one": 42}
    assert work.field("metadata") == {"vector": "Tensor of shape [3]"}
    assert work.field("config") == {"model": "<Linear>", "dtype": "torch.bfloat16"}


def test_a_sharded_jax_result_is_stored_later_and_survives_donation(work):
    work.python(
        """
        import jax, jax.numpy as jnp
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        rows = NamedSharding(Mesh(jax.devices(), ("x",)), PartitionSpec("x"))
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, y: y @ x / 1024, x).mean())
        donate = jax.jit(lambda x: x + 1, donate_argnums=0)
        ones = jax.device_put(jnp.ones((1024, 1024)), rows)
        donate(slow(ones).block_until_ready())
        run = stepwatch.init("r", strict=True)
        loss = slow(ones)
        assert not loss.is_ready()
        run.log({"loss": loss}, step=3)
        donate(loss)
        """,
        env={"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"},
    )
    assert work.rows("select step, value from metrics where key = 'loss'") == [(3, 1)]


def torchrun(work, code, *options, exit_code=0):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=3",
        "--master-addr=127.0.0.1",
    ]
    env = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "100"}
    return work.wait(
        work.spawn(
            *launcher, f"--master-port={work.free_port()}", *options, work.script(code), env=env
        ),
        exit_code,
    )


def test_torchrun_makes_one_run_and_the_rank_that_crashed_is_named(work):
    torchrun(
        work,
        """
        import torch, torch.distributed as dist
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


def test_gloos_own_flight_recorder_dumps_name_the_absent_rank(work):
    (work.folder / "dumps").mkdir()
    torchrun(
        work,
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for _ in range(3):
            dist.all_reduce(torch.ones(1))
        if dist.get_rank() != 1:
            dist.all_reduce(torch.ones(1), async_op=True)
        time.sleep(1)
        with open(f"dumps/trace_{dist.get_rank()}", "wb") as file:
            file.write(torch._C._distributed_c10d._dump_fr_trace())
        while len(os.listdir("dumps")) < 3:
            time.sleep(0.1)
        time.sleep(0.5)
        os._exit(0)
        """,
    )
    work.cli("import", "dumps/")
    [hang] = stepwatch.open().diagnose("dumps")["findings"]
    assert hang["ranks"] == [1]
    assert "all_reduce" in json.dumps(hang["evidence"])
