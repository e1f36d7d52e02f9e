"""The manual's snippets, run as they are printed."""

import os
import re
import sys

import pytest

import stepwatch
from trackers import OFFLINE


def blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.S | re.M)


def shell(work, script, **options):
    env = {
        "PATH": f"{work.program.parent}:{os.environ['PATH']}",
        "TMPDIR": str(work.folder),
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": str(work.free_port()),
    }
    return work.wait(work.spawn("bash", "-ec", script, env=env, **options))


@pytest.mark.parametrize(
    ("page", "steps"),
    [
        ("pytorch", 50),
        pytest.param("composer", 16, marks=pytest.mark.composer),
        ("lightning", 100),
        ("huggingface", 20),
        ("jax", 50),
    ],
)
def test_each_frameworks_script_records_its_steps_and_loss(work, root, page, steps):
    script = work.plain_script(blocks(root / f"docs/frameworks/{page}.md", "python")[-1])
    assert "stepwatch: warning" not in work.wait(work.spawn(sys.executable, script)).stderr
    assert work.rows("select name, status from runs") == [("my-job", "finished")]
    assert work.value("select count from summaries where key = 'phase/step'") == steps
    assert work.rows("select key from summaries where key in ('loss', 'loss/train/total')")


def test_the_unchanged_pytorch_script_is_diagnosed(work, root):
    page = root / "docs/frameworks/pytorch.md"
    work.plain_script(blocks(page, "python")[0], "train.py")
    assert "2 ranks x 50 steps" in shell(work, blocks(page, "sh")[0]).stdout


def test_the_walkthrough_finds_its_slow_rank(work, root):
    page = root / "docs/walkthrough.md"
    work.plain_script(blocks(page, "python")[0], "train.py")
    assert "Rank 1 has been slow in data" in shell(work, blocks(page, "sh")[0]).stdout


def test_a_wandb_user_can_follow_the_page_on_switching(work, root, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    page = root / "docs/switching.md"
    before, after = blocks(page, "python")
    work.wait(work.spawn(sys.executable, work.plain_script(before, "train.py")))
    output = shell(work, "".join(blocks(page, "sh"))).stdout
    assert re.search(r"config +lr +0.1 +0.01", output)
    work.wait(work.spawn(sys.executable, work.plain_script(after, "train.py")))
    assert work.rows(
        "select run from summaries where key = 'val/loss' and count = 5 order by run"
    ) == [("baseline",), ("fast",), ("first-try",), ("own",)]
    assert "val/loss" in (work.folder / "baseline.html").read_text()


def test_the_cpp_example_builds_outside_the_tree(work, root):
    assert (
        "finished" in shell(work, blocks(root / "docs/frameworks/cpp.md", "sh")[0], cwd=root).stdout
    )


def test_the_fleet_queries(work, root, fleet):
    in_use, goodput, exceptions, hosts, best = (
        stepwatch.open().sql(query).to_dicts()
        for query in blocks(root / "docs/fleet-queries.md", "sql")
    )
    assert [(row["precision"], row["runs"]) for row in in_use] == [("amp_bf16", 2), ("fp32", 2)]
    assert {row["project"]: row["runs"] for row in goodput} == {"vision": 2, "text": 2}
    assert all(0 < row["goodput_percent"] <= 100 for row in goodput)
    assert exceptions == [{"exception": "MemoryError", "runs": 1, "example": "no room"}]
    assert [(row["host"], row["runs"]) for row in hosts] == [(fleet, 2)]
    assert [row["run"] for row in best] == ["d", "c", "b", "a"]
