"""Files, or sheets, that each hold some channels of the same sequences."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from mask_torch.io.base.limits import check_shape
from mask_torch.sequences.data import SequenceData, count, is_numeric, listing, quote
from mask_torch.sequences.facts import on_one_clock


def side_by_side(parts: dict[str, SequenceData]) -> SequenceData:
    """Match sequences by id, or else by position, and steps by time, or else by position.

    The keys of `parts` name the channels.
    """
    if others := [part for part in parts.values() if not all(map(is_numeric, part.sequences))]:
        raise ValueError(f"{others[0].sources[0]}: only numbers can be joined as channels")
    ordered = _matched(parts)
    first = next(iter(ordered.values()))
    timed = all(part.times is not None for part in parts.values())
    sequences, times = [], []
    for i, name in enumerate(first.ids):
        blocks = [part.sequences[i] for part in ordered.values()]
        stamps = [part.times[i] for part in ordered.values() if part.times is not None]
        if timed and not all(np.array_equal(stamps[0], other) for other in stamps):
            blocks, stamps = _on_common_times(blocks, stamps, first.sources[0])
        if len({len(block) for block in blocks}) > 1:
            sizes = ", ".join(f"{quote(k)} has {len(p.sequences[i])}" for k, p in ordered.items())
            raise ValueError(
                f"{first.sources[0]}: the channels of sequence {quote(name)} differ in length "
                f"({sizes}), and have no times to align them by; if one file holds the labels, "
                "name it with --labels"
            )
        sequences.append(np.hstack(blocks))
        times += stamps[:1]

    channels = [
        name if len(part.channels) == 1 else f"{name} {channel}"
        for name, part in parts.items()
        for channel in part.channels
    ]
    check_shape(0, len(channels))
    data = replace(first, sequences=sequences, channels=channels, named_channels=True)
    data.times = times or None
    for name, part in ordered.items():
        data.labels = _filled(data.labels, part.labels)
        if (other := np.ravel(_filled(part.labels, data.labels) != data.labels)).any():
            raise ValueError(
                f"{part.sources[0]}: sequence {quote(first.ids[other.argmax()])} has another label "
                f"in {quote(name)} than in {quote(next(iter(parts)))}; if the first column holds "
                'values, use --label ""'
            )
        data.groups = _filled(data.groups, part.groups)
        for key, column in part.metadata.items():
            data.metadata[key] = _filled(data.metadata.get(key), column)
    if data.step_labels and [*map(len, data.step_labels)] != [*map(len, sequences)]:
        raise ValueError(f"{first.sources[0]}: --step-labels needs the same times in each channel")
    data.notes = [note for part in parts.values() for note in part.notes]
    data.warnings = [warning for part in ordered.values() for warning in part.warnings]
    return data


def _filled(texts: Any, others: Any) -> Any:
    """One text a sequence, from `others` where `texts` has none. Either may be None."""
    if texts is None or others is None:
        return others if texts is None else texts
    return np.where(texts == "", others, texts)


def _matched(parts: dict[str, SequenceData]) -> dict[str, SequenceData]:
    """The parts with the same sequences in the same order."""
    first = next(iter(parts.values()))
    named = all(part.named_sequences for part in parts.values())
    if named and any(part.ids != first.ids for part in parts.values()):
        holders: dict[str, tuple[SequenceData, int]] = {}
        for name, part in parts.items():
            if len(set(part.ids)) < len(part.ids):
                raise ValueError(f"{part.sources[0]}: ids repeat, so they cannot match channels")
            if holders and holders.keys().isdisjoint(part.ids):
                raise ValueError(
                    f"{part.sources[0]}: {quote(name)} shares no id with the channels before it; "
                    f"it has {listing(part.ids, 3)}, and they have {listing(list(holders), 3)}"
                )
            for i, own in enumerate(part.ids):
                holders.setdefault(own, (part, i))
        return {name: _with_all(part, holders, name) for name, part in parts.items()}
    for name, part in parts.items():
        if len(part.ids) != len(first.ids):
            raise ValueError(
                f"{part.sources[0]}: {quote(name)} has {count(len(part.ids), 'sequence')} but "
                f"{first.sources[0]} has {len(first.ids):,}; if one file holds the labels, name "
                "it with --labels"
            )
    return parts


def _with_all(
    part: SequenceData, holders: dict[str, tuple[SequenceData, int]], name: str
) -> SequenceData:
    """`part` in the order of `holders`, with missing values for the sequences that it lacks."""
    position = {own: i for i, own in enumerate(part.ids)}
    whole = part.take([position.get(own, 0) for own in holders])
    whole.ids = list(holders)
    for k, (own, (holder, i)) in enumerate(holders.items()):
        if own in position:
            continue
        steps = len(holder.sequences[i])
        whole.sequences[k] = np.full((steps, len(part.channels)), np.nan)
        if whole.times and holder.times:
            whole.times[k] = holder.times[i]
        if whole.step_labels:
            whole.step_labels[k] = np.full(steps, "")
        for column in (whole.labels, whole.groups, *whole.metadata.values()):
            if column is not None:
                column[k] = ""
    if absent := [own for own in holders if own not in position]:
        whole.warnings.append(
            f"{part.sources[0]}: {quote(name)} lacks {listing(absent, 3)}, where it is read as "
            "missing; use --missing mask"
        )
    return whole


def _on_common_times(
    blocks: list[np.ndarray], stamps: list[np.ndarray], source: str
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    if not on_one_clock(stamps) or any((own[1:] <= own[:-1]).any() for own in stamps):
        raise ValueError(
            f"{source}: channels with different times can be aligned only if those are of one kind "
            'and rise; merge repeats with --repeats mean, or align by row with --time ""'
        )
    union = reduce(np.union1d, stamps)
    check_shape(len(union), 0)
    widened = [np.full((len(union), block.shape[1]), np.nan) for block in blocks]
    for wide, block, own in zip(widened, blocks, stamps, strict=True):
        wide[np.searchsorted(union, own)] = block
    return widened, [union]
