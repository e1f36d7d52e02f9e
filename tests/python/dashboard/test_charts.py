"""Charts and Compare, on runs of unequal length and with values that are missing or not finite."""

import re

import clickhouse_cluster
import pytest
from browsing import (
    NO_AGENT,
    count_pixels,
    figure,
    go,
    numbers_in,
    open_compare,
    open_page,
    open_run,
    photograph,
    point_at,
)
from playwright.sync_api import expect

BLUE = "b > 200 && r < 120"


def test_runs_of_unequal_length_keep_their_true_order(work, page):
    work.python(
        """
        for i, (steps, every) in enumerate([(2000, 1), (5000, 1), (10_000, 10), (20_000, 1), (50_000, 1)]):
            with stepwatch.init(f"r{i}") as run:
                for s in range(0, steps, every):
                    curve = 2 + 8 / (1 + s / 200) ** 0.7
                    run.log({"loss": curve - 0.05 * i, **({"same": curve} if every == 1 else {})}, s)
        """,
        env=NO_AGENT,
    )
    open_compare(page, work.serve(), [f"r{i}" for i in range(5)], smooth=0.9)
    for fraction in (0.02, 0.035):
        point_at(figure(page, "loss"), fraction)
        expect(figure(page, "loss").get_by_role("listitem").first).to_contain_text(
            re.compile(r"r0.*steps [\d,]+\u2013")
        )
        losses = numbers_in(figure(page, "loss").locator(".lines strong"))
        assert losses == sorted(losses, reverse=True)
        assert len(set(figure(page, "same").locator(".lines strong").all_inner_texts())) == 1

    photograph(page, "compare-unequal")


@pytest.fixture(params=["sqlite", "clickhouse"])
def store(request):
    if request.param == "sqlite":
        yield ()
        return
    with clickhouse_cluster.Cluster() as cluster:
        yield ("--store", cluster.address("dashboard"))


