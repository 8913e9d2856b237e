"""The kernel between steps on whole recordings, and a linear model of it as a torch module."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.checks import check_flag
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.features import StepFeatures
from mask_torch.sequences.convert import Names, as_ragged, require_channels, with_gaps
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import Clock, times_of
from mask_torch.views.cleaning import Cleaning, Wild
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.part import Callee, Part, checked_input
from mask_torch.views.stepwise.stretch import LADDER, State, Stretch
from mask_torch.views.stepwise.terms import StepTerm

SHORTEST_GAP = 1 / 64  # which bounds the steps that a patch reaches over

_STEPS = 4096  # of a stretch
_HALO = 10  # half-lives that a stretch reads beyond its ends, unless the kernel is causal
_LARGEST = 1e9  # deviations
_LOG_GAP = 7.0


class Recordings(NamedTuple):
    """Cleaned steps, with the `gaps` (S,) that a `Clock` reads and encoded `facts` (N, F)."""

    x: Ragged
    gaps: np.ndarray | None = None
    facts: Tensor | None = None


class StepKernel(Part):
    """How recordings are read, and the terms whose features lie side by side at each step.

    Attributes:
        unit: (m,), each channel's standard deviation.
        gap_unit: that of the gaps' logarithms, which are then a further channel; or None if the
            training times were even.
    """

    causal: bool
    cleaning: Cleaning
    unit: Tensor
    clock: tuple[Any, ...] | None  # the fields of a `Clock`, as a blueprint holds only literals
    gap_unit: float | None
    facts: FactEncoder | None
    terms: Any = ()  # a list of `StepTerm`

    def cleaned(self, x: Ragged, wild: str) -> tuple[Ragged, Wild | None]:
        """As `Cleaning`, which would fill a channel's first missing values from later steps."""
        return self.cleaning(self.cleaning.filled(x) if self.causal else x, wild)

    def timed(self, X: Any, x: Ragged, times: Any, facts: Any) -> Recordings:
        """The cleaned steps x of an input X, with the times and facts that are given or in X."""
        gaps = None
        if self.clock is not None:
            clock = Clock(*self.clock)
            given = times_of(
                X, x.lengths, times, working_days=clock.working_days, causal=self.causal
            )
            gaps = None if given is None else clock.relative(given)
        if self.facts is None and facts is not None:
            raise ValueError("facts are given, and the model was fitted without any")
        columns = None if self.facts is None else self.facts.read(X, len(x), facts)
        return Recordings(x, gaps, columns)

    def stretch(
        self,
        values: Tensor,
        gaps: np.ndarray,
        ages: np.ndarray,
        facts: Tensor | None,
        state: State,
        precision: torch.dtype = torch.float32,
    ) -> Stretch:
        """Of cleaned steps. `Stretch` describes the arguments."""
        values = ((values.double() - self.cleaning.fill) / self.unit).clamp(-_LARGEST, _LARGEST)
        if self.gap_unit is not None:
            column = torch.as_tensor(log_gaps(gaps) / self.gap_unit, device=values.device)
            values = torch.column_stack([values, column])
        gaps = np.maximum(gaps, SHORTEST_GAP)
        return Stretch(values, gaps, ages, facts, self.causal, state, precision)

    def stretches(
        self, recordings: Recordings, precision: torch.dtype = torch.float32
    ) -> Iterator[tuple[Stretch, int, range]]:
        """Stretches in turn, each with its first row and the rows that it answers for.

        A causal stretch goes on from the one before, so each must be used before the next is made.
        """
        x, all_gaps, facts = recordings
        spans = [span for term in self.terms for span in getattr(term, "spans", ())]
        halo, state = 0 if self.causal else _HALO * max(LADDER[-1], *spans, 0), State()
        all_ages = None if all_gaps is None else ages_of(all_gaps, x)
        for read, own in _cut(x, max(_STEPS, 4 * halo), halo):
            rows = np.arange(read.start, read.stop, dtype=np.int64)
            owners = x.starts.searchsorted(rows, "right") - 1
            positions = rows - x.starts[owners]
            gaps = np.where(positions == 0, np.inf, 1.0 if all_gaps is None else all_gaps[rows])
            ages = positions.astype(np.float64) if all_ages is None else all_ages[rows]
            known = None if facts is None else facts[owners].double()
            values, state = x.values[read.start : read.stop], state if self.causal else {}
            yield self.stretch(values, gaps, ages, known, state, precision), read.start, own

    def at(
        self,
        recordings: Recordings,
        rows: np.ndarray,
        method: Callable[[StepTerm, Stretch, np.ndarray], Tensor],
        batch: int | None = None,
    ) -> Iterator[tuple[slice, list[Tensor]]]:
        """`method` of each term at some sorted rows: for all, or for a `batch` of them at a time.

        The results are copied into few tensors, since many small ones that outlive their
        stretches would fragment the heap by gigabytes.
        """
        batch, joined = batch or len(rows), list[Tensor]()
        for stretch, first, own in self.stretches(recordings):
            start, end = rows.searchsorted([own.start, own.stop]).tolist()
            if start == end and not self.causal:
                continue
            results = [method(term, stretch, rows[start:end] - first) for term in self.terms]
            for top in range(start - start % batch, end if end > start else 0, batch):
                low, high, stop = (
                    max(top, start),
                    min(top + batch, end),
                    min(top + batch, len(rows)),
                )
                if low == top:
                    joined = [each.new_empty(stop - top, *each.shape[1:]) for each in results]
                for target, each in zip(joined, results, strict=True):
                    target[low - top : high - top] = each[low - start : high - start]
                if high == stop:
                    yield slice(top, stop), joined

    def freeze(self) -> Self:
        """Promise that nothing will change, so that the landmarks are prepared once."""
        for module in self.modules():
            if isinstance(module, StepFeatures | StepTerm) and module.frozen is None:
                module.frozen = Cache()
        return self


