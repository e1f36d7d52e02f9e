"""From a finding to its rank, its line and its output."""

import math
import random
import re

from browsing import MOVE_TO, NO_AGENT, count_pixels, go, open_page, open_run, photograph
from playwright.sync_api import expect

TENSOR_PARALLEL = """
    import time, torch, torch.distributed as dist
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
    dist.init_process_group("gloo")
    torch.set_num_threads(1)
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.wide, self.narrow = nn.Linear(8, 32), nn.Linear(32, 8)
        def forward(self, x):
            time.sleep(0.12 if dist.get_rank() == 1 and step >= 20 else 0.06)
            return self.narrow(self.wide(x).relu())
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = parallelize_module(Layer(), mesh["tp"], {"wide": ColwiseParallel(), "narrow": RowwiseParallel()})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, foreach=False)
    for step in range(70):
        loss = model(torch.randn(4, 8)).square().mean()
        loss.backward()
        dist.all_reduce(loss.detach(), group=mesh["dp"].get_group())
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step} is done")
        if step == 20:
            print(f"rank {dist.get_rank()} has a new shard")
    dist.destroy_process_group()
"""


def tab_to(page, target):
    """Presses Tab until it has the focus, and then Enter."""
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError("the keyboard does not reach it")


def test_the_keyboard_leads_from_the_list_to_the_guilty_line(work, page):
    work.torchrun(TENSOR_PARALLEL, unchanged=True, ranks=4)
    work.until(lambda: not work.agents())
    page.goto(work.serve().url)
    tab_to(page, page.get_by_role("link", name="r", exact=True))
    expect(page.get_by_label("Frames of rank 1").get_by_role("listitem").first).to_contain_text(
        re.compile(r"train\.py:13 in .*forward.*time\.sleep\(0\.12 if dist")
    )
    expect(page.get_by_label("Who waits for whom")).to_contain_text(
        re.compile(r"The tp group of ranks 0-1 waits [\d.]+ ms a step for its rank 1")
    )
    tab_to(page, page.get_by_role("link", name="Its phases").first)
    expect(
        page.get_by_label("Phases").get_by_role("row", name="forward").locator(".bad")
    ).to_be_in_viewport()
    page.get_by_role("button", name="By tp").click()
    page.get_by_label("Phase", exact=True).select_option("forward")
    photograph(page, "investigation")
    link = page.url
    go(page, "Metrics")
    go(page, "Overview")
    expect(page.get_by_role("button", name="By tp")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_label("Chosen cell")).to_contain_text("Rank 1, step")
    page.goto("about:blank")
    page.goto(link)
    expect(page.get_by_label("Phases")).to_be_in_viewport()

    tab_to(page, page.get_by_role("link", name="Its output at that time").first)
    lines = page.get_by_role("log")
    expect(lines.get_by_text("rank 1 has a new shard")).to_be_in_viewport()
    page.get_by_label("Ranks").fill("")
    expect(lines.locator("div", has_text="step 20 is done")).to_have_text(
        re.compile("ranks 0-3step 20 is done")
    )
    photograph(page, "logs")
    page.get_by_label("Search the output").fill("NEW SHARD")
    expect(lines.locator("code")).to_have_count(4)


def test_the_output_is_followed_until_that_is_switched_off(work, page):
    job = work.start(
        "stepwatch.init('r', logs=True)\nfor line in sys.stdin: print(line.strip(), flush=True)",
        stdin=-1,
    )
    open_run(page, work.serve(), "r", tab="logs")
    print(*range(300), "first", sep="\n", file=job.stdin, flush=True)
    expect(page.get_by_text("first", exact=True)).to_be_in_viewport()
    page.get_by_role("button", name="Follow").click()
    print("second", file=job.stdin, flush=True)
    work.until(lambda: work.rows("select 1 from logs where text = 'second'"))
    page.get_by_role("button", name="Follow").click()
    expect(page.get_by_text("second", exact=True)).to_be_in_viewport()


RANKS = (
    MOVE_TO
    + """
    import multiprocessing
    def train(rank, barrier, first, last, host):
        move_to(host if rank == 2 else f"cluster-west-partition-a-node{rank}.example.internal")
        run = stepwatch.init("r", rank=rank, world_size=4)
        for step in range(first, last):
            with run.step(step):
                with run.phase("forward"):
                    time.sleep(0.03 if rank == 2 and host == "bad-node" else 0.01)
                if step == last - 1 and rank == 2 and len(sys.argv) > 4:
                    with run.phase(sys.argv[4]):
                        time.sleep(300)
                with run.phase("sync", wait=True):
                    barrier.wait()
        run.finish()
    barrier = multiprocessing.get_context("fork").Barrier(4)
    ranks = [multiprocessing.get_context("fork").Process(target=train, args=(rank, barrier, *map(int, sys.argv[1:3]), sys.argv[3])) for rank in range(4)]
    [rank.start() for rank in ranks]
    if len(sys.argv) > 4:
        sys.stdin.read()
        [rank.terminate() for rank in ranks]
"""
)


