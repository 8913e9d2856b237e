"""What a person does with the map page, and what they see there."""

import csv
import io

import numpy as np
import pytest
from scipy.spatial import KDTree

from mask_torch.plots.page.neighbors import Neighbors
from mask_torch.plots.page.render import render_page
from mask_torch.plots.page.steps import Steps

LAPTOP = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
also_in_firefox = pytest.mark.parametrize("show", ["laptop", "firefox"], indirect=True)
on_a_phone = pytest.mark.parametrize("show", ["phone"], indirect=True)
SQUARE = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])


def grid(side, **options):
    """A square of points s0, s1, ..., column by column. The kernel's neighbours are the map's."""
    size = side * side
    points = np.c_[np.divmod(np.arange(size), side)].astype(float)
    distances, indices = KDTree(points).query(points, range(2, 12))
    settings = {
        "ids": [f"s{i}" for i in range(size)],
        "steps": Steps(list(np.arange(size)[:, None, None] + np.zeros((3, 1))), ["level"]),
        "columns": {"label": np.where(points[:, 0] < 2, "left", "right")},
        "neighbors": Neighbors(distances, indices),
    }
    return render_page(points, **settings | options)


class Tab:
    """A tab that opens one page after another, and notes the last one's requests and errors."""

    def __init__(self, browser, device):
        self.size, self.requests, self.errors = device["viewport"], set(), []
        # West of Greenwich, a date read as UTC and shown in local time falls on the day before.
        self.tab = tab = browser.new_page(offline=True, timezone_id="America/Los_Angeles", **device)
        tab.set_default_timeout(120_000)  # a busy machine must not fail a test
        tab.on("request", lambda request: self.note(request.url))
        tab.on("pageerror", lambda error: self.errors.append(error))
        tab.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def note(self, url):
        if not url.startswith(("data:", "blob:")):
            self.requests.add(url)

    def open(self, html, path, downloads):
        path.write_text(html, encoding="utf-8")
        self.requests, self.errors = set(), []
        self.tab.set_viewport_size(self.size)
        self.tab.goto(path.as_uri())
        return Page(self.tab, downloads)


class Page:
    """`frame` holds the map: the tab itself, or the frame of a notebook's cell."""

    def __init__(self, tab, downloads):
        self.tab, self.frame, self.downloads = tab, tab.frames[-1], downloads
        self.frame.wait_for_selector("body[data-ready]")

    def __getattr__(self, name):
        return getattr(self.frame, name)

    def texts(self, selector):
        return self.locator(selector).all_text_contents()

    def pixel(self, point, plot="map", number=""):
        """Where the data's (x, y) lies on the screen."""
        box = self.locator(f"#{plot} .draglayer .x{number}y{number} .nsewdrag").bounding_box()
        x, y = self.evaluate(
            """([plot, n, x, y]) => {
                const layout = document.getElementById(plot).layout;
                const number = (at) => (typeof at === "string" ? Date.parse(`${at}Z`) : at);
                const part = (value, range) => {
                    const [at, low, high] = [value, ...range].map(number);
                    return (at - low) / (high - low);
                };
                return [part(x, layout[`xaxis${n}`].range), part(y, layout[`yaxis${n}`].range)];
            }""",
            [plot, number, *point],
        )
        return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]

    def hover(self, point):
        """Move the mouse onto a point of the map, and return the lines of its label."""
        self.tab.mouse.move(1, 1)
        self.wait_for_selector("#tip", state="hidden")
        self.tab.mouse.move(*self.pixel(point))
        self.wait_for_selector("#tip")
        return self.texts("#tip div")

    def hover_curve(self, point, number=""):
        self.tab.mouse.move(1, 1)
        self.wait_for_selector("#curves .hovertext", state="detached")
        self.tab.mouse.move(*self.pixel(point, "curves", number))
        self.wait_for_selector("#curves .hovertext")
        return self.texts("#curves .hovertext .line")

    def pick(self, point):
        self.hover(point)
        self.tab.mouse.down()
        self.tab.mouse.up()
        self.wait_for_selector("#tip", state="hidden")

    def drag(self, tool, corners, count):
        """Drag through points of the map, and wait until `count` are selected."""
        self.click(f"#tools >> text={tool}")
        self.wait_for_selector(f"#tools [aria-pressed=true] >> text={tool}")
        first, *rest = map(self.pixel, corners)
        self.tab.mouse.move(*first)
        self.tab.mouse.down()
        for corner in rest:
            self.tab.mouse.move(*corner)
        self.tab.mouse.up()
        self.wait_for_selector(f"#selected >> text='{count:,} selected'")

    def swipe(self, corners):
        """Draw a finger through points of the map."""
        self.locator("#map").scroll_into_view_if_needed()
        session = self.tab.context.new_cdp_session(self.tab)
        first, *rest = ([{"x": x, "y": y}] for x, y in map(self.pixel, corners))
        for kind, touches in [("Start", first), *(("Move", at) for at in rest), ("End", [])]:
            event = {"type": f"touch{kind}", "touchPoints": touches}
            session.send("Input.dispatchTouchEvent", event)

    def find(self, text, key="Enter"):
        self.fill("#query", text)
        self.press("#query", key)

    def search(self, text):
        """The count beside the search box, or the message about what was not understood."""
        return self.evaluate(
            """(text) => {
                const [query, count, message] = ["query", "found", "unclear"].map((id) =>
                    document.getElementById(id));
                query.value = text;
                query.dispatchEvent(new Event("input"));
                return message.textContent || count.textContent;
            }""",
            text,
        )

    def has_focus(self, selector):
        return self.evaluate("(selector) => document.activeElement.matches(selector)", selector)

    def tab_to(self, selector):
        for _ in range(30):
            self.tab.keyboard.press("Tab")
            if self.has_focus(selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def in_sight(self, selector):
        """Whether the middle of an element is in the window, with nothing over it."""
        return self.locator(selector).evaluate(
            """(node) => {
                const { x, y, width, height } = node.getBoundingClientRect();
                return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
            }"""
        )

    def count_drawn(self):
        return self.locator("#map .scatterlayer .point").count()

    def download(self, selector, press=None):
        """The bytes that a control saves. Playwright reports no download of Firefox's."""
        self.click(selector) if press is None else self.press(selector, press)
        for _ in range(2400):
            files = list(self.downloads.iterdir())
            unfinished = {file.suffix for file in files} & {".crdownload", ".part"}
            if files and not unfinished and (saved := files[0].read_bytes()):
                files[0].unlink()
                return saved
            self.tab.wait_for_timeout(50)
        pytest.fail(f"{selector} saves no file")

    def save_csv(self, press=None):
        text = self.download("#export", press).decode("utf-8")
        return list(csv.DictReader(io.StringIO(text, newline="")))

    def chosen(self):
        return self.texts("#name, #chosen .link")

    def table(self, name):
        rows = self.locator(f"#{name} tr").all()
        return [row.locator("td, th").all_text_contents() for row in rows]

    def facts(self):
        return dict(zip(self.texts("#facts dt"), self.texts("#facts dd"), strict=True))

    def traces(self, key):
        return self.evaluate(
            "(key) => document.getElementById('curves').data.map((t) => t[key])", key
        )

    def layout(self, path):
        return self.evaluate(f"document.getElementById('map').layout.{path}")

    def legend(self):
        return self.texts("#classes button")

    def color_bar(self):
        return self.texts("#map .colorbar .cbaxis text")
