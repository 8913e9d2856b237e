"""Rewrite the records of format version 2 as those of version 3.

`CHANGES` has a function for each type of record that changed. It gives each new field the value
with which the model behaves as it did.
"""

from collections.abc import Callable
from typing import Any

from mask_torch.sequences.groups import ALONE

Record = dict[str, Any]


def migrated(old: Any) -> Any:
    """Any JSON value, with all the records in it rewritten."""
    if isinstance(old, list):
        return [migrated(item) for item in old]
    if not isinstance(old, dict):
        return old
    new = {name: migrated(value) for name, value in old.items()}
    return CHANGES[new["type"]](new) if new.get("type") in CHANGES else new


def _with(**fields: Any) -> Callable[[Record], Record]:
    return lambda record: record | fields


def _history(record: Record) -> Record:
    """No row was in a group, so there was one set of moments."""
    folds = [[ALONE, record["moments"]]] if record["moments"] else []
    return record | {"moments": {"type": "dict", "items": folds}, "dealt": []}


CHANGES: dict[str, Callable[[Record], Record]] = {
    "class scores": _with(corrects_drift=False),
    "process": _with(gains=None, novelty=None),
    "intake": _with(padding=None),
    "history": _history,
    "rows": _with(groups=None, parts=None, scored=None),
}