def test_a_cell_has_the_host_of_its_step_and_never_another_ranks_figures(work, page):
    work.python(RANKS, 0, 50, "bad-node")
    work.python(RANKS, 50, 100, "good-node")
    server = work.serve()
    open_run(page, server, "r", rank=2, step=10, group="host")
    panel = page.get_by_label("Chosen cell")
    expect(panel).to_contain_text("Rank 2, step 10 on bad-node")
    marker = page.locator(".marker").bounding_box()
    page.mouse.move(marker["x"] + 2, marker["y"] + 5)
    expect(page.locator(".tip")).to_contain_text("bad-node")
    photograph(page, "moved")
    held = []

    def hold(route):
        held.append(route)

    page.route(re.compile("/cell"), hold)
    page.locator(".heat canvas").press("ArrowUp")
    expect(panel).to_have_text(re.compile(r"^Rank 1, step 10 Its outputCloseLoading…$"))
    work.until(lambda: page.wait_for_timeout(10) or held)
    held[0].fulfill(status=500, json={"error": "the disk has failed"})
    expect(panel).to_contain_text("the disk has failed")
    expect(page.get_by_label("Phases")).to_have_count(0)


def test_a_hang_that_is_going_on_comes_first_everywhere(work, page):
    server = work.serve()
    page.goto(server.url)
    for attempt, first in enumerate((0, 20), 1):
        job = work.start(RANKS, first, first + 20, "node", "forward", stdin=-1)
        work.until(
            lambda attempt=attempt: (
                len(work.rows("select 1 from findings where kind = 'hang'")) == attempt
            )
        )
        if attempt == 1:
            page.wait_for_timeout(8000)  # so that this one costs more
            work.wait(job)
    row = page.get_by_role("row", name="hanging")
    expect(row).to_contain_text("step 39")
    go(page, "r")
    now = page.get_by_label("Verdict").get_by_role("article").first
    expect(now).to_contain_text(re.compile("now.*step 39"))
    expect(now.get_by_label("Frames of rank 2")).to_contain_text("time.sleep(300)")
    photograph(page, "hang")
    go(page, "Config")
    expect(page.get_by_role("status").filter(has_text="The job hangs")).to_be_visible()
    work.wait(job)


def test_a_checkpoint_that_never_ends_is_shown_with_its_stack_after_the_kill(work, page):
    job = work.start(RANKS, 0, 20, "node", "checkpoint", stdin=-1)
    open_run(page, work.serve(), "r")
    expect(page.get_by_label("Verdict")).to_contain_text(
        "Rank 2 has been in checkpoint", timeout=90_000
    )
    work.until(lambda: work.value("select count(*) from events where name = 'stack'") >= 4)
    work.until(lambda: work.rows("select 1 from events where data like '%time.sleep(300)%'"))
    work.wait(job)
    expect(page.get_by_role("heading", level=1)).to_contain_text("terminated")
    expect(page.locator(".verdict.inconclusive")).to_contain_text("Rank 2 had been in checkpoint")
    photograph(page, "inconclusive")
    go(page, "Tracebacks and stacks")
    expect(page.get_by_label("Frames of rank 2").get_by_role("listitem").first).to_contain_text(
        "time.sleep(300)"
    )
    photograph(page, "stacks")
    go(page, "Runs")
    expect(page.locator(".finding")).to_contain_text("Inconclusive Rank 2 had been")


def test_each_attempts_first_cause_leads_among_1024_ranks(work, page):
    work.python(
        """
        for attempt in range(2):
            for rank in (700, *range(700), *range(701, 1024)):
                try:
                    with stepwatch.init("r", rank=rank, world_size=1024) as run, run.step(attempt):
                        with run.phase("forward" if rank == 700 else "sync", wait=rank != 700):
                            if rank == 700:
                                raise ValueError(f"bad batch {attempt}")
                            raise RuntimeError(f"Connection closed by peer [10.0.0.{rank}]:{40000 + rank}")
                except Exception:
                    pass
        """,
        env={**NO_AGENT, "STEPWATCH_QUIET": "1"},
    )
    open_run(page, work.serve(), "r", tab="errors")
    for attempt in (1, 2):
        expect(
            page.get_by_role("region", name=f"Attempt {attempt}").locator("summary")
        ).to_have_text(
            [
                re.compile(f"first cause: rank 700 ValueError bad batch {attempt - 1}"),
                re.compile("RuntimeError .* ranks 0-699, 701-1023"),
            ]
        )
    photograph(page, "1024-errors")
    go(page, "Timeline")
    expect(page.get_by_label("Events", exact=True)).to_contain_text("of 2,048")
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_label("Events", exact=True)).to_contain_text("bad batch 0")
    page.get_by_label("Filter events").fill("BAD BATCH")
    expect(page.get_by_label("Events", exact=True).get_by_role("row")).to_have_count(3)
    photograph(page, "1024-timeline")


