"""Matrices of a mixture, in pieces that bound the memory and move the progress bar.

The columns are *references*: sequences, or for a `FeatureMixture` rows of features, or None, which
stands for the features themselves.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike

from mask_torch.compute.workers import identity, workers_for
from mask_torch.resources import limit_threads, require_memory
from mask_torch.sequences.ragged import Ragged
from mask_torch.threads import product
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import CHUNK_VALUES, Mixture, PairMixture, centred

_PIECE_CELLS = 2e9  # about a second on two cores
_PIECE_ENTRIES = 2**20
_PIECE_FEATURES = 2**23
_LEAST_ROWS = 32
_GPU_PIECES = 32  # a piece on a GPU is this many times larger
TOO_LARGE = "Give an estimator n_landmarks (--landmarks), or use write_gram (mask-torch gram)."

References = Ragged | np.ndarray | None


class Tile(NamedTuple):
    """A block on or below the diagonal of a symmetric matrix."""

    rows: slice
    columns: slice


def matrix(
    mixture: Mixture, x: Ragged, y: Ragged | np.ndarray | None = None, *, distance: bool = False
) -> np.ndarray:
    """The kernel or Eq. 12's distance: (N, M) between x and y, or (N, N) within x."""
    result = _empty(len(x), len(x if y is None else y), mixture.dtype)
    if y is not None:
        for rows, block in strips(mixture, x, y, distance=distance):
            result[rows] = block
        return result
    if not isinstance(mixture, PairMixture) or mixture.centre is None:
        return _fill(result, mixture, x, distance)
    if (anchors := mixture.centre.places_in(x)) is None:
        return _fill(result, mixture, x, distance)
    # The anchors' columns are among these, so centring afterwards saves computing them twice.
    roots = torch.from_numpy(_fill(result, replace(mixture, centre=None), x, distance=True))
    radius = mixture.centre.radius(roots[:, anchors].double().square())
    height = max(1, _PIECE_ENTRIES // len(x))
    for strip, own in zip(roots.split(height), radius.split(height), strict=True):
        gap = centred(strip.double().square(), own[:, None], radius)
        strip.copy_(gap.sqrt_() if distance else 1 - gap)
    return result


def of_features(mixture: FeatureMixture, features: np.ndarray, distance: bool) -> np.ndarray:
    """The symmetric `matrix` of sequences whose features are at hand."""
    result = _empty(len(features), len(features), mixture.dtype)
    bands = [slice(top, top + 1024) for top in range(0, len(features), 1024)]
    for rows, columns in tiles_of(bands):
        block = _tile(mixture, features[rows], features[columns], rows == columns, distance)
        result[rows, columns], result[columns, rows] = block, block.T
    return result


def tiles(mixture: Mixture, x: Ragged) -> list[Tile]:
    """Tiles of about equal cells. They depend on the lengths and the kind of device alone."""
    cells = _room(mixture) * _PIECE_CELLS
    share = math.sqrt(cells / mixture.pair_cells(x.lengths, x.lengths))
    share = min(share, cells / (mixture.own_cells(x.lengths) or 1))
    steps = max(share * len(x.values), _LEAST_ROWS * x.lengths.mean())
    return tiles_of(x.chunks(int(steps), math.isqrt(_room(mixture) * _PIECE_ENTRIES)))


def tiles_of(bands: list[slice]) -> list[Tile]:
    return [Tile(rows, columns) for i, rows in enumerate(bands) for columns in bands[: i + 1]]


def tile_values(
    mixture: Mixture, x: Ragged, wanted: list[Tile], distance: bool
) -> Generator[tuple[Tile, np.ndarray], None, None]:
    bands = {band.start: band for tile in wanted for band in tile}
    steps = {start: x.lengths[band].sum() / len(x.values) for start, band in bands.items()}
    pairs, alone = mixture.pair_cells(x.lengths, x.lengths), mixture.own_cells(x.lengths)
    work = [math.ceil(pairs * steps[a.start] * steps[b.start] / (1 + (a == b))) for a, b in wanted]
    setup = {start: round(alone * share) for start, share in steps.items()}
    total = sum(work) + sum(setup.values())
    with workers_for(mixture) as workers, mixture.runtime.bar("Kernel", total) as bar:
        encoded = {}
        for start, band in bands.items():
            encoded[start] = workers.share(type(mixture).encode, workers.mixture, x[band])
            bar.update(setup[start])
        jobs = (
            (workers.mixture, encoded[a.start], encoded[b.start], a == b, distance)
            for a, b in wanted
        )
        for tile, block, cells in zip(wanted, workers.map(_tile, jobs), work, strict=True):
            yield tile, block
            bar.update(cells)


def strips(
    mixture: Mixture,
    x: Ragged,
    references: References,
    *,
    distance: bool = False,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """The matrix between x and the references, times any `weights`."""
    parts = strip_rows(mixture, x, references)
    with workers_for(mixture) as workers, mixture.runtime.bar("Kernel", len(x.values)) as bar:
        columns = workers.share(type(mixture).encode_references, workers.mixture, references)
        factor = workers.share(identity, weights)
        jobs = ((workers.mixture, x[rows], columns, distance, factor) for rows in parts)
        for rows, block in zip(parts, workers.map(_strip, jobs), strict=True):
            yield rows, block
            bar.update(int(x.lengths[rows].sum()))


def strip_rows(mixture: Mixture, x: Ragged, references: References) -> list[slice]:
    if len(x) == 1:
        return [slice(0, 1)]
    room, cells = _room(mixture), mixture.own_cells(x.lengths)
    most = room * _PIECE_ENTRIES // max(0 if references is None else len(references), 64)
    if isinstance(references, Ragged):
        cells += mixture.pair_cells(x.lengths, references.lengths)
    if isinstance(mixture, FeatureMixture):
        most = min(most, _PIECE_FEATURES // mixture.width)
    steps = min(room * _PIECE_CELLS / cells * len(x.values), 4 * CHUNK_VALUES / x.values.shape[1])
    return x.chunks(int(max(steps, _LEAST_ROWS * x.lengths.mean())), max(_LEAST_ROWS, most))


def project(
    mixture: Mixture,
    x: Ragged,
    references: References,
    weights: np.ndarray | None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """`matrix(x, references) @ weights`, without holding the matrix."""
    result: Any = None
    for rows, block in strips(mixture, x, references, weights=weights):
        if result is None:
            advice = "Use fewer landmarks, or pass fewer sequences at a time."
            result = _empty(len(x), block.shape[1], dtype or mixture.dtype, "result", advice)
        result[rows] = block
    return result


def features(mixture: Mixture, x: Ragged) -> np.ndarray:
    """Those of a `FeatureMixture`, (N, width)."""
    return project(mixture, x, None, None)


def _empty(
    rows: int, columns: int, dtype: DTypeLike, what: str = "Gram matrix", advice: str = TOO_LARGE
) -> np.ndarray:
    size = rows * columns * np.dtype(dtype).itemsize
    require_memory(size, f"a {what} of {rows:,} by {columns:,}", advice)
    return np.empty((rows, columns), dtype)


def _fill(result: np.ndarray, mixture: Mixture, x: Ragged, distance: bool) -> np.ndarray:
    order = np.argsort(x.lengths, kind="stable")  # like lengths leave the back ends little to pad
    x = x[order]
    for tile, block in tile_values(mixture, x, tiles(mixture, x), distance):
        result[order[tile.rows, None], order[tile.columns]] = block
        result[order[tile.columns, None], order[tile.rows]] = block.T
    return result


def _room(mixture: Mixture) -> int:
    return 1 if mixture.runtime.device == "cpu" else _GPU_PIECES


def _tile(mixture: Mixture, x: Any, y: Any, diagonal: bool, distance: bool) -> np.ndarray:
    block = mixture.block(x, x if diagonal else y, "symmetric" if diagonal else "cross", distance)
    return block.astype(mixture.dtype)


def _strip(
    mixture: Mixture, x: Ragged, columns: Any, distance: bool, weights: np.ndarray | None
) -> np.ndarray:
    block = mixture.encode(x)
    if columns is not None:
        block = mixture.block(block, columns, "cross", distance)
    with limit_threads(mixture.runtime.threads):
        return block if weights is None else product(block, weights)
