"""Every page, on real jobs and at the extremes of size and of text."""

import csv
import http.client
import http.server
import random
import re
import threading
import urllib.parse

import pytest
from browsing import RED, count_pixels, go, open_run, photograph
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>'\"&#?/%20"


LIVE_JOB = """
    import math, multiprocessing, random
    def train(rank, barrier):
        run = stepwatch.init("llama-7b", project="pretrain", rank=rank, world_size=4, tags=["baseline"], max_duration="2000ba",
                             config={"lr": 3e-4, "seed": 2**64 - 1, "model": {"layers": 32}})
        for step in range(int(sys.argv[1]), 2000):
            with run.step(step):
                for phase, seconds in (("data", 0.002), ("forward", 0.02 if rank == 2 and step >= 60 else 0.008), ("backward", 0.014)):
                    with run.phase(phase):
                        time.sleep(seconds)
                with run.phase("sync", wait=True):
                    barrier.wait()
                run.log({"loss": 2 + 6 * math.exp(-step / 40) + random.gauss(0, 0.08), "grad_norm": random.lognormvariate(0, 0.2)})
                if step == 30 and rank == 0:
                    run.event("checkpoint_uploaded", path="s3://bucket/30")
                    run.log_table("eval/outputs", ["prompt", "output", "score"], [["2 + 2", "4", 1], ["Capital of Peru", "Lima", 0.9]])
                if step == int(sys.argv[2]) and rank == 1:
                    with run:
                        raise MemoryError("out of memory")
    barrier = multiprocessing.Barrier(4)
    ranks = [multiprocessing.get_context("fork").Process(target=train, args=(rank, barrier)) for rank in range(4)]
    [rank.start() for rank in ranks]
    while ranks[1].is_alive() and not os.path.exists("stop") and os.getppid() > 1:
        time.sleep(0.1)
    [rank.terminate() for rank in ranks]
"""


def test_every_page_of_a_live_job(work, page, fleet):
    server = work.serve()
    work.python(LIVE_JOB, 0, 40, env=work.node(server))
    job = work.start(LIVE_JOB, 30, -1, env=work.node(server))
    try:
        page.goto(server.url)
        row = page.get_by_role("row", name="llama-7b")
        expect(row).to_contain_text("running")
        expect(row).to_contain_text("Rank 2 has been slow in forward")
        page.get_by_label("Add a column").select_option("config:seed")
        expect(row).to_contain_text("18446744073709551615")
        photograph(page, "runs")

        go(page, "llama-7b")
        expect(page.get_by_label("Verdict")).to_contain_text(
            "Rank 2 has been slow in forward since step 60"
        )
        chart = page.get_by_role("figure", name="loss", exact=True)
        chart.scroll_into_view_if_needed()
        shown = chart.locator(".value")
        expect(shown).not_to_have_text(shown.inner_text())
        heat = page.locator(".heat canvas")
        heat.click(position={"x": heat.bounding_box()["width"] - 50, "y": 72})
        expect(page.get_by_label("Chosen cell")).to_contain_text("Rank 2, step")
        expect(
            page.get_by_label("Phases").get_by_role("row", name="forward").locator(".bad")
        ).to_be_visible()
        expect(page.get_by_label("Hardware", exact=True)).to_contain_text("process_memory_bytes")
        photograph(page, "run")
        heat.press("ArrowUp")
        page.reload()
        expect(page.get_by_label("Chosen cell")).to_contain_text("Rank 1, step")

        for tab, text in [
            ("Metrics", "on rank"),
            ("Hardware", "MiB on rank"),
            ("Timeline", "s3://bucket/30"),
            ("Config", "18446744073709551615"),
            ("Tables", "Lima"),
            ("Errors", 'raise MemoryError("out of memory")'),
        ]:
            go(page, tab)
            expect(page.locator("main")).to_contain_text(text)
            photograph(page, tab.lower())
    finally:
        (work.folder / "stop").touch()
        work.wait(job)
    expect(page.get_by_role("heading", level=1)).to_contain_text("terminated")

    go(page, "Runs")
    for name in ("a", "c"):
        page.get_by_label(f"Compare {name}", exact=True).check()
    go(page, "Compare 2 runs")
    expect(page.get_by_role("row", name="facts/precision")).to_contain_text("fp32amp_bf16")
    expect(page.get_by_role("figure", name="loss", exact=True).locator(".swatch")).to_have_count(2)
    photograph(page, "compare")

    go(page, "Fleet")
    expect(page.get_by_label("Repeat-offender hosts", exact=True)).to_contain_text(f"{fleet}3 runs")
    expect(page.get_by_label("Commonest exceptions", exact=True)).to_contain_text(
        "MemoryError2 runs"
    )
    expect(page.get_by_label("Precision", exact=True)).to_contain_text("amp_bf162")
    photograph(page, "fleet")
    go(page, "SQL")
    go(page, "Loss curves")
    expect(page.get_by_label("Chart of the result").locator("canvas")).to_be_visible()
    page.get_by_label("Query").fill(
        "select step, rank || '' as rank, value from metrics where run = 'llama-7b' and key = 'loss' and step < 4"
    )
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", name="16 rows")).to_be_visible()
    photograph(page, "sql")


