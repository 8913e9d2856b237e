"""Recordings as log-mel or cepstral frames."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy.fft import dct

from mask_torch.checks import check_count, check_flag, check_number
from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.recording import Recording

_HIGHEST_AUTO_RATE = 16_000
_RANGE = 1e-8  # of the strongest band's power: 80 dB
_MOST_CHANNELS = 1024


class AudioFrames(Encoder):
    """Audio as mel-frequency cepstral coefficients, or as log-mel bands.

    Each recording is mixed to mono and resampled with soxr. kaldi-native-fbank gives the power in
    each mel band of each frame. Power more than 80 dB below the recording's strongest counts as
    silence, which keeps every logarithm finite. Quiet frames before and after the sound are left
    out, so that pauses do not shift it; `spans` gives the seconds of those that remain.

    An input is a recording from `read_sequences`, a pair `(samples, rate)` as soundfile and librosa
    return it, or samples alone at `rate`. Samples are (T,) or (T, channels).

    Args:
        rate: the samples a second to work at. None takes the lowest among the training
            recordings, and at most 16,000.
        frame, hop: the length of a frame and the time between frames, in seconds.
        n_mels: the number of mel bands.
        n_cepstra: the number of cepstral coefficients to keep. None gives the log-mel bands.
        normalize: measure power relative to each recording's strongest, so that gain is ignored.
        trim: frames at either end are quiet if their power is this many dB below the loudest
            frame's. None keeps every frame.

    Attributes:
        rate_: the rate in use. Later recordings are resampled to it.

    Examples:
        >>> import numpy as np
        >>> tone = np.sin(np.arange(4000) / 3)
        >>> [frames.shape for frames in AudioFrames().fit_transform([(tone, 8000), (tone, 16000)])]
        [(50, 13), (25, 13)]
    """

    state = ("rate_",)

    def __init__(
        self,
        *,
        rate: float | None = None,
        frame: float = 0.025,
        hop: float = 0.01,
        n_mels: int = 26,
        n_cepstra: int | None = 13,
        normalize: bool = True,
        trim: float | None = 30,
    ) -> None:
        self.rate, self.frame, self.hop, self.trim = rate, frame, hop, trim
        self.n_mels, self.n_cepstra, self.normalize = n_mels, n_cepstra, normalize

    @property
    def has_changes(self) -> bool:
        return True

    def preferred_views(self, x: Ragged) -> tuple[str, ...]:
        return ("level", "shape", "patch", "dilated", "match", "outline")

    def _fit(self, inputs: Inputs) -> None:
        rates = [recording.rate for recording in self._recordings(inputs)]
        rate = min(*rates, _HIGHEST_AUTO_RATE) if self.rate is None else self.rate
        self._sizes(check_number("rate", rate, positive=True))
        self.rate_ = float(rate)

    def _transform(self, inputs: Inputs) -> list[np.ndarray]:
        sequences = []
        for recording in self._recordings(inputs):
            power, peak = self._power(recording)
            strongest = float(power.max())
            bands = np.log(power[self._sounding(power)] / (strongest or 1) + _RANGE)
            if not self.normalize:
                bands += np.log(max(strongest * peak**2, _RANGE**2))
            if self.n_cepstra is not None:
                bands = dct(bands, norm="ortho")[:, : self.n_cepstra]
            sequences.append(bands.astype(np.float32))
        return sequences

    def _spans(self, inputs: Inputs) -> list[Spans]:
        _, hop = self._sizes(self.rate_)
        spans = []
        for recording in self._recordings(inputs):
            start = np.arange(self._frames(recording, hop)) * hop / self.rate_
            end = np.r_[start[1:], len(recording) / recording.rate]
            kept = slice(None) if self.trim is None else self._sounding(self._power(recording)[0])
            spans.append(Spans("second", start[kept], end[kept]))
        return spans

    def _power(self, recording: Recording) -> tuple[np.ndarray, float]:
        """(frames, n_mels), for the samples divided by their peak; and that peak."""
        import kaldi_native_fbank as kaldi

        frame, hop = self._sizes(self.rate_)
        options = kaldi.FbankOptions()
        options.mel_opts.num_bins, options.use_log_fbank = self.n_mels, False
        framing = options.frame_opts
        framing.samp_freq, framing.dither = self.rate_, 0
        # Kaldi takes milliseconds, and rounds them down to samples.
        framing.frame_length_ms = 1000 * (frame + 0.5) / self.rate_
        framing.frame_shift_ms = 1000 * (hop + 0.5) / self.rate_
        samples, peak = self._samples(recording, frame, hop)
        bank = kaldi.OnlineFbank(options)
        bank.accept_waveform(self.rate_, samples)
        return np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)]), peak

    def _sounding(self, power: np.ndarray) -> slice:
        """From the first frame that is not quiet to the last. Of silence, that is all."""
        if self.trim is None:
            return slice(None)
        totals = power.sum(axis=1)
        loud = np.flatnonzero(totals >= totals.max() * 10 ** (-self.trim / 10))
        return slice(loud[0], loud[-1] + 1)

    def _sizes(self, rate: float) -> tuple[int, int]:
        """The samples in a frame and in a hop, with the settings checked."""
        frame, hop = (
            round(check_number(name, getattr(self, name), positive=True) * rate)
            for name in ("frame", "hop")
        )
        check_flag("normalize", self.normalize)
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
        if frame < 2 * bands or rate < 100:
            raise ValueError(
                f"a frame has {frame} samples at {rate:g} Hz, too few for {bands} mel bands. Raise "
                "rate (to 100 at least) or frame, or lower n_mels"
            )
        return frame, hop

    def _frames(self, recording: Recording, hop: int) -> int:
        return max(1, round(len(recording) / recording.rate * self.rate_ / hop))

    def _samples(self, recording: Recording, frame: int, hop: int) -> tuple[np.ndarray, float]:
        """The samples that centre one frame on each hop, divided by their peak; and that peak."""
        import soxr

        size = (self._frames(recording, hop) - 1) * hop + frame
        require_memory(16 * size, f"audio of {size / self.rate_:,.0f} seconds", "Cut it up.")
        samples = np.asarray(recording).ravel()
        peak = float(np.abs(samples).max())
        samples = samples / (peak or 1)
        if recording.rate != self.rate_:
            samples = soxr.resample(samples, recording.rate, self.rate_)
        if not len(samples):
            return np.zeros(size, np.float32), peak
        return np.pad(samples, ((frame - hop) // 2, frame + hop), "edge")[:size], peak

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
        if not (finite := np.isfinite(recording)).all():
            raise ValueError(f"has NaN or an infinity at {finite.argmin() / rate:.3f} seconds")
        return recording


def is_rated(item: object) -> bool:
    """Whether `item` is a pair (samples, rate)."""
    return (
        isinstance(item, tuple)
        and len(item) == 2
        and isinstance(item[1], Real)
        and np.ndim(item[0]) > 0
    )
