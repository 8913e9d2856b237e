"""The patch family: at each pooled scale, a few consecutive steps as one input."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Grid, Ragged
from mask_torch.views.batch import Batch, View, places, pooled_lengths
from mask_torch.views.survey import Survey

_MOST_AXES = 48  # a cell's cost grows with them
_MEASURED = 4096  # patches, for the principal axes
_DENSE = 320  # values in a patch, beyond which the axes are found in linear time
_SPARE_AXES, _ITERATIONS = 32, 3


class PatchView(View):
    """Patches of `width` values, `dilation` apart, of a sequence pooled over `pooling` steps.

    One is taken every `stride` steps, with the edges repeated. `whitening` (m * width, axes) acts
    on a patch in the channels' `unit`, and removes its mean. With a `floor`, the result is then
    divided by sqrt(its mean square + floor).
    """

    pooling: int
    dilation: int
    stride: int
    width: int
    unit: Tensor
    floor: float | None = None
    whitening: Tensor | None = None

    @property
    def scale(self) -> int:
        return self.pooling * self.dilation

    def forward(self, batch: Batch) -> Ragged:
        values, source = batch.pooled(self.pooling)
        grid = source if self.stride == 1 else source.derived(self._strided)
        if batch.loops and (fused := batch.loops.patches(self, batch, grid.size)) is not None:
            return grid.ragged(fused)
        assert self.whitening is not None
        steps = self._patches(values, source, grid).flatten(1) @ self.whitening.double()
        if self.floor is not None:
            steps = steps * (steps.square().mean(dim=1, keepdim=True) + self.floor).rsqrt()
        return grid.ragged(steps)

    def lengths(self, lengths: Any) -> Any:
        return self._strided(pooled_lengths(lengths, self.pooling))

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pooled, counts = pooled_lengths(lengths, self.pooling), self.lengths(lengths)
        centres = places(counts) * self.stride + self._first_centres(pooled).repeat(counts)
        reach, span = self.width // 2 * self.dilation, (lengths / pooled).repeat(counts)
        ends = np.minimum(centres + reach + 1, pooled.repeat(counts))
        return np.maximum(centres - reach, 0) * span, ends * span

    def whitened(self, batch: Batch, power: float, ridge: float) -> Self:
        """Each principal axis divided by (eigenvalue + ridge * their mean) ** power.

        The patches of `batch` then have a mean square of 1.
        """
        values, source = batch.pooled(self.pooling)
        grid = source.derived(self._strided)
        patches = self._patches(values, source, grid, every=grid.size // _MEASURED | 1)
        return self.replace(whitening=whitening_of(patches, power, ridge))

    def _strided(self, lengths: Any) -> Any:
        return (lengths + self.stride - 1) // self.stride

    def _first_centres(self, lengths: Any) -> Any:
        return (lengths - 1) % self.stride // 2

    def _patches(self, values: Tensor, source: Grid, grid: Grid, every: int = 1) -> Tensor:
        """(patches, m, width), in the channels' units."""
        owners, reach = grid.owners[::every], self.width // 2 * self.dilation
        first, lengths = source.starts[owners, None], source.counts[owners, None]
        centres = grid.positions[::every, None] * self.stride + self._first_centres(lengths)
        taps = torch.arange(-reach, reach + 1, self.dilation, device=values.device)
        rows = first + (centres + taps).clamp_min_(0).minimum(lengths - 1)
        return (values / self.unit).index_select(0, rows.ravel()).unflatten(0, rows.shape).mT


def patch_width(channels: int) -> int:
    return 9 if channels <= 2 else 5 if channels <= 6 else 3


def patch_views(survey: Survey) -> list[View]:
    width = patch_width(len(survey.unit))
    views = [PatchView(scale, 1, 1, width, survey.unit, floor=0.01) for scale in survey.scales]
    return [view.whitened(survey.donors, power=0.25, ridge=0.1) for view in views]


def whitening_of(patches: Tensor, power: float, ridge: float) -> Tensor:
    """The matrix that `PatchView.whitened` describes, for patches (n, m, width)."""
    channels, width = patches.shape[1:]
    patches = (patches - patches.mean(dim=2, keepdim=True)).flatten(1)
    size = _or_one(patches.abs().max())  # as squares may overflow without standardising
    axes = min(patches.shape[1] - channels, _MOST_AXES)
    variances, vectors = _principal_axes(patches / size, axes)
    gains = (variances + _or_one(ridge * variances.mean())) ** -power
    gains /= _or_one(size * (variances * gains**2).mean().sqrt())
    vectors = vectors.unflatten(0, (-1, width))
    vectors = (vectors - vectors.mean(dim=1, keepdim=True)).flatten(0, 1)
    return vectors * gains


def _principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest mean squares of the rows along orthogonal axes, and those axes."""
    if rows.shape[1] <= _DENSE:
        variances, vectors = torch.linalg.eigh(rows.T @ rows / len(rows))
        return variances[-count:].clamp_min(0), vectors[:, -count:]
    # Subspace iteration (Halko et al., 2011). `torch.svd_lowrank` would use the global generator.
    shape, seeded = (rows.shape[1], count + _SPARE_AXES), torch.Generator().manual_seed(0)
    basis = torch.randn(shape, generator=seeded, dtype=rows.dtype).to(rows.device)
    for _ in range(_ITERATIONS):
        basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
    variances, vectors = _principal_axes(rows @ basis, count)
    return variances, basis @ vectors


def _or_one(value: Tensor) -> Tensor:
    return value.where(value != 0, 1)
