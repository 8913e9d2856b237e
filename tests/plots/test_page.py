"""The HTML map, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest

from mask_torch.plots.maps import save_map

HOSTILE = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1>",
    "<b>$x^$</b> &amp; %{x}",
    "=1+1 <!--",
]
SQUARE = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])


@pytest.fixture(scope="module")
def page():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 760})
        page.set_default_timeout(180_000)  # a busy machine must not fail a test
        yield page
        browser.close()


@pytest.fixture
def show(page, tmp_path):
    """Open a map. Afterwards, it must have fetched nothing and raised no error."""
    path, requests, errors = tmp_path / "map.html", [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_map(points, **options):
        save_map(path, points, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_map
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (requests, errors) == ([path.as_uri()], [])


def hover(page, point):
    """Move the mouse onto a point, and return the lines of the label that appears."""
    x, y = page.evaluate(
        """([x, y]) => {
            const map = document.getElementById("map");
            const box = map.querySelector(".nsewdrag").getBoundingClientRect();
            const share = (value, [low, high]) => (value - low) / (high - low);
            return [box.left + box.width * share(x, map.layout.xaxis.range),
                    box.bottom - box.height * share(y, map.layout.yaxis.range)];
        }""",
        list(point),
    )
    page.mouse.move(1, 1)
    page.wait_for_selector("#map .hovertext", state="detached")
    page.mouse.move(x, y)
    page.wait_for_selector("#map .hovertext")
    return page.locator("#map .hovertext .line").all_text_contents()


def click(page):
    page.mouse.down()
    page.mouse.up()
    page.wait_for_selector("#curves .scatterlayer .trace", state="attached")


def find(page, text):
    page.fill("#query", text)
    page.press("#query", "Enter")


def chosen(page):
    return page.locator("#chosen button").all_text_contents()


def curves(page):
    return page.evaluate("document.getElementById('curves').data.map((trace) => trace.y)")


def x_range(page):
    return page.evaluate("document.getElementById('map').layout.xaxis.range")


def legend(page):
    return page.locator("#map .legendtext").all_text_contents()


def test_exploring_a_map_whose_texts_look_like_markup(show):
    sequences = [np.array([[i, 1e9], [np.nan, 1e9 + 0.5], [3, 1e9]])[: 3 - i % 2] for i in range(4)]
    labels = ["<script>", "$x^$", "=1+1", "<b>&lt;</b>"]
    page = show(
        SQUARE,
        ids=HOSTILE,
        labels=labels,
        clusters=[0, 0, 1, 1],
        sequences=sequences,
        channels=["<i>x</i>", "$y$"],
        neighbors=np.array([[0, 1], [0, 3], [3, 1], [2, 0]]),
        title=HOSTILE[1],
    )
    assert page.title() == page.text_content("h1") == HOSTILE[1]
    assert sorted(legend(page)) == sorted(labels)
    for i in (0, 1, 2):
        assert hover(page, SQUARE[i]) == [HOSTILE[i], f"label: {labels[i]}", f"cluster: {i // 2}"]

    click(page)
    assert chosen(page) == [HOSTILE[2], HOSTILE[3], HOSTILE[1]]
    *_, first_channel, _, _, second_channel = curves(page)
    assert first_channel == [pytest.approx(2), None, pytest.approx(3)]
    assert second_channel == pytest.approx([1e9, 1e9 + 0.5, 1e9], abs=1e-5)
    assert page.text_content("#curves .ytitle") == "<i>x</i>"
    page.locator("#chosen button").last.click()
    assert chosen(page)[0] == HOSTILE[1]
    find(page, "</SCRIPT>")
    assert chosen(page) == HOSTILE[:2]  # not its own neighbour

    page.select_option("#coloring", "cluster")
    assert legend(page) == ["0", "1"]
    assert page.evaluate("window.ran") is None


def test_ten_thousand_points(show):
    points = np.c_[np.divmod(np.arange(10_000), 100)].astype(float)
    ids = [f"s{i}" for i in range(10_000)]
    page = show(
        points,
        ids=ids,
        labels=[f"class {i % 200}" for i in range(10_000)],
        clusters=np.arange(10_000) // 2500,
        sequences=[np.full((20, 1), float(i)) for i in range(10_000)],
        neighbors=(np.arange(10_000)[:, None] + [1, 2]) % 10_000,
    )
    assert hover(page, points[5050])[0] == "s5050"
    click(page)
    assert chosen(page) == ids[5050:5053]
    assert curves(page)[-1] == pytest.approx([5050] * 20)

    whole = np.ptp(x_range(page))
    page.click("[data-title='Zoom in']")
    zoomed = x_range(page)
    assert np.ptp(zoomed) < 0.6 * whole
    page.select_option("#coloring", "cluster")
    assert (legend(page), x_range(page)) == (["0", "1", "2", "3"], zoomed)
    find(page, "s9999")
    assert chosen(page) == ["s9999", "s0", "s1"]
    assert x_range(page)[0] < 99 < x_range(page)[1]


def test_targets_one_dimension_and_a_long_sequence(show):
    long = np.zeros((50_001, 30))
    long[12_345] = 7
    page = show(
        np.arange(12.0),
        ids=range(12),
        labels=[""] + [f"{i}.5" for i in range(11)],
        sequences=[long] + [np.ones((1, 30))] * 11,
    )
    assert page.locator("#map .colorbar").count() == 1
    assert page.is_hidden("#coloring")
    find(page, "0")
    assert len(curves(page)) == 24
    assert len(curves(page)[0]) <= 2000
    assert max(curves(page)[0]) == pytest.approx(7)
    assert "first 24 of 30 channels" in page.text_content("#remark")


def test_a_bare_map(show):
    page = show(SQUARE[:1], ids=["only"])
    find(page, "absent")
    assert page.text_content("#found") == "none"
    find(page, "only")
    assert (chosen(page), legend(page)) == (["only"], [])
