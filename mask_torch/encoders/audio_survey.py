"""What `AudioFrames` learns from its training recordings: their band, and if loudness matters."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import fft, stats

from mask_torch.sequences.data import count
from mask_torch.sequences.recording import Recording

_SPEECH_RATE = 16_000  # a narrower band is taken only because recordings lack this one
_STRAYS = 0.05  # this share of the recordings, or one of them, may lack the chosen band
_SEGMENT = 512  # samples in one spectrum
_FAINT = 1e-4  # of a recording's strongest pitch: 40 dB
_EXPLAINED = 0.15  # of a target's variance; loudness explains under 0.04 of any spoken digit


def choose_rate(recordings: list[Recording]) -> float:
    """The rate that holds the recordings' sound.

    A band that only some recordings have would tell them apart by their rate. It is kept only if
    few lack it, or if most have their main sound in it.
    """
    rates = np.sort([recording.rate for recording in recordings])
    if rates[0] == rates[-1] <= _SPEECH_RATE:
        return rates[0]
    main, highest = np.array([_pitches(recording) for recording in recordings]).T
    middle = (len(rates) - 1) // 2  # more than half of the sorted values reach this one
    ceiling = rates[min(middle, max(1, int(_STRAYS * len(rates))))]
    if 2.35 * np.sort(main)[middle] > ceiling:
        ceiling = rates[middle]
    # The top 15% of a band may be left out, and rates go in steps of 8 kHz so that folds agree.
    wanted = 8000 * math.ceil(2.35 * np.quantile(highest, 0.9, method="higher") / 8000)
    rate = min(ceiling, max(wanted, min(rates[0], _SPEECH_RATE)))
    if lacking := int((rates < 0.9 * rate).sum()):
        warnings.warn(
            f"the sound is kept up to {rate / 2:,.0f} Hz, which is beyond the sample rate of "
            f"{count(lacking, 'recording')}, so the rate may set these apart. "
            f"AudioFrames(rate={rates[0]:g}) keeps only the band that all have",
            stacklevel=4,
        )
    return rate


def _pitches(recording: Recording) -> tuple[float, float]:
    """The pitch below which three quarters of the sound lies, and the highest that is not faint.

    Sound is what stands 10 dB above the spectrum's floor. Both are 0 for hiss or silence.
    """
    samples, spectrum = np.asarray(recording).ravel(), np.zeros(_SEGMENT // 2 + 1)
    scale = np.hanning(_SEGMENT) / (max(samples.max(), -samples.min()) or 1)
    segments = samples[: len(samples) // _SEGMENT * _SEGMENT].reshape(-1, _SEGMENT)
    for block in np.array_split(segments, len(segments) // 1024 + 1):
        centred = block - block.mean(axis=1, keepdims=True)
        spectrum += (np.abs(fft.rfft(centred * scale)) ** 2).sum(axis=0)
    sound = spectrum * (spectrum > max(10 * np.quantile(spectrum, 0.1), _FAINT * spectrum.max()))
    if not sound.any():
        return 0, 0
    pitches = fft.rfftfreq(_SEGMENT, 1 / recording.rate)
    return pitches[np.searchsorted(sound.cumsum(), 0.75 * sound.sum())], pitches[sound > 0][-1]


def explained_by_loudness(decibels: np.ndarray, y: Any) -> float:
    """The best R² of a parabola in the loudness on a class or target; 0 if small or by chance."""
    size, targets = len(decibels), _target_columns(y, len(decibels))
    if size < 4 or decibels.std() < 0.25 or not targets.size:
        return 0
    degree = 1 if size < 12 else 2
    design = np.vander(stats.zscore(decibels), degree + 1)
    residuals = targets - design @ np.linalg.lstsq(design, targets, rcond=None)[0]
    explained = np.max(1 - residuals.var(axis=0) / targets.var(axis=0))
    chance = stats.beta.sf(explained, degree / 2, (size - degree - 1) / 2)  # of so high an R²
    return explained if explained >= _EXPLAINED and chance * targets.shape[1] < 0.02 else 0


def _target_columns(y: Any, size: int) -> np.ndarray:
    """(size, k): the ranks of numeric targets, and an indicator of each common value of any."""
    given, columns = np.asarray(y), []
    # The estimator reports targets of the wrong shape.
    for values in given.reshape(size, -1).T if given.shape[:1] == (size,) else ():
        names, codes, uses = np.unique(values.astype(str), return_inverse=True, return_counts=True)
        common = np.argsort(-uses, kind="stable")[: 1 if len(names) == 2 else 100]
        columns += [codes == code for code in common if 1 < uses[code] < size]
        if values.dtype.kind in "iuf" and len(names) > 2 and np.isfinite(values).all():
            columns.append(stats.rankdata(values))
    return np.array(columns, float).T
