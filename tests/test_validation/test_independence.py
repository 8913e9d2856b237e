import ast
from pathlib import Path

import validation


def nodes(pattern):
    paths = Path(validation.__file__).parent.glob(pattern)
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def imports(pattern):
    modules = {node.module for node in nodes(pattern) if isinstance(node, ast.ImportFrom)}
    return modules | {a.name for n in nodes(pattern) if isinstance(n, ast.Import) for a in n.names}


def test_no_module_imports_the_kernel():
    packages = {module.split(".")[0] for module in imports("**/*.py")}
    assert "torch" in packages
    assert not packages & {"mask_torch", "experiments", "importlib"}


def test_the_networks_and_the_plain_computation_share_nothing():
    assert not any(module.startswith("validation.plain") for module in imports("*.py"))
    assert "numpy" in imports("plain/*.py") and "torch" not in imports("plain/*.py")


def test_the_networks_do_not_hold_the_gaussian_expectations():
    """The formulas for ReLU and for erf both need pi and an inverse trigonometric function."""
    every = nodes("*.py")
    names = {node.attr for node in every if isinstance(node, ast.Attribute)}
    names |= {a.name for node in every if isinstance(node, ast.ImportFrom) for a in node.names}
    assert "erf" in names
    assert not names & {"pi", "acos", "arccos", "asin", "arcsin", "atan", "arctan", "atan2"}
