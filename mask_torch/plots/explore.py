"""The map page of a fitted model, for a notebook or a file."""

import html
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from mask_torch.estimators.inspection import encoder_of, neighbors_under, pair_shares, work_of_pairs
from mask_torch.estimators.outliers import RNTKOutliers
from mask_torch.plots.inputs import Shown, as_data, columns_of
from mask_torch.plots.page.neighbors import N_NEIGHBORS, Neighbors, choose_pairs
from mask_torch.plots.page.render import render_page
from mask_torch.plots.plane import plane
from mask_torch.sequences.data import SequenceData, quote
from mask_torch.sequences.facts import as_texts, renamed
from mask_torch.storage.atomic import atomic_path

MAX_POINTS = 250_000


class MapPage:
    """What `explore` returns. A notebook shows it inline, and `save` writes it as one file.

    Attributes:
        html: the whole page, which needs no server and requests nothing.

    Examples:
        >>> MapPage("<p>a map</p>")
        <MapPage of 0.0 MB: show it in a notebook, or call .save("map.html")>
    """

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`, whole or not at all."""
        with atomic_path(path) as draft:
            draft.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's scripts and styles apart from the notebook's.
        source = html.escape(self.html, quote=False).replace('"', "&quot;")
        return (
            '<iframe title="Map of sequences" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 720px; border: 1px solid #ddd" '
            f'srcdoc="{source}"></iframe>'
        )

    def __repr__(self) -> str:
        size = f"{len(self.html) / 1e6:.1f} MB"
        return f'<MapPage of {size}: show it in a notebook, or call .save("map.html")>'


def explore(
    X: Any,
    model: Any = None,
    *,
    points: ArrayLike | None = None,
    labels: Collection[Any] | None = None,
    ids: Collection[Any] | None = None,
    columns: Mapping[str, Collection[Any]] | None = None,
    pairs: Iterable[tuple[Any, Any]] = (),
    title: str = "",
    lengths: Any = None,
) -> MapPage:
    """Make the page on which to explore a map of sequences. docs/maps.md describes it.

    The page holds the sequences, their ten nearest neighbours under the model's kernel, and for
    as many pairs as fit, each step's share of their kernel.

    Args:
        X: N sequences, in any form that the estimators take. What `read_sequences` returns also
            brings its ids, labels, channel names, times, groups and further columns.
        model: an estimator of this package, by default `RNTKTSNE(random_state=0)`. If it is not
            fitted, a copy is fitted on X.
        points: the map, (N, d), by default the model's transform of X. With `points`, from UMAP
            for one, the model gives only the kernel, and may be a classifier or a clustering.
        labels, ids: N values each, in place of those of X.
        columns: N values each to colour by, search and export, as a dict or a DataFrame.
        pairs: pairs of ids whose steps' shares the page must hold, besides those of neighbours.
        title: of the page.
        lengths: the true lengths, if X is padded.

    Examples:
        >>> from mask_torch import RNTKPCA, explore, make_ode_sequences
        >>> X, y = make_ode_sequences(random_state=0)
        >>> page = explore(X[::10], RNTKPCA(), labels=y[::10], title="Two systems")
        >>> "<h1>Two systems</h1>" in page.html
        True
    """
    if model is None:
        from mask_torch.estimators.tsne import RNTKTSNE

        model = RNTKTSNE(random_state=0)
    if not hasattr(model, "n_landmarks"):
        raise ValueError(
            f"model must be an estimator of mask_torch, such as RNTKTSNE(); got "
            f"{type(model).__name__}. For a map made by another method, pass points="
        )
    if points is None and (hasattr(model, "predict") or not hasattr(model, "transform")):
        raise ValueError(f"{type(model).__name__} makes no map: pass points=, or use RNTKTSNE")
    data = as_data(X, lengths, model)
    size = len(data.sequences)
    labels = data.labels if labels is None else labels
    given = {} if labels is None else {"label": labels}
    given |= renamed({} if columns is None else columns, given)
    given |= renamed(columns_of(data), given)
    points = None if points is None else np.atleast_1d(points)
    for name, values in [("ids", ids), ("points", points), *given.items()]:
        if values is not None and len(values) != size:
            raise ValueError(f"{quote(name)} has {len(values):,} values for {size:,} sequences")
    if ids is not None:
        data = replace(data, ids=as_texts(ids))
    wanted = _rows_of(pairs, data.ids)

    if not hasattr(model, "kernel_"):
        model = clone(model)
        if points is None:
            points = model.fit_transform(data)
        else:
            model.fit(data, labels)
    elif points is None:
        points = model.transform(data)
    points = np.asarray(points)
    plane(points)  # refuses a bad map before the work

    notices = []
    if size > MAX_POINTS:
        rows = _sample(size, wanted)
        data, points = data.take(rows), points[rows]
        given = {name: np.asarray(as_texts(v), dtype=object)[rows] for name, v in given.items()}
        wanted = np.searchsorted(rows, wanted)
        notices.append(
            f"The page holds a random {len(rows):,} of the {size:,} sequences, and their "
            "neighbours are the nearest among those."
        )
    shown = Shown(data, encoder_of(model))
    neighbors, scores, shares = None, None, {}
    if len(points) > 1:
        classes = as_texts(given["label"]) if "label" in given else None
        held = {(min(i, j), max(i, j)) for i, j in wanted.tolist()}
        work = partial(work_of_pairs, model)
        # Each of these reads the input again, and would repeat what making the map said of it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            scores = _outlier_scores(model, data, notices)
            neighbors = Neighbors(*neighbors_under(model, data, min(N_NEIGHBORS, len(points) - 1)))
            chosen = sorted(held.union(choose_pairs(neighbors, shown.lengths, classes, work)))
            shares = dict(zip(chosen, pair_shares(model, data, chosen), strict=True))
    return MapPage(
        render_page(
            points,
            ids=data.ids,
            steps=shown.steps,
            columns=given,
            neighbors=neighbors,
            outlier_scores=scores,
            shares=shown.shares(shares),
            title=title,
            notices=notices,
        )
    )


def _outlier_scores(model: Any, data: SequenceData, notices: list[str]) -> np.ndarray | None:
    """Not from the neighbours, whose distance hides glitches and how far out a sequence lies."""
    kernel, references = FrozenEstimator(model.kernel_), model.n_landmarks_ or "auto"
    try:
        return -RNTKOutliers(kernel=kernel, n_landmarks=references).fit(data).scores_
    except ValueError as error:
        notices.append(f"There are no outlier scores: {error}.")
        return None


def _rows_of(pairs: Iterable[tuple[Any, Any]], ids: list[str]) -> np.ndarray:
    """Pairs of ids as row numbers, (pairs, 2)."""
    row_of = {name: row for row, name in enumerate(ids)}
    rows = []
    for pair in pairs:
        if isinstance(pair, str) or not isinstance(pair, Collection) or len(pair) != 2:
            raise ValueError(f"pairs must be a list of pairs of ids; it holds {quote(pair)}")
        if unknown := [name for name in as_texts(pair) if name not in row_of]:
            raise ValueError(f"pairs names {quote(unknown[0])}, which is no sequence's id")
        rows.append([row_of[name] for name in as_texts(pair)])
    return np.array(rows, dtype=np.int64).reshape(-1, 2)


def _sample(size: int, wanted: np.ndarray) -> np.ndarray:
    """MAX_POINTS rows in order: the wanted ones, and the rest at random."""
    lots = np.random.default_rng(0).random(size)
    lots[wanted] = -1
    return np.sort(np.argsort(lots)[:MAX_POINTS])
