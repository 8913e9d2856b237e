"""Whether a table's rows are steps or sequences, and what leads a row that is a sequence."""

import re

import numpy as np

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.columns import is_remark
from mask_torch.io.tables.guess.names import is_index, plain, role_of, stem_of
from mask_torch.io.tables.guess.time import holds_dates
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.steps import changes
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import is_date
from mask_torch.sequences.data import quote

_STEP = re.compile(r"|t|time|step|timestep|frame|day|week|month|hour|att")
_CHANNEL = re.compile(r"c|ch|chan|channel|dim|sensor|axis")
_CHOOSE = "say which with --layout long (a row is a step) or --layout wide (a row is a sequence)"


def guess_layout(table: Table, roles: Roles, options: ReadOptions) -> str:
    keys = roles.id + roles.variable
    repeated = bool(keys) and any(t.distinct(keys) < len(t.frame) for t in (table.head(), table))
    if roles.time:
        if roles.id and not roles.variable and not repeated and len(table.frame) > 1:
            raise ValueError(
                f"every row has its own id in column {table.title(roles.id[0])}, which would make "
                'sequences of one step; name another column with --id (or none with --id ""), '
                f"or {_CHOOSE}"
            )
        return "long"
    if roles.variable:
        return "long" if repeated or options.value or len(roles.values) == 1 else "wide"
    if table.layout and (repeated or not roles.id):
        return table.layout
    if table.header is None:
        if repeated or table.frame.shape[1] == 1:
            return "long"
        if options.label is None and not roles.id:
            _check_for_time(table, roles)
        return "wide"

    names = table.names
    stems = [stem_of(names[j]) for j in roles.values if not table.is_text(j)]
    numbered = [plain(stem) for stem in stems if stem is not None]
    series = 2 * len(numbered) > len(stems) and 2 * len(set(numbered)) <= len(numbered)
    if series and all(_STEP.fullmatch(stem) for stem in numbered):
        return "wide"
    if series and all(_CHANNEL.fullmatch(stem) for stem in numbered) and (repeated or not roles.id):
        return "long"
    if repeated:
        if series and len(numbered) > 3:
            words = [j for j in roles.values if table.is_text(j)][:1]
            variable = [
                f"if {table.title(j)} says which variable a row holds, use "
                f"--variable {table.title(j)}; otherwise "
                for j in words
            ]
            raise ValueError(
                f"its ids repeat, but its columns are numbered; {''.join(variable)}{_CHOOSE}"
            )
        return "long"
    narrow = not series and len(table.frame) > max(3 * len(stems), 5)
    if roles.id and narrow and table.is_whole(roles.id[0]):
        title = table.title(roles.id[0])
        table.warnings.append(
            f"each row is read as a sequence; if {title} numbers the steps of one, "
            f"use --time {title}"
        )
    if roles.id or series:
        return "wide"
    if roles.label is not None and len(table.texts(roles.label)[1]) > 1:
        if len(names) > len(table.header) and not table.is_empty(len(table.header)):
            return "wide"
        if options.cut:
            return "long"
        raise ValueError(
            f"has labels but no id or time column; name one with --id, or {_CHOOSE}. For one "
            f"recording with a label on each step, use --step-labels {table.title(roles.label)}"
        )
    return "long"


def _check_for_time(table: Table, roles: Roles) -> None:
    """Without a header, rows are sequences unless a leading column rises as a time does."""
    head = table.head()
    rows, width = head.frame.shape
    if not (leading := roles.values[:4]):
        return
    time = next((j for j in leading[:3] if holds_dates(head, j)), None)
    second = next((j for j in leading[1:3] if not head.is_text(j)), None)
    if time is None and second is not None and (values := head.floats(second)) is not None:
        steps = changes(head.codes(leading[:1]), values)
        time = second if len(steps) + (second != leading[1]) > 3 and (steps > 0).all() else None
    if time is not None and time != leading[0]:
        between = "".join(f" --label {j + 1}" for j in leading[1 : leading.index(time)])
        raise ValueError(
            "has no header, and its first columns may be an id and a time; name them with --id and "
            f"--time (--id {leading[0] + 1}{between} --time {time + 1}), or use --layout wide"
        )
    columns = {j: head.floats(j) for j in leading if rows > 3}
    rising = [j for j, own in columns.items() if own is not None and (own[1:] > own[:-1]).all()]
    if time is None and rising[:1] == leading[:1] and len(rising) < len(leading):
        gaps = np.diff(head.numbers(leading[:1])[:, 0])
        counts = head.is_whole(leading[0]) and gaps[0] == 1
        even = np.allclose(gaps, gaps[0], rtol=0.2) and not counts
        time = leading[0] if rows >= 8 or even else None
    if time is not None:
        message = (
            f"has no header, and column {time + 1} may be the time of one recording; if so, use "
            f"--layout long --time {time + 1}, and if a row is a sequence, use --layout wide"
        )
        if rows > width or head.is_text(time):
            raise ValueError(message)
        table.warnings.append(message)


