"""Rewrite the records of format version 2 as those of version 3.

`CHANGES` has a function for each type of record that changed. It gives each new field the value
with which the model behaves as it did.
"""

from collections.abc import Callable
from typing import Any

from mask_torch.sequences.groups import ALONE

Record = dict[str, Any]


def migrated(model: Record, parts: list[Record]) -> tuple[Record, list[Record]]:
    """The record of the model, and the records that others name by their number."""
    model, parts = _rewritten([model, parts])

    def resolved(record: Any) -> Any:
        return parts[record["number"]] if record and record["type"] == "part" else record

    fitted = resolved(model)["fitted"]
    kernel = resolved(fitted["kernel"])["fitted"] if "kernel" in fitted else fitted
    state = resolved(kernel["state"])
    intake, module = resolved(state["intake"]), resolved(state["mixture"])
    module["cleaning"] = intake["cleaning"]
    module["precision"] = resolved(resolved(module["terms"][0])["network"])["dtype"]
    if module["type"] == "pair mixture":
        centre = resolved(module["centre"]) or {"anchors": None, "offset": None}
        module |= {"type": "exact kernel", "anchors": centre["anchors"], "offset": centre["offset"]}
    else:
        module["type"] = "feature kernel"
    columns = state["columns"]
    is_landmarks = fitted.get("n_landmarks") and resolved(columns)["type"] == "sequences"
    state |= {"module": state["mixture"], "landmarks": columns if is_landmarks else None}
    return model, parts


def _rewritten(old: Any) -> Any:
    """Any JSON value, with all the records in it rewritten."""
    if isinstance(old, list):
        return [_rewritten(item) for item in old]
    if not isinstance(old, dict):
        return old
    new = {name: _rewritten(value) for name, value in old.items()}
    return CHANGES[new["type"]](new) if new.get("type") in CHANGES else new


def _with(**fields: Any) -> Callable[[Record], Record]:
    return lambda record: record | fields


def _history(record: Record) -> Record:
    """No row was in a group, so there was one set of moments."""
    folds = [[ALONE, record["moments"]]] if record["moments"] else []
    return record | {"moments": {"type": "dict", "items": folds}, "dealt": []}


def _kernel(record: Record) -> Record:
    return record | {"parameters": record["parameters"] | {"time": "ignore"}}


CHANGES: dict[str, Callable[[Record], Record]] = {
    "kernel": _kernel,
    "cleaning": _with(constant=None, facts=None, constants=None, profile=None, timing=None),
    "sequences": _with(gaps=None, facts=None),
    "class scores": _with(corrects_drift=False),
    "process": _with(gains=None, novelty=None),
    "intake": _with(padding=None),
    "history": _history,
    "rows": _with(groups=None, parts=None, scored=None),
}
