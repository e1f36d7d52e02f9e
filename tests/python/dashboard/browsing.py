"""What the dashboard's tests share. With SCREENSHOTS set to a folder, `photograph` saves pages there."""

import json
import os
import re
import urllib.parse
from pathlib import Path

from playwright.sync_api import expect

AXE = Path(__file__).resolve().parents[3] / "web/node_modules/axe-core/axe.min.js"
NO_AGENT = {"STEPWATCH_AGENT": "off"}
# For a job's script: the process gets a host name of its own.
MOVE_TO = """
    def move_to(host):
        import socket
        os.unshare(os.CLONE_NEWUTS | (os.CLONE_NEWUSER if os.geteuid() else 0))
        socket.sethostname(host)
"""


def serious_violations(page):
    page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (one["id"], one["nodes"][0]["html"], one["nodes"][0]["failureSummary"])
        for one in found
        if one["impact"] in ("serious", "critical")
    ]


def photograph(page, name):
    """Also checks the page in both themes with axe-core, and that it fits a phone."""
    expect(page.locator(".loading:not(.chart *), .problem[role=alert], img")).to_have_count(0)
    for theme, width in (("dark", 400), ("light", 1400)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 900})
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(500)
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
        assert serious_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def open_page(page, server, name, **parameters):
    page.goto(f"{server.url}/#/{name}?{urllib.parse.urlencode(parameters, doseq=True)}")


def open_compare(page, server, runs, **parameters):
    picks = [
        json.dumps(run if isinstance(run, tuple) else ("default", run), separators=(",", ":"))
        for run in runs
    ]
    open_page(page, server, "compare", pick=picks, **parameters)


def figure(page, name):
    return page.get_by_role("figure", name=name, exact=True)


def point_at(chart, fraction):
    expect(chart).to_have_attribute("aria-busy", "false")
    area = chart.locator(".u-over")
    area.hover(position={"x": area.bounding_box()["width"] * fraction, "y": 50})


def run_names(page):
    return page.locator("td.name a")


def numbers_in(locator):
    return [float(re.sub(",", "", text)) for text in locator.all_inner_texts()]


def open_run(page, server, run, project="default", **parameters):
    page.goto(
        f"{server.url}/#/run?{urllib.parse.urlencode({'project': project, 'run': run, **parameters})}"
    )


def go(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def count_pixels(canvas, condition):
    return canvas.evaluate(
        f"""canvas => {{
            const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
            let count = 0;
            for (let at = 0; at < data.length; at += 4) {{
                const [r, g, b, a] = data.subarray(at, at + 4), y = at / 4 / canvas.width / canvas.height;
                count += a > 30 && ({condition});
            }}
            return count;
        }}"""
    )


RED = "r > 170 && g < 80 && b < 90"
