"""What the HTML map shows of each kind of input, in headless browsers."""

import csv

import numpy as np
import pandas as pd
import pytest

from mask_torch.io.results import write_results
from mask_torch.plots.explore import MapPage
from mask_torch.plots.page.neighbors import Neighbors
from mask_torch.plots.page.render import render_page
from mask_torch.plots.page.steps import Steps
from tests.plots.browser import SQUARE, also_in_firefox, grid, on_a_phone

pytestmark = pytest.mark.slow

HOSTILE = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1>",
    "<b>$x^$</b> &amp; %{x}",
    '=1+1,"a"\n<!--',
]


def test_texts_that_look_like_markup_stay_text(show, tmp_path):
    values = [np.array([[i, 1e9], [np.nan, 1e9 + 0.5], [3, 1e9]])[: 3 - i % 2] for i in range(4)]
    labels = ["<script>", "$x^$", "@SUM(1)", "<b>&lt;</b>"]
    notes = ["-1.5", "-a", "\tb;=c", "é 雨"]
    html = render_page(
        SQUARE,
        ids=HOSTILE,
        steps=Steps(values, ["<i>x</i>%{y}", "$y$"]),
        columns={"label": labels, "cluster": [0, 0, 1, 1], "=<u>": notes, "id": "wxyz"},
        neighbors=Neighbors(
            np.tile([0.25, 0.5], (4, 1)), np.array([[1, 2], [0, 3], [3, 1], [2, 0]])
        ),
        title=HOSTILE[1],
    )
    page = show(html)
    assert page.title() == page.text_content("h1") == HOSTILE[1]
    assert sorted(page.legend()) == sorted(labels)
    for i in (0, 1, 2):
        assert page.hover(SQUARE[i]) == [HOSTILE[i], f"label: {labels[i]}", f"cluster: {i // 2}"]

    page.pick(SQUARE[2])
    assert page.chosen() == [HOSTILE[2], HOSTILE[3], HOSTILE[1]]
    assert page.table("chosen")[1:] == [
        ["1", f"{HOSTILE[3]} shares not computed", labels[3], "0.250", "near", "Compare"],
        ["2", f"{HOSTILE[1]} shares not computed", labels[1], "0.500", "far", "Compare"],
    ]
    assert page.texts("#map .shape-label-text") == ["1", "2"]
    assert page.traces("y")[2::3] == [[2, None, 3], [1e9, 1e9 + 0.5, 1e9]]
    assert page.texts("#curves .annotation-text") == ["<i>x</i>%{y}", "$y$"]
    assert page.hover_curve([1, 2]) == [HOSTILE[2], "step 1", "<i>x</i>%{y}: 2"]
    page.locator("#chosen .link").last.click()
    assert page.chosen()[0] == HOSTILE[1]
    page.find("</SCRIPT>")
    assert page.chosen() == HOSTILE[:3]
    page.select_option("#coloring", "=<u>")
    assert page.text_content("#legend-title") == "=<u>"

    page.click("#select-view")
    given = {"id": HOSTILE, "label": labels, "=<u>": notes, "id_input": "wxyz"}
    write_results(tmp_path / "expected.csv", given)
    with open(tmp_path / "expected.csv", encoding="utf-8", newline="") as stream:
        expected = list(csv.DictReader(stream))
    assert expected[3]["id"] == "'" + HOSTILE[3]
    assert [{name: row[name] for name in expected[0]} for row in page.save_csv()] == expected
    assert page.evaluate("window.ran") is None


