"""Audio samples that keep their sample rate, and the mixing of channels to one."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from mask_torch.checks import check_number

_BLOCK = 2**16  # samples at a time, so that an hour of sound is never copied whole
_CANCELLED = 2  # channels are inverted if that multiplies the power of their mean by this much


class Recording(np.ndarray):
    """Mono float32 samples (T, 1), as `read_sequences` gives audio. A slice keeps the `rate`.

    Args:
        samples: (T,) or (T, channels). Channels are mixed, and integers scaled to [-1, 1].
            Mono float32 samples are not copied.
        rate: samples a second.
    """

    rate: float

    def __new__(cls, samples: Any, rate: float) -> Self:
        given = np.asarray(samples)
        if given.ndim not in (1, 2) or given.dtype.kind not in "iuf" or not given.size:
            raise ValueError(
                f"audio must be numbers (T,) or (T, channels); got shape {given.shape} and dtype "
                f"{given.dtype}"
            )
        values = given.reshape(len(given), -1).astype(np.float32, copy=False)
        if given.dtype.kind != "f":
            values /= 2.0 ** (8 * given.itemsize - 1)
            values -= given.dtype.kind == "u"
        if values.shape[1] > 1:
            mixer, blocks = Mixer(), np.split(values, range(_BLOCK, len(values), _BLOCK))
            for block in blocks:
                mixer.add(block)
            values = mixer.mixed(blocks)
        recording = values.view(cls)
        recording.rate = check_number("the sample rate", rate, positive=True)
        return recording

    def first_damage(self) -> float | None:
        """The time in seconds of the first sample that is NaN or infinite, if there is one."""
        if np.isfinite([self.min(), self.max()]).all():
            return None
        return float(np.isfinite(self).argmin() / self.rate)

    def __array_finalize__(self, source: Any) -> None:
        self.rate = getattr(source, "rate", 0.0)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (np.asarray(self), self.rate)


class Mixer:
    """Averages channels, after inverting those that would cancel the loudest one.

    A microphone that is wired the other way round records the same sound with the opposite sign.
    `add` measures each block (T, channels) of a recording, and `mixed` then joins those blocks.
    """

    def __init__(self) -> None:
        self.size = 0
        self._scatter: Any = 0

    @np.errstate(invalid="ignore")
    def add(self, block: np.ndarray) -> None:
        centred = block.T.astype(np.float64, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        self._scatter = self._scatter + centred @ centred.T
        self.size += len(block)

    @np.errstate(invalid="ignore")
    def signs(self) -> np.ndarray:
        """1 or -1 for each channel. The first channel keeps its sign."""
        scatter = self._scatter
        signs = np.where(scatter[scatter.diagonal().argmax()] < 0, -1, 1)
        cancel = signs @ scatter @ signs > _CANCELLED * scatter.sum()
        return signs * signs[0] if cancel else np.ones_like(signs)

    @np.errstate(invalid="ignore")
    def mixed(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """The mono samples (size, 1)."""
        signs, mono, start = self.signs(), np.empty((self.size, 1), np.float32), 0
        for block in blocks:
            mono[start : start + len(block), 0] = block @ (signs / len(signs)).astype(np.float32)
            start += len(block)
        return mono[:start]