def test_every_version_of_every_table_can_be_reached(work, page):
    work.python(
        """
        for first, last in ((0, 160), (140, 151)):
            with stepwatch.init("r") as run:
                for step in range(first, last):
                    with run.step(step):
                        if step == 0:
                            run.log_table("baseline", ["text"], [["logged once"]])
                        for name in ("first", "second")[: 1 + (step == 10)]:
                            run.log_table("samples", ["text"], [[f"{name} of {step}"]])
        """
    )
    open_run(page, work.serve(), "r", tab="tables", **{"table:samples": "step 10, rank 0"})
    expect(page.get_by_role("cell")).to_have_text(["logged once", "first of 10"])
    versions = page.get_by_label("Version of samples")
    versions.select_option("step 10, rank 0 (2)")
    expect(page.get_by_role("cell").last).to_have_text("second of 10")
    versions.select_option(label="step 155, rank 0, superseded")
    expect(page.locator(".note")).to_contain_text("Superseded")
    versions.select_option("")
    expect(page.get_by_role("cell").last).to_have_text("first of 150")


def test_a_rank_alone_in_its_stage_is_held_against_its_early_steps(work, page):
    rows = ["step,rank,stage,phase,seconds"]
    for step in range(200):
        own = [(1 + rank / 50) * (2 if rank == 2 and step >= 194 else 1) for rank in range(4)]
        for rank, seconds in enumerate(own):
            rows += [
                f"{step},{rank},{rank},forward,{seconds}",
                f"{step},{rank},{rank},sync,{max(own) + 0.1 - seconds}",
            ]
    (work.folder / "r.csv").write_text("\n".join(rows))
    work.cli("import", "r.csv")
    server = work.serve()
    assert (
        server.get("heat-map", run="r", phase="forward", **{"from": 197})["percent"][2] == [100] * 3
    )
    open_run(page, server, "r", phase="forward")
    page.get_by_role("button", name="rank 2 +100% lately").click()
    expect(page.get_by_label("Chosen cell")).to_contain_text("beside its own early steps")
    expect(page.get_by_label("Phases").get_by_role("row", name="forward")).to_contain_text(
        "2.08 s1.04 s"
    )


def test_findings_that_raise_nothing_have_their_pictures(work, page):
    noise = random.Random(1)
    losses = [
        2
        + 4 * math.exp(-step / 50)
        + noise.gauss(0, 0.02)
        + 3 * math.exp((600 - step) / 8 if step >= 600 else -99)
        for step in range(1000)
    ]
    (work.folder / "spike.csv").write_text(
        "step,loss\n" + "\n".join(f"{step},{loss}" for step, loss in enumerate(losses))
    )
    rows = ["step,rank,phase,seconds"]
    for step in range(300):
        own = [noise.gauss(1, 0.01) + 4 * (rank == 1 and step % 13 == 7) for rank in range(4)]
        rows += [
            f"{step},{rank},{phase},{seconds}"
            for rank in range(4)
            for phase, seconds in (("forward", own[rank]), ("sync", max(own) + 0.05 - own[rank]))
        ]
    (work.folder / "pauses.csv").write_text("\n".join(rows))
    for name in ("spike", "pauses"):
        work.cli("import", f"{name}.csv")
    work.python(
        """
        run = stepwatch.init("leak")
        for step in range(600):
            with run.step(step):
                run.log({"memory/current_allocated_mem": 10 + step / 20 + step % 3 / 10})
                time.sleep(0.02)
        """
    )
    server = work.serve()
    for run, key, text in [
        ("spike", "loss", "at step 600"),
        ("pauses", "phase/step", "Each peak is a pause"),
        ("leak", "memory/current_allocated_mem", "Its trend rises by"),
    ]:
        open_page(page, server, "run", run=run)
        picture = page.get_by_role("figure", name=f"Picture of {key}")
        expect(picture).to_contain_text(text)
        work.until(
            lambda picture=picture: (
                count_pixels(picture.locator("canvas"), "b > 200 && r < 120") > 50
            )
        )
        photograph(page, run)