def test_dates_units_and_a_comparison(show):
    days = [np.array([0, 1, 5, 6]), np.array([31, 32, 34]), np.arange(2), np.arange(2)]
    sales = [[1234567.89, 0.1, 19.99, -3], [5e5, 6e5, 7e5], [0, 1], [1, 0]]
    page = show(
        render_page(
            SQUARE,
            ids="abcd",
            steps=Steps(
                [np.c_[values] for values in sales],
                ["sales (EUR)"],
                [np.datetime64("2024-03-01") + offsets for offsets in days],
            ),
            neighbors=Neighbors(np.full((4, 1), 0.5), np.array([[1], [0], [3], [2]])),
            shares={(0, 1): (np.array([0.1, 0.1, 0.5, -0.1]), np.array([0.4, 0.1, 0.1]))},
        )
    )
    page.find("a")
    assert page.traces("y")[1] == sales[0]
    assert page.hover_curve(["2024-03-06 00:00", 19.99]) == [
        "a",
        "2024-03-06",
        "sales (EUR): 19.99",
    ]
    # The neighbour is drawn from the same start, and tells its own date.
    assert page.hover_curve(["2024-03-02 00:00", 6e5]) == ["b", "2024-04-02", "sales (EUR): 600000"]
    assert "Mar" in page.text_content("#curves .xtick")
    assert "UTC" not in page.text_content("#curves")  # these dates have no zone
    page.select_option("#align", "both ends")
    assert [x[:10] for x in page.traces("x")[0]] == ["2024-03-01", "2024-03-03", "2024-03-07"]

    page.click("#chosen >> text=Compare")
    of_b, of_a, band_a, band_b, *_ = page.traces("y")
    assert (of_a, of_b) == (
        pytest.approx([0.1, 0.1, 0.5, -0.1], abs=1e-4),
        pytest.approx([0.4, 0.1, 0.1], abs=1e-4),
    )
    assert (band_a, band_b) == ([None, None, 19.99, None], [5e5, None, None])
    assert "held for 1 pair" in page.text_content("#notices")

    page.click("#compare-any")
    page.pick(SQUARE[3])
    assert (page.chosen(), page.traces("y")) == (["a", "b", "d"], [sales[3], sales[0]])
    assert "not computed" in page.text_content("#remark")
    assert [row[1] for row in page.table("chosen")[1:]] == ["b", "d shares not computed"]


@also_in_firefox
def test_selecting_and_colouring(show):
    columns = {
        "label": np.where(np.arange(49) < 14, "left", "right"),
        "group": np.arange(49),
        "weight": 10 ** np.linspace(0, 4, 49),
        "born": np.datetime64("2001-01-01") + np.arange(49) * 10,
    }
    page = show(grid(7, columns=columns))
    assert page.text_content("#trust").startswith("Trust 100%")
    page.drag("Box", [(-0.2, -0.2), (2.5, 2.5)], 9)
    assert [row[:3] for row in page.table("mix")] == [
        ["label left", "6", "67%"],
        ["label right", "3", "33%"],
    ]
    assert page.text_content("#typical") == "Typical: s8"
    assert page.chosen()[0] == "s8"
    page.drag("Box", [(0.97, 0.97), (2.5, 2.5)], 4)  # from a point, whose label must not stay
    assert page.is_hidden("#tip")
    page.drag("Box", [(-0.2, -0.2), (2.5, 2.5)], 9)
    page.tab.keyboard.down("Shift")
    page.drag("Lasso", [(5.5, 5.5), (6.2, 5.5), (6.2, 6.2), (5.5, 6.2)], 10)
    page.tab.keyboard.up("Shift")

    page.click("[data-title='Zoom in']")
    zoomed = page.layout("xaxis.range")
    assert np.ptp(zoomed) < 4
    page.select_option("#coloring", "weight")
    assert (page.color_bar(), page.layout("xaxis.range")) == (
        ["1", "10", "100", "1000", "10000"],
        zoomed,
    )
    rows = page.save_csv()
    assert [row["id"] for row in rows] == [f"s{i}" for i in (0, 1, 2, 7, 8, 9, 14, 15, 16, 48)]
    assert list(rows[0])[:5] == ["id", "label", "dim1", "dim2", "group"]
    assert [rows[5][name] for name in ("dim1", "dim2", "born")] == ["1", "2", "2001-04-01"]
    page.click("#mix >> text=label right")
    assert page.text_content("#selected") == "4 selected"

    page.select_option("#coloring", "born")
    assert page.color_bar()[::4] == ["2001-01-01", "2002-04-26"]
    page.select_option("#coloring", "group")
    assert len(page.legend()) == 49
    page.click("#trust button")
    assert page.color_bar() == ["0", "1"]
    page.find("weight>=100", "Shift+Enter")
    assert page.text_content("#selected") == "25 selected"

    page.select_option("#coloring", "label")
    page.click("[data-title='Show everything']")
    page.click("#classes >> text=right")
    page.drag("Box", [(-0.2, -0.2), (2.5, 2.5)], 6)  # hidden points are not caught
    page.click("#clear")
    assert page.is_hidden("#selection")
    assert page.evaluate("document.getElementById('map').data.every((t) => !t.selectedpoints)")


