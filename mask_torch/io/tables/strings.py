"""Tables that hold words: a text or a string of letters a row, or an event a row."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from mask_torch.io.base.columns import find, find_if_there
from mask_torch.io.base.limits import check_shape
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.facts import add_row_facts, described
from mask_torch.io.tables.guess.columns import roles_by_name
from mask_torch.io.tables.guess.names import is_index, plain, proposed, role_of
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import is_date
from mask_torch.sequences.data import SequenceData, listing

STRING_NAME = re.compile(
    r"(text|sentence|review|question|document|message|tweet|comment|content|abstract|token)s?"
    r"|body|reviewtext|string|smiles"
    r"|(aa|aminoacid|protein|peptide|dna|rna|nucleotide)?(sequence|seq)|peptide|dna|rna|cdr3"
)
EVENT_NAME = re.compile(
    r"(event|action|activity|state|symbol)(type|name|code)?|conceptname|activityid"
)
_LETTERS = re.compile(r"[A-Za-z*.\-?]+")
_SAMPLE = 200


def string_column(table: Table, options: ReadOptions) -> int | None:
    """The column whose cells are whole sequences, if the table has one."""
    names = table.names
    if not options.encoder and len(names) > _SAMPLE:
        return None
    if options.channels is not None:
        chosen = find_if_there(options.channels, names)
        candidates = [j for j in chosen if len(chosen) == 1 and _holds_words(table, j)]
    else:
        roles = ("id", "time", "label", "ignore", "group", "metadata")
        taken = {j for role in roles for j in find_if_there(getattr(options, role), names)}
        free = [j for j in range(len(names)) if j not in taken]
        candidates = [j for j in free if _named_as_string(table, j)]
        if not candidates and options.encoder:
            candidates = [j for j in free if _is_value(table, j) and _holds_words(table, j)]
        others = {*free} - {*candidates}
        # Unless another column holds the ids, "sequence" beside numbers does.
        sure = [role_of(names[j])[0] for j in candidates] == ["id"] and any(
            role_of(names[j]) in (("id", 0), ("id", 1)) for j in others
        )
        if not (options.encoder or sure) and any(_is_value(table, j) for j in others):
            return None
    if options.encoder == "text":
        if len(candidates) != 1:
            rivals = [names[j] or str(j + 1) for j in candidates or range(len(names))]
            raise ValueError(f"name the one column of text with --channels: {listing(rivals)}")
        return candidates[0]
    if len(candidates) != 1:
        return None
    j = candidates[0]
    if _has_lists(table, j):
        return j
    if STRING_NAME.fullmatch(plain(names[j])) and not plain(names[j]).startswith("token"):
        return j
    return None if _rows_are_steps(table, _roles(table, j, options), options) else j


def read_strings(table: Table, j: int, options: ReadOptions) -> SequenceData:
    """Read each row as one string, or as one list of tokens."""
    if not _has_lists(table, j):
        table.drop_rows(table.blank_rows())
    roles, names = _roles(table, j, options), table.names
    sequences = _tokens(table, j) if _has_lists(table, j) else list(map(str.strip, table.cells(j)))
    if options.encoder != "text":
        if empty := [i for i, sequence in enumerate(sequences) if not len(sequence)]:
            raise ValueError(
                f"{table.where(j)(empty[0])}: the sequence is empty; only --encoder text takes that"
            )
        check_shape(max(map(len, sequences)), 1)
    parts = [*described(table, roles), f"values {table.title(j)}"]
    data = SequenceData(sequences, [], None, [names[j] or "text"])
    data.notes = [f"one sequence a row, {table.note}; {'; '.join(parts)}"]
    add_row_facts(data, table, roles)
    used = {j, roles.label, *roles.id, *roles.group, *roles.metadata}
    used |= {*find(options.ignore, names, "ignore")}
    rest = [name for k, name in enumerate(names) if k not in used and not is_index(name)]
    data.warnings = table.warnings
    if rest and options.channels is None:
        data.warnings.append(f"columns that are left out: {listing(rest)}")
    return data


def event_columns(table: Table, roles: Roles, options: ReadOptions) -> list[int]:
    """The columns of event names. Beside numbers they must be asked for: they may be remarks."""
    names = table.names
    if options.encoder == "symbols":
        chosen = options.channels is not None or len(roles.values) == 1
        labels = [j for j in roles.values if role_of(names[j])[0] == "label"]
        changing = [j for j in labels if not table.follows(j, roles.id)]
        return [
            j
            for j in roles.values
            if (chosen or _is_value(table, j) or j in changing)
            and not table.is_empty(j)
            and (_holds_words(table, j) or EVENT_NAME.fullmatch(plain(names[j])))
        ]
    alone = len(roles.values) == 1 and EVENT_NAME.fullmatch(plain(names[roles.values[0]]))
    return roles.values if alone and _holds_words(table, roles.values[0]) else []


class EventCodes:
    """Puts numbers in place of a table's event names, so that every layout can read it."""

    def __init__(
        self, table: Table, columns: list[int], values: list[int], options: ReadOptions
    ) -> None:
        if options.repeats == "mean":
            raise ValueError("events have no mean; choose --repeats keep, first or last")
        self.beside_numbers = any(
            not table.is_empty(j) for j in values if j not in columns and _is_value(table, j)
        )
        self.titles = {table.names[j] for j in columns}
        cells = np.array([_names(table, j) for j in columns], dtype=object)
        codes, self.names = pd.factorize(cells.ravel())
        # Quarters are neither a code for a missing value nor a label or a row number.
        numbers = np.where(np.isin(self.names, ["", *table.na])[codes], np.nan, codes + 0.25)
        for j, column in zip(columns, numbers.reshape(cells.shape), strict=True):
            table.frame[j] = column

    def restore(self, data: SequenceData) -> None:
        """Turn the sequences into arrays of objects, with "" for a missing event."""
        named = [k for k, name in enumerate(data.channels) if name in self.titles]
        if not named and self.beside_numbers:
            raise ValueError("events beside numbers need a long table that names its columns")
        columns, names = named or slice(None), np.append(self.names, "")
        for i, numbers in enumerate(data.sequences):
            steps = data.sequences[i] = numbers.astype(object)
            steps[:, columns] = names[np.nan_to_num(numbers[:, columns], nan=-1).astype(np.int64)]
        events = tuple(f"column {title!r} " for title in self.titles)
        data.warnings = [w for w in data.warnings if not w.startswith(events)]
        data.notes[0] += f"; events in {listing([data.channels[k] for k in named] or ['all'])}"


