"""The `.ts` format of aeon, sktime and the UCR, UEA and Monash archives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble, select
from mask_torch.io.base.libraries import located
from mask_torch.io.base.limits import check_bytes, check_shape
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.long import stamped_steps
from mask_torch.io.tables.times import ZONED
from mask_torch.sequences.data import SequenceData, count, listing, quote

_SWITCHES = {"timestamps", "missing", "univariate", "equallength", "classlabel", "targetlabel"}
_SIZES = {"serieslength", "dimensions"}
_STAMPED = re.compile(r"\s*\(([^()]*),([^(),]*)\)\s*(?:,|$)")

# The times (None in a file without them) and the values of one channel of one sequence.
Channel = tuple[list[str] | None, np.ndarray]


@dataclass
class _Header:
    switches: dict[str, bool] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)


def read_ts(source: Source, options: ReadOptions) -> SequenceData:
    """Read a header of @ lines, then one sequence a line: channels and label between colons."""
    lines = source.statements(options.encoding, "#%")
    header = _read_header(lines)
    on = header.switches.get
    width = header.sizes.get("dimensions", 1 if on("univariate") else None)
    numbers, cases, labels = [], [], []
    for number, line in lines:
        with located(f"line {number}"):
            channels, label = _read_case(line, header)
            width = width or len(channels)
            if len(channels) != width:
                raise ValueError(f"expected {count(width, 'channel')}, found {len(channels)}")
        numbers.append(number)
        cases.append(channels)
        labels.append(label)

    note, warnings, times, kind = ".ts format", list[str](), None, ""
    if on("timestamps") and cases:
        sequences, times, kind = _align_by_time(cases, numbers, options, warnings)
        note += f", steps sorted by their time stamps ({kind})"
    else:
        sequences = [_side_by_side([values for _, values in case]) for case in cases]
    lengths = {len(sequence) for sequence in sequences} | {header.sizes.get("serieslength", 0)}
    labelled = on("classlabel") or on("targetlabel")
    data = assemble(sequences, note, labels=labels if labelled else None, times=times, padded=True)
    data.warnings, data.utc = warnings, kind.startswith(ZONED)
    if labelled:
        data.label_kind = "target" if on("targetlabel") else "class"
    if on("equallength") and len(lengths - {0}) > 1:
        data.warnings.append("the header promises one length, but they differ: is it cut short?")
    known = {name.lower() for name in header.classes}
    if known and (strays := sorted({name for name in labels if name.lower() not in known})):
        data.warnings.append(f"labels that @classLabel does not list: {listing(strays)}")
    return select(data, options)


def _read_header(lines: Iterator[tuple[int, str]]) -> _Header:
    header = _Header()
    for number, line in lines:
        tag, *words = line.split()
        if not tag.startswith("@"):
            raise ValueError(f"line {number}: expected a header line or @data, not {quote(line)}")
        name, value = tag[1:].lower(), words[0].lower() if words else ""
        name = {"dimension": "dimensions"}.get(name, name)
        if name == "data" and words:
            raise ValueError(f"line {number}: @data must stand alone on its line")
        if name == "data":
            return header
        if name in _SWITCHES:
            if value not in ("true", "false"):
                raise ValueError(f"line {number}: {tag} must be followed by true or false")
            header.switches[name] = value == "true"
            if name == "classlabel" and value == "true":
                header.classes = set(words[1:])
        elif name in _SIZES:
            if not re.fullmatch(r"-?[0-9]{1,12}", value):
                raise ValueError(f"line {number}: {tag} must be followed by a whole number")
            if int(value) > 0:  # writers put 0 or -1 where lengths differ
                header.sizes[name] = int(value)
    raise ValueError("has no @data line, so it is not a whole .ts file")


def _read_case(line: str, header: _Header) -> tuple[list[Channel], str]:
    on = header.switches.get
    label = ""
    if on("classlabel") or on("targetlabel"):
        line, colon, label = line.rpartition(":")
        label = label.strip()
        if not colon or (label not in header.classes and re.search("[,)]", label)):
            raise ValueError("the label after the last colon is missing: is the file cut short?")
        if label == "?" and label not in header.classes:
            label = ""
    check_shape(0, 0 if on("timestamps") else line.count(":") + 1)
    if not on("timestamps"):
        check_shape(max(text.count(",") for text in line.split(":")) + 1, 0)
        return [(None, parse_values(text.split(","))) for text in line.split(":")], label
    # Time stamps hold colons too, inside their brackets.
    texts = re.findall(r"((?:\([^()]*\)|[^:])*):", line + ":")
    return [_stamped(text) for text in texts], label


def _stamped(text: str) -> Channel:
    times, values, position = [], [], 0
    while position < len(text) and text.strip() != "?":
        if not (pair := _STAMPED.match(text, position)):
            raise ValueError(f"expected (time,value), not {quote(text[position:])}")
        times.append(pair[1])
        values.append(pair[2])
        position = pair.end()
    return times, parse_values(values)


def parse_values(texts: list[str]) -> np.ndarray:
    """Numbers as programs write them, with "?" for a missing one."""
    try:
        return np.array(texts, dtype=np.float64)
    except ValueError:
        return np.array([_value(text.strip()) for text in texts])


def _value(text: str) -> float:
    try:
        return np.nan if text in ("?", "") else float(text)
    except ValueError:
        raise ValueError(f"{quote(text)} is not a number") from None


def _side_by_side(channels: list[np.ndarray]) -> np.ndarray:
    """(T, m), in which a channel that ends early is missing from there on."""
    steps = max(map(len, channels))
    check_bytes(8 * steps * len(channels))
    return np.column_stack([np.r_[own, np.full(steps - len(own), np.nan)] for own in channels])


def _align_by_time(
    cases: list[list[Channel]], numbers: list[int], options: ReadOptions, warnings: list[str]
) -> tuple[list[np.ndarray], list[np.ndarray], str]:
    """One step for each time at which any channel of the sequence has a value."""
    channels, width = [channel for case in cases for channel in case], len(cases[0])
    owner = np.arange(len(channels), dtype=np.int64).repeat([len(own) for _, own in channels])
    if not (filled := np.bincount(owner // width, minlength=len(cases))).all():
        raise ValueError(f"line {numbers[filled.argmin()]}: the sequence has no values")
    stamps = pd.Series([time for times, _ in channels for time in times or ()])
    values = np.concatenate([values for _, values in channels])[:, None]

    def where(i: int) -> str:
        return f"line {numbers[owner[i] // width]}"

    options = replace(options, decimal=".")
    return stamped_steps(stamps, owner, values, where, options, warnings, width)