def test_the_first_nan_is_found_at_any_zoom_and_sql_is_charted(work, page, store):
    work.python(
        """
        for rank in range(4):
            with stepwatch.init("r", rank=rank, world_size=4) as run:
                for step in range(140_000, 160_000):
                    run.log({"x": float("nan") if step >= 150_003 - 2 * (rank == 3) else 1.0}, step)
        """,
        env=NO_AGENT,
    )
    server = work.serve(*store)
    for zoom in ({}, {"from": 149_000, "to": 151_000}):
        open_run(page, server, "r", tab="metrics", **zoom)
        expect(figure(page, "x")).to_have_attribute("aria-busy", "false")
        expect(figure(page, "x")).to_contain_text("NaN, first on rank 3 at step 150,001")
    page.get_by_role("button", name="first on rank 3").click()
    expect(page).to_have_url(re.compile("from=149981&to=150021"))
    expect(figure(page, "x")).to_contain_text("78 NaN, first on rank 3")
    open_page(
        page,
        server,
        "sql",
        query="select step, avg(value) as x from metrics where key = 'x' and step < 140100 group by step",
    )
    expect(page.get_by_role("heading", name="100 rows")).to_be_visible()
    expect(page.get_by_label("Chart of the result").locator("canvas")).to_be_visible()
    expect(page.get_by_label("Dialect")).to_have_count(len(store) // 2)


def test_lone_points_are_drawn_and_values_are_shown_as_logged(work, page):
    long_key = "gradients/" + "a_long_module_name." * 5
    work.python(
        f"""
        run = stepwatch.init("r", config={{"text": "true", "flag": True}})
        run.log({{"once": 0.999996, "up": float("inf"), **{{f"{long_key}layer{{n}}": n for n in (0, 1, 10, 2)}}}}, 0)
        for step in range(400):
            run.log({{"gaps": float("nan") if step % 2 else step}}, step)
        """
    )
    open_run(page, work.serve(), "r", tab="metrics")
    expect(figure(page, "once").locator(".value")).to_have_text("0.999996")
    expect(figure(page, "up").locator(".value")).to_have_text("+∞")
    expect(figure(page, "gaps").locator(".value")).to_have_text("NaN")
    for name, least in (("once", 5), ("gaps", 300)):
        work.until(
            lambda name=name, least=least: (
                count_pixels(figure(page, name).locator("canvas"), BLUE) > least
            )
        )
    titles = page.locator(".title", has_text="layer")
    expect(titles).to_have_text([f"{long_key}layer{n}" for n in (0, 1, 2, 10)])
    assert titles.first.evaluate("title => title.scrollWidth <= title.clientWidth")
    photograph(page, "untidy-charts")
    go(page, "Config")
    expect(page.get_by_label("Config", exact=True).get_by_role("row")).to_have_text(
        ["KeyValue", "flagtrue", 'text"true"']
    )


def test_keys_are_combined_pinned_and_put_on_the_x_axis(work, page):
    work.python(
        """
        for name in "ab":
            with stepwatch.init(name) as run:
                for step in range(100):
                    run.log({"train/loss": 2.0, "tokens": 1000 * step, **{f"norm/{n}": n for n in range(60)}}, step)
                    if step % 20 == 0:
                        run.log({"val/loss": step}, step)
        """,
        env=NO_AGENT,
    )
    server = work.serve()
    open_run(page, server, "a", tab="metrics", large="norm/59")
    expect(figure(page, "norm/59").locator("canvas")).to_be_in_viewport()
    page.get_by_label("Filter charts").press_sequentially("train/loss | val", delay=140)
    expect(page.get_by_label("Filter charts")).to_have_value("train/loss | val")
    page.get_by_role("button", name="On one chart").click()
    both = figure(page, "train/loss, val/loss")
    expect(both.get_by_role("listitem")).to_have_text(["train/loss2step 99", "val/loss80step 80"])
    page.get_by_role("button", name="Pin train/loss, val/loss").click()
    page.get_by_label("Key on the x axis").select_option("tokens")
    expect(both).to_have_attribute("aria-busy", "false")
    open_run(page, server, "b", tab="metrics", x="tokens", **{"from": 30_000, "to": 50_000})
    expect(page.get_by_role("figure").first).to_have_attribute("aria-label", "train/loss, val/loss")
    point_at(both, 0.5)
    expect(both.get_by_role("listitem").last).to_have_text("val/loss40step 40")
    link = page.url
    page.evaluate("localStorage.clear()")
    page.goto("about:blank")
    page.goto(link)
    expect(both).to_be_visible()


def test_compare_shows_every_difference_and_survives_a_missing_run(work, page):
    script = """
        with stepwatch.init("same", project=sys.argv[1], config={"sizes": [1, 2] if sys.argv[1] == "p" else "[1, 2]"}) as run:
            for step in range(40):
                with run.step(step), run.phase("forward"):
                    time.sleep(0.005 if sys.argv[1] == "p" else 0.02)
    """
    for project in "pq":
        work.python(script, project)
    open_compare(page, work.serve(), [("p", "same"), ("q", "same"), "gone"])
    expect(page.get_by_role("row", name="sizes")).to_have_text('sizes[1, 2]"[1, 2]"')
    expect(page.get_by_role("row", name="facts/command")).to_contain_text(".py q")
    expect(page.get_by_role("row", name="Against the first")).to_contain_text(
        "slower, most in forward"
    )
    expect(figure(page, "phase/step")).to_contain_text(re.compile("p/same.*q/same"))
    expect(figure(page, "system/process_memory_bytes")).to_have_count(1)
    expect(page.locator(".note")).to_contain_text('There is no run "gone"')
    page.get_by_role("button", name="Remove default/gone").click()
    expect(page.locator(".note")).to_have_count(0)


def test_grouped_runs_show_their_mean_and_spread(work, page):
    work.python(
        """
        for lr in (1, 2):
            for seed in range(5):
                with stepwatch.init(f"lr{lr}-{seed}", config={"lr": lr}, group=f"sweep {lr}") as run:
                    for step in range(50):
                        run.log({"loss": 10 * lr + seed + 5 / (step + 1) * (step < 49)}, step)
        """,
        env=NO_AGENT,
    )
    page.goto(work.serve().url)
    page.get_by_label("Tick all").check()
    go(page, "Compare 10 runs")
    page.get_by_label("Group runs by").select_option("config:lr")
    page.reload()
    expect(figure(page, "loss").get_by_role("listitem")).to_have_text(
        ["lr = 222step 49, 20 to 24 over 5 of 5 runs", "lr = 112step 49, 10 to 14 over 5 of 5 runs"]
    )
    photograph(page, "compare-grouped")


def test_gpus_and_a_ranks_host_are_charted(work, page, gpus):
    job = """
        run = stepwatch.init("r")
        for step in range(25):
            with run.step(step):
                time.sleep(0.1)
    """
    for rank in work.start_ranks(job, 2):
        work.wait(rank)
    open_run(
        page, work.serve(), "r", tab="hardware", only=1, filter="gpu_power_usage | cpu_memory_total"
    )
    expect(figure(page, "system/gpu_power_usage_W").locator(".value")).to_contain_text(" W")
    expect(figure(page, "system/cpu_memory_total").locator(".value")).to_contain_text("GiB")
    photograph(page, "gpus")
