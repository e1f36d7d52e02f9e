"""The agent's readings: of this host for real, and of GPUs through a fake driver library."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import stepwatch

TRAINING = """
    import itertools, select
    run = stepwatch.init("r")
    for step in itertools.count():
        with run.step(step):
            if select.select([0], [], [], 0.05)[0]:
                break
"""


def start_training(work, count, visible=None):
    env = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    return work.start_ranks(TRAINING, count, env=env, stdin=subprocess.PIPE)


def samples(work, key, rank=None):
    query = "select value from metrics where key = ? and rank is ? order by time"
    return [value for (value,) in work.rows(query, f"system/{key}", rank)]


def finish(work, ranks):
    for rank in ranks:
        work.wait(rank)


@pytest.mark.parametrize(
    ("visible", "uuids"),
    [
        (None, ["GPU-a0", "GPU-b1"]),
        ("3,1", ["GPU-d3", "GPU-b1"]),
        ("GPU-c,GPU-a0", ["GPU-c2", "GPU-a0"]),
        ("", []),
        ("-1", []),
    ],
)
def test_each_rank_gets_its_own_gpu(work, gpus, visible, uuids):
    ranks = start_training(work, 2, visible)
    work.until(lambda: all(len(samples(work, "process_memory_bytes", rank)) > 1 for rank in (0, 1)))
    assert all("nvidia" not in Path(f"/proc/{rank.pid}/maps").read_text() for rank in ranks)
    finish(work, ranks)
    assert [
        uuid
        for (uuid,) in work.rows(
            "select data ->> 'uuid' from events where name = 'gpu' order by rank"
        )
    ] == uuids
    expected = [(rank, 60 + int(uuid[-1])) for rank, uuid in enumerate(uuids)]
    assert (
        work.rows("select distinct rank, value from metrics where key = 'system/gpu_temperature_C'")
        == expected
    )


def test_the_gpus_extremes_are_in_show_and_in_the_documented_query(work, gpus, root):
    ranks = start_training(work, 3, "2,3,1")
    work.until(lambda: all(len(samples(work, "gpu_temperature_C", rank)) > 1 for rank in range(3)))
    finish(work, ranks)
    assert re.search(r"gpu_temperature_C +61 +2 +63 +1\n", work.cli("show", "r").stdout)
    [query] = re.findall(
        r"```sql\n(.*?)```", (root / "docs/frameworks/composer.md").read_text(), re.S
    )
    assert ("system/gpu_temperature_C", 61, 2, 63, 1) in work.rows(query.replace("my-job", "r"))


def test_the_uuid_that_a_rank_records_outranks_its_variables(work, gpus):
    job = TRAINING.replace('init("r")', 'init("r"); run._log_layout(gpu_uuid="c2")')
    ranks = work.start_ranks(job, 1, env={"CUDA_VISIBLE_DEVICES": "0"}, stdin=subprocess.PIPE)
    work.until(lambda: samples(work, "gpu_temperature_C", 0)[-1:] == [62])
    finish(work, ranks)


def test_readings_have_their_units_their_step_and_a_line_in_the_docs(work, gpus, root):
    ranks = start_training(work, 2, "3,1")
    work.until(
        lambda: (
            len(samples(work, "gpu_percentage", 1)) > 3
            and len(samples(work, "gpu_percentage", 0)) > 3
        )
    )
    finish(work, ranks)
    last = dict(work.rows("select substr(key, 8), last from summaries where key like 'system/%'"))
    expected = {
        "gpu_percentage": 93,
        "memory_percentage": 30,
        "gpu_power_usage_W": 350.5,
        "gpu_power_limit_W": 700,
    }
    expected |= {
        "gpu_memory_used_bytes": 5 << 30,
        "gpu_sm_clock_MHz": 1980,
        "gpu_ecc_uncorrected": 0,
    }
    assert expected.items() <= last.items()
    assert 0 <= last["cpu_percentage"] <= 100
    documented = re.findall(r"`(\w+)`", (root / "docs" / "hardware.md").read_text())
    assert set(last) <= set(documented)

    row = next(
        row for row in work.json("metrics", "r", "system/gpu_percentage") if row["ranks"] == 2
    )
    assert (row["min"], row["min_rank"], row["max"], row["max_rank"]) == (91, 1, 93, 0)
    assert work.value("select max(step) from metrics where key = 'system/gpu_percentage'") > 5
    assert work.rows("select distinct rank from metrics where key = 'system/cpu_percentage'") == [
        (None,)
    ]


def test_ranks_that_share_a_gpu_cost_one_sample(work, gpus):
    ranks = start_training(work, 3, "2")
    work.until(lambda: all(len(samples(work, "gpu_percentage", rank)) > 1 for rank in range(3)))
    finish(work, ranks)
    rounds = work.value(
        "select count(distinct time) from metrics where key = 'system/gpu_percentage'"
    )
    assert len((gpus / "2.calls").read_text()) == rounds


def test_refused_and_blank_fields_are_absent_one_by_one(work, gpus):
    (gpus / "0.clock").write_text("unsupported")
    (gpus / "0.power").write_text(str(2**32 - 1))
    ranks = start_training(work, 1, "MIG-e4")
    work.until(lambda: samples(work, "gpu_temperature_C", 0))
    finish(work, ranks)
    assert samples(work, "gpu_memory_total_bytes", 0)[0] == 10 << 30
    assert [
        samples(work, key, 0) for key in ("gpu_percentage", "gpu_sm_clock_MHz", "gpu_power_usage_W")
    ] == [[], [], []]


def test_a_hung_driver_stops_nothing_else(work, gpus):
    (gpus / "0.temperature").write_text("hang")
    ranks = start_training(work, 1)
    work.until(lambda: len(samples(work, "cpu_percentage")) > 3)
    finish(work, ranks)
    assert samples(work, "gpu_percentage", 0) == []
    work.until(lambda: not work.agents())


def test_xids_ecc_errors_and_throttling_are_findings(work, gpus):
    (gpus / "2.throttle").write_text(str(0x40))
    (gpus / "3.throttle").write_text(str(0x4))
    ranks = start_training(work, 4)
    work.until(lambda: all(len(samples(work, "gpu_percentage", rank)) > 2 for rank in range(4)))
    (gpus / "0.xid").write_text("74\n74\n")
    (gpus / "1.uncorrected").write_text("1")
    work.until(lambda: 1 in samples(work, "gpu_ecc_uncorrected", 1))
    finish(work, ranks)
    assert work.rows("select rank, data ->> 'code' from events where name = 'xid'") == [
        (0, 74),
        (0, 74),
    ]
    assert sorted(work.rows("select ranks from findings where kind = 'hardware'")) == [
        ("[0]",),
        ("[1]",),
        ("[2]",),
    ]


def test_an_xid_explains_a_crash(work, gpus):
    ranks = start_training(work, 1)
    work.until(lambda: samples(work, "gpu_percentage", 0))
    (gpus / "0.xid").write_text("79\n")
    ranks[0].kill()
    work.until(lambda: not work.agents())
    [crash] = [
        finding
        for finding in stepwatch.open().diagnose("r")["findings"]
        if finding["kind"] == "crash"
    ]
    assert "XID 79" in json.dumps(crash["evidence"])


def test_a_ranks_figures_include_its_children(work):
    work.python(
        """
        run = stepwatch.init("r")
        if os.fork() == 0:
            ballast = b"x" * (300 << 20)
            end = time.time() + 2.5
            while time.time() < end:
                pass
            os._exit(0)
        os.wait()
        """
    )
    assert max(samples(work, "process_memory_bytes", 0)) > 300 << 20
    assert max(samples(work, "process_cpu_percentage", 0)) > 20
    assert max(samples(work, "process_children", 0)) == 1
    assert samples(work, "process_run_queue_percentage", 0)