def test_the_keyboard_alone(show):
    page = show(grid(7))
    keys = page.tab.keyboard

    page.tab_to("#map")
    for key, name in [("Up", "s24"), ("Up", "s25"), ("Left", "s18"), ("Down", "s17")]:
        keys.press(f"Arrow{key}")
        assert page.chosen()[0] == name
    keys.press("+")
    assert page.layout("xaxis.range") == pytest.approx([2 - 1.65, 2 + 1.65])
    for key, numbers in [("-", 0), ("+", 5)]:  # the neighbours' numbers go when they would crowd
        keys.type(4 * key)
        page.wait_for_function(
            "(count) => document.querySelectorAll('.shape-label-text').length === count",
            arg=numbers,
        )
    page.tab_to("#chosen [aria-pressed]")
    keys.press("Enter")
    assert len(page.traces("y")) == 2
    assert page.evaluate("document.activeElement.ariaPressed") == "true"  # the focus stays
    keys.press("Escape")
    assert len(page.traces("y")) == 6
    page.press("#select-view", "Enter")
    assert len(page.save_csv(press="Enter")) == 9
    keys.press("Escape")
    keys.press("Escape")
    assert page.is_visible("#hint")
    assert page.layout("shapes") == []


@on_a_phone
def test_a_phone(show):
    ids = [f"{i}-{HOSTILE[1]}{'long' * 30}" for i in range(49)]
    page = show(grid(7, ids=ids, columns={"label": ids}, title="a" * 90))
    page.tab.touchscreen.tap(*page.pixel((3, 3)))
    page.wait_for_selector("#curves .scatterlayer .trace", state="attached")
    assert page.text_content("#name") == ids[24]
    assert page.locator("#map .nsewdrag").bounding_box()["width"] > 280
    assert page.locator("#chosen .link").first.bounding_box()["width"] > 200
    page.tap("#tools >> text=Lasso")
    page.swipe([(-0.2, -0.2), (1.5, -0.2), (1.5, 1.5), (-0.2, 1.5)])
    page.wait_for_selector("#selected >> text='4 selected'")
    assert [row["id"] for row in page.save_csv()] == [ids[i] for i in (0, 1, 7, 8)]
    for end in ("0", "document.body.scrollHeight"):
        page.evaluate(f"scrollTo(0, {end})")
        assert all(map(page.in_sight, ["#selected", "#export"]))
    assert page.evaluate("window.ran") is None
    page.tap("#ranking summary")
    page.wait_for_selector("#ranks button")
    page.fill("#query", "long")
    sides = page.evaluate(
        """[...document.querySelectorAll("button, select, input, table, #curves svg")]
            .map((node) => node.getBoundingClientRect().right)"""
    )
    assert max(sides) <= page.evaluate("document.documentElement.scrollWidth") == 360


def test_tokens_in_a_notebook(show):
    words = [["the", "<b>", "cat"], ["a", "cat"], ["dog"], ["dogs"]]
    html = render_page(
        SQUARE,
        ids=HOSTILE,
        steps=Steps(tokens=words),
        neighbors=Neighbors(np.full((4, 1), 0.5), np.array([[1], [0], [3], [2]])),
        shares={(0, 1): (np.array([0, -0.2, 0.8]), np.array([0.1, 0.5]))},
    )
    page = show(f'<meta charset="utf-8"><p id="name">a cell</p>{MapPage(html)._repr_html_()}')
    assert page.hover(SQUARE[0]) == [HOSTILE[0], "the <b> cat"]
    page.find("<b> CAT", "Shift+Enter")
    assert page.texts("#tokens p") == ["the <b> cat", "a cat"]
    spans = page.locator("#tokens span").all()
    assert spans[2].get_attribute("title") == "step 3, share 0.8"
    assert [span.evaluate("(node) => node.style.backgroundColor") for span in spans[:3]] == [
        "rgba(110, 160, 235, 0)",
        "rgba(110, 160, 235, 0.21)",
        "rgba(245, 176, 0, 0.85)",
    ]
    assert [row["id"] for row in page.save_csv()] == HOSTILE[:1]
    assert page.tab.text_content("#name") == "a cell"
    page.find("dogs")  # unshaded words must not pass for words with nothing in common
    assert page.texts("#tokens h3") == [HOSTILE[3], f"{HOSTILE[2]} shares not computed"]


def test_times_in_utc_say_so(show):
    hours = np.datetime64("2024-03-01T09") + np.arange(3)
    steps = Steps([np.c_[[0.0, 1, 0]]] * 4, ["x"], [hours] * 4, utc=True)
    starts = {"start": pd.to_datetime([hours[0]] * 4, utc=True)}
    page = show(render_page(SQUARE, ids="abcd", steps=steps, columns=starts))
    page.find("a")
    assert page.facts()["start"] == "2024-03-01 09:00:00 UTC"
    assert page.text_content("#curves .xtitle") == "time in UTC"
    assert page.hover_curve(["2024-03-01 10:00", 1])[1] == "2024-03-01 10:00 UTC"


