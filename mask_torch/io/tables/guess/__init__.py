"""Every guess about a table is made here.

    names.py     what a column's name suggests
    header.py    cells -> named columns
    columns.py   the id, the label and the channels: a name proposes, and the values must agree
    time.py      the columns of the time, likewise
    calendar.py  the time that several columns add up to
    layout.py    whether a row is a step or a sequence
    order.py     whether the time is certain enough to override the order of the rows
    hints.py     the cause of a refusal, and the options that settle it

A guess that the values leave in doubt is a warning or an error that names both readings.
"""
