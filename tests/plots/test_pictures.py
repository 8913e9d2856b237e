import os
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from mask_torch.plots import pictures
from mask_torch.plots.pictures import save_picture
from mask_torch.plots.scatter import draw_map, shorten_apart

POINTS = np.random.default_rng(0).normal(size=(300, 3))


def drawn(points, labels, **options):
    ax = Figure().subplots()
    draw_map(ax, points, labels, **options)
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_classes_are_drawn_in_natural_order_with_their_own_points():
    ax = drawn(POINTS[:5], ["10", "2", "", "-1", "2"])
    assert legend(ax) == ["-1", "2", "10", "(no label)"]
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), POINTS[[1, 4], :2])
    assert ax.get_ylabel() == "dim2 (of 3)"


def test_one_dimension_without_labels():
    ax = drawn(POINTS[:3, :1], None)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), np.c_[POINTS[:3, 0], 1:4])
    assert ax.get_legend() is None


def test_hundreds_of_labels_lose_no_point():
    ax = drawn(POINTS, [f"class {i}" for i in range(300)])
    assert (len(legend(ax)), legend(ax)[-1]) == (61, "(240 more)")
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 300


def test_long_labels_keep_the_part_in_which_they_differ():
    labels = [f"the_experiment_of_2024_batch_{n}_measured_at_the_north_site" for n in (11, 21)]
    assert legend(drawn(POINTS[:2], labels)) == ["the_experiment_o…11…", "the_experiment_o…21…"]


@given(st.lists(st.lists(st.sampled_from(["a" * 9, "a", "b", "_"])).map("".join)))
def test_no_two_texts_are_shortened_to_the_same(texts):
    assert len(set(shorten_apart(texts, 8).values())) == len(set(texts))


def test_targets_get_a_colour_bar_but_clusters_never():
    ax = drawn(POINTS[:20], [f"{i},5" for i in range(20)])
    np.testing.assert_array_equal(ax.collections[0].get_array(), np.arange(20) + 0.5)
    assert len(ax.figure.axes) == 2
    assert len(legend(drawn(POINTS[:20], range(20), legend_title="cluster"))) == 20


def test_text_stays_text(tmp_path):
    texts = ["<script>", "$x^$", "=1+1", "_hidden"]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save_picture(tmp_path / "a.svg", POINTS[:4], {"label": texts}, "$y^$ & co")
    assert {*texts, "$y^$ & co"} <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "magic"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_formats(tmp_path, name, magic):
    save_picture(tmp_path / name, POINTS[:2], {"label": "uv", "cluster": [0, 1]})
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_bad_requests_leave_the_old_file(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    path = tmp_path / "a.png"
    path.write_text("old")
    with pytest.raises(ValueError, match="no folder"):
        save_picture(tmp_path / "absent" / "a.png", POINTS, {})
    with pytest.raises(ValueError, match="1 labels for 2 points"):
        save_picture(path, POINTS[:2], {"label": "u"})
    with pytest.raises(ValueError, match="finite"):
        save_picture(path, [[0, np.nan]], {})
    monkeypatch.setattr(pictures, "_figure", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_picture(path, POINTS[:2], {})
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["a.png"])
