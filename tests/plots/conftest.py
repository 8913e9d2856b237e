"""Browsers for the map page. Starting one, or a tab, costs more than most tests, so they share."""

import os
import shutil

import pytest

from tests.plots.browser import LAPTOP, PHONE, Tab


def find_program(*names):
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="package")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def chromium(request, downloads):
    if (executable := find_program("chromium", "chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    # Otherwise every frame is drawn through an emulated graphics card. WebGL still works.
    browser = request.getfixturevalue("playwright").chromium.launch(
        executable_path=executable, args=["--disable-gpu"], downloads_path=downloads
    )
    yield browser
    browser.close()


@pytest.fixture(scope="package")
def laptop(chromium):
    return Tab(chromium, LAPTOP)


@pytest.fixture(scope="package")
def phone(chromium):
    return Tab(chromium, PHONE)


@pytest.fixture(scope="package")
def firefox(request, downloads):
    """A tab of the system's own Firefox, driven through WebDriver BiDi."""
    if (executable := find_program("firefox-esr", "firefox")) is None:
        pytest.skip("needs firefox on PATH")
    browser = request.getfixturevalue("playwright").firefox.launch(
        channel="moz-firefox",
        executable_path=executable,
        downloads_path=downloads,
        firefox_user_prefs={"browser.download.alwaysOpenPanel": False},  # it would take the keys
    )
    request.addfinalizer(browser.close)
    from playwright.sync_api import Error

    try:
        return Tab(browser, LAPTOP)
    except Error as error:
        if "unknown command" not in error.message:
            raise
        pytest.skip(f"this Playwright needs a later Firefox: {error.message}")


@pytest.fixture(scope="package")
def path(tmp_path_factory):
    """One file for all pages, since Chromium then compiles plotly.js only once."""
    return tmp_path_factory.mktemp("page") / "map.html"


@pytest.fixture
def show(request, path, downloads):
    """Open a page's HTML. Afterwards, it must have fetched nothing and raised no error.

    The parameter, if any, names the tab's fixture.
    """
    tab = request.getfixturevalue(getattr(request, "param", "laptop"))
    yield lambda html: tab.open(html, path, downloads)
    assert (tab.requests - {path.as_uri()}, tab.errors) == (set(), [])
