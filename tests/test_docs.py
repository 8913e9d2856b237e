"""The Python in the README and the recipes runs as printed, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, names)
    return names


def test_the_recipes_find_the_speakers():
    pytest.importorskip("aeon")
    pytest.importorskip("umap")
    found = run("docs/recipes.md")
    assert min(found["svc_accuracy"], found["linear_accuracy"], found["novelty_auc"]) > 0.95
    assert min(found["spectral_ari"], found["hdbscan_ari"]) > 0.6
    assert min(found["mds_silhouette"], found["umap_silhouette"]) > 0.15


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
