"""From cells to sequences. `read.py` runs the stages in order.

table.py, times.py, steps.py, roles.py    cells, their values, and the columns that options name
guess/                                    all that the file and the options leave open
long.py, wide.py, nested.py, strings.py   roles -> sequences, one layout a module
"""
