"""The two terms of the kernel between steps. Each is a network's cells with step landmarks."""

from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.landmarks import Landmarks
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.nystrom import Whitening
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.part import Part
from mask_torch.views.patch import whitening_of
from mask_torch.views.stepwise.stretch import LADDER, Stretch

_CONSTANT = 1e-9  # the deviation, in a channel's units, of an input that does not vary
_EXTRA = 1 / 9  # of the channels' variance: that of the clock, and of each of a few facts
_FEW_FACTS = 6


class StepTerm(Part):
    """`raw` steps are scaled into inputs, which a network without memory compares with landmarks.

    A term without a `layer` is not fitted yet, and gives only its raw steps.
    """

    layer: StepFeatures | None = None

    @property
    def width(self) -> int:
        """The number of features."""
        raise NotImplementedError

    def raw(self, stretch: Stretch, rows: np.ndarray | None = None) -> Tensor:
        """What the term reads at the `rows`, or at every step."""
        raise NotImplementedError

    def fitted(self, raw: Tensor, landmarks: int) -> Self:
        """With the statistics of some `raw` steps in random order, and the first as landmarks."""
        raise NotImplementedError

    def features(self, stretch: Stretch, rows: np.ndarray) -> Tensor:
        """(rows, width), whose inner products approximate the term's kernel."""
        raise NotImplementedError

    def outputs(self, stretch: Stretch, folded: Tensor) -> Tensor:
        """The features of every step times some weights, (n, outputs), given those `folded`."""
        raise NotImplementedError

    def folded(self, weights: Tensor) -> Tensor:
        """From weights (outputs, width) on the features to those on the cells."""
        whitening, count = self._whitening(torch.float32), self._count
        return whitening.pulled_back(weights.reshape(-1, count)).reshape_as(weights).double()

    @property
    def _count(self) -> int:
        assert self.layer is not None
        return self.layer.out_features

    def _whitening(self, precision: torch.dtype) -> Whitening:
        assert self.layer is not None
        return self.layer.landmarks(precision).whitening

    def _cells(self, inputs: Tensor, stretch: Stretch) -> Tensor:
        """The kernel (n, M) of single steps with the landmarks."""
        precision, loops = stretch.precision, stretch.loops

        def landmarks() -> Landmarks:
            layer = self.layer
            if layer is None or layer.pieces.shape[1] != inputs.shape[1] or layer.kernel.sigma_w:
                raise ValueError("its landmarks do not match its views")
            return layer.landmarks(precision)

        if loops is None:
            response = landmarks().respond(_singly(inputs))
            return response.sums * response.scale.to(precision)[:, None]
        loop = self.kept((precision, inputs.shape[1]), lambda: loops.SingleSteps(landmarks()))
        return torch.from_numpy(loop(np.ascontiguousarray(inputs.numpy())))


class Summary(StepTerm):
    """Where the channels stand and where they are heading, as one step of the network.

    Its inputs are two leaky means, the differences between four neighbouring ones, and the facts.

    Attributes:
        rung: the place in `LADDER` of the shortest of the four.
        rough: whether each channel's roughness is an input too.
        oldest: if the time since the start is an input, the greatest one of the training data.
        facts, fact_columns: the number of facts, and of the inputs that encode them.
    """

    rung: int = 0
    rough: bool = False
    oldest: float | None = None
    facts: int = 0
    fact_columns: int = 0
    offset: Tensor | None = None
    gain: Tensor | None = None

    @property
    def width(self) -> int:
        return self._count

    @property
    def half_lives(self) -> tuple[int, ...]:
        return LADDER[self.rung : self.rung + 4]

    def raw(self, stretch: Stretch, rows: np.ndarray | None = None) -> Tensor:
        def taken(values: Tensor) -> Tensor:
            return values if rows is None else values[rows]

        means = taken(stretch.ladder[:, self.rung : self.rung + 4])
        rough = [taken(stretch.roughness)] if self.rough else []
        columns = [torch.cat([means[:, :2], means.diff(dim=1), *rough], dim=1).flatten(1)]
        if self.oldest is not None:
            clock = np.log1p(np.minimum(stretch.ages, self.oldest))[:, None]
            columns.append(taken(torch.as_tensor(clock, device=means.device)))
        if stretch.facts is not None:
            columns.append(taken(stretch.facts))
        return torch.cat(columns, dim=1) if columns[1:] else columns[0]

    def fitted(self, raw: Tensor, landmarks: int) -> Self:
        deviations, known = raw.std(dim=0, correction=0), raw.shape[1] - self.fact_columns
        gain = (1 / deviations).where(deviations > _CONSTANT, 0)
        extra = max(1.0, _EXTRA * int(gain[:known].count_nonzero()))
        gain[known:] = (extra * min(1, _FEW_FACTS / max(self.facts, 1))) ** 0.5
        if self.oldest is not None:
            gain[known - 1] *= extra**0.5
        gain /= float((deviations * gain).square().mean().sqrt()) or 1.0
        offset = raw.mean(dim=0)
        return self.replace(
            offset=offset, gain=gain, layer=_layer((raw[:landmarks] - offset) * gain)
        )

    def features(self, stretch: Stretch, rows: np.ndarray) -> Tensor:
        raw = self.raw(stretch, rows)  # even without rows, since it moves the state on
        if not len(rows):
            return raw.new_empty(0, self.width, dtype=stretch.precision)
        return self._whitening(stretch.precision)(self._cells(self._inputs(raw), stretch))

    def outputs(self, stretch: Stretch, folded: Tensor) -> Tensor:
        cells = self._cells(self._inputs(self.raw(stretch)), stretch)
        return stretch.products(cells, folded)

    def _inputs(self, raw: Tensor) -> Tensor:
        offset, gain = self.offset, self.gain
        assert offset is not None and gain is not None
        return (raw - offset) * gain