def test_trace_ar_opens_on_its_slow_rank(work, page, shared_data):
    work.cli("import", shared_data / "traces" / "trace-AR.csv", "--name", "AR")
    open_run(page, work.serve(), "AR")
    expect(page.get_by_label("Verdict")).to_contain_text("Rank 0 ")
    expect(page.get_by_role("button", name="By stage")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name=re.compile(r"^rank 0 \+")).click()
    expect(page.get_by_label("Phases").locator(".bad").first).to_be_visible()
    photograph(page, "trace-ar")
    for tab, text in [
        ("Metrics", "phase/step"),
        ("Hardware", "No hardware readings"),
        ("Timeline", "Attempt 1"),
        ("Config", "None recorded"),
        ("Tables", "No tables"),
        ("Logs", "No output was recorded"),
        ("Errors", "No exception or stack"),
    ]:
        go(page, tab)
        expect(page.locator("main")).to_contain_text(text)


def test_one_slow_rank_in_1024_stands_out(work, page):
    noise = random.Random(1)
    with open("timings.csv", "w") as file:
        file.write("step,rank,host,phase,seconds\n")
        for step in range(60):
            for rank in range(1024):
                own = noise.gauss(1, 0.01) * (2 if rank == 613 and step >= 20 else 1)
                file.write(
                    f"{step},{rank},node{rank // 8},forward,{own}\n{step},{rank},node{rank // 8},sync,{(2.1 if step >= 20 else 1.1) - own}\n"
                )
    work.cli("import", "timings.csv", "--name", "big")
    open_run(page, work.serve(), "big", group="host")
    expect(page.get_by_role("button", name=re.compile(r"^rank \d"))).to_have_text(
        [re.compile("rank 613")]
    )
    heat = page.locator(".heat canvas")
    work.until(lambda: heat.bounding_box()["height"] < 600)
    work.until(lambda: count_pixels(heat, RED) > 2000)
    photograph(page, "1024-ranks")
    expect(page.get_by_label("Who waits for whom")).to_contain_text("for its rank 613")
    page.get_by_role("button", name="Every rank").click()
    work.until(lambda: heat.bounding_box()["height"] > 4000)