def settle_steps(table: Table, roles: Roles, options: ReadOptions) -> None:
    """Where rows are sequences: find the id and label before the steps, and leave out the rest."""
    names = table.names
    if roles.chosen:
        return
    for j in roles.values[:3]:
        role = _leading_role(table, j, roles, options)
        if role is None:
            break
        roles.take([j])
        roles.id, roles.label = ([j], roles.label) if role == "id" else (roles.id, j)
    numbering = [j for j in roles.values[:3] if table.header and all(map(is_index, names[: j + 1]))]
    described = [j for j in roles.values if role_of(names[j])[0] or j in numbering]
    texts = [j for j in roles.values if table.frame[j].dtype.kind == "O" and j not in described]
    described += [j for j in texts if is_remark(table, j, roles)]
    if roles.variable:  # such as the codes of the country and the indicator, or a unit
        texts = [j for j in roles.values[:20] if table.is_text(j) and j not in described]
        keys = roles.id, roles.variable
        described += [j for j in texts if any(table.follows(j, own) for own in keys)]
    table.warnings += [f"column {table.title(j)} is left out" for j in described + roles.time]
    facts = [j for j in described + roles.time if j not in numbering]
    roles.metadata += [j for j in facts if not roles.variable or table.follows(j, roles.id)]
    roles.take(described)
    _warn_of_rows(table, roles, options)


def _leading_role(table: Table, j: int, roles: Roles, options: ReadOptions) -> str | None:
    """The role of a column before the steps, whose name does not give it away."""
    may_be_id = options.id is None and not roles.id
    may_be_label = options.label is None and options.labels is None and roles.label is None
    if roles.variable:
        own = may_be_id and table.is_text(j) and not table.follows(j, roles.variable)
        return "id" if own else None
    if not (may_be_id or may_be_label):
        return None
    cells = table.cells(j)
    distinct = len(set(cells)) == len(cells)
    if j == 0 and table.header is not None and is_index(table.header[0]):
        return "id" if may_be_id else None
    if role_of(table.names[j])[0] == "id" and not may_be_id:
        return None
    if table.is_text(j) and not is_date(cells[0]):
        last_text = j + 1 == table.frame.shape[1] or not table.is_text(j + 1)
        ucr = table.header is None and table.label_first and last_text
        if may_be_id and distinct and not (ucr and may_be_label):
            return "id"
        return "label" if may_be_label else None
    if j > 0 or table.header is not None or not may_be_label or table.frame.shape[1] == 1:
        return None
    first = table.numbers([0])
    if not (first == first.round()).all():
        return None
    if table.is_text(1):
        return "id" if may_be_id else None
    second = table.numbers([1, table.frame.shape[1] - 1])
    fractions = (second != second.round())[second == second].any()
    classes, settle = len(set(cells)), '--label 1, --id 1 --label "" or --label ""'
    if table.label_first and (fractions or len(cells) < 6 or classes <= 0.8 * len(cells)):
        spread = np.nanmin(second[:, 0]) <= np.median(first) <= np.nanmax(second[:, 0])
        alike = not fractions and spread and 2 * classes >= len(set(second[:, 0]))
        scattered = not fractions and classes == len(cells) and np.ptp(first) > 2 * classes
        if scattered or (len(cells) > 2 and alike) or (5 < len(cells) < 2 * classes):
            table.warnings.append(
                f"column 1 is taken as the label, but may be an id or the first value; "
                f"say which with {settle}"
            )
        return "label"
    if not distinct and fractions:
        return "label"
    raise ValueError(
        f"{table.where(0)(0)}: {quote(cells[0])} may be a label, an id or the first value; "
        f"say which with {settle}"
    )


def _warn_of_rows(table: Table, roles: Roles, options: ReadOptions) -> None:
    head, rows, columns = table.head(), len(table.frame), roles.values
    if roles.label is not None and roles.id and not roles.variable and options.label is None:
        ids, kinds = head.distinct(roles.id), head.distinct([roles.label])
        guessed = not role_of(table.names[roles.label])[0]
        apart = head.distinct([*roles.id, roles.label]) == len(head.frame) > ids
        if guessed and kinds > 1 and apart:
            title = table.title(roles.label)
            table.warnings.append(
                f"column {title} is taken as the label; if it says which variable a row holds, "
                f"use --variable {title}"
            )
    guessed_id = table.header is None and roles.id and not (options.id or options.layout)
    if guessed_id and not roles.variable and head.distinct(roles.id) < len(head.frame):
        label = "" if roles.label is None else f" --label {roles.label + 1}"
        table.warnings.append(
            "each row is read as a sequence, though the ids repeat; if a row is a step, use "
            f"--id {roles.id[0] + 1}{label}, and name any column of times with --time"
        )
    unsaid = not (table.header or roles.id or options.layout or options.label)
    if roles.label is not None and unsaid:
        codes = head.codes([roles.label])
        blocks = codes.max() > 0 and (np.diff(codes) >= 0).all()
        height, width = np.median(np.bincount(codes)), len(columns)
        named = re.fullmatch(r"(?i)(?!class|label)[a-z_ -]+\d+", head.texts(roles.label)[1][0])
        if blocks and (height > max(width, 4) if named else width <= 12 and height > 2 * width + 2):
            raise ValueError(
                f"has no header, and column {roles.label + 1} may be an id or a label; if a row is "
                f"a step, use --id {roles.label + 1}; if it is a sequence, use --layout wide"
            )
    if roles.label is not None or options.label is not None or len(columns) < 2:
        return
    first, last = head.floats(columns[0]), head.floats(columns[-1])
    fractions = first is not None and not all(map(head.is_whole, columns[:-1][:2]))
    coded = last is not None and 1 < len(set(last)) <= len(last) / 2
    if fractions and coded and head.is_whole(columns[-1]):
        title = table.title(columns[-1])
        table.warnings.append(
            f"column {title} alone holds whole numbers, and is read as the last step; if it is "
            f"the label, use --label {title}"
        )
    elif not (table.header or roles.id or options.layout) and len(columns) <= min(rows / 3, 16):
        table.warnings.append(
            f"each row is read as a sequence of {len(columns)} steps; if the rows are the steps of "
            "one recording, use --layout long"
        )