class Patches(StepTerm):
    """The shapes that occur near a step: the cells of patches, averaged over time.

    A patch is `size` values, 1, 4 or 16 apart, less their mean. It ends at its step, or without
    `causal` is centred there. The dilations share their principal axes and their landmarks.

    Attributes:
        dilations: how many of the three there are.
        spans: the half-lives of the cells' leaky means.
        gains: (dilations, 1, 1), which give each the same mean square.
        axes: (inputs, size * m), which whiten a patch and remove its mean.
    """

    size: int = 3
    dilations: int = 3
    spans: tuple[int, ...] = ()
    gains: Tensor | None = None
    axes: Tensor | None = None

    @property
    def width(self) -> int:
        return len(self.spans) * self.dilations * self._count

    def raw(self, stretch: Stretch, rows: np.ndarray | None = None) -> Tensor:
        """(rows, dilations, size, m)."""
        back = self.size - 1 if stretch.causal else self.size // 2
        return stretch.taps(_lags(self.dilations, self.size, back), rows)

    def fitted(self, raw: Tensor, landmarks: int) -> Self:
        centred = raw - raw.mean(dim=2, keepdim=True)
        sizes = centred.square().mean(dim=(0, 2, 3)).sqrt()[:, None, None]
        gains = (1 / sizes).where(sizes > _CONSTANT, 0)
        patches = (centred * gains).flatten(0, 1).mT
        whitening = whitening_of(patches, power=0.25, ridge=0.1)
        axes = whitening.unflatten(0, (-1, self.size)).permute(2, 1, 0).flatten(1)
        layer = _layer(patches[:landmarks].flatten(1) @ whitening)
        return self.replace(gains=gains, axes=axes, layer=layer)

    def features(self, stretch: Stretch, rows: np.ndarray) -> Tensor:
        means = stretch.means("pooled", self._each_step(stretch)[:, None], self.spans, rows)
        cells = means.to(stretch.precision).reshape(-1, self._count)
        return self._whitening(stretch.precision)(cells).reshape(len(rows), self.width)

    def outputs(self, stretch: Stretch, folded: Tensor) -> Tensor:
        # The model is linear, so the outputs can be averaged in place of the many cells.
        cells, count = self._each_step(stretch), len(self.spans)
        own = stretch.products(cells, folded.reshape(-1, cells.shape[1]))
        own = own.view(cells.shape[0], -1, count).mT
        first, *others = stretch.means("pooled", own, self.spans).unbind(1)
        return sum(others, first)

    def _each_step(self, stretch: Stretch) -> Tensor:
        """The cells (n, dilations * M)."""
        axes, gains = self.axes, self.gains
        assert axes is not None and gains is not None
        patches = (self.raw(stretch) * gains).reshape(-1, axes.shape[1])
        return self._cells(stretch.products(patches, axes), stretch).reshape(len(stretch.gaps), -1)


@cache
def _lags(dilations: int, size: int, back: int) -> np.ndarray:
    return np.outer(4 ** np.arange(dilations), back - np.arange(size))


def _singly(steps: Tensor) -> Ragged:
    return Ragged(steps, np.ones(len(steps), np.int64))


def _layer(landmarks: Tensor) -> StepFeatures:
    return StepFeatures(RNTK(sigma_w=0.0), _singly(landmarks))
