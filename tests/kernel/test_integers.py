"""NumPy 1 on Windows makes int32 by default, where products of lengths and offsets overflow."""

import ast
from pathlib import Path

import numpy as np
import pytest

import mask_torch.kernel
import validation
from mask_torch.kernel.backends.fused_cpu.schedule import tasks
from mask_torch.sequences.convert import as_ragged

# These take their integer type from the platform. The place of their dtype argument:
GUESSING = {"arange": 3, "array": 1, "full": 2}


def without_dtype(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and (name := ast.unparse(node.func)).startswith("np.")
        and len(node.args) <= GUESSING.get(name.removeprefix("np."), -1)
        and all(keyword.arg != "dtype" for keyword in node.keywords)
        and not (name == "np.full" and ast.unparse(node.args[-1]).endswith((".inf", ".nan")))
    ]


def test_the_search_finds_a_default_integer():
    source = "np.arange(n)\nnp.array(a, np.int64)\nnp.full(n, 1)\nnp.arange(n, dtype=np.int64)"
    assert without_dtype(source) == [1, 3]
    assert without_dtype("np.full(n, -np.inf)") == []


@pytest.mark.parametrize("package", [mask_torch.kernel, validation], ids=lambda p: p.__name__)
def test_no_array_takes_the_platforms_integer(package):
    paths = Path(package.__file__).parent.rglob("*.py")
    found = {path: without_dtype(path.read_text(encoding="utf-8")) for path in paths}
    assert [f"{path}:{line}" for path, lines in found.items() for line in lines] == []


@pytest.mark.parametrize("pairing", ["cross", "paired"])
def test_32_bit_lengths_are_planned_in_64_bits(pairing):
    steps = 70_000  # its square is past 2**32
    x = as_ragged(np.zeros((2, steps + 1), np.float32), np.full(2, steps, np.int32))
    assert x.lengths.dtype == x.starts.dtype == np.int64
    work = tasks(x.lengths, x.lengths, pairing, last=False, features=3)
    assert sum(task.cost for task in work) > 2 * steps**2
