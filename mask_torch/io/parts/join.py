"""The sequences of several files, one after the other."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mask_torch.io.base.assemble import folded
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count, is_numeric, listing


def join(parts: list[SequenceData], options: ReadOptions) -> SequenceData:
    """Concatenate finished parts, with their channels matched by name."""
    if len(parts) == 1:
        return parts[0]
    holders = {_content(part.sequences[0]): part.sources[0] for part in reversed(parts)}
    if len(holders) > 1:
        mixed = " but ".join(f"{source} holds {what}" for what, source in holders.items())
        raise ValueError(f"{mixed}; give files of one kind, or name the labels' file with --labels")
    kinds = {part.label_kind for part in parts} - {None}
    if len(kinds) > 1:
        raise ValueError("some files hold class labels and others regression targets")
    named = [part for part in parts if part.named_channels]
    model = max(named, key=lambda part: len(part.channels), default=parts[0])
    channels = model.channels
    if options.variable:  # each file lists only the variables that were measured
        channels = list(dict.fromkeys(name for part in named for name in part.channels))
    warnings = [warning for part in parts for warning in part.warnings]
    sequences = [s for part in parts for s in _aligned(part, channels, model.sources[0])]
    if not options.variable and (short := [p for p in named if len(p.channels) < len(channels)]):
        absent = [name for name in channels if folded(name) not in map(folded, short[0].channels)]
        warnings.append(
            f"{short[0].sources[0]}: lacks {listing(absent)}, which is read as missing "
            f"({count(len(short), 'file')} with fewer channels); use --missing mask, or choose "
            "common ones with --channels"
        )

    def texts(columns: list[Any]) -> Any:
        if all(column is None for column in columns):
            return None
        pairs = zip(parts, columns, strict=True)
        return np.concatenate([np.full(len(part.ids), "") if c is None else c for part, c in pairs])

    def by_step(lists: list[Any], absent: object) -> Any:
        if all(own is None for own in lists):
            return None
        pairs = zip(parts, lists, strict=True)
        return [a for p, c in pairs for a in c or [np.full(len(s), absent) for s in p.sequences]]

    keys = dict.fromkeys(key for part in parts for key in part.metadata)
    return SequenceData(
        sequences,
        [name for part in parts for name in part.ids],
        texts([part.labels for part in parts]),
        channels,
        named_channels=model.named_channels,
        named_sequences=all(part.named_sequences for part in parts),
        label_kind=next(iter(kinds), None),
        groups=texts([part.groups for part in parts]),
        times=by_step([part.times for part in parts], np.nan),
        utc=all(part.utc for part in parts),
        sparse=any(part.sparse for part in parts),
        step_labels=by_step([part.step_labels for part in parts], ""),
        metadata={key: texts([part.metadata.get(key) for part in parts]) for key in keys},
        sources=[source for part in parts for source in part.sources],
        notes=[note for part in parts for note in part.notes],
        warnings=warnings,
    )


def _content(sequence: object) -> str:
    if isinstance(sequence, str):
        return "strings"
    return "audio" if hasattr(sequence, "rate") else "numbers" if is_numeric(sequence) else "events"


def said_once(messages: list[str], files: Collection[str]) -> list[str]:
    """Merge the messages that say the same of several `files`."""
    known = set(files)
    grouped: dict[str, dict[str, None]] = {}
    for message in messages:
        cuts = (i for i in range(len(message)) if message.startswith(": ", i))
        cut = next(i for i in cuts if message[:i] in known)
        grouped.setdefault(message[cut + 2 :], {})[message[:cut]] = None
    return [
        f"{first}{f' and {len(rest):,} more' if rest else ''}: {text}"
        for text, (first, *rest) in grouped.items()
    ]


def _aligned(part: SequenceData, channels: list[str], source: str) -> list[np.ndarray]:
    """The sequences of `part` with the given channels, NaN in those that it lacks."""
    ours, theirs = part.channels, channels
    if ours == theirs or (not part.named_channels and len(ours) == len(theirs)):
        return part.sequences
    if not set(ours) <= set(theirs) and len(set(map(folded, theirs))) == len(theirs):
        ours, theirs = list(map(folded, ours)), list(map(folded, theirs))
    if part.named_channels and sorted(ours) == sorted(theirs):
        order = [ours.index(name) for name in theirs]
        return [sequence.take(order, axis=1) for sequence in part.sequences]
    among = part.named_channels and len(set(ours) & set(theirs)) == len(ours)
    if not among or not all(map(is_numeric, part.sequences)):
        alone = len(ours) == len(theirs) == 1
        raise ValueError(
            f"{part.sources[0]} has the channels {listing(part.channels)} but {source} has "
            f"{listing(channels)}; "
            + ("" if alone else "choose common ones with --channels, or, ")
            + "if the files hold different channels of the same sequences, use --files channels"
        )
    places = [theirs.index(name) for name in ours]
    widened = [np.full((len(sequence), len(theirs)), np.nan) for sequence in part.sequences]
    for wide, sequence in zip(widened, part.sequences, strict=True):
        wide[:, places] = sequence
    return widened
