"""The runs list, Fleet and the SQL page."""

import csv
import re
import signal
import subprocess
import urllib.parse

import pytest
from browsing import NO_AGENT, go, open_page, photograph, run_names
from playwright.sync_api import expect

SWEEP = """
    for name, lr, batch in [("text", "3e-4", 32), ("small", 0.001, 64), ("large", 0.1, 32), ("lr=7", None, 8)]:
        config = {"batch_size": batch, "optimizer": {"name": "sgd" if name == "large" else "adam"}, **({"lr": lr} if lr else {})}
        try:
            with stepwatch.init(name, config=config, tags=[f"{name} tag"]) as run:
                for value in (1.012, 0.312 + float(lr or 1) * 10):
                    run.log({key: value for key in ("mse", "rmse", "mae", "wer", "nll", "val/loss", "accuracy")} | {"loss_scale": 65536})
                run.log({f"grad_norm/{n}": 1 for n in range(320)})
                assert name != "small"
        except AssertionError:
            pass
"""


@pytest.fixture
def sweep(work):
    work.python(SWEEP, env=NO_AGENT)
    return work.serve()


def test_searches_match_or_name_the_term_that_was_not_understood(work, sweep):
    for search, names in {
        "lr<0.01": "text small",
        "lr < 0.01 and batch_size=32": "text",
        "LR<0.01, batch_size != 32": "small",
        "val/loss<0.5": "text small",
        "best:mse<=0.315": "text",
        "optimizer.name=Adam lr>0": "text small",
        "status=failed or batch_size=8": "small lr=7",
        "tag='large tag'": "large",
        "lr=7": "lr=7",
        "lr>5": "",
    }.items():
        reply = sweep.get("runs", q=search, order="asc")
        assert (" ".join(run["name"] for run in reply["runs"]), reply["not_understood"]) == (
            names,
            [],
        ), search
    for search, cause in {
        "lrr<1": "no run has",
        "lr<fast": "needs a number",
        "lr=>1": "compare with",
    }.items():
        [sentence] = sweep.get("runs", q=search)["not_understood"]
        assert search in sentence
        assert cause in sentence
    by_rate = sweep.get("runs", sort="config:lr", order="asc")["runs"]
    assert [run["name"] for run in by_rate] == ["text", "small", "large", "lr=7"]
    assert work.rows("select number, text from config where run = 'text' and key = 'lr'") == [
        (3e-4, "3e-4")
    ]
    reply = sweep.get(
        "runs",
        q="text",
        columns='["best:mse", "best:rmse", "best:mae", "best:wer", "best:nll", "best:accuracy"]',
    )
    assert reply["runs"][0]["values"] == [0.315] * 5 + [1.012]
    assert reply["best"] == ["min"] * 5 + ["max"]


def test_columns_are_added_turned_sorted_and_removed(page, sweep):
    page.goto(sweep.url)
    expect(page.get_by_role("columnheader", name="best val/loss")).to_contain_text("lowest")
    page.get_by_label("Add a column").select_option("best:accuracy")
    page.get_by_role("button", name="best accuracy", exact=True).click()
    expect(run_names(page).first).to_have_text("lr=7")
    page.get_by_role("button", name="Remove last val/loss").click()
    expect(page.get_by_role("columnheader", name="best accuracy")).to_have_attribute(
        "aria-sort", "descending"
    )
    page.get_by_role("button", name="highest").click()
    expect(run_names(page).first).to_have_text("text")
    page.get_by_label("Find a key for a column").fill("norm 319")
    page.get_by_label("Add a column").select_option("last:grad_norm/319")
    expect(page.get_by_role("columnheader", name="last grad_norm/319")).to_be_visible()
    photograph(page, "columns")
    page.get_by_label("Search").press_sequentially("lrr<0.01", delay=150)
    expect(page.get_by_role("alert")).to_contain_text("'lrr<0.01' was not understood")
    open_page(page, sweep, "runs", column=[f"last:grad_norm/{n}" for n in range(21)])
    expect(run_names(page)).to_have_count(4)
    expect(page.get_by_label("Add a column")).to_be_disabled()