def _names(table: Table, j: int) -> np.ndarray:
    codes, texts = table.texts(j)
    return np.array([unicodedata.normalize("NFC", t.strip()) for t in texts], dtype=object)[codes]


def _roles(table: Table, j: int, options: ReadOptions) -> Roles:
    return roles_by_name(table.names, replace(options, channels=[j + 1]))


def _rows_are_steps(table: Table, roles: Roles, options: ReadOptions) -> bool:
    if options.layout:
        return options.layout != "wide"
    if roles.id:
        return bool(table.frame.dropna(subset=roles.id).duplicated(roles.id).any())
    return bool(roles.time or proposed("time", table.names, roles.free))


def _is_value(table: Table, j: int) -> bool:
    name = table.names[j]
    return table.header is None or not (role_of(name)[0] or is_index(name))


def _has_lists(table: Table, j: int) -> bool:
    return table.typed and isinstance(table.frame[j].iloc[0], list | tuple | np.ndarray)


def _holds_words(table: Table, j: int) -> bool:
    column = table.frame[j].iloc[:_SAMPLE].dropna()
    cells = [cell for cell in column if not isinstance(cell, str) or cell.strip()]
    if not cells:
        return False
    if _has_lists(table, j):
        tokens = pd.DataFrame({0: list(cells[0])}, dtype=object)
        return all(isinstance(t, str) for t in cells[0]) and replace(table, frame=tokens).is_text(0)
    first = cells[0]
    return isinstance(first, str) and first[:1] != "[" and table.is_text(j) and not is_date(first)


def _named_as_string(table: Table, j: int) -> bool:
    """A column called "sequence" may hold ids instead, which repeat or have digits."""
    name = table.names[j]
    if not STRING_NAME.fullmatch(plain(name)) or not _holds_words(table, j):
        return False
    if _is_value(table, j):
        return True
    cells = [cell for raw in table.frame[j].iloc[:_SAMPLE].dropna() if (cell := str(raw).strip())]
    return all(map(_LETTERS.fullmatch, cells)) and 2 * len(set(cells)) > len(cells)


def _tokens(table: Table, j: int) -> list:
    for i, cell in enumerate(table.frame[j]):
        if not isinstance(cell, list | tuple | np.ndarray):
            raise ValueError(f"{table.where(j)(i)}: expected a list of tokens")
    return [np.array(list(map(str, cell)), dtype=object)[:, None] for cell in table.frame[j]]
