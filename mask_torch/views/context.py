"""The gaps, facts, profile and counts families: what an input holds besides its values."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View
from mask_torch.views.level import StepView, level_views, standardized
from mask_torch.views.survey import Survey

_ALONE, _BESIDE = 0.4, 0.6  # gains of the facts, small enough to leave room for the interactions
_GAP_LANDMARKS = 32
_ONE_STEP_LANDMARKS = 2048


class GapView(View):
    """A level view of the gaps, beside that of the `steps` at the same scale if there is one."""

    gaps: StepView
    steps: StepView | None

    @property
    def scale(self) -> int:
        return self.gaps.scale

    pooling = scale

    @property
    def most_landmarks(self) -> float:
        return _GAP_LANDMARKS if self.steps is None else math.inf

    def forward(self, batch: Batch) -> Ragged:
        gaps = self.gaps(_of_gaps(batch))
        return gaps if self.steps is None else _beside(self.steps(batch), gaps.values)

    def lengths(self, lengths: Any) -> Any:
        return self.gaps.lengths(lengths)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.gaps.extents(lengths)


class FactView(View):
    """`count` columns of the facts, times `gain`: as one step, or beside each of the `steps`."""

    count: int
    gain: float
    steps: StepView | None
    first: int = 0

    @property
    def scale(self) -> int:
        return 1 if self.steps is None else self.steps.scale

    pooling = scale

    @property
    def least_landmarks(self) -> int:
        """One step costs little, and its landmarks must span all its columns."""
        return min(4 * self.count, _ONE_STEP_LANDMARKS) if self.steps is None else 0

    @property
    def most_landmarks(self) -> float:
        return max(self.least_landmarks, 128) if self.steps is None else math.inf

    def forward(self, batch: Batch) -> Ragged:
        assert batch.facts is not None
        facts = batch.facts[:, self.first : self.first + self.count].double() * self.gain
        if self.steps is None:
            return batch.grid.derived(self.lengths).ragged(facts)
        steps = self.steps(batch)
        return _beside(steps, steps.grid().each(facts))

    def lengths(self, lengths: Any) -> Any:
        return lengths * 0 + 1 if self.steps is None else self.steps.lengths(lengths)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (lengths * 0, lengths) if self.steps is None else self.steps.extents(lengths)


def gap_views(survey: Survey) -> list[View]:
    """On a grid the values show their gaps already. Events see theirs beside their values."""
    if (timing := survey.cleaning.timing) is None or not timing.unevenness:
        return []
    on_grid, levels = timing.step is not None, survey.levels[::2]
    views = level_views([view.scale for view in levels], 1, False, on_grid)

    def over(function: Any) -> list[Any]:
        return survey.over_batches(lambda batch: function(_of_gaps(batch)))

    pairs = zip(standardized(views, over, survey.presence.new_ones(1)), levels, strict=True)
    return [GapView(gaps, None if on_grid else steps) for gaps, steps in pairs]


def fact_views(survey: Survey) -> list[View]:
    """The facts alone, and beside the steps of each scale, with which they then interact."""
    if not (encoders := survey.cleaning.encoders):
        return []
    count = sum(len(encoder.gain) for encoder in encoders)
    gain = math.sqrt(count / sum(len(encoder.names) for encoder in encoders))
    joined = [FactView(count, _BESIDE * gain * steps.gain, steps) for steps in survey.levels]
    return [FactView(count, _ALONE * gain, None), *joined]


def profile_views(survey: Survey) -> list[View]:
    """All the facts and summaries together."""
    if survey.cleaning.profile is None or (facts := survey.x.facts) is None:
        return []
    return [FactView(facts.shape[1], 1.0, None)]


def count_views(survey: Survey) -> list[View]:
    """Whether and how often each channel was measured, with which the profile ends."""
    if survey.cleaning.profile is None or (facts := survey.x.facts) is None:
        return []
    count = 2 * survey.x.values.shape[1]
    return [FactView(count, 1.0, None, facts.shape[1] - count)]


def _of_gaps(batch: Batch) -> Batch:
    """The same sequences, with their gaps as the only channel."""

    def make() -> Batch:
        assert batch.gaps is not None
        x = batch.grid.ragged(batch.gaps[:, None])
        return Batch(x, batch.precision, "auto" if batch.loops else "torch")

    return batch.shared("gaps", make)


def _beside(steps: Ragged, columns: Tensor) -> Ragged:
    """The network divides by the root of its number of inputs, which must weaken neither part."""
    width = steps.values.shape[1] + columns.shape[1]
    parts = [part * math.sqrt(width / part.shape[1]) for part in (steps.values, columns)]
    return steps.with_values(torch.cat(parts, dim=1))
