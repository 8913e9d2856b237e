"""Labels, groups and other facts from a table of their own, joined by id."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from mask_torch.io.base.assemble import unify
from mask_torch.io.base.columns import find, find_if_there, parts_of
from mask_torch.io.base.numbers import is_number
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.parts.files import blamed_on, read_content
from mask_torch.io.parts.sources import uncompressed
from mask_torch.io.tables.guess.names import is_index, plain, role_of
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData, count, listing, quote

Rows = list[list[str]]


class Key(NamedTuple):
    """A way to match: what each sequence is called, and what each row of the table calls one."""

    columns: list[int]
    ours: list[str]
    theirs: list[str]


def join_labels(data: SequenceData, source: Source, options: ReadOptions) -> None:
    """Add the columns of `source` to `data`, and warn of ids that are on one side only."""
    with blamed_on(source.name, options):
        names, rows = _read_rows(source, options)
        if names is None:
            names, rows = _split_header(rows, data, options)
        if not rows:
            raise ValueError("holds no rows of data")
        key = _best_key(data, names, rows, options)
        if key is None:
            matched = _by_position(data, names, rows)
            named = [j for j, name in enumerate(names) if name and len(names) > 1]
            keys = [j for j in named if is_index(names[j]) or role_of(names[j])[0] == "id"]
            warnings = [
                f"is matched by row, not by {quote(names[j])}, since the sequences have no ids"
                for j in keys
                if not is_index(names[j])
            ]
        else:
            matched, warnings = _by_key(data, key, rows)
            keys = key.columns
        columns = {
            j: np.array(["" if row is None else row[j] for row in matched], dtype=str)
            for j in range(len(names))
        }
        label = _label_column(names, keys, data, options)

    titles = [name or f"column{j + 1}" for j, name in enumerate(names)]
    if label is not None:
        labels = np.array(unify(columns[label].tolist(), warnings), dtype=str)
        if data.labels is not None and (data.labels != labels).any():
            warnings.append("its labels replace other ones that the data holds")
        data.labels, data.label_kind = labels, None
    if group := find_if_there(options.group, names):
        cells = zip(*(columns[j] for j in group), strict=True)
        data.groups = np.array(["/".join(each) for each in cells], dtype=str)
    for j, column in columns.items():
        if j not in (*keys, label, *group) and not (any(names) and is_index(names[j])):
            data.metadata[titles[j]] = column
    known = list({name.casefold(): name for name in [*data.metadata, *titles]}.values())
    find([p for p in parts_of(options.metadata, known) if not p[:1].isdigit()], known, "metadata")
    how = "row" if key is None else listing([titles[j] for j in keys])
    what = "no label" if label is None else f"label {quote(titles[label])}"
    data.notes.insert(1, f"{source.name}: joined by {how}; {what}")
    data.warnings += [f"{source.name}: {warning}" for warning in warnings]


def _read_rows(source: Source, options: ReadOptions) -> tuple[list[str] | None, Rows]:
    """The names of the columns, if the format holds them apart, and the cells as written."""
    table = read_content(source, ReadOptions(encoding=options.encoding, as_text=True))
    if not isinstance(table, Table):
        raise ValueError("--labels takes one table, with a column of ids and one of labels")
    cells = {j: [cell.strip() for cell in table.cells(j)] for j in table.frame}
    filled = [j for j, column in cells.items() if any(column)]
    rows = [list(row) for row in zip(*(cells[j] for j in filled), strict=True) if any(row)]
    if not rows:
        raise ValueError("holds no rows of data")
    return table.header and [table.names[j] for j in filled], rows


def _split_header(rows: Rows, data: SequenceData, options: ReadOptions) -> tuple[list[str], Rows]:
    width = len(rows[0])
    if width == 1:
        titled = len(rows) == len(data.ids) + 1 and not is_number(rows[0][0])
        return (rows[0], rows[1:]) if titled else ([""], rows)
    ids = {_exact(name) for names in _names_of(data) for name in names[:100_000]}
    chosen = {_exact(str(own)).casefold() for own in (options.id, options.label, options.group)}
    for i, row in enumerate(rows[:50]):
        named = any(role_of(cell)[0] or cell.casefold() in chosen for cell in row if cell)
        recurs = any(c and c == own[j] for own in rows[i + 1 : i + 50] for j, c in enumerate(row))
        known = any(_exact(cell) in ids for cell in row)
        words = sum(bool(cell) and not is_number(cell) for cell in row)
        titles = not known or all(role_of(cell)[0] for cell in row)
        if titles and not recurs and words >= width - (not row[0]):
            return row, rows[i + 1 :]
        if known or (all(row) and not named):
            return [""] * width, rows[i:]
    return [""] * width, rows


def _names_of(data: SequenceData) -> Iterator[list[str]]:
    """What a table may call the sequences, from the most exact."""
    yield data.ids
    paths = {source: PurePosixPath(source.replace("\\", "/")) for source in set(data.sources)}
    if len(paths) == len(data.ids):
        yield [os.path.splitext(name)[0] for name in data.ids]
        yield [paths[source].name for source in data.sources]
        yield [uncompressed(paths[source]).stem for source in data.sources]
    if data.groups is not None:
        yield data.groups.tolist()


def _exact(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).replace("\\", "/").removeprefix("./")


def _loose(text: str) -> str:
    """The same for "007", "7" and "7.0", as a spreadsheet leaves them, and for "A" and "a"."""
    number = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", text.strip())
    return number[1] if number else _exact(text).casefold()


def _file_name(text: str) -> str:
    return _exact(text).rpartition("/")[2]


def _best_key(data: SequenceData, names: list[str], rows: Rows, options: ReadOptions) -> Key | None:
    """The columns, and the form of the ids, that match the most sequences."""
    if len(names) == 1:
        return None
    label = find_if_there(options.label, names)
    free = [j for j, name in enumerate(names) if j not in label and role_of(name)[0] != "label"]
    named = [j for j in free if role_of(names[j])[0] == "id"]
    given = find_if_there(options.id, names) if any(names) else []
    unique = [j for j in free[:20] if len({row[j] for row in rows}) == len(rows)]
    unique = [j for j in unique if not (names[j] and is_index(names[j]))] if named else unique
    choices = [given] if given else [[j] for j in named or unique or free[:1]]
    choices += [named] if len(named) > 1 and not given else []
    forms: list[Callable[[str], str]] = [_exact, _loose, _file_name]
    best, most = None, 0
    for form in forms:
        for ours in _names_of(data):
            formed = list(map(form, ours))
            if len(set(formed)) < len(set(ours)):
                continue
            for columns in choices:
                written = ["/".join(row[j] for j in columns) for row in rows]
                theirs = list(map(form, written))
                present = set(theirs)
                hits = sum(name in present for name in formed)
                if hits > most and len(present) == len(set(written)):
                    best, most = Key(columns, formed, theirs), hits
                if most == len(data.ids):
                    return best
    made_up = not data.named_sequences and len(set(data.sources)) == 1
    return None if made_up and len(rows) == len(data.ids) else best  # some match by chance


def _by_key(data: SequenceData, key: Key, rows: Rows) -> tuple[list[list[str] | None], list[str]]:
    by_name: dict[str, list[str]] = {}
    for name, row in zip(key.theirs, rows, strict=True):
        if (other := by_name.setdefault(name, row)) != row and name in key.ours:
            raise ValueError(
                f"the id {quote(name)} has two rows that differ, {quote(', '.join(other))} and "
                f"{quote(', '.join(row))}; delete one, or name the columns of the id with --id"
            )
    warnings = []
    if lonely := [own for own, name in zip(data.ids, key.ours, strict=True) if name not in by_name]:
        warnings.append(f"has no row for {count(len(lonely), 'sequence')}: {listing(lonely, 5)}")
    ours = set(key.ours)
    spare = [row for name, row in by_name.items() if name not in ours]
    if strays := ["/".join(row[j] for j in key.columns) for row in spare]:
        warnings.append(f"no sequence has {count(len(strays), 'id')} of it: {listing(strays, 5)}")
    return [by_name.get(name) for name in key.ours], warnings


def _by_position(data: SequenceData, names: list[str], rows: Rows) -> list[list[str] | None]:
    one_file = len(set(data.sources)) == 1
    if len(names) > 1 and (data.named_sequences or not one_file):
        raise ValueError(
            f"none of its ids, such as {quote(rows[0][0])}, is that of a sequence, "
            f"such as {quote(data.ids[0])}; name the column of ids with --id"
        )
    if len(rows) != len(data.ids):
        by_row = not one_file and all(len(sequence) == len(rows) for sequence in data.sequences)
        raise ValueError(
            f"has {count(len(rows), 'label')} for {count(len(data.ids), 'sequence')}, and no ids "
            "to match them by"
            + "; if each file holds one channel, with a row a sequence, use --files channels"
            * by_row
        )
    return list(rows)


def _label_column(
    names: list[str], keys: list[int], data: SequenceData, options: ReadOptions
) -> int | None:
    if options.label == "" or (options.label and data.labels is not None):
        return next(iter(find_if_there(options.label, names)), None)
    if options.label:
        return find(options.label, names, "label")[0]
    taken = (*keys, *find_if_there(options.group, names))
    free = [j for j, n in enumerate(names) if j not in taken and not (any(names) and is_index(n))]
    free = [j for j in free if plain(names[j]) != "groupid"] or free
    ranks = {j: role_of(names[j])[1] for j in free if role_of(names[j])[0] == "label"}
    best = [j for j in ranks if ranks[j] == min(ranks.values())]
    if not best and data.labels is not None and len(free) != 1:
        return None
    if not best or ranks[best[0]] > 1:  # a "group" is the label no more surely than the others
        best = [j for j in free if j in best or not role_of(names[j])[0]] or free
    if len(best) > 1:
        raise ValueError(
            f"any of the columns {listing([names[j] or str(j + 1) for j in best])} may be the "
            'label; name one with --label, or none with --label ""'
        )
    return next(iter(best), None)
