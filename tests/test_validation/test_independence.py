import ast
import subprocess
import sys
from pathlib import Path

import validation

TREES = [ast.parse(path.read_text()) for path in Path(validation.__file__).parent.rglob("*.py")]
NODES = [node for tree in TREES for node in ast.walk(tree)]


def test_no_module_imports_the_kernel():
    modules = {node.module for node in NODES if isinstance(node, ast.ImportFrom)}
    modules |= {a.name for node in NODES if isinstance(node, ast.Import) for a in node.names}
    packages = {module.split(".")[0] for module in modules}
    assert "torch" in packages
    assert not packages & {"mask_torch", "experiments", "importlib"}


def test_no_module_holds_the_gaussian_expectations():
    """The formulas for ReLU and for erf both need pi and an inverse trigonometric function."""
    names = {node.attr for node in NODES if isinstance(node, ast.Attribute)}
    names |= {a.name for node in NODES if isinstance(node, ast.ImportFrom) for a in node.names}
    assert "erf" in names
    assert not names & {"pi", "acos", "arccos", "asin", "arcsin", "atan", "arctan", "atan2"}


def test_importing_it_loads_neither_the_kernel_nor_matplotlib():
    code = "import sys, validation; print({'mask_torch', 'matplotlib'} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