def test_paging_goes_to_the_top_and_never_past_the_end(work, page):
    work.python("for n in range(110): stepwatch.init(f'r{n}').finish()", env=NO_AGENT)
    open_page(page, work.serve(), "runs", offset=500)
    expect(page.locator("main")).to_contain_text("101 to 110 of 110")
    page.get_by_role("button", name="Previous").click()
    expect(run_names(page)).to_have_count(50)
    page.get_by_role("button", name="Previous").click()
    expect(page.locator("main")).to_contain_text("1 to 50 of 110")
    expect(run_names(page).first).to_be_in_viewport()


def test_two_slow_hosts_are_each_charged_their_share(work, page):
    rows = ["step,rank,host,phase,seconds"]
    for step in range(300):
        own = [
            1
            + (rank == 1 and 20 <= step < 50) * 0.5
            + (rank == 6 and step >= 100)
            + step * rank % 5 / 500
            for rank in range(8)
        ]
        for rank, seconds in enumerate(own):
            rows += [
                f"{step},{rank},node {rank},forward,{seconds}",
                f"{step},{rank},node {rank},sync,{max(own) + 0.01 - seconds}",
            ]
    (work.folder / "two.csv").write_text("\n".join(rows))
    work.cli("import", "two.csv")
    work.python("stepwatch.init('elsewhere')")
    open_page(page, work.serve(), "fleet")
    hosts = page.get_by_label("Repeat-offender hosts", exact=True).locator(".bars > div")
    expect(hosts).to_have_text(
        [re.compile(r"node 61 run, 3 min (19|20|21) s"), re.compile(r"node 11 run, 1[456] s")]
    )
    go(page, "node 1")
    expect(run_names(page)).to_have_text(["two"])


def test_a_frozen_server_is_reported_on_every_page(page, sweep):
    open_page(page, sweep, "fleet")
    expect(page.locator("main")).to_contain_text("finished")
    sweep.process.send_signal(signal.SIGSTOP)
    for name in ("Fleet", "Runs", "SQL"):
        go(page, name)
        expect(page.get_by_role("alert")).to_contain_text("has not answered since")
    sweep.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_abandoned_query_stops_and_a_typed_one_is_not_lost(work, page):
    server = work.serve("--sql-seconds", 3000)
    endless = (
        "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
    )
    open_page(page, server, "sql")
    page.get_by_label("Query").fill(endless)
    for _ in range(3):
        with page.expect_request(re.compile("/sql")):
            page.get_by_role("button", name="Run", exact=True).click()
        page.wait_for_timeout(200)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("main")).to_contain_text("was cancelled")
    typed = "select null as only union all select 1 union all select 'a long text'"
    page.get_by_label("Query").fill(typed)
    go(page, "runs")
    expect(page.get_by_role("heading", name="0 rows")).to_be_visible()
    page.get_by_role("button", name="Back to what I typed").click()
    page.get_by_label("Query").press("Control+Enter")
    expect(page.get_by_role("cell", name="a long text")).to_have_css("white-space", "pre-wrap")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path()) as file:
        assert list(csv.reader(file)) == [["only"], [""], ["1"], ["a long text"]]


def test_errors_do_not_give_the_servers_paths(work, sweep):
    status, reply = sweep.request("GET", "run", run="nope")
    assert status == 404
    assert str(work.folder) not in reply["error"]


def test_a_run_is_edited_and_its_report_saved_behind_tls_and_a_prefix(work, page):
    work.python("stepwatch.init('old', tags=['a', 'b']).log({'loss': 1})")
    work.until(lambda: not work.agents())
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    server = work.serve(
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
        "--prefix",
        "/team/watch",
        env={"STEPWATCH_TOKEN": "full"},
    )
    page.goto(server.url)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("full\n")
    go(page, "old")
    page.get_by_role("button", name="Edit").click()
    for label, text in {
        "Name": "new one",
        "Tags": "b, c",
        "Group": "sweep",
        "Note": "the best so far",
    }.items():
        page.get_by_label(label).fill(text)
    photograph(page, "edit")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("new one")
    assert urllib.parse.urlparse(page.url).path == "/team/watch/"
    assert work.rows("select name, tags, group_name, note from runs") == [
        ("new one", '["b","c"]', "sweep", "the best so far")
    ]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download report").click()
    assert download.value.suggested_filename == "new one.html"
    assert "the best so far" in download.value.path().read_text()
