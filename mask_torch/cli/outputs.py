"""What the commands write: checked before the work, and written after it."""

from __future__ import annotations

import argparse
import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

_MAP_SUFFIXES = (".png", ".svg", ".pdf", ".html")
_METHODS = {"RNTKTSNE": "t-SNE", "RNTKPCA": "PCA", "RNTKIsomap": "Isomap"}

logger = logging.getLogger("mask_torch")


def check_outputs(args: argparse.Namespace) -> None:
    """Refuse paths that cannot be written, or that would replace an input or each other."""
    from mask_torch.storage.atomic import check_writable

    options = vars(args)
    inputs = [*options.get("files", []), *(options.get("query") or []), options.get("model")]
    inputs += [*(options.get("reference") or []), options.get("labels")]
    taken = {os.path.realpath(path): "an input" for path in inputs if path}
    for name in ("output", "plot", "save"):
        if (path := options.get(name)) is None:
            continue
        check_writable(path)
        real = os.path.realpath(path)
        if real in taken and (os.path.isfile(real) or not os.path.exists(real)):
            raise ValueError(f"cannot write --{name} to {path}: that file is also {taken[real]}")
        taken[real] = f"--{name}"
    if (plot := options.get("plot")) is not None and Path(plot).suffix.lower() not in _MAP_SUFFIXES:
        endings = ", ".join(_MAP_SUFFIXES)
        raise ValueError(f"cannot draw {plot}: its name must end in one of {endings}")


def add_plot_option(parser: argparse.ArgumentParser) -> None:
    text = "draw the map: .png, .svg, .pdf, or .html to explore"
    parser.add_argument("--plot", metavar="MAP", help=text)


def numbered(name: str, matrix: np.ndarray) -> dict[str, Collection[Any]]:
    return {f"{name}{number}": column for number, column in enumerate(matrix.T, start=1)}


def asks_for_facts(args: argparse.Namespace) -> bool:
    """A command line without such options gives the same columns for every file, for scripts."""
    return any((args.group, args.metadata, args.labels, args.name_pattern, args.cut))


def write_table(
    path: str | None,
    data: SequenceData,
    columns: dict[str, Collection[Any]],
    all_facts: bool = False,
) -> None:
    """A row for each sequence: its id and label, the results, and then where it comes from.

    `all_facts` adds that, and whatever else is known of it.
    """
    from mask_torch.io.results import write_results
    from mask_torch.sequences.facts import as_texts, extents, facts, renamed

    labels = {} if data.labels is None else {"label": data.labels}
    table: dict[str, Collection[Any]] = {"id": data.ids, **labels, **columns}
    origin = {} if data.groups is None or not all_facts else {"group": data.groups, **extents(data)}
    known = renamed(origin | (facts(data) if all_facts else {}), table)
    table |= {name: as_texts(values) for name, values in known.items()}
    write_results(path, table)


def write_model(path: str | None, model: Any) -> None:
    if path is not None:
        from mask_torch.storage.models import save  # which imports every estimator

        save(model, path)
        logger.info("Saved the model as %s", path)


def write_map(
    args: argparse.Namespace,
    data: SequenceData,
    points: np.ndarray,
    model: Any,
    clusters: np.ndarray | None = None,
) -> None:
    """`model` gave `points`. A page's neighbours are the nearest under its kernel."""
    names = [Path(name).name for name in args.files]
    source = ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
    title = f"{_METHODS.get(type(model).__name__, 'Map')} of {source}"
    columns = {} if clusters is None else {"cluster": clusters}
    if Path(args.plot).suffix.lower() == ".html":
        from mask_torch.plots.explore import explore

        explore(data, model, points=points, columns=columns, title=title).save(args.plot)
    else:
        from mask_torch.plots.pictures import save_picture

        labels = {} if data.labels is None else {"label": data.labels}
        save_picture(args.plot, points, labels | columns, title)
    logger.info("Drew the map in %s", args.plot)
