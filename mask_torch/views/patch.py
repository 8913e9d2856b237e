"""The patch family: at each pooled scale, a few consecutive steps as one input."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, View, pooled_lengths
from mask_torch.views.survey import Survey

_MOST_AXES = 48  # a cell's cost grows with them
_MEASURED = 4096  # patches, for the principal axes


@dataclass(frozen=True, eq=False)
class PatchView:
    """Patches of `width` values, `dilation` apart, of a sequence pooled over `pooling` steps.

    One is taken every `stride` steps, with the edges repeated. `whitening` (m * width, axes) acts
    on a patch in the channels' `unit`, and removes its mean. With a `floor`, the result is then
    divided by sqrt(its mean square + floor).
    """

    pooling: int
    dilation: int
    stride: int
    width: int
    unit: np.ndarray
    floor: float | None = None
    whitening: np.ndarray | None = None

    @property
    def scale(self) -> int:
        return self.pooling * self.dilation

    def __call__(self, batch: Batch) -> Ragged:
        patches, grid = self._patches(batch)
        steps = patches.T @ self.whitening
        if self.floor is not None:
            squares = np.einsum("sa,sa->s", steps, steps) / steps.shape[1]
            steps *= (1 / np.sqrt(squares + self.floor))[:, None]
        return grid.ragged(steps)

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return -(-pooled_lengths(lengths, self.pooling) // self.stride)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pooled = pooled_lengths(lengths, self.pooling)
        centres, grid = self._centres(pooled)
        reach, span = self.width // 2 * self.dilation, grid.each(lengths / pooled)
        ends = np.minimum(centres + reach + 1, grid.each(pooled))
        return np.maximum(centres - reach, 0) * span, ends * span

    def whitened(self, batch: Batch, power: float, ridge: float) -> Self:
        """Each principal axis divided by (eigenvalue + ridge * their mean) ** power.

        The patches of `batch` then have a mean square of 1.
        """
        patches, _ = self._patches(batch, _MEASURED)
        centring = np.kron(np.eye(len(self.unit)), np.eye(self.width) - 1 / self.width)
        patches = centring @ patches
        size = abs(patches).max() or 1  # as squares may overflow without standardising
        patches /= size
        values, vectors = np.linalg.eigh(patches @ patches.T / patches.shape[1])
        axes = min(len(values) - len(self.unit), _MOST_AXES)
        values, vectors = np.maximum(values[-axes:], 0), vectors[:, -axes:]
        gains = (values + (ridge * values.mean() or 1)) ** -power
        gains /= size * np.sqrt(np.mean(values * gains**2)) or 1
        return replace(self, whitening=centring @ vectors * gains)

    def _centres(self, lengths: np.ndarray) -> tuple[np.ndarray, Grid]:
        grid = Grid.of(-(-lengths // self.stride))
        return grid.positions * self.stride + grid.each((lengths - 1) % self.stride // 2), grid

    def _places(self, source: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray, Grid]:
        """For each patch: its middle row, and the first and the last row of its sequence."""
        centres, grid = self._centres(source.lengths)
        first = grid.each(source.starts)
        return first + centres, first, grid.each(source.starts + source.lengths - 1), grid

    def _patches(self, batch: Batch, most: int | None = None) -> tuple[np.ndarray, Grid]:
        """(m * width, patches). With `most`, an even choice of about that many."""
        values, source = batch.pooled(self.pooling)
        key = "places", self.pooling, self.stride
        middle, first, last, grid = batch.shared(key, lambda: self._places(source))
        kept = slice(None, None, len(middle) // most | 1 if most else 1)
        half, reach = self.width // 2, self.width // 2 * self.dilation
        rows = middle[kept] + np.arange(-reach, reach + 1, self.dilation)[:, None]
        np.maximum(rows[:half], first[kept], out=rows[:half])
        np.minimum(rows[half + 1 :], last[kept], out=rows[half + 1 :])
        patches = (values / self.unit[:, None]).take(rows, axis=1, mode="clip")
        return patches.reshape(-1, rows.shape[1]), grid


def patch_width(channels: int) -> int:
    return 9 if channels <= 2 else 5 if channels <= 6 else 3


def patch_views(survey: Survey) -> list[View]:
    width = patch_width(len(survey.unit))
    views = [PatchView(scale, 1, 1, width, survey.unit, floor=0.01) for scale in survey.scales]
    return [view.whitened(survey.donors, power=0.25, ridge=0.1) for view in views]
