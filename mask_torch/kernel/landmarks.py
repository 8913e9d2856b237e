"""The kernel of whole sequences with single steps, the landmarks: the linear-time form.

Short pieces run as sequences of their own, and each of their M steps is a landmark. With the cells
k(t, j) of `recursion.py` between a sequence and the pieces,

    c_j(x) = sum over t of omega_t omega_j k(t, j) / (the norm of landmark j)

is the inner product of the sequence's feature vector with a unit vector. With G = L L' the M x M
kernel of those unit vectors, L^-1 c(x) are Nystrom features of the RNTK. Both directions of a
bidirectional network add up in one landmark.
"""

import math
from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import backends
from mask_torch.kernel.devices import computing_device
from mask_torch.kernel.module import RNTK, as_operands
from mask_torch.kernel.recursion import cell_rows
from mask_torch.kernel.settings import Cell
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged

if TYPE_CHECKING:
    from mask_torch.kernel.backends.fused_cpu.landmarks import LandmarkLoop

_ROW_CELLS = 2**17  # of one row of the torch ops on a CPU


def landmark_cells(x: Ragged, y: Tensor, cell: Cell) -> Iterator[tuple[np.ndarray, Tensor]]:
    """The definition: rows of x (n,), and their cells (directions, n, M) without the omegas.

    x holds step features (S, directions, F), and y those of the pieces end to end. Every row of x
    comes once.
    """
    columns = y.permute(2, 1, 0)[:, :, None].contiguous()
    order = np.argsort(-x.lengths, kind="stable")
    most = max(1, _ROW_CELLS * (1 if y.is_cpu else 64) // len(y))
    while len(order):
        lengths = x.lengths[order[:most]]
        lengths = lengths[2 * lengths + 16 >= lengths[0]]  # so that padding at most doubles
        starts, order = x.starts[order[: len(lengths)]], order[len(lengths) :]
        rows = starts + np.minimum(np.arange(lengths[0], dtype=np.int64)[:, None], lengths - 1)
        padded = x.values[x.index(rows)].permute(0, 3, 2, 1)[..., None]
        for t, cells in enumerate(cell_rows(padded, columns, cell)):
            running = int((lengths > t).sum())
            yield rows[t, :running], cells[:, :running]


def landmark_steps(kernel: RNTK, pieces: Ragged, precision: torch.dtype) -> Ragged:
    """The step features (M, directions, F) of the pieces. Each step's largest omega is 1."""
    summed = copy(kernel)
    summed.readout = "sum"  # which leaves each step its own omega
    steps = summed.encode(pieces, precision=precision, norms=False).steps.features
    # A landmark's size cancels against its norm, so autograd may take the divisor as a constant.
    largest = steps.values[..., :1].detach().amax(1, keepdim=True)
    return with_omega(steps, steps.values[..., :1] / largest.masked_fill(largest == 0, 1))


def landmark_gram(steps: Ragged, cell: Cell, backend: str) -> Tensor:
    """The differentiable kernel (M, M) between landmarks, with their omegas as they stand.

    A landmark is the last step of a prefix of its piece, so its row is that prefix's c(x). Torch
    ops can give every row in one sweep, but autograd would then keep every cell.
    """
    depths, like = steps.positions() + 1, steps.values
    require_memory(
        6 * (len(like) ** 2 + int(depths.sum()) * like[0].numel()) * like.itemsize,
        f"the kernel between {len(like):,} landmark steps",
        "Take fewer steps, or shorter pieces.",
        like.device,
    )
    differentiated = like.requires_grad or backends.is_transformed(like)
    if not differentiated and backends.choose(backend, like.device, cell) == "torch":
        gram, omega = like.new_empty(len(like), len(like)), like[..., 0].T
        for rows, cells in landmark_cells(steps, like, cell):
            at = steps.index(rows)
            gram[at] = (cells * omega[:, at, None] * omega[:, None]).sum(0)
    else:
        prefixes = steps.windows(np.repeat(steps.starts, steps.lengths), depths)
        is_last = prefixes.index(prefixes.positions() + 1 == np.repeat(depths, depths))
        prefixes = with_omega(prefixes, prefixes.values[..., :1] * is_last[:, None, None])
        gram = backends.cell_sums(prefixes, steps, "steps", cell, backend).sum(1)
    return (gram + gram.T) / 2


def with_omega(steps: Ragged, omega: Tensor) -> Ragged:
    return steps.with_values(torch.cat([omega, steps.values[..., 1:]], dim=2))


class Sums(NamedTuple):
    """Of some sequences with the landmarks."""

    values: np.ndarray  # (N, M): c(x), over the sequence's scale
    scale: np.ndarray  # (N,) float64
    peaks: np.ndarray  # (N, M): the largest k(t, j) along the sequence, in the forward direction


class Landmarks:
    """c(x) on arrays and without gradients, by the fastest path that suits the network."""

    def __init__(
        self, kernel: RNTK, pieces: Ragged, precision: torch.dtype, device: str = "cpu"
    ) -> None:
        self.kernel, self.cell, self.device = kernel, kernel.cell(), computing_device(device)
        with torch.no_grad():
            steps = landmark_steps(kernel, self._moved(pieces), precision)
        self._y = with_omega(steps, torch.ones_like(steps.values[..., :1]))
        self._count = len(steps.values)
        self._backend = backends.choose(kernel.backend, self.device, self.cell)
        fused = self._backend == "numba" and backends.is_one_layer_relu(self.cell)
        self._loop = self._new_loop(self._y.values.numpy()) if fused else None
        # Each landmark gets norm 1. One step's k(j, j) is 1 + u(j, j), which needs its whole piece.
        omega = steps.values[:, :, 0].T.cpu().numpy()
        if fused:
            cells = self._sweep(self._y, np.ones(len(self), np.int64))[0]
            cells *= omega[:, :, None]  # in place, as fresh memory would cost more than the cells
            cells *= omega[:, None]
            gram = cells[0] if len(cells) == 1 else cells.sum(axis=0)
        else:
            gram = landmark_gram(steps, self.cell, self._backend).cpu().numpy()
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        self._omega = omega / norms
        gram /= 2 * norms
        gram /= norms[:, None]
        self.gram: np.ndarray = np.add(gram, gram.T, dtype=np.float64)
        self._sigmas = None
        if fused:
            rest = steps.values.numpy()[..., 1:]
            self._loop = self._new_loop(np.concatenate([self._omega.T[..., None], rest], axis=2))
            self._sigmas = _tame_sigmas(kernel)

    def __len__(self) -> int:
        return self._count

    def sums(self, x: Ragged) -> Sums:
        if self._loop is not None:
            rows, scale = self._rows(x)
            values, peaks = self._loop.sums(rows, x.lengths)
        else:
            features, scale = self._features(x)
            values, peaks = self._sweep(features, x.lengths)
            values *= self._omega[:, None]
        return Sums(values[0] if len(values) == 1 else values.sum(axis=0), scale, peaks[0])

    def shares(
        self, x: Ragged, weights: np.ndarray, peak_weights: np.ndarray, peaks: np.ndarray
    ) -> np.ndarray:
        """Each step's part (S,) of `weights * values + peak_weights * peaks`, summed over M.

        The three are (N, M), and `peaks` are those of `sums`. Each belongs to the first step that
        reaches it.
        """
        if self._loop is not None:
            parts = self._loop.shares(self._rows(x)[0], x.lengths, weights, peak_weights, peaks)
        else:
            weighted = weights * self._omega[:, None]
            parts = self._shares_by_torch(self._features(x)[0], weighted, peak_weights, peaks)
        if len(parts) == 1:
            return parts[0]
        return parts[0] + x.with_values(torch.from_numpy(parts[1])).reversed().values.numpy()

    def _new_loop(self, steps: np.ndarray) -> "LandmarkLoop":
        from mask_torch.kernel.backends.fused_cpu.landmarks import LandmarkLoop

        return LandmarkLoop(steps, self.cell.ntk, bool(self.kernel.sigma_w > 0))

    def _moved(self, x: Ragged) -> Ragged:
        return x.with_values(x.values.to(self.device, torch.float64))

    def _rows(self, x: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """`_features` as an array. Torch's overhead would outweigh the cells of a few sequences."""
        if self._loop is not None and self._sigmas is not None:
            mean = self.kernel.readout == "mean"
            if found := self._loop.steps(x.values.numpy(), x.lengths, self._sigmas, mean):
                return found
        features, scale = self._features(x)
        return features.values.numpy(), scale

    @torch.no_grad()
    def _features(self, x: Ragged) -> tuple[Ragged, np.ndarray]:
        precision = self._y.values.dtype
        steps = self.kernel.encode(self._moved(x), precision=precision, norms=False).steps
        return steps.features, steps.log_scale.cpu().double().exp2().numpy()

    def _sweep(self, x: Ragged, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over runs of `counts` rows: sums of omega k, and peaks, each (directions, runs, M)."""
        if self._loop is not None:
            return self._loop.sums(x.values.numpy(), counts)
        if self._backend != "torch":
            sums, largest = backends.load(self._backend).step_sums(x, self._y, self.cell)
            return sums.transpose(0, 1).cpu().numpy(), largest.transpose(0, 1).cpu().numpy()
        owners = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
        shape = x.values.shape[1], len(counts), len(self)
        totals = x.values.new_zeros(shape, dtype=torch.float64)
        peaks = x.values.new_full(shape, -math.inf)
        for rows, cells in landmark_cells(x, self._y.values, self.cell):
            at = x.index(owners[rows])
            totals[:, at] += cells * x.values[x.index(rows), :, :1].transpose(0, 1)
            peaks[:, at] = peaks[:, at].maximum(cells)
        return totals.to(peaks.dtype).cpu().numpy(), peaks.cpu().numpy()

    def _shares_by_torch(
        self, x: Ragged, weights: np.ndarray, peak_weights: np.ndarray, peaks: np.ndarray
    ) -> np.ndarray:
        owners, omega = x.owners(), x.values[:, :, 0].T.cpu().numpy()
        parts = np.zeros(omega.shape)
        # The peaks are found again, as another back end may have rounded them differently.
        best, best_rows = np.full(peaks.shape, -np.inf), np.zeros(peaks.shape, np.int64)
        for rows, found in landmark_cells(x, self._y.values, self.cell):
            at, cells = owners[rows], found.cpu().numpy()
            parts[:, rows] = omega[:, rows] * (cells * weights[:, at]).sum(axis=2)
            higher = cells[0] > best[at] + 1e-6  # torch's rounding varies with the batch
            best[at] = np.where(higher, cells[0], best[at])
            best_rows[at] = np.where(higher, rows[:, None], best_rows[at])
        parts[0] += np.bincount(best_rows.ravel(), (peak_weights * peaks).ravel(), len(owners))
        return parts


def _tame_sigmas(kernel: RNTK) -> tuple[float, ...] | None:
    """The four sigmas, if `LandmarkLoop.steps` covers the network."""
    sigmas = tuple(as_operands(kernel, torch.device("cpu"))[1].tolist())
    tame = sigmas[0] < math.sqrt(2) and sigmas[2] > 1e-100
    return sigmas if tame and not (kernel.bidirectional or kernel.readout == "last") else None
