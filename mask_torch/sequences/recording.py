"""Audio samples that keep their sample rate."""

from typing import Any, Self

import numpy as np

from mask_torch.checks import check_number


class Recording(np.ndarray):
    """Mono float32 samples (T, 1), as `read_sequences` gives audio. A slice keeps the `rate`.

    Args:
        samples: (T,) or (T, channels). Channels are averaged, and integers scaled to [-1, 1].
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
        mono = given.reshape(len(given), -1).mean(axis=1, keepdims=True, dtype=np.float32)
        if given.dtype.kind != "f":
            half = 2.0 ** (8 * given.itemsize - 1)
            mono = mono / half - (given.dtype.kind == "u")
        recording = mono.view(cls)
        recording.rate = check_number("the sample rate", rate, positive=True)
        return recording

    def __array_finalize__(self, source: Any) -> None:
        self.rate = getattr(source, "rate", 0.0)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (np.asarray(self), self.rate)
