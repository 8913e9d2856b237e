"""`mask-torch info`: how the input was read."""

from __future__ import annotations

import argparse
import io
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mask_torch.cli.inputs import add_input_options, read_quietly

if TYPE_CHECKING:
    from mask_torch.sequences.data import SequenceData

_ROWS = 20


def add_parser(commands: Any) -> None:
    summary = "show how the input is read"
    parser = commands.add_parser("info", help=summary, description=summary.capitalize() + ".")
    add_input_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(*_report(read_quietly(args)), sep="\n")


def _report(data: SequenceData) -> Iterator[str]:
    import numpy as np

    from mask_torch.io.base.assemble import absent_channel, locate
    from mask_torch.sequences.data import count, describe, listing, quote

    yield describe(data)
    yield from (f"  {note}" for note in data.notes)
    yield from (f"warning: {warning}" for warning in data.warnings)
    if place := locate(data, np.isnan):
        yield f"The first missing value is in {place[0]}, {place[1]}."
        if absent := absent_channel(data):
            yield f"{absent}, so other commands need --missing mask."
        else:
            yield "Other commands need --missing drop or --missing interpolate."
    if data.groups is not None:
        names = list(dict.fromkeys(data.groups.tolist()))
        yield f"{count(len(names), 'group')}: {listing(names)}"
    if data.metadata:
        yield f"Kept beside the data: {listing(list(data.metadata))}"

    if hasattr(data.sequences[0], "rate"):  # a median would copy hours of sound
        ends = np.array([(sequence.min(), sequence.max()) for sequence in data.sequences])
        row = quote(data.channels[0]), f"{ends.min():.6g}", f"{ends.max():.6g}"
        yield from _table(("channel", "min", "max"), [row])
    elif not isinstance(data.sequences[0], str):
        yield from _channels(data)

    labels = [""] * len(data.ids) if data.labels is None else data.labels.tolist()
    if data.labels is not None and data.label_kind != "target":
        sizes = Counter(labels).most_common()
        yield from _table(("label", "sequences"), [(quote(name), size) for name, size in sizes])

    rows = [
        (quote(name), quote(label) if label else "-", len(s), *_ends(s))
        for name, label, s in zip(data.ids, labels, data.sequences, strict=True)
    ]
    yield from _table(("id", "label", "steps", "first value", "last value"), rows, most=10)


def _channels(data: SequenceData) -> Iterator[str]:
    import numpy as np

    from mask_torch.sequences.data import quote

    rows: list[tuple[object, ...]] = []
    events: list[tuple[object, ...]] = []
    for name, column in zip(data.channels, np.concatenate(data.sequences).T, strict=True):
        if isinstance(column[0], str):
            events += [(quote(name), quote(e), uses) for e, uses in Counter(column).most_common()]
            continue
        values = (numbers := np.asarray(column, dtype=float))[~np.isnan(numbers)]
        spread = (
            np.percentile(values, [0, 50, 100], method="lower") if len(values) else [np.nan] * 3
        )
        rows.append((quote(name), *(f"{value:.6g}" for value in spread), len(column) - len(values)))
    if rows:
        yield from _table(("channel", "min", "median", "max", "missing"), rows, most=len(rows))
    if events:
        yield from _table(("channel", "event", "steps"), events)


def _ends(sequence: Any) -> list[str]:
    if isinstance(sequence, str):
        return [repr(sequence[:20]), repr(sequence[-20:])]
    return [repr(v) if isinstance(v, str) else f"{v:.6g}" for v in sequence[[0, -1], 0]]


def _table(
    header: tuple[str, ...], rows: Sequence[tuple[object, ...]], most: int = _ROWS
) -> Iterator[str]:
    cells = [header, *(tuple(map(str, row)) for row in rows[:most])]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for first, *rest in cells:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
    if len(rows) > most:
        yield f"and {len(rows) - most:,} more"
