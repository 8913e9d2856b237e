"""Where the steps that `explain` speaks of lie in the input: in time, letters or words."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mask_torch.encoders.base import Spans
from mask_torch.estimators.inspection import encoder_of
from mask_torch.io.results import write_results
from mask_torch.plots.shares import Panel
from mask_torch.sequences.data import SequenceData
from mask_torch.sequences.facts import as_texts, on_one_clock


class Steps(NamedTuple):
    """Those of one sequence."""

    sequence: Any
    times: np.ndarray  # (T,): numbers or dates
    unit: str
    names: list[str] | None = None  # the letters, events or words
    audio: bool = False

    def panel(self, title: str, shares: np.ndarray, channels: Sequence[str]) -> Panel:
        times, unit = self.times, self.unit
        if unit == "word" or not (times[1:] > times[:-1]).all():
            times, unit = np.arange(len(times)), "step" if self.names is None else unit
        if self.names is not None:
            return Panel(title, shares, times, unit, names=self.names)
        values, places = np.asarray(self.sequence), None
        if self.audio:
            rate = getattr(self.sequence, "rate", None)
            end = times[0] + len(values) / rate if rate else 2 * times[-1] - times[-2:][0]
            places = np.linspace(times[0], end, len(values))
        return Panel(title, shares, times, unit, values, places, channels)


def steps_of(model: Any, data: SequenceData) -> list[Steps]:
    """Input without times has its positions for times, which count from 0."""
    times: list[np.ndarray] = [np.arange(len(sequence)) for sequence in data.sequences]
    unit = "step"
    if data.times and on_one_clock(data.times):
        times, unit = data.times, "time"
        if times[0].dtype.kind == "m":
            times, unit = [own / np.timedelta64(1, "s") for own in times], "seconds"
    if (encoder := encoder_of(model)) is None:
        return [Steps(*pair, unit) for pair in zip(data.sequences, times, strict=True)]
    return [
        _encoded(*each) for each in zip(data.sequences, times, encoder.spans(data), strict=True)
    ]


def _encoded(sequence: Any, times: np.ndarray, spans: Spans) -> Steps:
    spans = spans.merged()
    if spans.unit == "second":
        start = 0
        if rate := getattr(sequence, "rate", None):
            start = times[0]  # of a piece
            sequence = sequence[int(spans.start[0] * rate) : round(spans.end[-1] * rate)]
        return Steps(sequence, (start + spans.start).round(9), "seconds", audio=True)
    return Steps(sequence, times[spans.start], spans.unit, spans.names)


def write_steps(
    path: str | None,
    data: SequenceData,
    steps: list[Steps],
    shares: list[np.ndarray],
    more: dict[str, np.ndarray],
) -> None:
    """A row for each step. The columns `more` have one value a sequence."""
    lengths = [len(part) for part in shares]
    columns: dict[str, Collection[Any]] = {
        "id": np.repeat(np.array(data.ids, dtype=object), lengths),
        "step": np.concatenate([np.arange(length) for length in lengths]),
        "time": as_texts(np.concatenate([own.times for own in steps])),
        "contribution": np.concatenate(shares),
    }
    if steps[0].names is not None:
        columns[steps[0].unit] = [name for own in steps for name in own.names or ()]
    write_results(path, columns | {name: np.repeat(more[name], lengths) for name in more})
