"""The exact Gram matrix, written to disk tile by tile, and resumed after a kill."""

import hashlib
import logging
import os
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.budget import announce
from mask_torch.estimators.core.fitted_kernel import fit_kernel
from mask_torch.estimators.core.reading import read_training
from mask_torch.estimators.core.settings import (
    PREPARATION,
    Parameters,
    checked_settings,
    gives_distance,
    reading_of,
)
from mask_torch.estimators.sequence_kernel import SequenceKernel, parameters_of
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.storage.atomic import check_writable
from mask_torch.storage.gram_draft import Draft, Job
from mask_torch.views.fact_encoder import checked_facts
from mask_torch.views.families import STEP_FAMILIES

_TILE_BYTES = 2**26

logger = logging.getLogger("mask_torch")


def write_gram(
    X: Any,
    path: str | os.PathLike[str],
    *,
    kernel: SequenceKernel | None = None,
    lengths: Any = None,
    client: Any = None,
    restart: bool = False,
) -> np.ndarray:
    """Write the exact Gram matrix of X as a `.npy` file, which may be larger than memory.

    Here `step_landmarks="auto"` means None, so the matrix is that of
    `SequenceKernel(step_landmarks=None).fit_transform(X)`. A count or a `window` approximates it.

    Finished tiles are kept in the folder `path + ".partial"`, and the same call goes on from
    them. `path` appears, or is replaced, only when the matrix is whole.

    Args:
        kernel: a `SequenceKernel`, or None for the default one. It is not changed.
        client: a Dask `Client`, or its scheduler's address, whose workers compute the tiles.
        restart: discard unfinished work. Without this, work on other data or with other settings
            raises ValueError.

    Returns:
        The matrix, mapped read-only from the file.

    Examples:
        >>> write_gram([[0, 1, 2], [2, 0], [1, 1, 3, 0]], "K.npy").shape
        (3, 3)
    """
    check_writable(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write the matrix to {path}: it must be a regular file")
    given = parameters_of(kernel)
    dtype, distance = checked_settings(given).dtype, gives_distance(given)
    raw = read_training(X, lengths, given["encoder"], reading_of(given))
    with Draft(path, len(raw.x), dtype) as draft:
        resumes = draft.exists and not restart
        if resumes:
            given = _as_it_began(given, plan := draft.plan())
            if plan.get("version") in (1, 2):  # these read no times, and filled before bounding
                x = _filled_as_then(raw.x.with_extras(gaps=None))
                raw = raw._replace(x=x, extras=raw.extras._replace(clock=None), sparse=False)
        job = Job(_digest(raw.x), _settings(given))
        fitted = draft.earlier_kernel(job) if resumes else None
        if fitted is None:
            fitted, x = fit_kernel(given, raw, features=False)
        else:
            x = fitted.intake.cleaned(raw, reading_of(given))
            if given["certify"]:
                fit_kernel(given, raw, features=False)  # on this machine's back end
        runner = fitted.runner(given).with_client(client)
        if not resumes:
            edges = [rows.stop for rows, columns in matrices.tiles(runner, x) if rows == columns]
            draft.start(job, fitted, edges)
        edges, finished = draft.open()
        tiles = matrices.tiles_of([slice(*band) for band in pairwise([0, *edges])])
        numbers = np.flatnonzero(~finished)
        if finished.any():
            logger.info("Resuming: %d of %d tiles are finished.", finished.sum(), len(tiles))
        cells = runner.pair_cells(x.lengths, x.lengths) / 2 * len(numbers) / len(tiles)
        size = 8 * len(fitted.module.terms) * len(x.values) * (x.values.shape[1] + 2) + _TILE_BYTES
        announce(runner, x, f"{len(numbers):,} tiles", cells, size, "Use fewer sequences.")
        wanted = [tiles[number] for number in numbers]
        with closing(matrices.tile_values(runner, x, wanted, distance)) as values:
            for number, (tile, block) in zip(numbers, values, strict=True):
                draft.write(number, tile.rows.start, tile.columns.start, to_host(block))
        draft.publish()
    return np.load(path, mmap_mode="r")


def _as_it_began(given: Parameters, plan: dict[str, Any]) -> Parameters:
    """Work is finished with the defaults that it was started with."""
    if plan.get("version") in (1, 2):
        given = given | {"time": "ignore"}
    if plan.get("version") == 2 and (given["wild"], plan["wild"]) == ("clip", "repair"):
        return given | {"wild": "repair"}
    if plan.get("version") != 1:
        return given
    if given["views"] == "auto":
        multiscale = checked_settings(given).preparation.multiscale
        given = given | {"views": STEP_FAMILIES if multiscale else ("level",)}
    return given | {"wild": "keep"}


def _filled_as_then(x: Ragged) -> Ragged:
    """Interpolate to the last digit as versions 1 and 2 did, whose digests are of the result."""
    values = to_host(x.values).copy()
    for column in (column for steps in np.split(values, x.starts[1:]) for column in steps.T):
        if 0 < len(known := np.flatnonzero(~np.isnan(column))) < len(column):
            column[:] = np.interp(np.arange(len(column), dtype=np.int64), known, column[known])
    return x.with_values(x.index(values))


def _settings(given: Parameters) -> dict[str, Any]:
    """All that decides the matrix, beside the data."""
    settings = checked_settings(given)
    return settings.network | {
        "dtype": settings.dtype,
        "multiscale": settings.preparation.multiscale,
        "facts": checked_facts(given["facts"]),
        "time": given["time"],
        "views": settings.views or "auto",
        "step_landmarks": None if settings.step_landmarks == "auto" else settings.step_landmarks,
        **{name: given[name] for name in (*PREPARATION, "output", "window", "n_windows", "wild")},
    }


def _digest(x: Ragged) -> str:
    digest = hashlib.sha256(x.lengths.astype("<i8").tobytes())
    for part in x.chunks(2**16):
        digest.update(to_host(x[part].values).astype("<f8").tobytes())
    for extra in x.tensors()[1:]:  # rounded, as their last digits may depend on the machine
        digest.update(to_host(extra).astype("<f4").tobytes())
    return digest.hexdigest()
