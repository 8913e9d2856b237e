"""Rewrite the records of format version 1 as those of version 2.

Version 1 nested each record where it was used, and named it after a class of the first release. Its
kernel always had the level views, and with a centre the shape views too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Record = dict[str, Any]

_RENAMED = {
    "RandomState": "generator",
    "Report": "certificate",
    "Linear": "linear",
    "Basis": "basis",
    "View": "step view",
    "Centre": "centre",
}
_NO_MEMORY = {"type": "memory", "history": None}


class Migration:
    """Of one file's records.

    Attributes:
        parts: the records that others share.
        arrays: new ones, by numbers below 0.
    """

    def __init__(self, array: Callable[[int], np.ndarray]) -> None:
        self.parts: list[Record] = []
        self.arrays: dict[int, np.ndarray] = {}
        self._stored, self._sequences = array, dict[int, Record]()

    def value(self, old: Any) -> Any:
        if isinstance(old, list):
            return [self.value(item) for item in old]
        if not isinstance(old, dict):
            return old
        if "parameters" in old:
            return self._estimator(old)
        kind = _RENAMED.get(old["type"], old["type"])
        new = {name: v if name == "report" else self.value(v) for name, v in old.items()}
        if kind == "Index":
            basis = {"type": "basis", **{name: new[name] for name in ("references", "projection")}}
            return {"type": "index", "basis": basis, "coordinates": new["features"]}
        if kind == "sequences":  # those that name one array are the same sequences
            if (number := old["values"]["number"]) not in self._sequences:
                self._sequences[number] = self._part(new)
            return self._sequences[number]
        return new | {"type": kind}

    def _estimator(self, old: Record) -> Record:
        kind = old["type"].removeprefix("RNTK").removeprefix("Sequence").lower()
        parameters = {name: self.value(value) for name, value in old["parameters"].items()}
        new = {"type": kind, "parameters": parameters}
        if kind == "kernel":
            parameters |= _first_release(parameters)
        if "fitted" not in old:
            return new
        fitted = {name: self.value(value) for name, value in old["fitted"].items()}
        if kind == "kernel":
            fitted = {"state": self._kernel(fitted)}
        else:
            fitted |= {"solution": self._solution(kind, fitted), "loo_balanced_score": None}
        return new | {"fitted": fitted, "output": old["output"]}

    def _kernel(self, old: Record) -> Record:
        learned, endless = old["learned"], np.full(old["n_channels"], np.inf)
        settings = [*learned["network"]["items"], ["normalize", learned["normalize"]]]
        settings_record = {"type": "dict", "items": settings}
        network = self._part(
            {"type": "network", "settings": settings_record, "dtype": learned["dtype"]}
        )
        terms = []
        for number, view in enumerate(learned["views"]):
            family = "shape" if view["relative"] else "level"
            term = {"type": "exact term", "family": family, "view": view, "network": network}
            if learned["windows"]:
                term |= learned["windows"][number] | {"type": "window term"}
            terms.append(term)
        limits = {"fill": np.zeros_like(endless), "low": -endless, "high": endless}
        cleaning = {"type": "cleaning", **{name: self._array(v) for name, v in limits.items()}}
        intake = {"encoder": None, "channel_names": old["channel_names"], "cleaning": cleaning}
        mixture = {"terms": terms, "weights": learned["weights"], "centre": learned["centre"]}
        return {
            "type": "fitted kernel",
            "intake": {"type": "intake", **intake},
            "mixture": {"type": "pair mixture", **mixture},
            "error": None,
            "certificate": old["certificate"],
            "columns": old["references"],
        }

    def _solution(self, kind: str, old: Record) -> Any:
        match kind:
            case "isomap":
                scaling = {name: old[name] for name in ("paths", "weights", "offset")}
                parts = {"index": old["index"], "scaling": {"type": "scaling", **scaling}}
                return {"type": "geodesics", **parts}
            case "neighbors":
                return {"type": "search", "index": old["index"], "distinct": old["distinct"]}
            case "features":
                parts = {"basis": old["basis"], "error": old["approximation_error"]}
                return {"type": "projection", **parts}
            case "classifier":
                parts = {name: old[name] for name in ("scores", "sharpness")}
                return {"type": "class scores", "memory": _NO_MEMORY, **parts}
            case "regressor":
                variance = old["variance"]
                ones = np.ones_like(self._stored(variance["scale"]["number"]))
                units = {"origin": self._array(0 * ones), "unit": self._array(ones)}
                return variance | {
                    "type": "process",
                    "mean": old["mean"],
                    "spread": variance["linear"],
                    "units": {"type": "units", "flat": old["flat"], **units},
                    "memory": _NO_MEMORY,
                }
            case "pca" | "tsne" | "kmeans":
                return old[{"pca": "axes", "tsne": "index", "kmeans": "squares"}[kind]]
        raise ValueError(f"it holds the unknown type {kind!r}")

    def _part(self, record: Record) -> Record:
        self.parts.append(record)
        return {"type": "part", "number": len(self.parts) - 1}

    def _array(self, values: np.ndarray) -> Record:
        self.arrays[number := -1 - len(self.arrays)] = values
        return {"type": "array", "number": number}


def _first_release(parameters: Record) -> Record:
    """The settings with which fitting again gives what it gave in version 1."""
    prepared = any(parameters[name] for name in ("standardize", "add_difference", "add_time"))
    multiscale = parameters["multiscale"]
    if multiscale == "auto":
        multiscale = prepared and (parameters["normalize"] or parameters["output"] == "distance")
    views = {"type": "tuple", "items": ["level", "shape"]} if multiscale else "auto"
    return {"views": views, "step_landmarks": None, "wild": "keep"}