def test_every_axis_of_a_curve_has_two_ticks(show):
    lows, spans = np.meshgrid([-0.83, 0.03, 1.05, 47.1], [0.73, 0.8, 0.91, 1.9, 3.8, 7.4])
    values = np.array([lows.ravel(), (lows + spans).ravel()])
    page = show(render_page(SQUARE[:1], ids="a", steps=Steps([values], range(24))))
    page.find("a")
    counts = page.evaluate(
        """[...document.querySelectorAll("#curves :is(.xaxislayer-above, .yaxislayer-above)")]
            .map((axis) => axis.querySelectorAll("text").length)"""
    )
    assert (len(counts), min(counts)) == (48, 2)


def test_audio_frames_against_seconds(show):
    frames = [np.arange(15.0).reshape(5, 3), np.ones((1, 3))]
    seconds = [0.0125 + 0.01 * np.arange(len(x)) for x in frames]
    steps = Steps(frames, ["100 Hz", "1000 Hz", "3000 Hz"], seconds, "seconds", frames=True)
    neighbors = Neighbors(np.ones((2, 1)), np.array([[1], [0]]))
    page = show(render_page(SQUARE[:2], ids="ab", steps=steps, neighbors=neighbors))
    page.find("a")
    assert page.traces("z") == [x.T.tolist() for x in frames]
    assert page.hover_curve([0.0325, 1]) == ["a", "0.0325 s", "1000 Hz", "7 dB"]
    assert {text[-3:] for text in page.texts("#curves .cbaxis text")} == {" dB"}
    assert page.text_content("#curves .x2title") == "seconds"


def test_one_dimension_and_a_long_sequence_with_no_neighbours(show):
    long = np.zeros((50_001, 30))
    long[12_345], long[-1] = 7, 0.1
    steps = Steps([long + 1e6] * 12, [f"c{j}" for j in range(30)])
    labels = [""] + [f"{i}.5" for i in range(11)]
    page = show(render_page(np.arange(12.0), ids=range(12), steps=steps, columns={"label": labels}))
    assert page.color_bar()
    page.find("absent")
    assert page.text_content("#found") == "none"
    page.find("0")
    assert page.facts() == {"length": "50,001 steps"}
    x, y = page.evaluate("['x', 'y'].map((key) => document.getElementById('curves').data[0][key])")
    assert (len(page.traces("mode")), len(y), max(y), y[-1]) == (24, 4000, 1e6 + 7, 1e6 + 0.1)
    assert abs(x[np.argmax(y)] - 12_346) <= 25
    assert page.texts("#notices li") == [
        "The page draws 24 of 30 channels, from the first.",
        "Sequences of more than 4,000 steps (12 of them) are drawn through the extremes of 2,000 "
        "stretches.",
    ]


def test_a_hundred_thousand_points(show):
    spike = np.zeros((100, 1), np.float32)
    spike[37] = 5
    html = grid(317, steps=Steps([spike] * 317**2, ["level"]))
    assert len(html) < 63e6 + 200 * 317**2  # the limit in docs/maps.md
    page = show(html)
    assert "more than 58 steps (100,489 of them)" in page.text_content("#notices")
    assert page.evaluate("document.getElementById('map').data[0].type") == "scattergl"
    page.evaluate(
        """() => {
            window.redraws = 0;
            document.getElementById("map").on("plotly_afterplot", () => window.redraws++);
        }"""
    )
    page.find("s50000")
    assert sorted(page.traces("y")[-1]) == [0] * 57 + [5]
    assert (page.chosen()[0], len(page.chosen())) == ("s50000", 6)
    assert page.hover((158, 158))[1] == "label: right"
    assert page.evaluate("window.redraws") == 0  # picking a point does not draw the others again
    page.drag("Box", [(-5, -5), (322, 322)], 317**2)
    assert page.search("label=right") == f"{315 * 317:,} found"
    assert page.download("#export").count(b"\n") == 1 + 317**2


def test_without_webgl_fewer_points_are_drawn_and_all_are_found(show):
    no_webgl = "<script>HTMLCanvasElement.prototype.getContext = () => null</script>"
    page = show(grid(101).replace("<body>", f"<body>{no_webgl}", 1))
    assert "one point in 2 is drawn" in page.text_content("#notices")
    assert page.count_drawn() == 5101
    page.find("s10199")
    assert page.chosen()[0] == "s10199"
