"""The power of a recording in frames and mel bands, and which of those frames are silent."""

import hashlib
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import minimum_filter1d

from mask_torch.encoders.recent import Recent
from mask_torch.resources import require_memory
from mask_torch.sequences.recording import Recording

RANGE = 1e-8  # power this far below the strongest is silence: 80 dB
_LOWEST_PITCH = 20  # in hertz, where Kaldi's first band starts
_LASTING = 0.1  # seconds; a shorter sound, such as a click, does not set the level of silence
_TONE = 300  # a frame holds a tone if one band has this many times the median band's power
_BLOCK = 2**16  # samples
# Fitting, encoding, spans, pictures and every fold ask for the same recordings' frames.
_RECENT = Recent(2**27)


class Frames(NamedTuple):
    """The frames of a recording whose samples were divided by their `peak`."""

    bands: np.ndarray  # (T, n_mels): the power after pre-emphasis, which weakens low pitches
    levels: np.ndarray  # (T,): the variance of the samples, in which all pitches count alike
    peak: float
    hop: float  # in seconds
    seconds: float  # of the whole recording

    def log_bands(self) -> np.ndarray:
        """The natural logarithm of each band's power over the strongest."""
        return np.log(self.bands / (float(self.bands.max()) or 1) + RANGE)

    def loudness(self) -> float:
        """The recording's mean level within 20 dB of its lasting sound, in dB of full scale."""
        level = float(self.levels[self.levels >= self._lasting_level() / 100].mean())
        return 10 * np.log10(max(level * self.peak**2, RANGE**2))

    def is_sound(self, trim: float) -> np.ndarray:
        """(T,): whether a frame is within `trim` dB of the lasting sound, or is a fainter tone."""
        lasting, quiet = self._lasting_level(), 10 ** (-trim / 10)
        has_tone = self.bands.max(axis=1) > _TONE * np.median(self.bands, axis=1)
        least = lasting * np.where(has_tone, quiet**2, quiet)
        return self.levels >= np.maximum(least, self.levels.max() * min(RANGE, quiet))

    def _lasting_level(self) -> float:
        return float(minimum_filter1d(self.levels, max(1, round(_LASTING / self.hop))).max())


class FilterBank(NamedTuple):
    """Kaldi's mel filters for frames of `frame` samples, one centred on each `hop` samples."""

    rate: float
    frame: int
    hop: int
    n_mels: int
    coverage: float  # the bands end at this share of half the rate

    def corners(self) -> np.ndarray:
        """(n_mels + 2,) pitches in hertz. Each band rises and falls over three in a row."""
        low, high = np.log1p(np.array([_LOWEST_PITCH, self.coverage * self.rate / 2]) / 700)
        return 700 * np.expm1(np.linspace(low, high, self.n_mels + 2))

    def has_empty_band(self) -> bool:
        """Whether a band lies between two frequencies of the FFT, which Kaldi does not allow."""
        size = 1 << (self.frame - 1).bit_length()
        below = np.searchsorted(np.arange(size // 2) * self.rate / size, self.corners())
        return bool((below[2:] == below[:-2]).any())

    def frames(self, recording: Recording) -> Frames:
        samples, seconds = np.asarray(recording).ravel(), len(recording) / recording.rate
        peak = float(max(samples.max(), -samples.min()))
        key = self, recording.rate, hashlib.sha256(samples.data).digest()
        if (power := _RECENT.get(key)) is None:
            size = (max(1, round(seconds * self.rate / self.hop)) - 1) * self.hop + self.frame
            needed = 4 * len(samples) + 12 * size
            require_memory(needed, f"audio of {seconds:,.0f} seconds", "Cut it up.")
            samples = resample(samples / (peak or 1), recording.rate, self.rate)
            margins = (self.frame - self.hop) // 2, self.frame + self.hop
            power = self._power(np.pad(samples, margins, "edge")[:size])
            _RECENT.add(key, power)
        return Frames(power[:, :-1], power[:, -1], peak, self.hop / self.rate, seconds)

    def _power(self, samples: np.ndarray) -> np.ndarray:
        """(T, n_mels + 1): each frame's bands, and then its level."""
        import kaldi_native_fbank as kaldi

        options = kaldi.FbankOptions()
        options.mel_opts.num_bins, options.use_log_fbank = self.n_mels, False
        options.mel_opts.high_freq = (self.coverage - 1) * self.rate / 2  # counted from the top
        framing = options.frame_opts
        framing.samp_freq, framing.dither = self.rate, 0
        # Kaldi takes milliseconds, and rounds them down to samples.
        framing.frame_length_ms = 1000 * (self.frame + 0.5) / self.rate
        framing.frame_shift_ms = 1000 * (self.hop + 0.5) / self.rate
        bank = kaldi.OnlineFbank(options)
        for start in range(0, len(samples), _BLOCK):
            bank.accept_waveform(self.rate, samples[start : start + _BLOCK])
        bands = np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])
        windows = sliding_window_view(samples, self.frame)[:: self.hop]
        blocks = np.array_split(windows, windows.size // _BLOCK + 1)
        return np.column_stack([bands, np.concatenate([block.var(axis=1) for block in blocks])])


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """Mono float32 samples (T,) at another rate: one sample at least."""
    if rate == new_rate:
        return samples
    import av

    ratio = Fraction(new_rate / rate).limit_denominator(10**6)  # FFmpeg takes whole rates
    old, new = ratio.denominator, ratio.numerator
    # This filter passes 91% of the lower rate's band, and stops all that lies above that band.
    steep = {"filter_size": "192", "kaiser_beta": "13", "cutoff": str(0.957 * min(1, old / new))}
    converter = av.AudioResampler("flt", "mono", new, options=steep, threads=1)
    # FFmpeg gives nothing for fewer samples than its filter has, so silence follows them.
    silence = np.zeros(256 * (old // new + 1), np.float32)
    converted = []
    for block in (*np.split(samples, range(_BLOCK, len(samples), _BLOCK)), silence):
        frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
        frame.rate = old
        converted += converter.resample(frame)
    joined = np.concatenate(
        [frame.to_ndarray()[0] for frame in converted + converter.resample(None)]
    )
    return joined[: max(1, round(len(samples) * ratio))]
