"""The columns that describe whole sequences or variables, in any layout."""

from contextlib import suppress

import numpy as np

from mask_torch.io.base.columns import parts_of
from mask_torch.io.base.limits import check_bytes
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.table import MisfitError, Table
from mask_torch.sequences.data import SequenceData, listing, quote


def described(table: Table, roles: Roles, no_id: str = "no id") -> list[str]:
    """Phrases for the note on how a table was read."""
    ids = [j for j in roles.id if j not in table.declared.get("file", [])]
    parts = [
        f"id {', '.join(map(table.title, ids))}" if ids else no_id,
        "no label" if roles.label is None else f"label {table.title(roles.label)}",
    ]
    for word, columns in (("group", roles.group), ("variable", roles.variable)):
        parts += [f"{word} {', '.join(map(table.title, columns))}"] if columns else []
    return parts


def add_facts(
    data: SequenceData, table: Table, roles: Roles, groups: np.ndarray, ids: list[str]
) -> None:
    """Set the ids, labels, groups and metadata. `groups` gives each row's sequence."""

    def column(j: int, what: str) -> np.ndarray:
        codes, texts = table.spellings(j)
        filled = np.array([bool(text.strip()) for text in texts])[codes]
        chosen = np.full(len(data.sequences), len(texts), dtype=np.int64)
        chosen[groups[filled][::-1]] = codes[filled][::-1]  # it may stand on only some of the rows
        if (other := filled & (codes != chosen[groups])).any():
            i = int(other.argmax())
            whose = f"sequence {quote(ids[groups[i]])}" if roles.id else "the only sequence"
            both = f"{quote(texts[chosen[groups[i]]])} and {quote(texts[codes[i]])}"
            raise MisfitError(f"{table.where(j)(i)}: {whose} has two {what}, {both}", "fact", j)
        return np.array([*texts, ""], dtype=str)[chosen]

    data.ids = ids if roles.id else []
    data.labels = None if roles.label is None else column(roles.label, "labels")
    if roles.group:
        cells = zip(*(column(j, "groups") for j in roles.group), strict=True)
        data.groups = np.array(["/".join(each) for each in cells], dtype=str)
    names = table.names
    data.metadata = {names[j] or f"column{j + 1}": column(j, "values") for j in roles.metadata}
    for j in roles.people:
        if j != roles.label and (roles.id != [j] or len(set(ids)) < len(ids)):
            with suppress(MisfitError):  # it changes within a sequence, so it is no group
                data.metadata[names[j]] = column(j, "values")


def add_row_facts(data: SequenceData, table: Table, roles: Roles) -> None:
    """As `add_facts`, where each row is a sequence, whether or not its id repeats."""
    codes, ids = table.keys(roles.id, "id")
    add_facts(data, table, roles, np.arange(len(codes), dtype=np.int64), [ids[k] for k in codes])


def variables_of(table: Table, roles: Roles, options: ReadOptions) -> tuple[np.ndarray, list[str]]:
    """Each row's variable, and their names. --channels and --ignore drop the rows of others."""
    codes, names = table.keys(roles.variable, "variable")
    if not roles.variable:
        return codes, names
    wanted, ignored = (
        [part for part in parts_of(choice, names) if part not in table.names]
        for choice in (options.channels, options.ignore)
    )
    kept = [name for name in dict.fromkeys(wanted) or names if name not in ignored]
    if kept == names:
        return codes, names
    if not {*kept} & {*names}:
        raise ValueError(f"--channels and --ignore leave none of the variables {listing(names)}")
    position = {name: k for k, name in enumerate(kept)}
    codes = np.array([position.get(name, -1) for name in names], dtype=np.int64)[codes]
    table.drop_rows(np.flatnonzero(codes < 0))
    return codes[codes >= 0], kept


def from_rows(
    data: SequenceData, table: Table, roles: Roles, codes: np.ndarray, variables: list[str]
) -> SequenceData:
    """Finish sequences that were read one a row. The variables of one id go side by side."""
    if not roles.variable:
        add_row_facts(data, table, roles)
        return data
    groups, ids = table.keys(roles.id, "id")
    steps = np.zeros(len(ids), dtype=np.int64)
    np.maximum.at(steps, groups, [len(row) for row in data.sequences])
    width = max(row.shape[1] for row in data.sequences)
    check_bytes(8 * int(steps.sum()) * len(variables) * width)
    blocks = [np.full((size, len(variables), width), np.nan) for size in steps]
    times, seen = {}, dict[tuple[int, int], int]()
    for i, (group, code, row) in enumerate(zip(groups, codes, data.sequences, strict=True)):
        if seen.setdefault((group, code), i) != i:
            raise ValueError(
                f"{table.row(i)}: {quote(variables[code])} is there twice for one sequence, as on "
                f"{table.row(seen[group, code])}; name the columns that tell sequences apart "
                "with --id"
            )
        blocks[group][: len(row), code, : row.shape[1]] = row
        if data.times and len(row) == steps[group]:
            times[group] = data.times[i]
    own = [""] if width == 1 else data.channels
    data.channels = [f"{variable} {name}".strip() for variable in variables for name in own]
    data.sequences = [block.reshape(len(block), len(data.channels)) for block in blocks]
    data.times, data.named_channels = data.times and [times[k] for k in range(len(ids))], True
    add_facts(data, table, roles, groups, ids)
    return data
