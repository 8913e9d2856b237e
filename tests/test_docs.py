"""The Python in the README and the recipes runs as printed, and the docs' links lead somewhere."""

import re
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, names)
    return names


def recipe_scores():
    import numba

    from mask_torch import SequenceKernel

    SequenceKernel().fit_transform([[0.0, 1.0], [2.0]])  # compiled while that is still allowed
    numba.config.DISABLE_JIT = True  # UMAP takes minutes to compile, and seconds to interpret
    return {name: v for name, v in run("docs/recipes.md").items() if isinstance(v, float)}


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("aeon") and find_spec("umap")), reason="needs the extra [test]")
def test_the_recipes_find_the_speakers():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        found = fresh.submit(recipe_scores).result()
    assert min(found["svc_accuracy"], found["linear_accuracy"], found["novelty_auc"]) > 0.95
    assert found["p_value"] == 0.001
    assert found["active_accuracy"] > 0.85
    assert min(found["spectral_ari"], found["hdbscan_ari"]) > 0.6
    assert min(found["mds_silhouette"], found["umap_silhouette"]) > 0.15


def test_the_map_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("docs/maps.md")["page"].html == Path("map.html").read_text(encoding="utf-8")


def test_the_encoders_page():
    assert "".join(letter for letter, _ in run("docs/encoders.md")["by_letter"]) == "TATGGGAT"


def test_the_segments_page():
    assert run("docs/segments.md")["points"].tolist() == pytest.approx([500, 1000], abs=15)


def test_the_time_page():
    names = run("docs/time.md")
    assert names["accuracy"] >= 0.85
    assert names["facts"]["age"][names["age"][120:] > 70].min() > 0


@pytest.mark.slow
def test_the_readme():
    found = run("README.md")
    assert found["points"].shape == (200, 2)
    assert found["accuracy"] > 0.9
    assert found["x"].grad.abs().sum() > 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_steps_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("docs/steps.md")
    assert names["accuracy"] > 0.9
    streamed = [*names["first"], *names["second"]]
    assert streamed == names["model"].predict([names["x"][400:]])[0].tolist()
