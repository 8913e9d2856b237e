"""Recordings as log-mel or cepstral frames."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.fft import dct
from sklearn.utils.validation import check_is_fitted

from mask_torch.checks import check_count, check_flag, check_number
from mask_torch.encoders.audio_survey import choose_rate, explained_by_loudness
from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.encoders.filter_bank import RANGE, FilterBank, Frames
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.recording import Recording

_MOST_CHANNELS = 1024
# Every resampler weakens the top of the band in its own way, which would betray a recording's rate.
_MIXED_COVERAGE = 0.85


class AudioFrames(Encoder):
    """Audio as mel-frequency cepstral coefficients, or as log-mel bands.

    Each recording is mixed to mono and resampled with PyAV. kaldi-native-fbank gives the power in
    each mel band of each frame. Power more than 80 dB below the recording's strongest counts as
    silence, which keeps every logarithm finite. Silent frames before and after the sound are left
    out, so that pauses do not shift it; `spans` gives the seconds of those that remain.

    An input is a recording from `read_sequences`, a pair `(samples, rate)` as soundfile and librosa
    return it, or samples alone at `rate`. Samples are (T,) or (T, channels).

    Args:
        rate: the samples a second to work at. None chooses a rate that holds the training
            recordings' sound and, where their rates differ, one that nearly all of them reach.
        frame, hop: the length of a frame and the time between frames, in seconds.
        n_mels: the number of mel bands.
        n_cepstra: the number of cepstral coefficients to keep. None gives the log-mel bands.
        normalize: whether to measure power relative to each recording's strongest, so that gain
            is ignored. "auto" does so too, and adds the recording's loudness to each step if
            that predicts the `y` given to `fit`, as the classifier and the regressor give it.
        trim: frames at either end are silent if they hold no tone, and their power is this many dB
            below the loudest sound that lasts a tenth of a second. None keeps every frame.

    Attributes:
        rate_: the rate in use. Later recordings are resampled to it.
        coverage_: the mel bands end at this share of `rate_ / 2`: 0.85 for mixed rates, else 1.
        loudness_channels_: how many of the last channels hold the recording's loudness in dB.
        trims_by_peak_: True in models saved by release 0.2, which trim from the loudest frame.

    Examples:
        >>> import numpy as np
        >>> tone = np.sin(np.arange(4000) / 3)
        >>> [frames.shape for frames in AudioFrames().fit_transform([(tone, 8000), (tone, 16000)])]
        [(50, 13), (25, 13)]
    """

    state = ("rate_", "coverage_", "loudness_channels_", "trims_by_peak_")
    earlier_state: ClassVar[dict[str, Any]] = {
        "coverage_": 1,
        "loudness_channels_": 0,
        "trims_by_peak_": True,
    }

    def __init__(
        self,
        *,
        rate: float | None = None,
        frame: float = 0.025,
        hop: float = 0.01,
        n_mels: int = 26,
        n_cepstra: int | None = 13,
        normalize: bool | str = "auto",
        trim: float | None = 30,
    ) -> None:
        self.rate, self.frame, self.hop, self.trim = rate, frame, hop, trim
        self.n_mels, self.n_cepstra, self.normalize = n_mels, n_cepstra, normalize

    @property
    def has_changes(self) -> bool:
        return True

    def preferred_views(self, x: Ragged) -> tuple[str, ...]:
        return ("level", "shape", "patch", "dilated", "match", "outline")

    def spectrograms(self, X: Any) -> list[np.ndarray]:
        """For each input, its steps as (T, n_mels) decibels below its strongest band."""
        check_is_fitted(self)
        scale = np.float32(10 / np.log(10))
        return [scale * frames.log_bands()[kept] for frames, kept in self._frames(Inputs.of(X))]

    def band_pitches(self) -> np.ndarray:
        """The middle of each mel band, in hertz."""
        check_is_fitted(self)
        return self._bank(self.rate_, self.coverage_).corners()[1:-1]

    def _fit(self, inputs: Inputs) -> None:
        recordings = list(self._recordings(inputs))
        rate = choose_rate(recordings) if self.rate is None else self.rate
        coverage = _MIXED_COVERAGE if len({recording.rate for recording in recordings}) > 1 else 1
        bank = self._bank(check_number("rate", rate, positive=True), coverage)
        self.rate_, self.coverage_ = float(rate), coverage
        self.loudness_channels_, self.trims_by_peak_ = 0, False
        if self.normalize == "auto" and inputs.targets is not None:
            decibels = np.array([bank.frames(recording).loudness() for recording in recordings])
            # The kernel weighs all channels alike, so copies give the loudness its weight.
            explained = explained_by_loudness(decibels, inputs.targets)
            self.loudness_channels_ = math.ceil(explained * (self.n_cepstra or self.n_mels))

    def _transform(self, inputs: Inputs) -> list[np.ndarray]:
        sequences = []
        for frames, kept in self._frames(inputs):
            steps = frames.log_bands()[kept]
            if not self.normalize:
                steps += np.log(max(float(frames.bands.max()) * frames.peak**2, RANGE**2))
            if self.n_cepstra is not None:
                steps = dct(steps, norm="ortho")[:, : self.n_cepstra]
            loudness = np.full((len(steps), self.loudness_channels_), frames.loudness())
            sequences.append(np.hstack([steps, loudness], dtype=np.float32))
        return sequences

    def _spans(self, inputs: Inputs) -> list[Spans]:
        spans = []
        for frames, kept in self._frames(inputs):
            start = np.arange(len(frames.bands)) * frames.hop
            spans.append(Spans("second", start[kept], np.r_[start[1:], frames.seconds][kept]))
        return spans

    def _frames(self, inputs: Inputs) -> Iterator[tuple[Frames, slice]]:
        """Each recording's frames, and the part of them that lies between its silent ends."""
        bank = self._bank(self.rate_, self.coverage_)
        for frames in map(bank.frames, self._recordings(inputs)):
            if self.trim is None:
                is_sound = np.ones(len(frames.bands), bool)
            elif self.trims_by_peak_:
                totals = frames.bands.sum(axis=1)
                is_sound = totals >= totals.max() * 10 ** (-self.trim / 10)
            else:
                is_sound = frames.is_sound(self.trim)
            yield frames, slice(is_sound.argmax(), len(is_sound) - is_sound[::-1].argmax())

    def _bank(self, rate: float, coverage: float) -> FilterBank:
        """The filter bank at this rate, with the settings checked."""
        frame, hop = (
            round(check_number(name, getattr(self, name), positive=True) * rate)
            for name in ("frame", "hop")
        )
        if self.normalize != "auto":
            check_flag("normalize, unless it is 'auto',", self.normalize)
        if self.trim is not None:
            check_number("trim", self.trim, positive=True)
        bands = check_count("n_mels", self.n_mels, least=3)
        if self.n_cepstra is not None and check_count("n_cepstra", self.n_cepstra) > bands:
            raise ValueError(f"n_cepstra={self.n_cepstra} exceeds n_mels={bands}")
        if not 1 <= hop <= frame or self.frame > 10:
            raise ValueError(
                f"frame and hop are seconds, with hop from one sample to one frame and frame at "
                f"most 10; got frame={self.frame} and hop={self.hop} at {rate:g} Hz"
            )
        bank = FilterBank(rate, frame, hop, bands, coverage)
        if frame < 2 * bands or rate < 100 or bank.has_empty_band():
            raise ValueError(
                f"a frame has {frame} samples at {rate:g} Hz, too few for {bands} mel bands. Raise "
                f"frame (now {self.frame:g} seconds) or rate (to 100 at least), or lower n_mels"
            )
        return bank

    def _recordings(self, inputs: Inputs) -> Iterator[Recording]:
        for number, item in enumerate(inputs.items):
            try:
                yield self._recording(item)
            except ValueError as error:
                raise ValueError(f"{inputs.name(number)}: {error}") from None

    def _recording(self, item: object) -> Recording:
        samples: Any
        if isinstance(item, Recording):
            samples, rate = item, item.rate
        elif is_rated(item):
            samples, rate = item  # type: ignore[misc]
        elif self.rate is not None:
            samples, rate = item, self.rate
        else:
            raise ValueError(
                "has no sample rate. Read audio files with read_sequences, pass pairs (samples, "
                "rate), or give AudioFrames(rate=...)"
            )
        shape = np.shape(samples)
        if len(shape) == 2 and shape[1] > _MOST_CHANNELS:
            raise ValueError(f"has shape {shape}, but audio is (samples, channels): transpose it")
        recording = Recording(samples, rate)
        if (second := recording.first_damage()) is not None:
            raise ValueError(f"has NaN or an infinity at {second:.3f} seconds")
        return recording


def is_rated(item: object) -> bool:
    """Whether `item` is a pair (samples, rate)."""
    return (
        isinstance(item, tuple)
        and len(item) == 2
        and isinstance(item[1], Real)
        and np.ndim(item[0]) > 0
    )
