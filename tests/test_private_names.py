"""No module imports another's private names. Ruff sees that only between packages."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def private_imports(source):
    return [
        alias.name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name.startswith("_") and not alias.name.endswith("__")
    ]


def test_the_search_finds_one():
    assert private_imports("from a import b as _b, __version__\ndef f(): from c import _d") == [
        "_d"
    ]


@pytest.mark.parametrize("package", ["mask_torch", "validation", "experiments"])
def test_no_private_name_is_imported(package):
    found = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in (ROOT / package).rglob("*.py")
        for name in private_imports(path.read_text(encoding="utf-8"))
    ]
    assert found == []
