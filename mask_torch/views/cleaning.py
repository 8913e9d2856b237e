"""From checked input to what the views see: bounded, at even times, and with nothing missing."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.interpolation import has_missing, interpolated
from mask_torch.sequences.ragged import Ragged, is_vmapped, to_host
from mask_torch.sequences.times import Clock
from mask_torch.views.extras import Extras
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.part import Part
from mask_torch.views.profile import Constants, Profile, fit_sparse
from mask_torch.views.timing import Timing, fit_timing

WILD_MODES = ("clip", "repair", "keep")

_SET_ASIDE = 0.02  # of the sequences, and one at least, when the usual range is measured
_FEWEST = 8  # sequences, to tell what is usual
_WILD = 10  # usual ranges beyond the usual range
_LONGEST_GLITCH = 3  # steps
_FAR = 0.25  # usual ranges beyond the usual range
_FAR_STEPS = 0.1  # of a sequence
_ROUNDING = 1e-6  # of a constant channel's value


class Wild(NamedTuple):
    """The cells beyond the limits, each array (cells,)."""

    sequences: np.ndarray
    steps: np.ndarray
    channels: np.ndarray
    values: np.ndarray
    clipped: np.ndarray  # False where the cell was interpolated from its neighbours


class Cleaning(Part):
    """Each tensor is (m,).

    Attributes:
        fill: the value that gives the networks no input.
        low, high: values beyond these are wild.
        constant: true for the channels that never moved from their `fill`, or None if all did.
        facts: encodes the facts that the user named.
        constants, profile, timing: the stages for sparse channels and for times, in their order.
    """

    fill: Tensor
    low: Tensor
    high: Tensor
    constant: Tensor | None = None
    facts: FactEncoder | None = None
    constants: Constants | None = None
    profile: Profile | None = None
    timing: Timing | None = None

    @property
    def encoders(self) -> list[FactEncoder]:
        """Those whose columns come first among the `facts` of cleaned sequences."""
        encoders = self.facts, None if self.constants is None else self.constants.encoder
        return [encoder for encoder in encoders if encoder is not None]

    def extras(self, timed: bool = True) -> Extras:
        """What attaches the times and facts that `forward` expects."""
        has_clock = timed and self.timing is not None
        return Extras(Clock(*self.timing.clock) if has_clock else None, self.facts)  # type: ignore[union-attr]

    def forward(self, x: Ragged, wild: str) -> tuple[Ragged, Wild | None]:
        """The sequences as the views see them, and the cells that were wild."""
        cells = None
        if wild != "keep":
            x, cells = self.bounded(x, wild == "repair")
        return self.with_moves(self.filled(self.regular(x))), cells

    def regular(self, x: Ragged) -> Ragged:
        """At even times, and with NaN only in the channels that a sequence lacks altogether."""
        for stage in filter(None, (self.constants, self.profile)):
            is_there = next(stage.buffers()).device == x.values.device
            x = (stage if is_there else deepcopy(stage).to(x.values.device))(x)
        return interpolated(x).with_extras(gaps=None) if self.timing is None else self.timing(x)

    def bounded(self, x: Ragged, repair: bool) -> tuple[Ragged, Wild | None]:
        """Clip to the limits. With `repair`, interpolate over glitches of up to three steps."""
        values, low, high = x.values, self.low.to(x.values), self.high.to(x.values)
        if is_vmapped(values):
            return x.with_values(values.clamp(low, high)), None
        if not len(suspects := _suspects(x, low, high)):
            return x, None
        clipped, some, reports = values.clamp(low, high), x[suspects], []
        host = to_host(some.values)
        beyond = (host < to_host(low)) | (host > to_host(high))
        for place, channel in np.argwhere(np.logical_or.reduceat(beyond, some.starts)):
            rows = slice(some.starts[place], some.starts[place] + some.lengths[place])
            measured = np.flatnonzero(~np.isnan(host[rows, channel]))
            is_wild = beyond[rows, channel][measured]
            steps, known = measured[is_wild], measured[~is_wild]
            run = np.flatnonzero(is_wild) - np.arange(len(steps))
            stays = (
                (np.bincount(run)[run] > _LONGEST_GLITCH)
                | (len(steps) >= len(known))
                | (not repair)
            )
            report = suspects[place], steps, channel, host[rows, channel][steps], stays
            reports.append(np.broadcast_arrays(*report))
            if not stays.all():
                column, glitches = clipped[x.starts[suspects[place]] :, channel], steps[~stays]
                column[x.index(glitches)] = _between(column, known, glitches)
        return x.with_values(clipped), Wild(*map(np.concatenate, zip(*reports, strict=True)))

    def far_out(self, x: Ragged) -> np.ndarray:
        """Whether a good part of each channel of each sequence lies well outside, (N, m)."""
        inset = (self.high - self.low).nan_to_num(posinf=0) * (_WILD - _FAR) / (2 * _WILD + 1)
        low, high = (limit.to(x.values) for limit in (self.low + inset, self.high - inset))
        if self.profile is not None:  # which has spread the values over all their range
            knots = self.profile.scores.knots.to(x.values)
            low, high = low.minimum(knots[:, 0]), high.maximum(knots[:, -1])
            low, high = low - _FAR * (high - low), high + _FAR * (high - low)
        result, some = np.zeros((len(x), len(low)), bool), _suspects(x, low, high)
        if len(some):
            x = x[some]
            outside = to_host((x.values < low) | (x.values > high))
            counts = np.add.reduceat(outside, x.starts, dtype=np.int64)
            result[some] = counts > _FAR_STEPS * x.lengths[:, None]
        return result

    def filled(self, x: Ragged) -> Ragged:
        """A channel that a sequence lacks is NaN throughout."""
        if not has_missing(x):
            return x
        return x.with_values(x.values.where(~x.values.isnan(), self.fill.to(x.values)))

    def with_moves(self, x: Ragged) -> Ragged:
        """A constant channel has no scale, so any move of it counts as one deviation."""
        if self.constant is None:
            return x
        usual = self.fill.to(x.values)
        change, unit = x.values - usual, usual.abs().where(usual != 0, 1)
        moves = change.sign() * (change.abs() > _ROUNDING * usual.abs()) * unit
        return x.with_values(torch.where(self.constant.to(usual.device), usual + moves, x.values))

    def moved(self, x: Ragged) -> np.ndarray:
        """1 at the steps (S,) of cleaned sequences at which a constant channel has moved."""
        if self.constant is None:
            return np.zeros(len(x.values))
        moves = (x.values != self.fill.to(x.values)) & self.constant.to(x.values.device)
        return to_host(moves.any(dim=1).double())


class Cleaned(NamedTuple):
    cleaning: Cleaning
    x: Ragged
    wild: Wild | None
    usual: Ragged  # those that statistics may rest on: none of their values had to be clipped
    presence: Tensor  # (m,): the share of the steps at which each channel was measured

    def to(self, device: torch.device) -> "Cleaned":
        x = self.x.to(device)
        return self._replace(x=x, usual=x if self.usual is self.x else self.usual.to(device))


def fit_cleaning(
    x: Ragged,
    wild: str,
    standardize: bool,
    measured: bool,
    extras: Extras = Extras(),  # noqa: B008
    sparse: bool = False,
) -> Cleaned:
    """Only `measured` numbers that are standardised have limits: the others' size is meant.

    `extras` gave x its gaps and facts. If x may be `sparse`, its missing values are information.
    """
    lows, highs = _extremes(x)
    endless, cells = torch.full_like(lows[0], torch.inf), None
    low, high = -endless, endless
    if wild != "keep" and standardize and measured:
        low, high = _limits(lows, highs)
        x, cells = Cleaning(endless, low, high).bounded(x, wild == "repair")
    kept = np.ones(len(x), bool)
    if cells is not None and 2 * len(clipped := np.unique(cells.sequences[cells.clipped])) < len(x):
        kept[clipped] = False
    constants, profile = fit_sparse(x) if sparse and standardize and measured else (None, None)
    timing = fit_timing(x if kept.all() else x[kept], extras.clock, measured)
    stages = extras.encoder, constants, profile, timing
    x = Cleaning(endless, low, high, None, *stages).regular(x)
    means, presence = _channel_means(x if kept.all() else x[kept])
    least, most = lows.nan_to_num(torch.inf).amin(0), highs.nan_to_num(-torch.inf).amax(0)
    constant = (least == most) & standardize & measured
    fill = torch.where(constant, least, means) if standardize else torch.zeros_like(means)
    cleaning = Cleaning(fill, low, high, constant if constant.any() else None, *stages)
    x = cleaning.filled(x)
    return Cleaned(cleaning, x, cells, x if kept.all() else x[kept], presence)


def _extremes(x: Ragged) -> tuple[Tensor, Tensor]:
    """The least and the greatest measured values, (N, m), and NaN where there are none."""
    if not has_missing(x):
        return _reduced(x, "min").double(), _reduced(x, "max").double()
    lows, highs = (
        _reduced(x.with_values(x.values.nan_to_num(end, torch.inf, -torch.inf)), kind).double()
        for kind, end in (("min", torch.inf), ("max", -torch.inf))
    )
    return lows.where(lows <= highs, torch.nan), highs.where(lows <= highs, torch.nan)


def _limits(lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
    """Ten times the usual range beyond it. A channel that is usually constant has no limits."""
    counts = (~lows.isnan()).sum(dim=0, keepdim=True)
    aside = (_SET_ASIDE * counts.double()).ceil().long().clamp_max(len(lows) - 1)
    least = lows.sort(dim=0).values.gather(0, aside)[0]  # NaN is sorted last
    most = highs.sort(dim=0).values.gather(0, (counts - 1 - aside).clamp_min(0))[0]
    margin = _WILD * (most - least)
    limited = (counts[0] >= _FEWEST) & (margin > 0)
    return (least - margin).where(limited, -torch.inf), (most + margin).where(limited, torch.inf)


def _channel_means(x: Ragged) -> tuple[Tensor, Tensor]:
    """The means over the steps at which each channel was measured, and the share of such steps."""
    parts = (x[rows] for rows in x.chunks(2**20 // x.values.shape[1]))
    sums = torch.cat([_reduced(part.with_values(part.values.double()), "sum") for part in parts])
    steps = (x.grid().counts[:, None] * ~sums.isnan()).sum(dim=0).double()
    return sums.nansum(dim=0) / steps.clamp_min(1), (steps / len(x.values)).where(steps > 0, 1)


def _reduced(x: Ragged, kind: str) -> Tensor:
    """(N, m), and NaN for a channel that a sequence lacks."""
    return torch.segment_reduce(x.values.detach(), kind, lengths=x.grid().counts, unsafe=True)


def _suspects(x: Ragged, low: Tensor, high: Tensor) -> np.ndarray:
    """The sequences that have a value beyond the limits."""
    suspects = [np.empty(0, np.int64)]
    for rows in x.chunks(2**18 // x.values.shape[1] if x.values.is_cpu else len(x.values)):
        part = x[rows]
        if (beyond := (part.values < low) | (part.values > high)).any():
            suspects.append(rows.start + np.unique(part.owners()[to_host(beyond.any(dim=1))]))
    return np.concatenate(suspects)


def _between(column: Tensor, known: np.ndarray, steps: np.ndarray) -> Tensor:
    """Interpolate a column linearly at `steps`, from its `known` steps. The ends are held."""
    after = np.searchsorted(known, steps)
    left, right = known[(after - 1).clip(0)], known[after.clip(max=len(known) - 1)]
    share = torch.as_tensor((steps - left) / np.maximum(right - left, 1)).to(column)
    return torch.lerp(column[left], column[right], share)
