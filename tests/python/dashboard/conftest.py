import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium"), "chromium is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a dialog, or a request that leaves this host."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, ignore_https_errors=True)
    page = context.new_page()
    problems = []
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on(
        "console",
        lambda message: "Content Security" in message.text and problems.append(message.text),
    )
    page.on("request", lambda request: "127.0.0.1" in request.url or problems.append(request.url))
    yield page
    context.close()
    assert problems == []
