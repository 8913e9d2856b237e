"""A column that names people or machines is the group, unless the options say otherwise."""

import numpy as np
import pandas as pd

from mask_torch.io.base.columns import rank_as_group
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count, quote

_MOST_CODES = 10  # more whole numbers than this may be amounts


def group_by_name(data: SequenceData, options: ReadOptions) -> SequenceData:
    """Take the groups from the metadata whose name most surely says whose a sequence is."""
    if options.group is not None or data.groups is not None:
        return data
    ranked = [(rank, name) for name in data.metadata if (rank := rank_as_group(name)) is not None]
    for _, name in sorted(ranked):
        column = data.metadata[name]
        named = column[column != ""]
        if 1 < (size := len(np.unique(named))) < len(named) and not _follows(column, data):
            data.groups = column.copy()
            data.notes.insert(
                0,
                f"column {quote(name)} gives {count(size, 'group')}, which scores hold out whole; "
                '--group "" turns that off',
            )
            break
    return data


def _follows(column: np.ndarray, data: SequenceData) -> bool:
    """Whether each class has one value in the column. Amounts may well be one a person."""
    if data.labels is None or data.label_kind == "target":
        return False
    kinds = np.unique(data.labels)
    numbers = pd.to_numeric(np.char.replace(kinds, ",", "."), errors="coerce")
    amounts = np.isfinite(numbers).all() and (len(kinds) > _MOST_CODES or (numbers % 1).any())
    if amounts and data.label_kind is None and (column != data.labels).any():
        return False
    return len(set(zip(data.labels, column, strict=True))) == len(kinds)
