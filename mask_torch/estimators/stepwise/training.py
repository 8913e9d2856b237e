"""Ridge regression on the features of steps, with the terms and spans that predict best."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.fingerprints import fingerprints, ranks_among_equals, scrambled
from mask_torch.sequences.groups import Grouping, grouping_of
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers import ridge
from mask_torch.solvers.rows import Rows
from mask_torch.solvers.spectrum import Axes
from mask_torch.solvers.streaming import History, Solution
from mask_torch.views.stepwise.fitting import in_pieces, with_candidates
from mask_torch.views.stepwise.module import Recordings, StepHead, StepKernel
from mask_torch.views.stepwise.stretch import Stretch
from mask_torch.views.stepwise.terms import StepTerm

MOST_STEPS = 2**15  # labelled steps that the ridge sees; its features still read all steps

_STRETCHES = 5
_BATCH = 4096
_DONORS = 2048
_MANY_UNITS = 8  # held out whole, to tell whether the time since the start means anything
_PENALTIES = np.logspace(-3, 3, 10)  # for comparing terms, whose features have a variance of 1
_GAIN = 0.98  # of the held-out error, which a further part of the model must reach
_LOUD = 2.0  # the larger of the two sizes that the patches' features may have


class Examples(NamedTuple):
    """The labelled steps that are learned from.

    Attributes:
        steps: (n,), their rows in the input, sorted.
        rows: their targets, weights and groups, as yet without features.
        units: the number of recordings or groups that are held out whole; 0 if stretches are.
    """

    steps: np.ndarray
    rows: Rows
    units: int


class Trained(NamedTuple):
    """The kernel's features times the `gains` (width,) are those of the solution."""

    kernel: StepKernel
    gains: Tensor
    solution: Solution

    def head(self, weights: Tensor, offset: Tensor, flat: bool) -> StepHead:
        """The module of `weights` (width, outputs) on the solution's features."""
        terms = self.kernel.terms
        blocks = (weights.T * self.gains).split([term.width for term in terms], dim=1)
        folded = torch.cat([t.folded(b) for t, b in zip(terms, blocks, strict=True)], dim=1)
        return StepHead(self.kernel, folded, offset.double(), flat).freeze()


class _Choice(NamedTuple):
    summary: int
    spans: tuple[int, ...] = ()  # places among the candidates
    size: float = 1.0  # of the patches' features, beside the summary's


