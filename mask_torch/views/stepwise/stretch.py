"""Consecutive steps of some recordings, and the leaky means that carry their past.

The leaky mean with half-life h weighs a step that lies a time d away by 2^(-d / h). A causal one
looks back alone, and needs one number of state. Time counts in the usual gaps of the training data.
"""

from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mask_torch.kernel import backends
from mask_torch.kernel.steps import scan

LADDER = (0, 1, 4, 16, 64, 256)  # the half-lives of the channels' means; 0 is the step itself

State = dict[str, Tensor]

_LONGEST_GAP = 2.0**16  # for finding a patch's steps
_EARLY = 0.3  # a step that comes this much after the time that a patch asks for still counts


class Stretch:
    """n steps, which may cover several recordings, or go on where an earlier stretch ended.

    Attributes:
        values: (n, m), standardised, in float64.
        gaps: (n,), the time since the step before, and infinite where a recording starts.
        ages: (n,), the time since the recording started.
        facts: (n, F), or None.
        state: what the earlier steps left behind. Each mean replaces its entry.
        precision: of the cells.
        loops: `loops.py` if it may stand in for the torch ops, or else None.
    """

    def __init__(
        self,
        values: Tensor,
        gaps: np.ndarray,
        ages: np.ndarray,
        facts: Tensor | None,
        causal: bool,
        state: State,
        precision: torch.dtype,
    ) -> None:
        self.values, self.gaps, self.ages, self.facts = values, gaps, ages, facts
        self.causal, self.state, self.precision = causal, state, precision
        recorded = backends.is_differentiated(values, *(() if facts is None else (facts,)))
        fused = values.is_cpu and not recorded and backends.fused_cpu_works()
        self.loops: Any = import_module("mask_torch.views.stepwise.loops") if fused else None

    @cached_property
    def ladder(self) -> Tensor:
        """The channels' means at each half-life of `LADDER`, (n, 6, m)."""
        return self.means("ladder", self.values[:, None], LADDER)

    @cached_property
    def roughness(self) -> Tensor:
        """The root of each channel's deviation over half-lives of 4 and 16, (n, 2, m)."""
        changes = (self.values - self.ladder[:, 1]).square()
        return (self.means("roughness", changes[:, None], (4, 16)) + 1e-6).sqrt().sqrt()

    def means(
        self, name: str, values: Tensor, half_lives: tuple[int, ...], rows: np.ndarray | None = None
    ) -> Tensor:
        """The leaky means (n, K, c) of values (n, K or 1, c), or only those at distinct `rows`."""
        decays = np.exp2(-self.gaps[:, None] / np.maximum(half_lives, 1e-9))
        shape = len(half_lives), values.shape[2] + 1
        if (state := self.state.get(name)) is None:
            state = self.values.new_zeros(shape)
        if state.shape != shape or values.shape[1] not in (1, len(half_lives)):
            raise ValueError("the stream's state does not match its model")
        if self.loops is None:
            sums, self.state[name] = _leaky_sums(values, decays, state, self.causal)
            sums = sums if rows is None else sums[rows]
            return sums[..., :-1] / sums[..., -1:]
        count = len(decays) if rows is None else len(rows)
        slots = np.arange(len(decays), dtype=np.int64)
        if rows is not None:
            slots[:], slots[rows] = -1, np.arange(count)
        result, last = np.empty((count, *shape)), state.numpy().copy()
        operands = np.ascontiguousarray(values.numpy()), decays, slots
        self.loops.leaky_means(*operands, self.causal, last, result)
        self.state[name] = torch.from_numpy(last)
        return torch.from_numpy(result[..., :-1])

    def taps(self, lags: np.ndarray, rows: np.ndarray | None = None) -> Tensor:
        """For lags (D, w), rung d of the ladder as it was each of lags[d] ago, (n, D, w, m).

        The first and the last step of a recording stand for the times beyond them.
        """
        ladder, gaps, count = self.ladder[:, : len(lags)], self.gaps, len(self.gaps)
        if "tail" in self.state:
            ladder = torch.cat([self.state["tail"], ladder])
            gaps = np.concatenate([self.state["tail gaps"].numpy(), gaps])
        clock, owners = np.minimum(gaps, _LONGEST_GAP).cumsum(), np.isinf(gaps).cumsum()
        own = np.arange(len(gaps) - count, len(gaps), dtype=np.int64)[:, None, None]
        last = own = own if rows is None else own[rows]
        if self.causal:
            kept = max(int(clock.searchsorted(clock[-1] - lags[-1, 0])) - 1, 0)
            self.state["tail"] = ladder[kept:] if kept < len(gaps) - kept else ladder[kept:].clone()
            self.state["tail gaps"] = torch.from_numpy(gaps[kept:].copy())
        else:
            last = owners.searchsorted(owners[own], "right") - 1
        sources = clock.searchsorted(clock[own] + (_EARLY - lags), "right") - 1
        sources = np.minimum(np.maximum(sources, owners.searchsorted(owners[own])), last)
        rungs = np.arange(len(lags))[:, None]
        if self.loops is None:
            return ladder[sources, rungs]
        return torch.from_numpy(ladder.numpy()[sources, rungs])

    def products(self, rows: Tensor, weights: Tensor) -> Tensor:
        """rows @ weights.T in float64, in which no row's rounding depends on the other rows."""
        if self.loops is None or rows.shape[1] != weights.shape[1]:  # which torch refuses
            return rows.double() @ weights.double().T
        left, right = (
            np.ascontiguousarray(rows.numpy()),
            np.ascontiguousarray(weights.numpy(), float),
        )
        self.loops.products(left, right, result := np.empty((len(left), len(right))))
        return torch.from_numpy(result)


def _leaky_sums(
    values: Tensor, decays: np.ndarray, state: Tensor, causal: bool
) -> tuple[Tensor, Tensor]:
    """The sums (n, K, c + 1), whose last column is that of ones; and the state after them."""
    terms = pad(values.double(), (0, 1), value=1).expand(-1, *state.shape)
    factors = torch.as_tensor(decays, device=values.device)

    def run(first: Tensor, terms: Tensor, factors: Tensor) -> Tensor:
        each = factors.repeat_interleave(state.shape[1], dim=1)
        terms = torch.cat([first[None], terms]).flatten(1)
        return scan(pad(each, (0, 0, 1, 0)), terms, len(terms))[1:].view(-1, *state.shape)

    sums = run(state, terms, factors)
    if causal:
        return sums, sums[-1]
    later = run(torch.zeros_like(state), terms.flip(0), factors.roll(-1, 0).flip(0)).flip(0)
    return sums + later - terms, sums[-1]