def test_a_spike_and_a_nan_in_a_million_points_show_at_every_zoom(work, page):
    work.python(
        """
        for rank in range(64):
            with stepwatch.init("r", rank=rank, world_size=64) as run:
                for step in range(15_625):
                    run.log({"x": 9.0 if (rank, step) == (17, 7001) else float("nan") if (rank, step) == (40, 7003) else 1.0, "y": step}, step)
        """,
        env={"STEPWATCH_AGENT": "off"},
    )
    open_run(page, work.serve(), "r", tab="metrics")
    chart = page.get_by_role("figure", name="x", exact=True)
    expect(page.get_by_role("figure", name="y", exact=True).locator(".value")).to_have_text(
        "15,624"
    )
    photograph(page, "spike")
    first, last = 0, 15_624
    while last - first > 20:
        expect(chart).to_have_attribute("aria-busy", "false")
        page.mouse.move(0, 0)
        expect(chart).to_contain_text("max 9 on rank 17")
        expect(chart).to_contain_text("1 NaN, on rank 40 at step 7,003")
        assert count_pixels(chart.locator("canvas"), "b > 200 && r < 120 && y < 0.3") > 5
        assert count_pixels(chart.locator("canvas"), RED) > 5
        box = chart.locator(".u-over").bounding_box()
        middle = box["x"] + box["width"] * (7002 - first) / (last - first)
        page.mouse.move(middle - 40, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(middle + 40, box["y"] + 50, steps=4)
        before = page.url
        page.mouse.up()
        expect(page).not_to_have_url(before)
        first, last = (int(urllib.parse.parse_qs(page.url)[end][0]) for end in ("from", "to"))
    expect(chart).to_have_attribute("aria-busy", "false")
    page.mouse.move(box["x"] + box["width"] * (7001 - first) / (last - first), box["y"] + 50)
    expect(chart.locator(".readout")).to_contain_text("step 7,001min 1 on rank 0max 9 on rank 17")
    expect(page.get_by_role("figure", name="y", exact=True).locator(".value")).to_have_text("7,001")
    photograph(page, "spike-zoomed")
    page.mouse.move(0, 0)
    for _ in range(25):
        chart.locator(".plot").press("ArrowRight")
    expect(chart.locator(".readout")).to_contain_text(f"step {last:,}")
    chart.locator(".plot").press("0")
    for control in ("Log scale", "Time"):
        page.get_by_role("button", name=control, exact=True).click()
    page.get_by_label("Smoothing").fill("0.9")
    page.mouse.move(0, 0)
    page.reload()
    expect(chart).to_contain_text("max 9 on rank 17")
    assert "from" not in page.url


def test_extreme_values_are_drawn_on_both_scales(work, page):
    work.python(
        """
        run = stepwatch.init("r")
        for step, size in enumerate((1e-300, 1, 0.5)):
            run.log({"tiny": size * 1e-8, "huge": 1e308 * (-1) ** step, "close": 1000 + size / 2, "flat": 3, "negative": -size}, step)
        """
    )
    open_run(page, work.serve(), "r", tab="metrics")
    for scale in ("linear", "log"):
        for name in ("tiny", "huge", "close", "flat"):
            canvas = page.get_by_role("figure", name=name).locator("canvas")
            work.until(lambda canvas=canvas: count_pixels(canvas, "b > 200 && r < 120") > 10)
        expect(page.get_by_role("figure", name="close")).to_contain_text("max 1,000.5")
        photograph(page, f"extremes-{scale}")
        if scale == "linear":
            page.get_by_role("button", name="Log scale").click()
    expect(page.get_by_role("figure", name="negative")).to_contain_text(
        "leaves out values of 0 and below"
    )


def test_of_20000_keys_in_each_of_50_runs_only_visible_charts_are_fetched(work, page):
    work.python(
        """
        for index in range(50):
            with stepwatch.init(f"r{index}") as run:
                run.log({f"loss_at_{key}": 1.0 for key in range(20_000)})
        """,
        env={"STEPWATCH_AGENT": "off"},
    )
    server = work.serve()
    fetched = set()
    page.on("request", lambda request: "/chart?" in request.url and fetched.add(request.url))
    server.get("pulse", run="r49")
    page.goto(server.url)
    go(page, "r49")
    go(page, "Metrics")
    expect(page.locator(".note")).to_contain_text("There are 20,000 keys")
    expect(page.locator(".plot").first).to_be_visible()
    assert 0 < len(fetched) <= 15
    page.keyboard.press("/")
    page.keyboard.type("19999")
    expect(page.get_by_role("figure")).to_have_count(1)
    expect(page.locator(".value")).to_have_text("1")


def test_names_made_of_markup_stay_text(work, page):
    work.python(
        """
        text = sys.argv[1]
        with stepwatch.init(text, project=text, tags=[text], config={text: text}) as run:
            with run.step(0), run.phase(text):
                run.log({text: 1, "=1+1": float("inf")})
            run.event(text, **{text: text})
            run.log_table(text, [text], [[text]])
            raise ValueError(text)
        """,
        MARKUP,
        exit_code=1,
    )
    page.goto(work.serve().url)
    page.get_by_role("button", name=MARKUP, exact=True).click()
    go(page, MARKUP)
    for tab in ("Overview", "Metrics", "Timeline", "Config", "Tables", "Errors"):
        go(page, tab)
        expect(page.locator(".card", has_text=MARKUP).first).to_be_visible()
        expect(page.locator("img")).to_have_count(0)
    expect(page).to_have_title(f"{MARKUP} · stepwatch")
    go(page, "Fleet")
    expect(page.get_by_label("Goodput by project", exact=True)).to_contain_text(MARKUP)
    go(page, "SQL")
    page.get_by_label("Query").fill("select key, run, -1 as n from summaries where key = '=1+1'")
    page.get_by_role("button", name="Run", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path()) as file:
        assert list(csv.reader(file)) == [["key", "run", "n"], ["'=1+1", MARKUP, "-1"]]


@pytest.fixture
def proxy():
    """Serves a server under /team/watch/, and takes that off the path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
            try:
                upstream.request(
                    "GET", self.path.replace("/team/watch", "", 1), headers=dict(self.headers)
                )
                reply = upstream.getresponse()
            except ConnectionError:
                self.send_error(502)
                return
            self.send_response(reply.status if self.path.startswith("/team/watch/") else 404)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.read())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_signing_in_behind_a_proxy_and_the_empty_and_failed_states(work, page, proxy):
    server = work.serve(env={"STEPWATCH_TOKEN": "full", "STEPWATCH_READ_TOKEN": "look"})
    proxy.upstream_port = server.port
    address = f"http://127.0.0.1:{proxy.server_port}/team/watch"
    page.goto(f"{address}/")
    expect(page.get_by_label("Token")).to_be_focused()
    photograph(page, "sign-in")
    for token, answer in [
        ("wrong", "did not accept"),
        ("look\u00a0", f"export STEPWATCH_SERVER={address}"),
    ]:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
        assert ("wrong" in page.evaluate("JSON.stringify(localStorage)")) is False
    photograph(page, "empty")
    page.goto(f"{address}/#/run?project=default&run=later")
    expect(page.locator("main")).to_contain_text('There is no run "later"')
    work.python('stepwatch.init("later")')
    expect(page.get_by_role("heading", level=1)).to_contain_text("later")
    server.kill()
    expect(page.get_by_role("alert").filter(has_text="Trying again").first).to_be_visible()
    server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("button", name="Edit")).to_have_count(0)
    page.get_by_role("button", name="Dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_have_value("")


def test_the_report_of_64_ranks_is_one_small_file_that_needs_no_network(work, page):
    job = f"""
        run = stepwatch.init("r", attach=True, config={{{MARKUP!r}: {MARKUP!r}}})
        for step in range(2000):
            run.log({{f"{{n}}" + {MARKUP!r}: step % (n + 2) if step else float("nan") for n in range(99)}}, step)
    """
    rows = [
        f"{step},{rank},forward,{1 + 0.5 * (rank == 40 and step > 99) + 0.02 * ((step * rank) % 7)}"
        for step in range(300)
        for rank in range(64)
    ]
    (work.folder / "r.csv").write_text("\n".join(["step,rank,phase,seconds", *rows]))
    work.cli("import", "r.csv")
    work.python(job)
    work.cli("report", "r", "--out", "report.html")
    work.cli("report", "r", "--out", "served.html", "--server", work.serve().url)
    html = (work.folder / "report.html").read_text()
    assert html == (work.folder / "served.html").read_text()
    assert len(html.encode()) < 5_000_000
    page.context.set_offline(True)
    page.set_content(html)
    expect(page.get_by_role("heading", name="Rank 40 has been slow")).to_be_visible()
    expect(page.get_by_role("img", name="beyond its peers")).to_be_visible()
    expect(page.locator("figure polyline")).to_have_count(60)
    expect(page.locator("th", has_text=MARKUP)).to_be_visible()
