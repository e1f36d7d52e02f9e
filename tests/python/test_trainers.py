"""Composer, Lightning, Hugging Face and JAX: the real packages, on the CPU."""

import json

import pytest

import stepwatch

COMPOSER = """
        import json, sys, torch
        from composer import Trainer
        from composer.algorithms import LabelSmoothing
        from composer.callbacks import LRMonitor, SpeedMonitor
        from composer.models import ComposerClassifier
        from torch.utils.data import DataLoader, TensorDataset
        def trainer(**options):
            model = ComposerClassifier(torch.nn.Linear(4, 3), num_classes=3)
            data = TensorDataset(torch.randn(20, 4), torch.randint(3, (20,)))
            return Trainer(
                model=model, optimizers=torch.optim.AdamW(model.parameters()), progress_bar=False,
                train_dataloader=DataLoader(data, batch_size=4), eval_dataloader=DataLoader(data, batch_size=4),
                algorithms=[LabelSmoothing()], callbacks=[LRMonitor(), SpeedMonitor(window_size=2)],
                device_train_microbatch_size=2, **options,
            )
"""

BESIDE_THE_ORIGINAL = """
        import concurrent.futures, mcli, stepwatch.composer
        from composer.loggers import MosaicMLLogger
        sent = {}
        def capture(name, metadata, **_):
            sent.update(metadata)
            future = concurrent.futures.Future()
            future.set_result(None)
            return future
        mcli.update_run_metadata = capture
        options = dict(log_interval=0, ignore_keys=["time/sample*"])
        loggers = [MosaicMLLogger(**options), stepwatch.composer.StepwatchLogger(**options, ignore_exceptions=False)]
        job = trainer(loggers=loggers, max_duration=sys.argv[1], save_folder="saved", save_interval="4ba", autoresume=True, run_name="r")
        job.logger.log_hyperparameters({"sizes": (1, 2), "nested": {"a": "b"}})
        job.fit()
        job.close()
        print(json.dumps(sent))
"""


def facts(work):
    [row] = work.json("sql", "select * from run_facts")
    return row


def steps(work, key="phase/step"):
    return [
        step
        for (step,) in work.rows(
            "select step from metrics where key = ? and rank = 0 order by step", key
        )
    ]


def phases(work):
    return {
        key for (key,) in work.rows("select substr(key, 7) from summaries where key like 'phase/%'")
    }


@pytest.mark.composer
@pytest.mark.parametrize("limits", [("2ep",), ("8ba", "13ba")])
def test_composer_keeps_all_that_the_original_logger_sends(work, limits):
    for limit in limits:
        output = work.python(COMPOSER + BESIDE_THE_ORIGINAL, limit, env={"RUN_NAME": "r"}).stdout
    sent = {key.removeprefix("mosaicml/"): value for key, value in json.loads(output).items()}
    ours = work.field("config") | work.field("metadata") | work.field("summary")
    assert {"loss/train/total", "training_progress", "train_finished_time", "sizes"} <= set(sent)
    assert ("checkpoint_resumed_path" in sent) == (len(limits) == 2)
    for key, value in sent.items():
        if key.endswith("_time"):  # each logger reads the clock itself
            assert ours[key] == pytest.approx(value, abs=5), key
        else:
            assert ours[key] == value, key
    assert not [key for key in ours if key.startswith("time/sample")]

    assert (
        steps(work)
        == steps(work, "loss/train/total")
        == list(range(10 if len(limits) == 1 else 13))
    )
    assert phases(work) >= {"data", "forward", "backward", "optimizer", "checkpoint", "eval"}
    assert (
        facts(work).items()
        >= {
            "framework": "composer",
            "precision": "fp32",
            "algorithms": '["LabelSmoothing"]',
            "optimizers": '["AdamW"]',
            "autoresume": 1,
            "save_interval": "4ba",
            "checkpoint_location": "local",
            "eval_loaders": '["eval"]',
        }.items()
    )


