"""The last steps that all readers share: names, padding, and joining several files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.io.base.columns import find
from mask_torch.io.base.limits import check_shape
from mask_torch.io.base.numbers import missing_codes
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count, is_numeric, listing, quote

_TOTALS = ("total", "totals", "grand total", "sum")
# A code such as "007" or "1.10" is none of these.
_PLAIN = re.compile(r"[-+]?((0|[1-9]\d*)([.,](0+|\d*[1-9]))?|\d\.\d+[eE][-+]\d\d)")
# What loggers and archives write for a missing value.
_CODE = re.compile(
    r"-?(9{2,}(\.\d+)?|8{3,}|7{3,}|6999|7999|9998|3276[78]|65535|[\d.]+e\+[23]\d)"
    r"|-([1259]0*|9\.9+|88|77|127)|255"
)


def assemble(
    sequences: list[np.ndarray],
    note: str,
    *,
    ids: Iterable[str] | None = None,
    labels: Iterable[str] | None = None,
    channels: Sequence[str] | None = None,
    times: list[np.ndarray] | None = None,
    utc: bool = False,
    padded: bool = False,
) -> SequenceData:
    """Bundle (T, m) arrays. `padded` drops each one's final all-NaN steps.

    Without `ids` the result has none, until `finish` makes them up.
    """
    if not sequences:
        raise ValueError("holds no sequences")
    width = sequences[0].shape[1]
    check_shape(max(map(len, sequences)), width)
    if padded:
        filled = (np.flatnonzero(~np.isnan(sequence).all(axis=1)) for sequence in sequences)
        trimmed = [s[: own.max(initial=-1) + 1] for s, own in zip(sequences, filled, strict=True)]
        if shortened := sum(len(a) < len(b) for a, b in zip(trimmed, sequences, strict=True)):
            note += f"; empty final steps of {count(shortened, 'sequence')} taken as padding"
        sequences = trimmed
        times = times and [own[: len(s)] for own, s in zip(times, sequences, strict=True)]
    return SequenceData(
        [np.ascontiguousarray(sequence, dtype=np.float64) for sequence in sequences],
        [] if ids is None else list(ids),
        None if labels is None else np.array(list(labels), dtype=str),
        [f"channel{j + 1}" for j in range(width)] if channels is None else list(channels),
        named_channels=channels is not None,
        times=times,
        utc=utc,
        notes=[note],
    )


def finish(data: SequenceData, source: str, stem: str) -> SequenceData:
    """Record where `data` came from, make up ids from `stem` if it has none, and check it."""
    size = len(data.sequences)
    data.named_sequences = bool(data.ids)
    data.ids = data.ids or ([stem] if size == 1 else [f"{stem}:{i + 1}" for i in range(size)])
    data.sources = data.sources or [source] * size
    for name, sequence in zip(data.ids, data.sequences, strict=True):
        if not len(sequence) and not isinstance(sequence, str):
            raise ValueError(f"sequence {quote(name)} has no values")
        if isinstance(sequence, np.ndarray) and sequence.shape[1] != len(data.channels):
            raise ValueError(
                f"sequence {quote(name)} has shape {sequence.shape} and {quote(data.ids[0])} has "
                f"{data.sequences[0].shape}; if channels come before time, use --channels-first"
            )
    if place := locate(data, np.isinf):
        raise ValueError(f"infinite value in {place[1]}")
    last = [data.ids[-1], "" if data.labels is None else data.labels[-1]]
    if totals := [text for text in last if text.strip(" :").casefold() in _TOTALS]:
        data.warnings.append(f"{quote(totals[0])} is read as a sequence; delete it if it is none")
    if data.labels is not None and not any(label.strip() for label in data.labels):
        data.labels, data.label_kind = None, None
    if data.labels is not None:
        data.labels = np.array(unify(data.labels.tolist(), data.warnings), dtype=str)
    data.notes = [f"{source}: {note}" for note in data.notes]
    data.warnings = [f"{source}: {warning}" for warning in data.warnings]
    return data


def select(data: SequenceData, options: ReadOptions) -> SequenceData:
    """Apply the column options to a format that has channels but no columns."""
    elsewhere = ("id", "label") if options.labels else ()
    for option in ("id", "time", "label", "metadata", "step_labels", "variable", "value"):
        if getattr(options, option) and option not in elsewhere:
            data.warnings.append(f"has no columns, so --{option.replace('_', '-')} has no effect")
    if codes := missing_codes(options.na_texts):
        for sequence in filter(is_numeric, data.sequences):
            sequence[np.isin(sequence, codes)] = np.nan
    if options.label == "":
        data.labels, data.label_kind = None, None
    if options.channels is None and options.ignore is None:
        return data
    everything = range(len(data.channels))
    chosen = find(options.channels, data.channels, "channels") or everything
    ignored = find(options.ignore, data.channels, "ignore")
    kept = [j for j in chosen if j not in ignored]
    if not kept:
        raise ValueError("--ignore leaves no channel")
    if len(everything) > 1 and all(s.shape[1] == len(everything) for s in data.sequences):
        data.sequences = [sequence.take(kept, axis=1) for sequence in data.sequences]
        data.channels = [data.channels[j] for j in kept]
    return data


def unify(texts: list[str], warnings: list[str]) -> list[str]:
    """Give texts that look the same one spelling, and add a warning if any changed.

    They differ in surrounding spaces, or in how Unicode composes their accents.
    """
    looks = {text: unicodedata.normalize("NFC", text.strip()) for text in dict.fromkeys(texts)}
    spelling: dict[str, str] = {}
    for text, look in looks.items():
        if look not in spelling or text == look:
            spelling[look] = text
    if strays := [text for text, look in looks.items() if spelling[look] != text and look]:
        warnings.append(f"read like their look-alikes elsewhere in the file: {listing(strays)}")
    return [spelling[looks[text]] for text in texts]


def locate(data: SequenceData, test: np.ufunc) -> tuple[str, str] | None:
    """The file, and the sequence, step and channel, of the first value that passes `test`."""
    for source, name, sequence in zip(data.sources, data.ids, data.sequences, strict=True):
        if is_numeric(sequence) and (found := test(sequence)).any():
            step, j = np.argwhere(found)[0]
            channel = quote(data.channels[j])
            return source, f"sequence {quote(name)}, step {step + 1}, channel {channel}"
    return None


def absent_channel(data: SequenceData) -> str | None:
    """Words for the first channel of which a sequence has no value at all."""
    for source, name, sequence in zip(data.sources, data.ids, data.sequences, strict=True):
        gaps = is_numeric(sequence) and np.isnan(sequence[0]).any()
        if gaps and (absent := np.isnan(sequence).all(axis=0)).any():
            channel = quote(data.channels[absent.argmax()])
            return f"{source}: sequence {quote(name)} has only missing values in channel {channel}"
    return None


def with_cautions(data: SequenceData, options: ReadOptions) -> SequenceData:
    """Add the warnings that concern the input as a whole."""
    if data.label_kind != "target":
        data.labels, data.groups = (_one_spelling(c, data) for c in (data.labels, data.groups))
    if data.step_labels:
        cuts = np.cumsum([len(own) for own in data.step_labels[:-1]], dtype=np.int64)
        data.step_labels = np.split(_one_spelling(np.concatenate(data.step_labels), data), cuts)
    expected = options.layout or options.step_labels or options.cut or options.id is not None
    if len(data.ids) == 1 and not expected:
        data.warnings.append(
            "the input is one sequence; if it holds several, name their column with --id, "
            "choose a --layout, or make pieces with --cut"
        )
    if len(data.ids) > 3 and all(is_numeric(s) and len(s) == 1 for s in data.sequences):
        data.warnings.append("every sequence has one step; name other columns with --id")
    if code := _missing_code(data):
        data.warnings.append(code)
    if shared := [name for name, uses in Counter(data.ids).items() if uses > 1]:
        data.warnings.append(f"separate sequences share an id: {listing(shared, 3)}")
    elif data.named_sequences and (alike := _alike(data.ids, _spelling)):
        data.warnings.append(f"ids that look alike are kept apart: {listing(alike)}")
    for what, column in (("label", data.labels), ("group", data.groups)):
        if column is not None and (blanks := int((column == "").sum())):
            data.warnings.append(f"no {what} for {count(blanks, 'sequence')}")
    names = [] if data.labels is None else list(dict.fromkeys(data.labels.tolist()))
    if data.label_kind != "target" and (alike := _alike(names, _look)):
        data.warnings.append(f"labels that look alike are kept apart: {listing(alike)}")
    if options.variable and (alike := _alike(data.channels, _look)):
        data.warnings.append(f"variables that look alike are kept apart: {listing(alike)}")
    return data


def _one_spelling(column: Any, data: SequenceData) -> Any:
    """Spell the number that one export writes as "1" and the next as "1.0" in one way."""
    codes, texts = pd.factorize(np.array([] if column is None else column, dtype=object))
    numbers = {t: Decimal(t.replace(",", ".")) for t in texts if _PLAIN.fullmatch(t)}
    shortest = {numbers[text]: text for text in sorted(numbers, key=len, reverse=True)}
    if len(shortest) == len(numbers):
        return column
    strays = [text for text, number in numbers.items() if shortest[number] != text]
    data.warnings.append(f"read like the same numbers elsewhere in the input: {listing(strays)}")
    return np.array([shortest[numbers[t]] if t in numbers else t for t in texts], dtype=str)[codes]


def _alike(names: list[str], look: Callable[[str], object]) -> list[str]:
    looks = list(map(look, names))
    uses = Counter(looks)
    return [name for name, own in zip(names, looks, strict=True) if uses[own] > 1]


def _missing_code(data: SequenceData) -> str | None:
    """Words for a value such as -9999 that lies far from all the others of its channel."""
    if not all(map(is_numeric, data.sequences)) or hasattr(data.sequences[0], "rate"):
        return None
    values = np.concatenate(data.sequences)
    for j, ends in enumerate(zip(np.fmin.reduce(values), np.fmax.reduce(values), strict=True)):
        codes = [end for end in ends if _CODE.fullmatch(f"{end:.7g}")]
        for code in codes:
            others = [code, *(other for other in codes if abs(other) >= 999)]
            rest = values[:, j][np.isfinite(values[:, j]) & ~np.isin(values[:, j], others)]
            with np.errstate(over="ignore"):
                if len(rest) < 2 or not 0 < np.ptp(rest) < np.abs(rest - code).min() / 2:
                    continue
            i = next(i for i, sequence in enumerate(data.sequences) if code in sequence[:, j])
            step = int(np.argmax(data.sequences[i][:, j] == code))
            return (
                f"{data.sources[i]}: sequence {quote(data.ids[i])}, step {step + 1}, channel "
                f"{quote(data.channels[j])}: {code:.7g} lies far from all other values; if it "
                f"stands for a missing one, use --na={str(code).removesuffix('.0')}"
            )
    return None


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _look(label: str) -> str | float:
    """The same for "Walk" and "walk", and for "1" and "01"."""
    return float(label) if re.fullmatch(r"[-+]?\d+\.?\d*", label) else _spelling(label)


def _spelling(text: str) -> str:
    return folded(text).rstrip(".")
