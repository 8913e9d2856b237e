"""Long recordings as pieces of one length."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mask_torch.checks import check_choice
from mask_torch.sequences.data import SequenceData, count, listing

LABEL_RULES = ("majority", "last", "pure")
MAX_PIECES = 10_000_000


def cut(
    data: SequenceData | Sequence[Any],
    length: int,
    stride: int | None = None,
    *,
    label_rule: str = "majority",
    keep_end: bool = False,
) -> SequenceData:
    """Cut each sequence into pieces of `length` steps. A shorter sequence stays whole.

    A piece is a view of its source, and is called "source@start", with the start counted from 0.
    Its group is its source, or the source's own group if that has one, so that cross-validation
    by group never tests on a stretch that it trained on. Its `times` are those of its steps, or
    else their positions in the source (seconds, for audio).

    Args:
        data: what `read_sequences` returns, or a list of (T,) or (T, m) arrays.
        length: steps in a piece; samples, for audio.
        stride: steps from one start to the next. By default `length`, so that none overlap.
        label_rule: how `data.step_labels` label a piece: "majority" is the commonest, and of
            equals the one that comes first; "last" is that of the last step; "pure" leaves out
            the pieces that have several. The source's own label then becomes the metadata
            "source_label". Without step labels, a piece has its source's label.
        keep_end: add a piece that ends at the last step, if the others stop short of it.
            Otherwise a warning counts the steps that are left out.

    Examples:
        >>> pieces = cut([np.arange(8.0)], length=4, stride=2)
        >>> pieces.ids, pieces.sequences[1].ravel()
        (['1@0', '1@2', '1@4'], array([2., 3., 4., 5.]))
    """
    data = data if isinstance(data, SequenceData) else _as_data(data)
    pieces = cut_quietly(data, length, stride, label_rule, keep_end)
    for message in pieces.warnings[len(data.warnings) :]:
        warnings.warn(message, stacklevel=2)
    return pieces


def cut_quietly(
    data: SequenceData, length: int, stride: int | None, label_rule: str, keep_end: bool
) -> SequenceData:
    """As `cut`, with the warnings left in the result."""
    stride = length if stride is None else stride
    for name, value in (("length of a piece", length), ("stride", stride)):
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"the {name} must be a whole number of steps from 1, not {value!r}")
    check_choice("label_rule", label_rule, LABEL_RULES)
    sizes = [len(sequence) for sequence in data.sequences]
    runs = [range(0, max(size - length, 0) + 1, stride) for size in sizes]
    if (total := sum(map(len, runs))) > MAX_PIECES:
        raise ValueError(
            f"that would make {total:,} pieces, and the limit is {MAX_PIECES:,}; "
            "choose a larger --stride"
        )
    rests = [max(size - length - run[-1], 0) for size, run in zip(sizes, runs, strict=True)]
    places = [
        (i, slice(start, start + length))
        for i, (run, rest) in enumerate(zip(runs, rests, strict=True))
        for start in [*run, *[run[-1] + rest] * (keep_end and rest > 0)]
    ]
    pieces = _pieces(data, places)
    pieces.notes.insert(0, f"cut into pieces of {count(length, 'step')}, one every {stride:,}")
    if short := [name for name, size in zip(data.ids, sizes, strict=True) if size < length]:
        pieces.warnings.append(f"shorter than {length:,} steps, so kept whole: {listing(short, 3)}")
    if any(rests) and not keep_end:
        pieces.warnings.append(
            f"left out, as too few for a piece: {count(sum(rests), 'step')} at the end of "
            f"{count(sum(map(bool, rests)), 'sequence')}; --keep-end adds a piece that ends there"
        )
    return pieces if pieces.step_labels is None else _labelled(pieces, label_rule)


def _as_data(sequences: Sequence[Any]) -> SequenceData:
    if isinstance(sequences, str) or getattr(sequences, "ndim", 3) < 3 or not len(sequences):
        raise ValueError("expected a list of sequences; for one recording x, give [x]")
    arrays = [s if isinstance(s, str) else np.asanyarray(s) for s in sequences]
    if any(not isinstance(a, str) and (a.ndim not in (1, 2) or not a.size) for a in arrays):
        raise ValueError("each sequence must be (T,) or (T, m); for one recording x, give [x]")
    return SequenceData(arrays)


def _pieces(data: SequenceData, places: list[tuple[int, slice]]) -> SequenceData:
    pieces = data.take([i for i, _ in places])
    origins = np.array(pieces.ids, dtype=str)
    times = data.times or [_positions(sequence) for sequence in data.sequences]
    pieces.sequences = [data.sequences[i][steps] for i, steps in places]
    pieces.ids = [f"{data.ids[i]}@{steps.start}" for i, steps in places]
    pieces.times = [times[i][steps] for i, steps in places]
    own = np.array([(i, steps.start) for i, steps in places], dtype=np.int64)
    pieces.places = own if pieces.places is None else pieces.places + own * (0, 1)
    if data.step_labels is not None:
        pieces.step_labels = [data.step_labels[i][steps] for i, steps in places]
    if pieces.groups is None:
        pieces.groups = origins
    else:
        pieces.groups = np.where(pieces.groups == "", origins, pieces.groups)
        pieces.metadata.setdefault("source", origins)
    return pieces


def _positions(sequence: Any) -> np.ndarray:
    steps = np.arange(len(sequence), dtype=np.int64)
    return steps / sequence.rate if hasattr(sequence, "rate") else steps


def _labelled(pieces: SequenceData, rule: str) -> SequenceData:
    own = pieces.step_labels or []
    tallies = [Counter(labels.tolist()) for labels in own]
    chosen = [
        tally.most_common(1)[0][0] if rule == "majority" else labels[-1]
        for tally, labels in zip(tallies, own, strict=True)
    ]
    if pieces.labels is not None:
        pieces.metadata.setdefault("source_label", pieces.labels)
    pieces.labels, pieces.label_kind = np.array(chosen, dtype=str), None
    pure = np.array([len(tally) == 1 for tally in tallies])
    mixed = len(pure) - int(pure.sum())
    pieces.notes[0] += f"; labels by the rule {rule!r}, {count(mixed, 'piece')} with several"
    if rule != "pure" or not mixed:
        return pieces
    if not pure.any():
        raise ValueError("every piece has several labels; cut shorter ones, or use another rule")
    pieces.warnings.append(f"left out, for having several labels: {count(mixed, 'piece')}")
    return pieces.take(pure)
