"""Named columns -> roles -> sequences."""

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.columns import guess_roles, settle_channels
from mask_torch.io.tables.guess.hints import hint_for, repeated_header
from mask_torch.io.tables.guess.layout import guess_layout, settle_steps
from mask_torch.io.tables.long import read_long
from mask_torch.io.tables.nested import list_columns, read_nested
from mask_torch.io.tables.strings import EventCodes, event_columns, read_strings, string_column
from mask_torch.io.tables.table import MisfitError, Table
from mask_torch.io.tables.wide import read_columns, read_wide
from mask_torch.sequences.data import SequenceData

_READERS = {"long": read_long, "wide": read_wide, "columns": read_columns}


def read_table(table: Table, options: ReadOptions) -> SequenceData:
    table.na = options.na_texts
    nested = list_columns(table, options)
    if (strings := string_column(table, options)) is not None:
        return read_strings(table, strings, options)
    if nested:
        return read_nested(table, nested, options)

    if again := repeated_header(table):
        raise ValueError(again)
    whole = table.frame
    table.drop_rows(table.blank_rows())
    roles = guess_roles(table, options)
    events = event_columns(table, roles, options)
    codes = EventCodes(table, events, roles.values, options) if events else None
    layout = options.layout or guess_layout(table, roles, options)
    if layout != "wide" and not (roles.id or roles.time or roles.variable):
        # Here an empty row may be a step that was lost.
        rows = whole.loc[table.frame.index[0] : table.frame.index[-1]].index
        table.frame = table.frame.reindex(rows)
    try:
        if layout == "wide":
            settle_steps(table, roles, options)
        else:
            settle_channels(table, roles, options, layout)
        data = _READERS[layout](table, roles, options)
    except MisfitError as misfit:
        raise ValueError(f"{misfit}; {hint_for(misfit, table, roles, options, layout)}") from None
    data.warnings += table.warnings
    if codes:
        codes.restore(data)
    return data
