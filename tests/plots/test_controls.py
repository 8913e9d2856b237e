"""The map page's search, legend, selection tools and ranking, in headless browsers."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy import ndimage

from mask_torch.plots.colors import PALETTE
from mask_torch.plots.page.steps import Steps
from tests.plots.browser import Page, also_in_firefox, grid

pytestmark = pytest.mark.slow

ROWS = np.arange(49)
COUNTS = {
    # Names and classes match in any letter case.
    **{"label=LEFT": 14, "LABEL != left": 35, "Left": 14, "S4": 10, "ID=S4": 1, "label='left'": 14},
    **{"Outlier_Score>1.4": 4, "outlier score=1.33": 1, "weight (KG) ≥ 100": 25, "age=": 1},
    # Numbers may have their unit.
    **{"length>100 steps": 0, "length<=3 Steps": 3, "length<1,000": 49, "length==7": 1},
    **{"trust<80%": 0, "trust=100%": 49, "weight (kg)<1,5 kg": 3, "weight (kg)>1e3": 12},
    **{"rate>40%": 8, "rate>40": 8, "rain (%)>40%": 8, "group<10": 10, "group=7.0": 1},
    **{"age>30": 23, "age=Unknown": 1, "price>$2": 16},
    # A date stands for its whole period.
    **{"start=2024-02": 2, "start<2024-02": 4, "start<=2024-02": 6, "start>2024-02": 43},
    **{"start=2024": 37, "start!=2024": 12, "start=2024/1/11": 1, "day=2024-03": 24},
    **{"month<2024": 9, "month=2024-01": 40},
    # A time is compared as it is written, unless the search gives a zone.
    **{"seen=2024-03-01": 24, "seen<2024-03-01T00:00Z": 2, "seen=2024-03-01 02:00+02:00": 1},
}
MESSAGES = {
    "length>3 kg": "“kg” was not understood as a unit of “length”. Give it in steps",
    "length>50%": "“%” was not understood as a unit",
    "length>long": "“long” was not understood as a number",
    "length>": "A value must follow >",
    "weight (kg)>1,500": "may mark decimals or thousands",
    "start>02/03/2024": "was not understood as a date",
    "start=2024-02-30": "was not understood as a date",
    "label>left": "holds no numbers or dates",
    "label=middle": "No sequence has the label “middle”",
    "lenght>3": "No column is named “lenght”",
}


@also_in_firefox
def test_a_search_finds_the_right_rows_or_says_what_it_did_not_understand(show):
    columns = {
        "label": np.where(ROWS < 14, "left", "right"),
        "group": ROWS,
        "weight (kg)": 10 ** np.linspace(0, 4, 49),
        "rate": [f"{i}%" for i in ROWS],
        "rain (%)": ROWS,
        "price": [f"${1 + i % 3}" for i in ROWS],
        "age": ["", "unknown", "9", *(["25", "100"] * 23)],
        "start": np.datetime64("2024-01-01") + 10 * ROWS,
        "day": np.datetime64("2024-02-29") + ROWS % 2,
        "month": np.where(ROWS < 9, "2023-12", "2024-01"),
        "seen": pd.date_range("2024-03-01T00:00+02:00", periods=49, freq="h"),
    }
    steps = Steps([np.zeros((i + 1, 1)) for i in ROWS], ["x"])
    page = show(grid(7, columns=columns, steps=steps, outlier_scores=1 + ROWS / 111))
    expected = {text: f"{count} found" if count else "none" for text, count in COUNTS.items()}
    assert {text: page.search(text) for text in COUNTS} == expected
    for text, message in MESSAGES.items():
        assert message in page.search(text)
    page.find("length>3 kg", "Shift+Enter")
    assert (page.is_visible("#unclear"), page.is_visible("#selected")) == (True, False)


@also_in_firefox
def test_classes_hidden_by_key_or_mouse_stay_hidden(show):
    page = show(grid(7, columns={"label": np.repeat(list("abc"), [7, 14, 28])}))
    keys = page.tab.keyboard
    page.tab_to("#classes button")
    for key, drawn in [("Enter", 42), ("End", 42), ("Space", 14), ("Shift+Enter", 28)]:
        keys.press(key)
        assert page.count_drawn() == drawn, key
    assert page.texts("#classes [aria-pressed=true]") == ["c"]
    keys.press("Tab")  # the whole legend is one stop
    assert page.has_focus("#show-all")
    keys.press("Enter")
    assert (page.count_drawn(), page.has_focus("#map")) == (49, True)
    for name in "ac":
        page.click(f"#classes >> text={name}")
    assert page.count_drawn() == 14

    page.select_option("#coloring", "trust")
    assert page.count_drawn() == 14
    assert page.text_content("#hidden-count") == "35 points hidden by label."
    page.select_option("#coloring", "label")
    page.tab.set_viewport_size({"width": 600, "height": 760})
    page.wait_for_function("document.getElementById('map').layout.width < 600")
    assert (page.count_drawn(), page.texts("#classes [aria-pressed=true]")) == (14, ["b"])


def test_after_back_the_controls_show_what_the_map_uses(show):
    page = show(grid(7))
    page.find("s8")
    menus = {"#coloring": "trust", "#count": "1", "#align": "ends"}
    for menu, value in menus.items():
        page.select_option(menu, value)
    page.tab.goto("about:blank")
    page.tab.go_back()
    page = Page(page.tab, page.downloads)
    assert [page.input_value(name) for name in [*menus, "#query"]] == ["label", "5", "start", ""]
    assert page.legend() == ["left", "right"]


def test_the_selection_tools(show):
    page = show(grid(7, steps=Steps([np.zeros((2, 6))] * 49, list("uvwxyz"))))
    whole = page.layout("xaxis.range")
    page.drag("Box", [(0.5, 2.94), (3.5, 3.05)], 3)  # thin boxes catch only what they hold
    page.drag("Box", [(2.97, 0.5), (3.03, 2.5)], 2)
    page.evaluate("document.querySelector('aside').scrollTop = 1e6")
    assert all(map(page.in_sight, ["#selected", "#export"]))
    page.drag("Lasso", [(-0.2, -0.2), (1.5, -0.2), (1.5, 1.5), (-0.2, 1.5)], 4)
    assert page.in_sight("#mix")

    for tool in ("Lasso", "Box", "Move"):
        page.click(f"#tools >> text={tool}")
        page.press("#map", "+")
        assert page.layout("xaxis.range") != whole
        page.tab.wait_for_timeout(400)  # or the last click would count towards the next two
        page.tab.mouse.dblclick(*page.pixel((0.5, 0.5)))
        page.wait_for_function(
            "(low) => document.getElementById('map').layout.xaxis.range[0] === low", arg=whole[0]
        )
        marked = page.evaluate("document.getElementById('map').data[0].selectedpoints")
        assert (page.text_content("#selected"), marked) == ("4 selected", [0, 1, 7, 8]), tool

    # The keyboard goes to the map from any control that disappears.
    for control, key in [("#mix button", "Enter"), ("#clear", "Enter"), ("#count", "Escape")]:
        page.press(control, key)
        assert page.has_focus("#map"), control


def test_long_names_stay_apart_and_a_picture_has_the_whole_legend(show):
    labels = [f"the_experiment_of_2024_batch_{i}_measured_at_the_north_site" for i in ROWS]
    ids = [f"{'folder/' * 6}{i}{'/folder' * 6}" for i in ROWS]
    channels = [f"{'sensor ' * 5}{side}{' sensor' * 5}" for side in ("left", "right")]
    steps = Steps([np.eye(2)] * 49, channels)
    page = show(grid(7, ids=ids, columns={"label": labels}, steps=steps))
    assert page.legend() == [f"the_experime…{i}…" for i in ROWS]
    page.find(ids[24])
    _, names, classes, *_ = zip(*page.table("chosen")[1:], strict=True)
    assert (len(set(names)), len(set(classes))) == (5, 5)
    assert len(set(page.texts("#curves .annotation-text"))) == 2

    picture = page.download("[data-title='Save the view as a picture']")
    legend = imread(io.BytesIO(picture))[:, 2 * page.layout("width") :, :3]
    assert legend[:, -10:].min() == legend[-10:].min() == 1  # nothing runs off an edge
    solid = [(np.abs(legend - to_rgb(color)) < 0.004).all(axis=2) for color in PALETTE]
    marks = [ndimage.label(ndimage.binary_erosion(own, iterations=3))[1] for own in solid]
    assert marks == [5] * 9 + [4]


def test_ranking_leads_to_the_strangest(show):
    rows = np.arange(64)
    columns = {"label": np.where(rows < 16, "left", "right"), "age": [*rows[:-1], np.nan]}
    page = show(grid(8, columns=columns, outlier_scores=1 + (rows * 5 % 64) / 100))
    page.press("#ranking summary", "Enter")
    page.wait_for_selector("#ranks button")
    assert page.texts("#ranks button:first-child > span") == ["1", "s51", "right", "1.63"]
    page.tab_to("#ranks button")
    page.tab.keyboard.press("ArrowDown")
    page.tab.keyboard.press("Enter")
    assert page.texts("#name") == page.texts("#ranks [aria-current=true] .id") == ["s38"]

    page.select_option("#rank-by", "age")
    page.press("#rank-more", "Enter")
    assert page.texts("#ranks .id") == [f"s{i}" for i in range(62, -1, -1)]
    assert page.texts("#ranks :focus .id") == ["s12"]
    assert page.text_content("#rank-count") == "63 of 64; 1 without a value"
    page.select_option("#rank-order", "lowest first")
    page.dblclick("#classes >> text=right")  # shows it alone
    assert page.texts("#ranks .id")[:2] == ["s16", "s17"]
    page.find("age>60", "Shift+Enter")
    assert page.texts("#ranks .id") == ["s61", "s62"]