@pytest.mark.composer
@pytest.mark.parametrize(
    ("action", "exit_code", "loaded_from"),
    [
        ("trainer(**options).eval()", 0, None),
        ("trainer(**options, load_path='gone.pt')", 1, "local"),
    ],
)
def test_a_composer_job_that_never_fits_has_its_facts(work, action, exit_code, loaded_from):
    job = f"""
        import stepwatch.composer
        options = dict(loggers=[stepwatch.composer.StepwatchLogger(name="r")], max_duration="1ep")
        {action}
    """
    work.python(COMPOSER + job, exit_code=exit_code)
    assert (
        facts(work).items()
        >= {
            "framework": "composer",
            "precision": "fp32",
            "algorithms": '["LabelSmoothing"]',
            "load_location": loaded_from,
        }.items()
    )


LIGHTNING = """
        import sys, time, torch, lightning
        from torch.utils.data import DataLoader
        class Model(lightning.LightningModule):
            def __init__(self, width=4):
                super().__init__()
                self.save_hyperparameters()
                self.layer = torch.nn.Linear(width, 1)
            def training_step(self, batch):
                time.sleep(0.06 if self.global_rank == 1 else 0.01)
                loss = self.layer(batch).square().mean()
                self.log("loss", loss)
                return loss
            def validation_step(self, batch):
                self.log("val_loss", self.layer(batch).square().mean(), sync_dist=True)
            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())
        def fit(samples=8, checkpoint=None, **options):
            loader = DataLoader(torch.randn(samples, 4))
            trainer = lightning.Trainer(accelerator="cpu", enable_progress_bar=False, log_every_n_steps=1, **options)
            trainer.fit(Model(), loader, DataLoader(torch.randn(3, 4)), ckpt_path=checkpoint)
            return trainer
"""


def test_lightning_accumulates_and_resumes_on_one_curve(work):
    job = (
        LIGHTNING
        + """
        logger = stepwatch.lightning.StepwatchLogger("r", strict=True)
        trainer = fit(logger=logger, max_epochs=int(sys.argv[1]), accumulate_grad_batches=2, checkpoint=sys.argv[2] or None)
        trainer.save_checkpoint("saved.ckpt")
        """
    )
    work.python(job, 1, "")
    work.python(job, 2, "saved.ckpt")
    assert steps(work) == steps(work, "loss") == list(range(8))
    assert phases(work) >= {"data", "forward", "backward", "optimizer", "checkpoint", "eval"}
    assert work.field("config") == {"width": 4}
    assert work.field("metadata")["training_progress"] == "[epoch=2/2]"
    assert (facts(work)["framework"], facts(work)["load_location"]) == ("lightning", "local")


def test_run_finds_the_slow_rank_among_those_that_lightning_starts(work):
    env = {
        "GLOO_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(work.free_port()),
    }
    work.unchanged(LIGHTNING + "        fit(120, max_epochs=1, devices=3, strategy='ddp')", env=env)
    assert work.rows("select status, world_size, attempts from runs") == [("finished", 3, 1)]
    assert work.rows("select kind, ranks, phase from findings") == [("slow_rank", "[1]", "forward")]
    assert steps(work, "loss") == list(range(40))
    assert list(work.folder.glob("lightning_logs/version_0/checkpoints/*.ckpt"))


def test_run_gives_a_second_trainer_a_run_and_stays_out_of_the_loggers(work):
    work.unchanged(
        LIGHTNING + "        assert [len(fit(n, max_epochs=1).loggers) for n in (8, 5)] == [1, 1]"
    )
    assert work.rows("select run, count from summaries where key = 'loss' order by run") == [
        ("r", 8),
        ("r-2", 5),
    ]
    assert work.rows("select distinct status, config from runs") == [("finished", '{"width":4}')]


