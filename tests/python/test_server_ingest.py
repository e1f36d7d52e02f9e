"""Getting runs into a server."""

import json
import random
import shutil
import time

import pytest

import stepwatch

STEADY_RANK = """
    run = stepwatch.init("r", log_interval=0.1, strict=True)
    step = 0
    while not os.path.exists("stop"):
        for _ in range(200):
            run.log({f"k{key}": step for key in range(10)}, step)
            step += 1
        time.sleep(0.02)
    print(step)
"""


def test_every_point_of_two_nodes_arrives_once_while_the_server_is_killed_repeatedly(work):
    server = work.serve()
    ranks = [
        work.start(
            STEADY_RANK,
            env={**work.node(server, f"node{rank // 2}"), "RANK": str(rank), "WORLD_SIZE": "4"},
        )
        for rank in range(4)
    ]
    pauses = random.Random(1)
    for _ in range(12):
        time.sleep(pauses.uniform(0.1, 0.9))
        server.kill()
        time.sleep(pauses.uniform(0, 0.3))
        server.start()
    assert len(work.agents()) == 2
    (work.folder / "stop").touch()
    results = [work.wait(rank) for rank in ranks]
    assert not any("warning" in result.stderr for result in results)
    expected = [(10 * int(r.stdout), 10 * sum(range(int(r.stdout)))) for r in results]
    assert len(list(work.dir.glob("runs/*/rank0-*/*.sealed"))) > 1

    query = "select count(*), sum(value) from all_metrics where key like 'k_' group by rank"
    assert [tuple(row.values()) for row in stepwatch.open(server.url).sql(query)] == expected
    server.kill()
    shutil.rmtree(work.dir / "index")
    assert work.rows(query) == expected
    assert work.rows("select status, attempts, dropped from runs") == [("finished", 1, 0)]
    assert work.json("check")["ok"]
    assert not list(work.folder.glob("node*-spool/runs/*"))


def test_a_job_that_outlasts_an_outage_says_so_and_sync_delivers_it(work):
    server = work.serve()
    server.kill()
    result = work.python('stepwatch.init("r").log({"x": 1})', env=work.node(server))
    [warning] = [line for line in result.stderr.splitlines() if "warning" in line]
    assert "undelivered (cannot reach" in warning
    assert "cannot reach" in work.cli("sync", env=work.node(server), exit_code=1).stdout
    server.start()
    work.cli("sync", env=work.node(server))
    assert work.rows("select status, summary from runs") == [("finished", '{"x":1.0}')]


def test_an_event_is_shipped_at_once_and_points_at_the_interval(work):
    server = work.serve()
    job = work.start(
        """
        run = stepwatch.init("r", server=sys.argv[1], log_interval=3600)
        input()
        run.log({"x": 1})
        print(flush=True)
        input()
        run.event("checkpoint_uploaded")
        input()
        """,
        server.url,
        env={"STEPWATCH_SPOOL": str(work.folder / "spool")},
        stdin=-1,
    )
    work.until(lambda: work.rows("select 1 from runs"))
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    # The agent goes on for longer than the default interval, as its own samples in the spool show.
    sampled = "select 1 from metrics where key like 'system/%' and time > ?"
    past_the_default = time.time() + 1.5
    work.until(lambda: list(stepwatch.open(work.folder / "spool").sql(sampled, [past_the_default])))
    assert work.field("summary") == {}
    print(file=job.stdin, flush=True)
    work.until(lambda: work.field("summary") == {"x": 1})


def test_a_refused_token_is_reported_while_the_job_runs_and_is_never_written(work):
    server = work.serve(env={"STEPWATCH_TOKEN": "right-secret"})
    job = work.start(
        'stepwatch.init("r").log({"x": 1}); input()',
        env={**work.node(server), "STEPWATCH_TOKEN": "wrong-secret"},
        stdin=-1,
    )
    job.stderr.readline()
    assert "does not accept this token" in job.stderr.readline()
    job.kill()
    job.wait()
    work.cli("sync", env={**work.node(server), "STEPWATCH_TOKEN": "right-secret"})
    assert work.field("summary") == {"x": 1}
    server.process.terminate()
    assert "secret" not in str(server.process.communicate())
    assert not [
        path for path in work.dir.rglob("*") if path.is_file() and b"-secret" in path.read_bytes()
    ]


