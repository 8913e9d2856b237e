"""Sphinx's settings, for `make docs`."""

import re
from pathlib import Path
from typing import Any

from mask_torch import __version__

project = "mask-torch"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 4
default_role = "literal"  # `this` is code in a docstring, as it is in Markdown
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"

KERNEL_METHODS = ("from_sequences", "forward", "diag", "paired", "distance", "features", "families")


def skip_foreign(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave what torch and scikit-learn define to their own manuals."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    if home.startswith("mask_torch.views") and name not in KERNEL_METHODS:
        return True  # it serves the estimators
    return None if home.startswith(("mask_torch", "validation")) else True


def add_contents(app: Any, page: str, source: list[str]) -> None:
    """The README's table of the manual is the navigation, so a page that it omits is an error."""
    if page == "index":
        readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
        rows = re.findall(r"^\| \[(.+?)\]\(docs/(\S+)\.\w+\) \|", readme, re.MULTILINE)
        entries = "".join(f"{title} <{name}>\n" for title, name in rows)
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{entries}```\n"


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_foreign)
