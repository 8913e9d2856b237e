"""The sequences on the page, in the input's own units, and thinned to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.plots.page.packing import packed, packed_counts, packed_starts
from mask_torch.plots.page.times import Times
from mask_torch.sequences.facts import on_one_clock

MAX_BYTES = 24_000_000  # before base64, which adds a third
MAX_STEPS = 4000
MIN_STEPS = 4
SHAPE_STEPS = 16  # channels are given up before the steps fall below this
MAX_CURVES = 24
MAX_BANDS = 128
MAX_TOKEN_LENGTH = 80


@dataclass
class Steps:
    """What the detail view draws of N sequences. It needs `values` or `tokens`, or both.

    Attributes:
        values: arrays (T, m), with NaN for a missing value.
        channels: the m channel names.
        times: arrays (T,) of numbers, datetime64 or timedelta64. Without them, steps count from 1.
        time_name: the title of an axis of numbers, such as "seconds".
        utc: the times are dates in UTC.
        frames: the values are a spectrogram in decibels, and are drawn as one image.
        tokens: for each sequence, the letter, word or event of each step.
        token_gap: what stands between two tokens when the sequence is written out.
        unit: what a length is given in, such as "word" or "second".
        sizes: (N,) the lengths in that unit, if they are not the numbers of steps.
    """

    values: Sequence[np.ndarray] | None = None
    channels: Sequence[str] = field(default_factory=list)
    times: Sequence[np.ndarray] | None = None
    time_name: str = "time"
    utc: bool = False
    frames: bool = False
    tokens: Sequence[Sequence[str]] | None = None
    token_gap: str = " "
    unit: str = "step"
    sizes: np.ndarray | None = None

    def lengths(self) -> np.ndarray:
        sequences = self.tokens if self.values is None else self.values
        assert sequences is not None
        return np.array([len(sequence) for sequence in sequences])


def pack_steps(steps: Steps, notices: list[str]) -> dict[str, Any]:
    """The entries "clock", "curves" and "tokens" of the page's data."""
    room = MAX_BYTES // ((steps.values is not None) + (steps.tokens is not None))
    times = _times_of(steps, notices)
    return {
        "clock": times and {"dates": times.dates, "name": times.name, "utc": steps.utc},
        "curves": None if steps.values is None else _pack_curves(steps, times, room, notices),
        "tokens": None if steps.tokens is None else _pack_tokens(steps, times, room, notices),
    }


def _times_of(steps: Steps, notices: list[str]) -> Times | None:
    if steps.times is None:
        return None
    if not on_one_clock(steps.times):
        notices.append("The sequences do not all have times of one kind, so steps are counted.")
        return None
    return Times(steps.times, steps.time_name)


def _most_steps(lengths: np.ndarray, affordable: int) -> int:
    """The largest even limit on a sequence's steps that keeps their total affordable."""
    limits = range(MAX_STEPS, MIN_STEPS - 1, -2)
    at = np.searchsorted(np.sort(lengths), limits)
    totals = np.r_[0, np.sort(lengths).cumsum()][at] + (len(lengths) - at) * np.array(limits)
    return limits[int((totals > affordable).sum())] if totals[-1] <= affordable else MIN_STEPS


def _pack_curves(
    steps: Steps, times: Times | None, room: int, notices: list[str]
) -> dict[str, Any]:
    assert steps.values is not None
    lengths, width = steps.lengths(), len(steps.channels)
    time_bytes = 8 if times is not None and not times.even else 0
    widest = (room // np.minimum(lengths, SHAPE_STEPS).sum() - time_bytes) // 4
    shown = int(np.clip(widest, 1, min(width, MAX_BANDS if steps.frames else MAX_CURVES)))
    most = _most_steps(lengths, room // (4 * shown + time_bytes))
    names = [str(name) for name in steps.channels]
    if steps.frames:
        names = [names[(2 * band + 1) * width // (2 * shown)] for band in range(shown)]
        drawn = [_means(_means(np.asarray(s), most).T, shown).T for s in steps.values]
        fewer = f"The {width:,} bands are averaged into {shown}."
        shorter = f"{most:,} frames ({{:,}} of them) are averaged into that many."
    else:
        drawn = [_envelope(np.asarray(s)[:, :shown], most) for s in steps.values]
        fewer = f"The page draws {shown} of {width:,} channels, from the first."
        shorter = (
            f"{most:,} steps ({{:,}} of them) are drawn through the extremes of {most // 2:,} "
            "stretches."
        )
    if shown < width:
        notices.append(fewer)
    if (long := int((lengths > most).sum())) > 0:
        notices.append(f"Sequences of more than {shorter.format(long)}")
    return {
        "channels": names[:shown],
        "frames": steps.frames,
        "starts": packed_starts([len(sequence) for sequence in drawn]),
        **_pack_values(np.concatenate(drawn), room),
        "times": times and times.spread(most),
    }


def _pack_values(table: np.ndarray, room: int) -> dict[str, Any]:
    """All steps, (S, m): every digit of a small table, and seven digits of a large one."""
    if table.dtype != np.float32 and 8 * table.size <= room // 3:
        return {"values": packed(table, "float64")}
    # The seven digits are those of the distance from the channel's median, at any magnitude.
    table = table.astype(np.float64)
    filled = [column[np.isfinite(column)] for column in table.T]
    centre = np.array([np.percentile(c, 50, method="lower") if len(c) else 0 for c in filled])
    scale = np.array([np.abs(column).max(initial=0) or 1 for column in filled])
    values = packed(table / scale - centre / scale, "float32")
    return {"values": values, "centre": centre.tolist(), "scale": scale.tolist()}


def _envelope(sequence: np.ndarray, most: int) -> np.ndarray:
    """At most `most` steps: the extremes of equal stretches, so that no spike is lost."""
    if len(sequence) <= most:
        return sequence
    edges = np.arange(most // 2 + 1) * len(sequence) // (most // 2)
    low, high = np.fmin.reduceat(sequence, edges[:-1]), np.fmax.reduceat(sequence, edges[:-1])
    falls = sequence[edges[:-1]] > sequence[edges[1:] - 1]
    pairs = np.stack([np.where(falls, high, low), np.where(falls, low, high)], axis=1)
    return pairs.reshape(-1, sequence.shape[1])


def _means(table: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows: the means of equal stretches. Extremes would stripe an image."""
    if len(table) <= most:
        return table
    edges = np.arange(most + 1) * len(table) // most
    return np.add.reduceat(table, edges[:-1]) / np.diff(edges)[:, None].astype(np.float32)


def _pack_tokens(
    steps: Steps, times: Times | None, room: int, notices: list[str]
) -> dict[str, Any]:
    assert steps.tokens is not None
    lengths = steps.lengths()
    most = _most_steps(lengths, room // (4 if times is None else 12))
    if (long := int((lengths > most).sum())) > 0:
        notices.append(
            f"Sequences of more than {most:,} {steps.unit}s ({long:,} of them) are cut there."
        )
    flat = [str(token)[:MAX_TOKEN_LENGTH] for tokens in steps.tokens for token in tokens[:most]]
    codes, vocabulary = pd.factorize(np.array(flat, dtype=object))
    return {
        "vocabulary": vocabulary.tolist(),
        "gap": steps.token_gap,
        "unit": steps.unit,
        "times": times and times.first_steps(most),
        "starts": packed_starts(np.minimum(lengths, most)),
        "codes": packed_counts(codes),
    }
