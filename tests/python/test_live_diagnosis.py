"""Real processes that meet at a barrier."""

import pytest

import stepwatch

JOB = """
    import multiprocessing
    CASE = sys.argv[1]
    def train(rank, barrier):
        run = stepwatch.init("r", rank=rank, world_size=4, stage=rank // 2 if CASE == "unequal stages" else None)
        for step in range(50):
            slow = rank == 1 and step >= 20
            if CASE == "slow loader" and slow:
                time.sleep(0.03)
            with run.step(step):
                with run.phase("forward"):
                    time.sleep(0.02)
                    if (
                        (CASE == "slow forward" and slow)
                        or (CASE == "all slow" and step >= 20)
                        or (CASE == "warm-up" and rank == 0 and step < 6)
                        or (CASE == "unequal stages" and rank >= 2)
                    ):
                        time.sleep(0.03)
                if CASE == "checkpoints" and rank == 0 and step % 5 == 0:
                    with run.phase("checkpoint"):
                        time.sleep(0.1)
                with run.phase("backward"):
                    if CASE == "slow backward" and slow:
                        time.sleep(0.03)
                    with run.phase("sync", wait=True):
                        barrier.wait()
    barrier = multiprocessing.Barrier(4)
    for rank in range(4):
        multiprocessing.get_context("fork").Process(target=train, args=(rank, barrier)).start()
"""


def slow_ranks(name="r"):
    findings = stepwatch.open().diagnose(name)["findings"]
    return [finding for finding in findings if finding["kind"] == "slow_rank"]


@pytest.mark.parametrize(
    ("case", "phase"),
    [("slow forward", "forward"), ("slow backward", "backward"), ("slow loader", "between steps")],
)
def test_the_delayed_rank_is_named(work, case, phase):
    work.python(JOB, case)
    [finding] = slow_ranks()
    assert (finding["ranks"], finding["phase"]) == ([1], phase)
    assert finding["since_step"] == pytest.approx(20, abs=2)


@pytest.mark.parametrize(
    "case", ["no delay", "all slow", "checkpoints", "warm-up", "unequal stages"]
)
def test_no_rank_is_blamed_in_a_control(work, case):
    work.python(JOB, case)
    assert slow_ranks() == []


def test_the_demo_names_its_slowed_rank(work):
    output = work.cli("demo", "--name", "demo").stdout
    assert "Rank 2 has been slow in forward since step" in output
    assert slow_ranks("demo")[0]["since_step"] == pytest.approx(80, abs=2)
    assert work.value("select last from summaries where key = 'accuracy'") > 0.9


def test_the_healthy_demo_blames_nobody(work):
    work.cli("demo", "--name", "demo", "--healthy")
    assert slow_ranks("demo") == []