HUGGING_FACE = """
        import json, sys, torch, transformers
        transformers.set_seed(0)
        config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
        data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (16, 8))]
        def train(max_steps, resume=None, **options):
            arguments = transformers.TrainingArguments(
                "out", max_steps=max_steps, per_device_train_batch_size=2, gradient_accumulation_steps=2,
                logging_steps=1, eval_strategy="steps", eval_steps=2, save_steps=3, use_cpu=True, disable_tqdm=True,
            )
            trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=data, eval_dataset=data, **options)
            trainer.train(resume) if max_steps else trainer.evaluate()
            __import__("copy").deepcopy(options)
            print(json.dumps([[entry["step"], entry["loss"]] for entry in trainer.state.log_history if "loss" in entry]))
"""


def test_hugging_face_resumes_on_one_curve_with_its_own_values(work):
    callbacks = "callbacks=[stepwatch.huggingface.StepwatchCallback('r', strict=True)]"
    work.python(HUGGING_FACE + f"        train(5, {callbacks})")
    result = work.python(HUGGING_FACE + f"        train(7, 'out/checkpoint-3', {callbacks})")
    history = [tuple(point) for point in json.loads(result.stdout.splitlines()[-1])]
    assert work.rows("select step, value from metrics where key = 'loss' order by step") == history
    work.python(HUGGING_FACE + f"        train(0, {callbacks})")
    assert steps(work, "eval_loss")[:4] == [0, 2, 4, 6]
    assert steps(work) == list(range(1, 8))
    assert phases(work) >= {"data", "forward", "backward", "optimizer", "checkpoint", "eval"}
    assert work.field("config")["model"]["n_embd"] == 8
    assert (facts(work)["framework"], facts(work)["save_interval"]) == ("transformers", "3ba")


@pytest.mark.parametrize(
    ("job", "framework", "key"),
    [
        pytest.param(
            COMPOSER + "        trainer(max_duration='4ba').fit()",
            "composer",
            "loss/train/total",
            marks=pytest.mark.composer,
        ),
        (HUGGING_FACE + "        train(4)", "transformers", "loss"),
    ],
    ids=["composer", "huggingface"],
)
def test_run_attaches_the_adapter(work, job, framework, key):
    assert "stepwatch: warning" not in work.unchanged(job).stderr
    assert work.rows("select name, status, attempts from runs") == [("r", "finished", 1)]
    assert facts(work)["framework"] == framework
    assert len(steps(work)) == len(steps(work, key)) == 4


def test_jax_processes_are_ranks_and_checkpoints_are_events(work):
    script = work.script(
        """
        import jax, jax.numpy as jnp
        jax.distributed.initialize(f"127.0.0.1:{sys.argv[2]}", 2, int(sys.argv[1]), cluster_detection_method="deactivate",
                                   coordinator_bind_address=f"127.0.0.1:{sys.argv[2]}")
        mesh = jax.make_mesh((2,), ("data",))
        run = stepwatch.jax.init("r", mesh=mesh, params={"w": jnp.ones((3, 2), jnp.bfloat16)}, strict=True)
        with run.step(0):
            run.log({"loss": jnp.float32(0.5)})
        with stepwatch.jax.checkpoint(run, "checkpointing_init", path="gs://bucket/run"):
            time.sleep(0.05)
        """
    )
    port = work.free_port()
    python = work.program.with_name("python")
    for host in [
        work.spawn(python, script, rank, port, env={"JAX_PLATFORMS": "cpu"}) for rank in range(2)
    ]:
        work.wait(host)
    assert work.rows("select rank, value from metrics where key = 'loss' order by rank") == [
        (0, 0.5),
        (1, 0.5),
    ]
    events = work.rows(
        "select name from events where rank = 1 and name like 'check%' order by time"
    )
    assert events == [("checkpointing_init_start",), ("checkpointing_init_end",)]
    assert stepwatch.open().diagnose("r")["goodput"]["seconds"]["checkpoint"] >= 0.05
    assert (
        facts(work).items()
        >= {
            "framework": "jax",
            "precision": "bf16",
            "parameters": 6,
            "checkpoint_location": "gs",
        }.items()
    )
    assert json.loads(facts(work)["device_mesh"]) == {"shape": [2], "names": ["data"]}
