"""What a person does with the map page, and what they see there."""

import csv

LAPTOP = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


class Page:
    """`frame` holds the map: the tab itself, or the frame of a notebook's cell."""

    def __init__(self, tab):
        self.tab, self.frame = tab, tab.frames[-1]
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

    def save_csv(self, press=None):
        with self.tab.expect_download() as download:
            self.click("#export") if press is None else self.press("#export", press)
        with open(download.value.path(), encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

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
        return self.texts("#map .legendtext")

    def color_bar(self):
        return self.texts("#map .colorbar .cbaxis text")