def test_a_server_on_the_spool_itself_deletes_nothing(work):
    server = work.serve()
    result = work.python(
        'stepwatch.init("r").log({"x": 1})',
        env={**work.node(server), "STEPWATCH_SPOOL": str(work.dir)},
    )
    assert "is the spool itself" in result.stderr
    assert work.field("summary") == {"x": 1}


def test_a_restart_whose_optimizer_does_not_count_asks_the_server_how_far_the_run_came(work):
    job = """
        import torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
        raise SystemExit(3)
    """
    node = work.node(work.serve())
    for _ in range(2):
        work.unchanged(job, env=node, exit_code=3)
    assert work.rows(
        "select min(step), max(step), count(*) from metrics where key = 'phase/step'"
    ) == [(0, 5, 6)]


def shipment(content=b"12345678", **changes):
    piece = {
        "run": "r-0",
        "journal": "rank0-0",
        "form": "raw",
        "segment": 0,
        "offset": 0,
        "size": len(content),
    }
    return json.dumps({"pieces": [piece | changes]}).encode() + b"\n" + content


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]\n",
        shipment(run="../x"),
        shipment(journal="."),
        shipment(size=99),
        shipment(size=4),
        shipment(offset=-1),
        shipment(offset=2**31),
        shipment(form="other"),
        shipment(segment="0"),
    ],
)
def test_a_malformed_shipment_is_refused_and_writes_nothing(work, body):
    status, reply = work.serve().request("POST", "ingest", body)
    assert (status, list(reply)) == (400, ["error"])
    assert not list(work.dir.glob("runs/*"))


def mcli_environment(work, server):
    return {
        "MOSAICML_API_ENDPOINT": f"{server.url}/graphql",
        "MOSAICML_API_KEY": "secret",
        "RUN_NAME": "r",
        "HOME": str(work.folder),
    }


@pytest.mark.composer
def test_composers_own_logger_logs_through_the_real_mcli(work):
    server = work.serve(env={"STEPWATCH_TOKEN": "secret"})
    script = work.plain_script(
        """
        import torch
        from composer import Trainer
        from composer.loggers import MosaicMLLogger
        from composer.models import ComposerClassifier
        data = torch.utils.data.TensorDataset(torch.randn(20, 4), torch.randint(3, (20,)))
        trainer = Trainer(
            model=ComposerClassifier(torch.nn.Linear(4, 3), num_classes=3), max_duration="2ep", progress_bar=False,
            train_dataloader=torch.utils.data.DataLoader(data, batch_size=4),
            loggers=[MosaicMLLogger(log_interval=0, ignore_exceptions=False)],
        )
        trainer.logger.log_hyperparameters({"hf_token": "hidden", "sizes": [1, 2]})
        trainer.fit()
        trainer.close()
        """
    )
    work.wait(
        work.spawn(work.program.with_name("python"), script, env=mcli_environment(work, server))
    )
    assert work.rows("select name, status, attempts from runs") == [("r", "finished", 1)]
    metadata = work.field("metadata")
    assert (metadata["training_progress"], metadata["sizes"]) == ("[epoch=2/2]", [1, 2])
    assert metadata["hf_token"] != "hidden"
    assert work.value("select count(*) from all_metrics where key = 'loss/train/total'") == 10


@pytest.mark.composer
def test_mclis_updates_outlive_the_server_and_a_late_one_does_not_win(work):
    server = work.serve()
    update = "import json, mcli; [mcli.update_run_metadata('r', json.loads(text)) for text in sys.argv[1:]]"
    work.python(
        update,
        '{"time/batch": 5, "x": 5}',
        '{"time/batch": 4, "x": NaN}',
        env=mcli_environment(work, server),
    )
    server.kill()
    server.start()
    assert work.field("metadata")["x"] == 5
    assert work.rows("select step, is_nan from metrics where key = 'x'") == [(4, 1), (5, 0)]
    assert work.value("select status from runs") == "running"
    work.python(update, '{"mosaicml/train_finished_time": 1.5}', env=mcli_environment(work, server))
    assert work.rows("select status, attempts from runs") == [("finished", 1)]
    assert "errors" in server.request("POST", "/graphql", {"query": "{ getRuns { id } }"})[1]