def examples_of(
    x: Ragged,
    labelled: np.ndarray,
    codes: np.ndarray | None,
    declared: np.ndarray | None,
    targets: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Examples:
    """All the `labelled` (S,) steps or, of very many, a sample that keeps those of rare classes.

    Args:
        codes: (S,), the classes from 0; or None.
        declared: (N,), the recordings' groups; or None.
        targets: gives the targets (n, outputs) and the weights (n,) of some rows.
    """
    prints = prints_of(x)
    strata = np.zeros(len(labelled), np.int8) if codes is None else codes
    chances = _chances(np.bincount(strata[labelled]))

    def drawn() -> Iterator[tuple[np.ndarray, ...]]:
        for top in range(0, len(labelled), 2**20):
            steps = top + np.flatnonzero(labelled[top : top + 2**20])
            owners = x.starts.searchsorted(steps, "right") - 1
            keys = scrambled(prints[owners] + (steps - x.starts[owners]).astype(np.uint64))
            kept = keys / 2.0**64 <= chances[strata[steps]]
            yield steps[kept], scrambled(keys[kept])

    steps, keys = map(np.concatenate, zip(*drawn(), strict=True))
    values, weights = targets(steps)
    weights = weights / chances[strata[steps]]

    classes = None if codes is None else codes[steps]
    whole = step_grouping(x, prints, declared, steps, classes, _STRETCHES)
    units = 0 if whole.confined(classes).mean() > 0.5 else int(whole.groups.max()) + 1
    columns = torch.as_tensor(values), weights / weights.mean(), keys, *whole.resolved(classes)
    return Examples(steps, Rows(torch.empty(len(steps), 0), *columns), units)


def prints_of(x: Ragged) -> np.ndarray:
    """A hash (N,) of each recording, in bounded memory."""
    pieces, firsts = in_pieces(x)
    places = np.arange(len(pieces)) - firsts.repeat(np.diff(firsts, append=len(pieces)))
    return np.add.reduceat(scrambled(fingerprints(pieces) + places.astype(np.uint64)), firsts)


def step_grouping(
    x: Ragged,
    prints: np.ndarray,
    declared: np.ndarray | None,
    steps: np.ndarray,
    classes: np.ndarray | None,
    stretches: int,
) -> Grouping:
    """For some rows of x: their recordings or `declared` groups, numbered from 0, and stretches.

    Each class is cut into consecutive stretches, so that every stretch leaves some to learn from.
    """
    owners = x.starts.searchsorted(steps, "right") - 1
    recordings = grouping_of(prints, declared, None, None).units()
    groups = np.unique(recordings[owners], return_inverse=True)[1].astype(np.int64)
    strata = steps * 0 if classes is None else np.unique(classes, return_inverse=True)[1]
    order, ranks = np.lexsort((steps, prints[owners])), np.empty(len(steps), np.int64)
    ranks[order] = ranks_among_equals(strata[order])
    parts = groups.max() + 1 + ranks * stretches // np.bincount(strata)[strata]
    return Grouping(groups, parts, np.ones(len(steps), bool))


def train(bare: StepKernel, recordings: Recordings, examples: Examples, landmarks: int) -> Trained:
    """Choose the terms on a sample of the examples, and then fit them on all."""
    steps, rows, units = examples
    # A span must be short beside what is held out, or it would only tell where a step lies.
    longest = float(np.median(recordings.x.lengths)) / (2 if units else 32)
    # The highest keys, as the sample has the lowest: a step that is a landmark is no usual step.
    donors = steps[np.argsort(~rows.keys, kind="stable")[: max(_DONORS, landmarks)]]
    candidates = with_candidates(bare, recordings, donors, landmarks, longest, units >= _MANY_UNITS)
    *summaries, patches = candidates.terms

    chosen = np.sort(rows.sampled())
    _, (*blocks, pooled) = next(candidates.at(recordings, steps[chosen], _features))
    blocks += pooled.chunk(len(patches.spans), dim=1)
    sizes = [float(block.double().var(dim=0, correction=0).sum().sqrt()) for block in blocks]
    factors = [1 / size if size > 1e-5 else 0.0 for size in sizes]
    grams = [_gram(block * factor) for block, factor in zip(blocks, factors, strict=True)]
    choice = _best(grams[: len(summaries)], grams[len(summaries) :], rows.take(chosen))

    terms = [summaries[choice.summary]]
    gains = [torch.full((terms[0].width,), factors[choice.summary])]
    if choice.spans:
        terms.append(patches.replace(spans=tuple(patches.spans[i] for i in choice.spans)))
    for place in (len(summaries) + span for span in choice.spans):
        gain = factors[place] * choice.size / len(choice.spans) ** 0.5
        gains.append(torch.full((blocks[place].shape[1],), gain))
    kernel, history, scale = bare.replace(terms=terms), History(), torch.cat(gains).float()
    history.deal(np.unique(rows.groups))
    for which, part in kernel.at(recordings, steps, _features, _BATCH):
        own = rows.take(np.arange(which.start, which.stop))
        history.add(replace(own, features=torch.cat(part, dim=1).mul_(scale)))
    return Trained(kernel, scale, history.solve(None, shared=True))


def on_sample(gram: Tensor, targets: Tensor, sample: Rows) -> ridge.Ridge:
    """Ridge regression on the Gram matrix of a sample, with its groups held out."""
    axes = Axes.of(gram, sample.tensor(sample.weights))
    return ridge.solve(axes, targets, sample.grouping.units(), sample.scored, _PENALTIES, True)


def _best(summaries: list[Tensor], spans: list[Tensor], sample: Rows) -> _Choice:
    """A greedy search by held-out error, among the Gram matrices of the candidates."""

    @cache
    def error(choice: _Choice) -> float:
        gram = summaries[choice.summary]
        for span in choice.spans:
            gram = gram + spans[span] * (choice.size**2 / len(choice.spans))
        residuals = sample.targets - on_sample(gram, sample.targets, sample).held_out
        return float(ridge.error_of(residuals, sample.tensor(sample.weights), True)[0])

    def improved(choice: _Choice, others: list[_Choice]) -> _Choice:
        best = min(others, key=error, default=choice)
        return best if error(best) < _GAIN * error(choice) else choice

    plain = min(map(_Choice, range(3)), key=error)
    best = improved(plain, list(map(_Choice, range(3, len(summaries)))))
    best = improved(best, [best._replace(spans=(span,)) for span in range(len(spans))])
    if not best.spans:
        return best
    best = improved(best, [best._replace(size=_LOUD)])
    beside = [span for span in (best.spans[0] - 1, best.spans[0] + 1) if 0 <= span < len(spans)]
    return improved(best, [best._replace(spans=tuple(sorted((*best.spans, s)))) for s in beside])


def _features(term: StepTerm, stretch: Stretch, rows: np.ndarray) -> Tensor:
    return term.features(stretch, rows)


def _gram(features: Tensor) -> Tensor:
    centred = features - features.mean(dim=0)
    return centred @ centred.T


def _chances(counts: np.ndarray) -> np.ndarray:
    """For each class, the chance of a step to be kept. Each keeps the same number, or all."""
    ordered = np.sort(counts)
    quotas = (MOST_STEPS - (ordered.cumsum() - ordered)) / np.arange(len(counts), 0, -1)
    return np.minimum(quotas.max() / counts, 1)
