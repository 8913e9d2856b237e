import os
import shutil

import pytest

from tests.plots.browser import LAPTOP, Page


@pytest.fixture(scope="module")
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@pytest.fixture
def show(chromium, tmp_path):
    """Open a page's HTML. Afterwards, it must have fetched nothing and raised no error."""
    path, requests, errors, tabs = tmp_path / "map.html", [], [], []

    def open_page(html, device=LAPTOP, before=""):
        path.write_text(html, encoding="utf-8")
        # West of Greenwich, a date read as UTC and shown in local time falls on the day before.
        tab = chromium.new_page(offline=True, timezone_id="America/Los_Angeles", **device)
        tabs.append(tab)
        tab.set_default_timeout(120_000)  # a busy machine must not fail a test
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.add_init_script(before)
        tab.goto(path.as_uri())
        return Page(tab)

    yield open_page
    for tab in tabs:
        tab.close()
    assert (set(requests), errors) == ({path.as_uri()}, [])