class StepHead(Callee):
    """A linear function of the features of each step.

    Attributes:
        weights: (outputs, width), folded by the terms.
        flat: whether the first output alone is returned, without an axis of its own.
    """

    kernel: StepKernel
    weights: Tensor
    offset: Tensor
    flat: bool

    # How `forward` reads its input. The estimators pass their own settings instead.
    wild, missing, channels_first = "clip", "error", False

    def forward(
        self,
        X: Any,
        *,
        lengths: Any = None,
        times: Any = None,
        facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The outputs (N, T, outputs) or (N, T), in the input's dtype, and 0 beyond each length.

        T is the width of a padded X, or else the greatest length.
        """
        first = check_flag("channels_first", channels_first) or self.channels_first
        sizes: tuple[int, ...] = ()
        if isinstance(X, Tensor) and X.ndim > 1 and not X.is_nested:
            sizes = (X.shape[-1 if first else 1], *(() if self.flat else (len(self.offset),)))
        return self._call("", sizes, first, X=X, lengths=lengths, times=times, facts=facts)

    def run(self, job: str, channels_first: bool, **inputs: Any) -> Tensor:
        X, kernel = inputs["X"], self.kernel
        x = read_steps(X, inputs.get("lengths"), channels_first, self.missing, kernel.causal)
        require_channels(x, len(kernel.unit))
        x = kernel.cleaned(checked_input(self, x), self.wild)[0]
        recordings = kernel.timed(X, x, inputs.get("times"), inputs.get("facts"))
        outputs = self.outputs(recordings, torch.promote_types(x.values.dtype, torch.float32))
        steps, grid = int(x.lengths.max()), x.grid()
        if isinstance(X, Tensor | np.ndarray) and X.ndim > 1 and not getattr(X, "is_nested", False):
            steps = X.shape[-1 if channels_first else 1]
        padded = outputs.new_zeros(len(x), steps, len(self.offset))
        padded = padded.index_put((grid.owners, grid.positions), outputs)
        return (padded[..., 0] if self.flat else padded).to(x.values.dtype).contiguous()

    def outputs(self, recordings: Recordings, precision: torch.dtype = torch.float32) -> Tensor:
        """(S, outputs), in float64."""
        result = recordings.x.values.new_empty(
            len(recordings.x.values), len(self.offset), dtype=torch.float64
        )
        for stretch, first, own in self.kernel.stretches(recordings, precision):
            outputs = self.of_stretch(stretch)
            result[own.start : own.stop] = outputs[own.start - first : own.stop - first]
        return result

    def of_stretch(self, stretch: Stretch) -> Tensor:
        total = self.offset
        for term, block in self.kept("blocks", self._blocks):
            total = total + term.outputs(stretch, block)
        return total

    def freeze(self) -> Self:
        self.kernel.freeze()
        self.frozen = Cache()
        return self

    def thawed(self, wild: str, missing: str, channels_first: bool) -> Self:
        """A copy for the user, which reads its input in this way."""
        head = deepcopy(self)
        for module in head.modules():
            vars(module).pop("frozen", None)
        head.wild, head.missing, head.channels_first = wild, missing, channels_first
        return head.seal()

    def _blocks(self) -> list[tuple[StepTerm, Tensor]]:
        """Each term with its weights."""
        terms = list(self.kernel.terms)
        blocks = self.weights.split([term.width for term in terms], dim=1)
        return [(term, block.contiguous()) for term, block in zip(terms, blocks, strict=True)]


def read_steps(X: Any, lengths: Any, channels_first: bool, missing: str, causal: bool) -> Ragged:
    """As `as_ragged`. Interpolation would look ahead, so a causal model holds the last value."""
    if not causal or missing == "error":
        return as_ragged(X, lengths, channels_first=channels_first, missing=missing)
    return held(with_gaps(X, lengths, channels_first, Names.of(X)))


def held(x: Ragged) -> Ragged:
    """Each missing value replaced by the last one of its channel, or by NaN before the first."""
    if (present := x.values.isfinite()).all():
        return x
    values = x.values.where(present, torch.nan)
    present[x.index(x.starts)] = True
    rows = torch.arange(len(values), device=values.device)[:, None]
    return x.with_values(values.gather(0, (rows * present).cummax(dim=0).values))


def log_gaps(gaps: np.ndarray) -> np.ndarray:
    """Bounded, and 0 where a recording starts."""
    logs = np.log(gaps, out=np.zeros_like(gaps), where=(gaps > 0) & (gaps < np.inf))
    return logs.clip(-_LOG_GAP, _LOG_GAP)


def ages_of(gaps: np.ndarray, x: Ragged) -> np.ndarray:
    """The time (S,) since each recording started, from gaps that are 0 at its first step."""
    return np.concatenate([own.cumsum() for own in np.split(gaps, x.starts[1:])])


def _cut(x: Ragged, steps: int, halo: int) -> Iterator[tuple[range, range]]:
    """The rows to read, and those to answer for. Where a recording is cut depends on it alone."""
    for group in x.chunks(steps):
        first, last, length = (
            int(each) for each in (x.starts[group.start], x.starts[group][-1], x.lengths[group][-1])
        )
        end = last + length
        if whole := range(first, end if length <= steps else last):
            yield whole, whole
        for top in range(whole.stop, end, steps):
            bottom = min(top + steps, end)
            yield range(max(top - halo, last), min(bottom + halo, end)), range(top, bottom)
