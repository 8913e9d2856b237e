"""What the kernel between steps learns without labels: units, and the terms to choose among."""

from typing import Any

import numpy as np
import torch

from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import JITTER, Clock, Times
from mask_torch.views.cleaning import fit_cleaning
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.patch import patch_width
from mask_torch.views.stepwise.module import Recordings, StepKernel, ages_of, log_gaps
from mask_torch.views.stepwise.terms import Patches, Summary

_PIECE = 256  # steps
_UNEVEN = 0.01  # of the gaps must differ from the usual one, for gaps to be a channel
_SPANS = (0, 4, 16, 64, 256, 1024)
_PATCH_LANDMARKS = 4  # times fewer than the summary's, as each serves three dilations


def in_pieces(x: Ragged) -> tuple[Ragged, np.ndarray]:
    """The same steps as short sequences, and the first of those (N,) in each recording."""
    counts = -(-x.lengths // _PIECE)
    lengths = np.full(counts.sum(), _PIECE, np.int64)
    lengths[counts.cumsum() - 1] = x.lengths - (counts - 1) * _PIECE
    return Ragged(x.values, lengths), counts.cumsum() - counts


def bare_kernel(
    x: Ragged, causal: bool, wild: str, times: Times | None, facts: FactEncoder | None
) -> StepKernel:
    """Without terms. What is usual is judged on pieces, as there may be only one recording."""
    cleaned = fit_cleaning(in_pieces(x)[0], wild, standardize=True, measured=True)
    values, fill = cleaned.usual.values, cleaned.cleaning.fill
    parts = values.split(2**20 // values.shape[1] + 1)
    size = torch.stack([(part - fill).abs().amax(dim=0) for part in parts]).amax(dim=0)
    size = size.where(size > 0, fill.abs().where(fill != 0, 1))  # as squares may overflow
    squares = torch.stack([((part - fill) / size).square().sum(dim=0) for part in parts]).sum(dim=0)
    unit = size * (squares / len(values) / cleaned.presence).sqrt().where(squares > 0, 1)
    clock, gap_unit = Clock.of(times), None
    if clock is not None and times is not None:
        logs = log_gaps(clock.relative(times))
        if np.mean(abs(logs) > JITTER) > _UNEVEN:
            gap_unit = float(logs.std())
    return StepKernel(causal, cleaned.cleaning, unit, clock and tuple(clock), gap_unit, facts)


def with_candidates(
    kernel: StepKernel,
    recordings: Recordings,
    donors: np.ndarray,
    landmarks: int,
    longest_span: float,
    ages: bool,
) -> StepKernel:
    """The kernel with several summaries and, last, the patches with all their spans.

    Args:
        donors: rows in random order, which give the statistics and the landmarks.
        ages: whether a summary may read the time since its recording started.
    """
    x, gaps, facts = recordings
    known: dict[str, Any] = {}
    if kernel.facts is not None and facts is not None:
        known = {"facts": len(kernel.facts.names), "fact_columns": facts.shape[1]}
    terms: list[Any] = [Summary(rung=0, **known), Summary(rung=1, rough=True, **known)]
    terms.append(Summary(rung=2, **known))
    if ages:
        oldest = x.lengths.max() - 1 if gaps is None else ages_of(gaps, x).max()
        terms.append(Summary(rung=2, oldest=float(oldest), **known))
    size = patch_width(x.values.shape[1])
    dilations = 1 + sum(size * dilation <= np.median(x.lengths) for dilation in (4, 16))
    spans = tuple(span for span in _SPANS if span <= max(longest_span, _SPANS[1]))
    terms.append(Patches(size=size, dilations=int(dilations), spans=spans))

    order = np.argsort(donors)
    _, in_order = next(kernel.replace(terms=terms).at(recordings, donors[order], _raw))
    raws = [raw[order.argsort()] for raw in in_order]
    counts = [landmarks] * (len(terms) - 1) + [-(-landmarks // _PATCH_LANDMARKS)]
    fitted = [term.fitted(*own) for term, *own in zip(terms, raws, counts, strict=True)]
    return kernel.replace(terms=fitted).freeze()


def _raw(term: Any, stretch: Any, rows: np.ndarray) -> torch.Tensor:
    return term.raw(stretch, rows)
