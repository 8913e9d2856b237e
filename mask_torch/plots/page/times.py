"""The steps' times, as the page counts them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mask_torch.plots.page.packing import packed


def milliseconds(dates: np.ndarray) -> np.ndarray:
    """datetime64 as JavaScript counts it."""
    return (dates.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "ms")


class Times:
    """The times of all steps as numbers: dates in milliseconds, and durations in seconds."""

    def __init__(self, times: Sequence[np.ndarray], name: str) -> None:
        flat = np.concatenate(times)
        self.dates, self.name = flat.dtype.kind == "M", name
        if flat.dtype.kind == "m":
            flat, self.name = flat / np.timedelta64(1, "s"), "seconds"
        self._flat = milliseconds(flat) if self.dates else flat.astype(np.float64)
        self._lengths = lengths = np.array([len(sequence) for sequence in times])
        self._starts = lengths.cumsum() - lengths
        self._step = np.arange(len(flat)) - np.repeat(self._starts, lengths)
        self._ends = self._flat[np.c_[self._starts, self._starts + lengths - 1]]
        first, last = self._ends.T
        gap = np.repeat((last - first) / np.maximum(lengths - 1, 1), lengths)
        error = self._flat - np.repeat(first, lengths) - gap * self._step
        self.even = bool((np.abs(error) <= 1e-9 * np.abs(gap)).all())

    def spread(self, most: int) -> dict[str, Any]:
        """At most `most` times along each sequence. Of even ones, the first and last suffice."""
        if self.even:
            return {"ends": packed(self._ends, "float64")}
        rows = [
            start + np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)
            for start, length in zip(self._starts, self._lengths, strict=True)
        ]
        return {"all": packed(self._flat[np.concatenate(rows)], "float64")}

    def first_steps(self, most: int) -> dict[str, Any]:
        return packed(self._flat[self._step < most], "float64")
