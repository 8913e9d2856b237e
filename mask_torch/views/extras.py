"""Attach an input's times and facts to its sequences, before they are cleaned."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.convert import Names, with_gaps
from mask_torch.sequences.data import SequenceData
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import Clock, times_of
from mask_torch.views.fact_encoder import FactEncoder


class Extras(NamedTuple):
    """How a model reads times and facts. It ignores those for which it has None."""

    clock: Clock | None = None
    encoder: FactEncoder | None = None

    def attached(
        self,
        x: Ragged,
        X: Any,
        times: Any = None,
        facts: Any = None,
        *,
        channels_first: bool = False,
    ) -> Ragged:
        """x with the `gaps` and `facts` of the input X, or with those that are given."""
        if self.encoder is not None:
            x = x.with_extras(facts=self.encoder.read(X, len(x), facts).to(x.values))
        elif facts is not None:
            raise ValueError("the kernel was fitted without facts: leave out facts=")
        source = _timed(X, channels_first)
        if self.clock is None or (gaps := self.clock.read(source, x.lengths, times)) is None:
            return x
        return x.with_extras(gaps=_with_slopes(x, x.index(gaps), times, self.clock.rate))


def fit_extras(
    x: Ragged,
    X: Any,
    timed: bool,
    names: Any,
    times: Any = None,
    facts: Any = None,
    *,
    channels_first: bool = False,
) -> tuple[Extras, Ragged]:
    """For training input, with the facts of these `names`; and x as `attached` gives it."""
    own = times_of(_timed(X, channels_first), x.lengths, times) if timed else None
    extras = Extras(Clock.of(own), FactEncoder.of(X, names, len(x), facts))
    if extras.clock is not None and own is not None:
        x = x.with_extras(gaps=x.index(np.nan_to_num(own.gaps / extras.clock.rate, nan=1.0)))
    return extras, extras._replace(clock=None).attached(x, X, facts=facts)


def named_facts(facts: Any) -> tuple[Any, Any]:
    """The names in the `facts=` of a module, and the columns if it holds them too."""
    if facts is None or isinstance(facts, str | list | tuple):
        return facts, None
    if isinstance(facts, Tensor | np.ndarray):
        if facts.ndim != 2:
            raise ValueError(f"facts must be numbers (N, facts); got shape {tuple(facts.shape)}")
        facts = {f"fact{j + 1}": column for j, column in enumerate(facts.T)}
    return tuple(getattr(facts, "columns", facts)), facts


def _timed(X: Any, channels_first: bool) -> Any:
    """With the channels first, a data frame's index holds no times."""
    return None if channels_first and not isinstance(X, SequenceData) else X


def _with_slopes(x: Ragged, gaps: Tensor, times: Any, rate: float) -> Tensor:
    """The gaps as a function of `times`, if a gradient in those is wanted."""
    rows: Any = times if isinstance(times, list | tuple) else [times]
    if not any(isinstance(row, Tensor) and row.requires_grad for row in rows):
        return gaps
    rows = times.expand(len(x), -1) if isinstance(times, Tensor) else times
    steps = with_gaps(rows, x.lengths, False, Names()).values[:, 0].to(gaps)
    changes = steps.diff(prepend=steps[:1]) / rate
    is_kept = torch.isclose(changes, gaps) & (gaps > 0)  # the others were mended
    return changes.where(is_kept, gaps)
