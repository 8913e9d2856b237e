"""The exact Gram matrix, written to disk tile by tile, and resumed after a kill."""

import hashlib
import logging
import os
from typing import Any

import numpy as np

from mask_torch.estimators import matrices
from mask_torch.estimators.budget import announce
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.storage.atomic import check_writable
from mask_torch.storage.gram_draft import Draft

_PREPARATION = ("standardize", "add_difference", "add_time", "window", "n_windows")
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
    """Write `kernel.fit_transform(X)` as a `.npy` file, which may be larger than memory.

    Finished tiles are kept in the folder `path + ".partial"`, and the same call goes on from
    them. `path` appears, or is replaced, only when the matrix is whole.

    Args:
        kernel: a `SequenceKernel`, or None for the default one. It is not changed.
        client: a Dask `Client`, or its scheduler's address, whose workers compute the tiles.
        restart: discard unfinished work. Without this, work on other data or with other settings
            raises ValueError.

    Returns:
        The matrix, mapped read-only from the file.
    """
    check_writable(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write the matrix to {path}: it must be a regular file")
    kernel = SequenceKernel._like(kernel)
    x = kernel._read(X, lengths)
    kernel._learn(x, None)
    mixture, distance = kernel._mixture.on(client), kernel._gives_distance()
    tiles = matrices.tiles(mixture, x)
    edges = [tile.rows.stop for tile in tiles if tile.rows == tile.columns]
    settings = mixture.network | {
        "normalize": mixture.normalize,
        "dtype": mixture.dtype,
        "output": kernel.output,
        "multiscale": mixture.centre is not None,
        **{name: getattr(kernel, name) for name in _PREPARATION},
    }
    with Draft(path, len(x), mixture.dtype) as draft:
        finished = draft.begin(_digest(x), settings, edges, restart)
        numbers = np.flatnonzero(~finished)
        if finished.any():
            logger.info("Resuming: %d of %d tiles are finished.", finished.sum(), len(tiles))
        cells = mixture.cells(x.lengths, x.lengths) / 2 * len(numbers) / len(tiles)
        size = 8 * len(mixture.views) * len(x.values) * (x.values.shape[1] + 2) + _TILE_BYTES
        announce(mixture, x, f"{len(numbers):,} tiles", cells, size, "Use fewer sequences.")
        wanted = [tiles[number] for number in numbers]
        values = matrices.tile_values(mixture, x, wanted, distance)
        for number, (tile, block) in zip(numbers, values, strict=True):
            draft.write(number, tile.rows.start, tile.columns.start, block)
        draft.publish()
    return np.load(path, mmap_mode="r")


def _digest(x: Ragged) -> str:
    digest = hashlib.sha256(x.lengths.astype("<i8").tobytes())
    for part in x.chunks(2**16):
        digest.update(x[part].values.numpy().astype("<f8").tobytes())
    return digest.hexdigest()
