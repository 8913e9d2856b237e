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
    return to_host(matrix_tensor(runner, x, y, distance=distance))


def matrix_tensor(
    runner: Runner, x: References, y: References | None = None, *, distance: bool = False
) -> Tensor:
    """`matrix`, on the device if it fits there."""
    result = _empty(runner, len(x), len(x if y is None else y), runner.fitted.dtype)
    if not isinstance(x, Ragged):
        features = runner.encode_references(x)
        side = 1024 * math.isqrt(_room(runner))
        for rows, columns in tiles_of([slice(top, top + side) for top in range(0, len(x), side)]):
            block = _tile(runner, features[rows], features[columns], rows == columns, distance)
            block = block.to(result.device)
            result[rows, columns], result[columns, rows] = block, block.T
    elif y is not None:
        for rows, strip in strips(runner, x, y, distance=distance):
            result[rows] = strip.to(result)
    else:
        plain, centre = runner.fitted.centred_later(x)
        _fill(result, replace(runner, fitted=plain), x, distance or centre is not None)
        if centre is not None:
            centre(result, distance)
    return result


def references_of(runner: Runner, x: Ragged) -> References:
    """What a model keeps in order to compare new sequences with x."""
    return project_tensor(runner, x, None, None) if runner.fitted.has_features else x.clone()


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
) -> Generator[tuple[Tile, Tensor], None, None]:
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
    weights: np.ndarray | Tensor | None = None,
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
    steps = min(
        room * _PIECE_CELLS / cells * len(x.values), 4 * room * CHUNK_VALUES / x.values.shape[1]
    )
    return x.chunks(int(max(steps, _LEAST_ROWS * x.lengths.mean())), max(_LEAST_ROWS, most))


def project(
    runner: Runner,
    x: Ragged,
    references: References | None,
    weights: np.ndarray | Tensor | None,
    dtype: torch.dtype | None = None,
) -> np.ndarray:
    """`matrix(x, references) @ weights`, without holding the matrix."""
    return to_host(project_tensor(runner, x, references, weights, dtype))


def project_tensor(
    runner: Runner,
    x: Ragged,
    references: References | None,
    weights: np.ndarray | Tensor | None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`project`, on the device if it fits there."""
    result: Any = None
    dtype, advice = (
        dtype or runner.fitted.dtype,
        "Use fewer landmarks, or fewer sequences at a time.",
    )
    for rows, block in strips(runner, x, references, weights=weights):
        if len(block) == len(x):
            result = block.to(dtype)
            continue
        if result is None:
            result = _empty(runner, len(x), block.shape[1], dtype, "result", advice)
        result[rows] = block.to(result)
    return result


def features(runner: Runner, x: Ragged) -> np.ndarray:
    """The features (N, width) of a kernel that has them."""
    return project(runner, x, None, None)


def _empty(
    runner: Runner,
    rows: int,
    columns: int,
    dtype: torch.dtype,
    what: str = "Gram matrix",
    advice: str = TOO_LARGE,
) -> Tensor:
    size = rows * columns * dtype.itemsize
    if runner.has_room(size):
        return torch.empty(rows, columns, dtype=dtype, device=runner.device)
    require_memory(size, f"a {what} of {rows:,} by {columns:,}", advice)
    return torch.empty(rows, columns, dtype=dtype)


def _fill(result: Tensor, runner: Runner, x: Ragged, distance: bool) -> None:
    order = np.argsort(x.lengths, kind="stable")  # like lengths leave the back ends little to pad
    x, places = x[order], torch.as_tensor(order, device=result.device)
    for tile, block in tile_values(runner, x, tiles(runner, x), distance):
        block = block.to(result.device)
        result[places[tile.rows, None], places[tile.columns]] = block
        result[places[tile.columns, None], places[tile.rows]] = block.T


def _room(runner: Runner) -> int:
    return 1 if runner.device.type == "cpu" else _GPU_PIECES


def _tile(runner: Runner, x: Any, y: Any, diagonal: bool, distance: bool) -> Tensor:
    block = runner.compare(x, x if diagonal else y, "symmetric" if diagonal else "cross", distance)
    return block.to(runner.fitted.dtype)


def _strip(
    runner: Runner, x: Ragged, columns: Any, distance: bool, weights: Tensor | None
) -> Tensor:
    if distance:
        return runner.compare(runner.encode(x), columns, "cross", distance)
    with limit_threads(runner.runtime.threads):
        return runner.kernel.project(x, columns, weights)
