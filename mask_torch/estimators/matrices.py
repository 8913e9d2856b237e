"""Matrices of a mixture, in pieces that bound the memory and move the progress bar."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike

from mask_torch.estimators.mixture import Encoded, Mixture, centred
from mask_torch.estimators.views import CHUNK_VALUES
from mask_torch.estimators.workers import same, workers_for
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged

_PIECE_CELLS = 2e9  # about a second on two cores
_PIECE_ENTRIES = 2**20
_LEAST_ROWS = 32
_GPU_PIECES = 32  # a piece on a GPU is this many times larger
TOO_LARGE = "Give an estimator n_landmarks (--landmarks), or use write_gram (mask-torch gram)."


class Tile(NamedTuple):
    """A block on or below the diagonal of a symmetric matrix."""

    rows: slice
    columns: slice


def matrix(
    mixture: Mixture, x: Ragged, y: Ragged | None = None, *, distance: bool = False
) -> np.ndarray:
    """The kernel or Eq. 12's distance: (N, M) between x and y, or (N, N) within x."""
    shape = len(x), len(x if y is None else y)
    size = math.prod(shape) * np.dtype(mixture.dtype).itemsize
    require_memory(size, f"a Gram matrix of {shape[0]:,} by {shape[1]:,}", TOO_LARGE)
    result = np.empty(shape, mixture.dtype)
    if y is not None:
        for rows, block in strips(mixture, x, y, distance=distance):
            result[rows] = block
        return result
    centre = mixture.centre
    if centre is None or (anchors := centre.places_in(x)) is None:
        return _fill(result, mixture, x, distance)
    # The anchors' columns are among these, so centring afterwards saves computing them twice.
    roots = torch.from_numpy(_fill(result, replace(mixture, centre=None), x, distance=True))
    radius = centre.radius(roots[:, anchors].double().square())
    height = max(1, _PIECE_ENTRIES // len(x))
    for strip, own in zip(roots.split(height), radius.split(height), strict=True):
        gap = centred(strip.double().square(), own[:, None], radius)
        strip.copy_(gap.sqrt_() if distance else 1 - gap)
    return result


def _fill(result: np.ndarray, mixture: Mixture, x: Ragged, distance: bool) -> np.ndarray:
    order = np.argsort(x.lengths, kind="stable")  # like lengths leave the back ends little to pad
    x = x[order]
    for tile, block in tile_values(mixture, x, tiles(mixture, x), distance):
        result[order[tile.rows, None], order[tile.columns]] = block
        result[order[tile.columns, None], order[tile.rows]] = block.T
    return result


def tiles(mixture: Mixture, x: Ragged) -> list[Tile]:
    """Tiles of about equal cells. They depend on the lengths and the kind of device alone."""
    room = _room(mixture)
    steps = len(x.values) * math.sqrt(room * _PIECE_CELLS / mixture.cells(x.lengths, x.lengths))
    steps = min(steps, len(x.values) * room * _PIECE_CELLS / (mixture.window_cells(x.lengths) or 1))
    steps = max(steps, _LEAST_ROWS * x.lengths.mean())
    bands = x.chunks(int(steps), math.isqrt(room * _PIECE_ENTRIES))
    return [Tile(rows, columns) for i, rows in enumerate(bands) for columns in bands[: i + 1]]


def tile_values(
    mixture: Mixture, x: Ragged, wanted: list[Tile], distance: bool
) -> Iterator[tuple[Tile, np.ndarray]]:
    bands = {band.start: band for tile in wanted for band in tile}
    steps = {start: x.lengths[band].sum() / len(x.values) for start, band in bands.items()}
    pairs, alone = mixture.cells(x.lengths, x.lengths), mixture.window_cells(x.lengths)
    work = [math.ceil(pairs * steps[a.start] * steps[b.start] / (1 + (a == b))) for a, b in wanted]
    setup = {start: round(alone * share) for start, share in steps.items()}
    total = sum(work) + sum(setup.values())
    with workers_for(mixture) as workers, mixture.runtime.bar("Kernel", total) as bar:
        encoded = {}
        for start, band in bands.items():
            encoded[start] = workers.share(Mixture.encode, workers.mixture, x[band])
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
    references: Ragged,
    *,
    distance: bool = False,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """The matrix between x and the references, times any `weights`, in float64."""
    room = _room(mixture)
    share = (
        room
        * _PIECE_CELLS
        / (mixture.cells(x.lengths, references.lengths) + mixture.window_cells(x.lengths))
    )
    steps = min(share * len(x.values), 4 * CHUNK_VALUES / x.values.shape[1])
    most = max(_LEAST_ROWS, room * _PIECE_ENTRIES // max(len(references), 64))
    parts = x.chunks(int(max(steps, _LEAST_ROWS * x.lengths.mean())), most)
    with workers_for(mixture) as workers, mixture.runtime.bar("Kernel", len(x.values)) as bar:
        columns = workers.share(Mixture.encode_references, workers.mixture, references)
        factor = workers.share(same, weights)
        jobs = ((workers.mixture, x[rows], columns, distance, factor) for rows in parts)
        for rows, block in zip(parts, workers.map(_strip, jobs), strict=True):
            yield rows, block
            bar.update(int(x.lengths[rows].sum()))


def project(
    mixture: Mixture,
    x: Ragged,
    references: Ragged,
    weights: np.ndarray,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """`matrix(x, references) @ weights`, without holding the matrix."""
    dtype = np.dtype(dtype or mixture.dtype)
    what = f"a result of {len(x):,} by {weights.shape[1]:,}"
    advice = "Use fewer landmarks, or pass fewer sequences at a time."
    require_memory(len(x) * weights.shape[1] * dtype.itemsize, what, advice)
    result = np.empty((len(x), weights.shape[1]), dtype)
    for rows, block in strips(mixture, x, references, weights=weights):
        result[rows] = block
    return result


def _room(mixture: Mixture) -> int:
    return 1 if mixture.runtime.device == "cpu" else _GPU_PIECES


def _tile(mixture: Mixture, x: Encoded, y: Encoded, diagonal: bool, distance: bool) -> np.ndarray:
    block = mixture.block(x, x if diagonal else y, "symmetric" if diagonal else "cross", distance)
    return block.astype(mixture.dtype)


def _strip(
    mixture: Mixture, x: Ragged, columns: Encoded, distance: bool, weights: np.ndarray | None
) -> np.ndarray:
    block = mixture.block(mixture.encode(x), columns, "cross", distance)
    if weights is None:
        return block
    # By torch, as NumPy's idle threads would spin against those of the next strip.
    factor = torch.from_numpy(np.require(weights, np.float64, ["C", "W"]))
    return (torch.from_numpy(block) @ factor).numpy()
