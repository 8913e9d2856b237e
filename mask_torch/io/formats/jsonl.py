"""JSON Lines, and a JSON array of the same records."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from mask_torch.io.base.limits import check_bytes
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import quote


def read_jsonl(source: Source, options: ReadOptions) -> Table:
    """A record is a sequence (a list, or an object of lists) or one step (a flat object)."""
    places, records = [], []
    for place, record in _records(source, options.encoding):
        if not isinstance(record, dict | list):
            raise ValueError(f"{place}: expected an object or a list, not {quote(record)}")
        places.append(place)
        records.append(record if isinstance(record, dict) else {"values": record})
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise ValueError("holds no sequences")
    check_bytes(8 * len(names) * len(records))
    frame = pd.DataFrame(
        {j: pd.Series([r.get(name) for r in records], dtype=object) for j, name in enumerate(names)}
    )
    return Table(frame, names, places.__getitem__, "JSON", options.decimal, typed=True)


def _records(source: Source, encoding: str) -> Iterator[tuple[str, Any]]:
    lines = [(n, line) for n, line in enumerate(source.lines(encoding), 1) if line.strip()]
    start = "".join(line[:80] for _, line in lines[:2])
    if source.suffix == ".json":
        by_line = not lines or [line[0] for _, line in lines[:2]] == ["{", "{"]
    else:
        by_line = not re.match(r"\s*\[\s*(\{|\n)", start)
    if by_line:
        yield from ((f"line {n}", _decode(line, n)) for n, line in lines)
        return
    document = _decode("".join(source.lines(encoding)), 1)
    records = document if isinstance(document, list) else [document]
    yield from ((f"record {n}", record) for n, record in enumerate(records, 1))


def _decode(text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip(), object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, character {error.colno}"
        raise ValueError(f"{place}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError) as error:
        raise ValueError(f"line {first_line}: not valid JSON ({error})") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record
