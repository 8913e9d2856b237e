"""Any input of an estimator, as the page shows it: in its own units, not the kernel's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from mask_torch.encoders.audio import AudioFrames
from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.encoders.choice import choose_encoder
from mask_torch.encoders.symbols import Symbols
from mask_torch.plots.page.neighbors import Shares
from mask_torch.plots.page.steps import Steps
from mask_torch.sequences.convert import as_ragged
from mask_torch.sequences.data import SequenceData

_LOWEST_PITCH = 20  # in Hz, where Kaldi's mel bands begin


def as_data(X: Any, lengths: Any, model: Any) -> SequenceData:
    """X with ids and channel names. Plain sequences get their row numbers as ids."""
    if isinstance(X, SequenceData):
        return X
    settings = model.get_params()

    def setting(name: str, default: Any) -> Any:
        given = (settings.get(key, default) for key in (name, f"kernel__{name}"))
        return next((value for value in given if value != default), default)

    if choose_encoder(setting("encoder", "auto"), X) is not None:
        sequences, width = Inputs.of(X).items, 1
    else:
        layout = setting("channels_first", False)
        x = as_ragged(X, lengths, channels_first=layout, missing=setting("missing", "error"))
        sequences = np.split(x.values.detach().cpu().numpy(), x.lengths.cumsum()[:-1])
        width = x.values.shape[1]
    ids = [str(row) for row in range(len(sequences))]
    return SequenceData(sequences, ids, None, _numbered(width))


class Shown:
    """The steps of `data` as a person would count them.

    Attributes:
        steps: what the detail view draws.
        lengths: (N,) the steps that the kernel sees, of which a word may have several.
    """

    def __init__(self, data: SequenceData, encoder: Encoder | None) -> None:
        self._spans = None if encoder is None else encoder.spans(data)
        if self._spans is None:
            self.steps = Steps(data.sequences, data.channels, data.times)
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
        """The same shares, with those of a word's tokens added up."""
        if (spans := self._spans) is None:
            return of_kernel_steps
        return {
            (i, j): (spans[i].totals(of_i)[1], spans[j].totals(of_j)[1])
            for (i, j), (of_i, of_j) in of_kernel_steps.items()
        }


def _numbered(width: int) -> list[str]:
    return [f"channel{number + 1}" for number in range(width)]


def _spectrograms(data: SequenceData, encoder: AudioFrames, spans: list[Spans]) -> Steps:
    """The encoder's own frames as mel bands, since nobody can read cepstra."""
    bands = clone(encoder).set_params(rate=encoder.rate_, n_cepstra=None, normalize=True)
    decibels = [frames * np.float32(10 / np.log(10)) for frames in bands.fit_transform(data)]
    mels = np.linspace(*np.log1p(np.r_[_LOWEST_PITCH, encoder.rate_ / 2] / 700), encoder.n_mels + 2)
    pitches = [f"{pitch:,.0f} Hz" for pitch in 700 * np.expm1(mels[1:-1])]
    seconds = np.array([own.end[-1] for own in spans])
    times = [own.start for own in spans]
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
        tokens=[own.names or [] for own in spans],
        token_gap="" if unit == "letter" else " → ",
        unit=unit,
    )


def _words(item: Any, spans: Spans) -> list[str]:
    """Each word with what stands before it, so that together they spell the text."""
    text = str(item[0]) if isinstance(item, np.ndarray) else item
    ends = spans.totals(spans.end)[0].end.tolist()
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
