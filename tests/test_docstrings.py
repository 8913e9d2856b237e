"""The examples in docstrings run as printed, and the API reference has every public name."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import mask_torch

ROOT = Path(__file__).parents[1]
PUBLIC = ["mask_torch", "mask_torch.gpytorch", "validation"]
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("mask_torch", "validation")
    for path in (ROOT / package).rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


def load(name):
    if name == "mask_torch.gpytorch":
        pytest.importorskip("gpytorch")
    return import_module(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples(name, tmp_path, monkeypatch):
    """An example sees the reference's imports and its module's own definitions, and no others."""
    module = load(name)
    names = {"np": np, "torch": torch} | {n: getattr(mask_torch, n) for n in mask_torch.__all__}
    names |= {n: v for n, v in vars(module).items() if getattr(v, "__module__", None) == name}
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.testmod(module, globs=names, optionflags=flags).failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_lists_every_public_name(name):
    page = (ROOT / "docs" / "reference.rst").read_text(encoding="utf-8")
    listed = re.findall(rf"^ +~?{re.escape(name)}\.(\w+)$", page, re.MULTILINE)
    assert sorted(listed) == sorted(load(name).__all__)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_class_has_an_example(name):
    things = [getattr(load(name), each) for each in load(name).__all__]
    assert [t for t in things if isinstance(t, type) and ">>> " not in t.__doc__] == []
