"""Matrices of a fitted kernel, in pieces that bound the memory and move the progress bar.

The columns are *references*: sequences, rows of features, or None, which stands for the features
themselves.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from mask_torch.compute.runner import CHUNK_VALUES, Runner
from mask_torch.compute.workers import workers_for
from mask_torch.resources import limit_threads, require_memory
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.module import References

_PIECE_CELLS = 2e9  # about a second on two cores
_PIECE_ENTRIES = 2**20
_PIECE_FEATURES = 2**23
_LEAST_ROWS = 32
_GPU_PIECES = 32  # a piece on a GPU is this many times larger
TOO_LARGE = "Give an estimator n_landmarks (--landmarks), or use write_gram (mask-torch gram)."


class Tile(NamedTuple):
    """A block on or below the diagonal of a symmetric matrix."""

    rows: slice
    columns: slice


def matrix(
    runner: Runner, x: References, y: References | None = None, *, distance: bool = False
) -> np.ndarray:
    """The kernel or Eq. 12's distance: (N, M) between sequences and y, or (N, N) within x."""
    result = _empty(len(x), len(x if y is None else y), runner.dtype)
    if not isinstance(x, Ragged):
        features = runner.encode_references(x)
        for rows, columns in tiles_of([slice(top, top + 1024) for top in range(0, len(x), 1024)]):
            block = _tile(runner, features[rows], features[columns], rows == columns, distance)
            result[rows, columns], result[columns, rows] = block, block.T
    elif y is not None:
        for rows, strip in strips(runner, x, y, distance=distance):
            result[rows] = to_host(strip)
    else:
        plain, centre = runner.fitted.centred_later(x)
        _fill(result, replace(runner, fitted=plain), x, distance or centre is not None)
        if centre is not None:
            centre(torch.from_numpy(result), distance)
    return result


def references_of(runner: Runner, x: Ragged) -> References:
    """What a model keeps in order to compare new sequences with x."""
    return features(runner, x) if runner.fitted.has_features else x.clone()


def tiles(runner: Runner, x: Ragged) -> list[Tile]:
    """Tiles of about equal cells. They depend on the lengths and the kind of device alone."""
    cells = _room(runner) * _PIECE_CELLS
    share = math.sqrt(cells / runner.pair_cells(x.lengths, x.lengths))
    share = min(share, cells / (runner.own_cells(x.lengths) or 1))
    steps = max(share * len(x.values), _LEAST_ROWS * x.lengths.mean())
    return tiles_of(x.chunks(int(steps), math.isqrt(_room(runner) * _PIECE_ENTRIES)))


def tiles_of(bands: list[slice]) -> list[Tile]:
    return [Tile(rows, columns) for i, rows in enumerate(bands) for columns in bands[: i + 1]]


def tile_values(
    runner: Runner, x: Ragged, wanted: list[Tile], distance: bool
) -> Generator[tuple[Tile, np.ndarray], None, None]:
    bands = {band.start: band for tile in wanted for band in tile}
    steps = {start: x.lengths[band].sum() / len(x.values) for start, band in bands.items()}
    pairs, alone = runner.pair_cells(x.lengths, x.lengths), runner.own_cells(x.lengths)
    work = [math.ceil(pairs * steps[a.start] * steps[b.start] / (1 + (a == b))) for a, b in wanted]
    setup = {start: round(alone * share) for start, share in steps.items()}
    total = sum(work) + sum(setup.values())
    with workers_for(runner) as workers, runner.runtime.bar("Kernel", total) as bar:
        encoded = {}
        for start, band in bands.items():
            encoded[start] = workers.share(Runner.encode, workers.runner, x[band])
            bar.update(setup[start])
        jobs = (
            (workers.runner, encoded[a.start], encoded[b.start], a == b, distance)
            for a, b in wanted
        )
        for tile, block, cells in zip(wanted, workers.map(_tile, jobs), work, strict=True):
            yield tile, block
            bar.update(cells)


def strips(
    runner: Runner,
    x: Ragged,
    references: References | None,
    *,
    distance: bool = False,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[slice, Tensor]]:
    """The matrix between x and the references, times any `weights`, on the device."""
    parts = strip_rows(runner, x, references)
    with workers_for(runner) as workers, runner.runtime.bar("Kernel", len(x.values)) as bar:
        columns = workers.share(Runner.encode_references, workers.runner, references)
        factor = None if weights is None else workers.share(Runner.tensor, workers.runner, weights)
        jobs = ((workers.runner, x[rows], columns, distance, factor) for rows in parts)
        for rows, block in zip(parts, workers.map(_strip, jobs), strict=True):
            yield rows, block
            bar.update(int(x.lengths[rows].sum()))


def strip_rows(runner: Runner, x: Ragged, references: References | None) -> list[slice]:
    if len(x) == 1:
        return [slice(0, 1)]
    room, cells = _room(runner), runner.own_cells(x.lengths)
    most = room * _PIECE_ENTRIES // max(0 if references is None else len(references), 64)
    if isinstance(references, Ragged):
        cells += runner.pair_cells(x.lengths, references.lengths)
    most = min(most, room * _PIECE_FEATURES // max(runner.width, 1))
    steps = min(room * _PIECE_CELLS / cells * len(x.values), 4 * CHUNK_VALUES / x.values.shape[1])
    return x.chunks(int(max(steps, _LEAST_ROWS * x.lengths.mean())), max(_LEAST_ROWS, most))


def project(
    runner: Runner,
    x: Ragged,
    references: References | None,
    weights: np.ndarray | None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """`matrix(x, references) @ weights`, without holding the matrix."""
    result: Any = None
    for rows, block in strips(runner, x, references, weights=weights):
        if result is None:
            advice = "Use fewer landmarks, or pass fewer sequences at a time."
            result = _empty(len(x), block.shape[1], dtype or runner.dtype, "result", advice)
        result[rows] = to_host(block)
    return result


def features(runner: Runner, x: Ragged) -> np.ndarray:
    """The features (N, width) of a kernel that has them."""
    return project(runner, x, None, None)


def _empty(
    rows: int, columns: int, dtype: DTypeLike, what: str = "Gram matrix", advice: str = TOO_LARGE
) -> np.ndarray:
    size = rows * columns * np.dtype(dtype).itemsize
    require_memory(size, f"a {what} of {rows:,} by {columns:,}", advice)
    return np.empty((rows, columns), dtype)


def _fill(result: np.ndarray, runner: Runner, x: Ragged, distance: bool) -> None:
    order = np.argsort(x.lengths, kind="stable")  # like lengths leave the back ends little to pad
    x = x[order]
    for tile, block in tile_values(runner, x, tiles(runner, x), distance):
        result[order[tile.rows, None], order[tile.columns]] = block
        result[order[tile.columns, None], order[tile.rows]] = block.T


def _room(runner: Runner) -> int:
    return 1 if runner.device.type == "cpu" else _GPU_PIECES


def _tile(runner: Runner, x: Any, y: Any, diagonal: bool, distance: bool) -> np.ndarray:
    block = runner.compare(x, x if diagonal else y, "symmetric" if diagonal else "cross", distance)
    return to_host(block.to(runner.fitted.dtype))


def _strip(
    runner: Runner, x: Ragged, columns: Any, distance: bool, weights: Tensor | None
) -> Tensor:
    if distance:
        return runner.compare(runner.encode(x), columns, "cross", distance)
    with limit_threads(runner.runtime.threads):
        return runner.kernel.project(x, columns, weights)
