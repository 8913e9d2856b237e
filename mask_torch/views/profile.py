"""What sparse records say of each variable as a whole: its level, its course and its count."""

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.interpolation import has_missing, parts_of
from mask_torch.sequences.ragged import Ragged, concatenate, to_host
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.part import Part
from mask_torch.views.scores import NormalScores

_SPARSE = 0.75  # a channel that is measured at fewer of the steps makes the data sparse
_VARIED = 0.1  # and so does one whose share of the steps has a greater deviation among sequences
_ONCE, _MORE = 0.5, 0.02  # of the sequences: at least these have one value, and at most these more
_RECENCY = 4  # the logarithm of the last step's weight over the first's
# Summaries that vary by less, as those of a rarely measured channel do, are not magnified further.
_LEAST_DEVIATIONS = (0.5,) * 6 + (1.0,) * 6 + (0.3, 0.3)
_WEIGHTS = (0.6, 1.3, 0.7, 0.7, 1.0, 1.3) * 2 + (1.0, 1.0)  # the latest state counts most


class Profile(Part):
    """Gives skewed channels a Gaussian spread, and appends a summary of each to the `facts`.

    The summary has six normal scores: the first, the last, the least, the greatest, the mean, and a
    mean that favours late steps. Then come their sizes, as too low may mean the same as too high;
    whether the channel was measured; and log(1 + count). Without any value, all are 0.

    Attributes:
        offset, gain: (14 m,), which standardise the summaries. The channels change fastest.
        observations: of a usual channel in a usual training sequence.
    """

    scores: NormalScores
    offset: Tensor
    gain: Tensor
    observations: float

    def forward(self, x: Ragged) -> Ragged:
        return concatenate([self._summarised(part) for part in parts_of(x)])

    def _summarised(self, x: Ragged) -> Ragged:
        (rows, channels), m = (~x.values.isnan()).nonzero(as_tuple=True), x.values.shape[1]
        scores = self.scores(x.values[rows, channels], channels)
        grid = x.grid()
        cells, numbers = grid.owners[rows] * m + channels, torch.arange(len(rows)).to(rows)

        def reduced(values: Tensor, kind: str) -> Tensor:
            empty = values.new_zeros(len(x) * m)
            return empty.scatter_reduce(0, cells, values, kind, include_self=False)

        counts = reduced(torch.ones_like(scores), "sum")
        ends = [scores[reduced(numbers, kind)] * (counts > 0) for kind in ("amin", "amax")]
        levels = [reduced(scores, kind) for kind in ("amin", "amax", "mean")]
        weights = (_RECENCY * grid.positions.double() / grid.each(grid.counts)).exp()[rows]
        late = reduced(scores * weights, "sum") / reduced(weights, "sum").where(counts > 0, 1)
        own = torch.stack([*ends, *levels, late], dim=1)
        summary = torch.column_stack([own, own.abs(), counts.sign(), counts.log1p()])
        summary = summary.view(len(x), m, -1).mT.flatten(1)
        # The scores go back into each channel's own range, in which the limits were measured.
        least, lowest = self.scores.knots[channels, 0], self.scores.scores[channels, 0]
        spread = least + (scores - lowest) * self.scores.units()[channels]
        values = x.values.index_put((rows, channels), spread.to(x.values.dtype))
        return with_facts(x.with_values(values), (summary - self.offset) * self.gain)


class Constants(Part):
    """Appends to the `facts` the `channels` (k,) that are measured once in a sequence."""

    channels: Tensor
    encoder: FactEncoder

    def forward(self, x: Ragged) -> Ragged:
        return with_facts(x, self.encoder(_measured_means(x, self.channels)))


def fit_sparse(x: Ragged) -> tuple[Constants | None, Profile | None]:
    """The parts that suit training sequences with missing values."""
    if not has_missing(x):
        return None, None
    values = to_host(x.values)
    present = ~np.isnan(values)
    counts = np.add.reduceat(present, x.starts, dtype=np.int64)
    once = ((counts == 1).mean(axis=0) >= _ONCE) & ((counts > 1).mean(axis=0) <= _MORE)
    constants = profile = None
    if once.any() and not once.all():
        channels = x.index(np.flatnonzero(once))
        names = tuple(map(str, channels.tolist()))
        numbers = to_host(_measured_means(x, channels))
        constants = Constants(
            channels, FactEncoder.of_numbers(numbers, names, (None,) * len(names))
        )
        counts = counts[:, ~once]
    shares = counts / x.lengths[:, None]
    if (shares.mean(axis=0) < _SPARSE).any() or (shares.std(axis=0) > _VARIED).any():
        columns = [column[known] for column, known in zip(values.T, present.T, strict=True)]
        size, usual = len(_LEAST_DEVIATIONS) * len(columns), float(np.median(counts.mean(axis=0)))
        bare = Profile(
            NormalScores.of(columns), torch.zeros(size).double(), torch.ones(size).double(), usual
        )
        bare, alone = bare.to(x.values.device), x.with_extras(facts=None)
        summary = torch.cat([bare(part).facts for part in parts_of(alone)]).double()  # type: ignore[misc]
        deviation = summary.std(dim=0, correction=0)
        least = deviation.new_tensor(_LEAST_DEVIATIONS).repeat_interleave(len(columns))
        # A channel that few sequences have counts for less.
        weights = np.outer(_WEIGHTS, np.logical_or.reduceat(present, x.starts).mean(axis=0) ** 0.25)
        gain = x.index(weights.ravel()) * (deviation > 1e-6) / deviation.maximum(least)
        profile = bare.replace(offset=summary.mean(dim=0), gain=gain)
    return constants and constants.to(x.values.device), profile


def with_facts(x: Ragged, columns: Tensor) -> Ragged:
    """x with more columns (N, k) after its facts."""
    columns = columns.to(x.values)
    return x.with_extras(facts=columns if x.facts is None else torch.cat([x.facts, columns], dim=1))


def _measured_means(x: Ragged, channels: Tensor) -> Tensor:
    """(N, k), and NaN where a channel was not measured."""
    values, grid = x.values[:, channels].double(), x.grid()
    counts = grid.sums((~values.isnan()).double())
    return (grid.sums(values.nan_to_num()) / counts.clamp_min(1)).where(counts > 0, torch.nan)
