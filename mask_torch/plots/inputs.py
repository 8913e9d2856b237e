"""Any input of an estimator, as the page shows it: in its own units, not the kernel's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.encoders.audio import AudioFrames
from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.encoders.choice import choose_encoder
from mask_torch.encoders.symbols import Symbols
from mask_torch.plots.page.neighbors import Shares
from mask_torch.plots.page.steps import Steps
from mask_torch.sequences.convert import Names, with_gaps
from mask_torch.sequences.data import SequenceData, index_times
from mask_torch.sequences.facts import extents, facts


def as_data(X: Any, lengths: Any, model: Any) -> SequenceData:
    """X with ids and channel names. Plain sequences get their row numbers as ids."""
    if isinstance(X, SequenceData):
        return X
    settings = model.get_params()

    def setting(name: str, default: Any) -> Any:
        given = (settings.get(key, default) for key in (name, f"kernel__{name}"))
        return next((value for value in given if value != default), default)

    channels, layout = None, setting("channels_first", False)
    if choose_encoder(setting("encoder", "auto"), X) is not None:
        sequences, width = Inputs.of(X).items, 1
    else:
        x = with_gaps(X, lengths, layout, Names())
        sequences = np.split(x.values.detach().cpu().numpy(), x.lengths.cumsum()[:-1])
        width = x.values.shape[1]
        if not layout and isinstance(X, list | tuple):
            channels = _column_names(X)
    if times := None if layout else index_times(X):
        times = [own[: len(steps)] for own, steps in zip(times, sequences, strict=True)]
    utc = times is not None and all(getattr(item.index, "tz", None) for item in X)
    ids = [str(row) for row in range(len(sequences))]
    return SequenceData(sequences, ids, None, channels or _numbered(width), times=times, utc=utc)


def columns_of(data: SequenceData) -> dict[str, Collection[Any]]:
    """The facts of `data`, in which a start and an end in UTC say so."""
    columns = facts(data)
    for name in extents(data) if data.utc else ():
        columns[name] = pd.to_datetime(np.asarray(columns[name]), utc=True)
    return columns


def _column_names(items: Sequence[Any]) -> list[str] | None:
    """The channel names of DataFrames or Series, where all agree."""
    if not all(isinstance(item, pd.DataFrame | pd.Series) for item in items):
        return None
    names, *others = {tuple(item.columns) if item.ndim == 2 else (item.name,) for item in items}
    return list(names) if not others and all(isinstance(name, str) for name in names) else None


class Shown:
    """The steps of `data` as a person would count them.

    Attributes:
        steps: what the detail view draws.
        lengths: (N,) the steps that the kernel sees, of which a word may have several.
    """

    def __init__(self, data: SequenceData, encoder: Encoder | None) -> None:
        self._spans = None if encoder is None else encoder.spans(data)
        if self._spans is None:
            self.steps = Steps(data.sequences, data.channels, data.times, utc=data.utc)
            self.lengths = self.steps.lengths()
            return
        self.lengths = np.array([len(spans.start) for spans in self._spans])
        if isinstance(encoder, AudioFrames):
            self.steps = _spectrograms(data, encoder, self._spans)
        elif isinstance(encoder, Symbols):
            self.steps = _symbols(data, encoder, self._spans)
        else:
            words = list(map(_words, data.sequences, self._spans))
            self.steps = Steps(tokens=words, token_gap="", unit="word")

    def shares(self, of_kernel_steps: Mapping[tuple[int, int], Any]) -> Shares:
        """The same shares, one for each step that is shown."""
        return {
            (i, j): (self._by_shown_step(i, of_i), self._by_shown_step(j, of_j))
            for (i, j), (of_i, of_j) in of_kernel_steps.items()
        }

    def _by_shown_step(self, row: int, shares: np.ndarray) -> np.ndarray:
        """A word has the sum of its tokens' shares, and a step that was dropped has none."""
        if self.steps.values is not None and len(shares) < self.lengths[row]:
            every = np.zeros(self.lengths[row])
            every[np.isfinite(self.steps.values[row]).all(axis=1)] = shares
            shares = every
        return shares if self._spans is None else self._spans[row].totals(shares)[1]


def _numbered(width: int) -> list[str]:
    return [f"channel{number + 1}" for number in range(width)]


def _spectrograms(data: SequenceData, encoder: AudioFrames, spans: list[Spans]) -> Steps:
    """The encoder's own frames as mel bands, since nobody can read cepstra."""
    decibels = encoder.spectrograms(data)
    pitches = [f"{pitch:,.0f} Hz" for pitch in encoder.band_pitches()]
    seconds = np.array([own.end[-1] - own.start[0] for own in spans])
    # A piece of a recording keeps the recording's clock.
    offsets = extents(data).get("start", np.zeros(len(spans)))
    times = [offset + own.start for offset, own in zip(offsets, spans, strict=True)]
    return Steps(decibels, pitches, times, "seconds", frames=True, unit="second", sizes=seconds)


def _symbols(data: SequenceData, encoder: Symbols, spans: list[Spans]) -> Steps:
    """Letters or events, over the curves of any numbers that the events have."""
    unit, kinds = spans[0].unit, encoder.vocabularies_
    numeric = [j for j, vocabulary in enumerate(kinds) if vocabulary is None]
    names = encoder.channel_names_ or _numbered(len(kinds))
    # The data may hold the encoder's columns in another order.
    named = encoder.channel_names_ and data.named_channels
    at = [data.channels.index(names[j]) if named else j for j in numeric]
    values = [np.asarray(s, object)[:, at].astype(float) for s in data.sequences] if at else None
    return Steps(
        values,
        [names[j] for j in numeric],
        data.times,
        utc=data.utc,
        tokens=[own.names or [] for own in spans],
        token_gap="" if unit == "letter" else " → ",
        unit=unit,
    )


def _words(item: Any, spans: Spans) -> list[str]:
    """Each word with what stands before it, so that together they spell the text."""
    text = str(item[0]) if isinstance(item, np.ndarray) else item
    ends = spans.merged().end.tolist()
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
