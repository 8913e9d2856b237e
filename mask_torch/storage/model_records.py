"""Fitted estimators as JSON records and numbered arrays, by the names of `schema.py`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator

from mask_torch.encoders.base import Encoder
from mask_torch.encoders.choice import from_record, to_record
from mask_torch.estimators.core.fitted_kernel import Deferred
from mask_torch.estimators.sequence_kernel import SequenceKernel, parameters_of
from mask_torch.sequences.ragged import Ragged
from mask_torch.storage.schema import ESTIMATORS, PARTS, Layout
from mask_torch.views.part import Sequences

Record = dict[str, Any]

_NAMES = {layout.kind: name for name, layout in (ESTIMATORS | PARTS).items()}
_SEQUENCES = "values", "lengths", "gaps", "facts"


class Writer:
    """Each part and each array is listed once, and named by its number wherever it is used."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.parts: list[Record] = []
        self._written: dict[int, tuple[Any, Record]] = {}  # holding an object keeps its id its own

    def value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, Sequences):
            value = value.ragged()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) in _NAMES or isinstance(value, Ragged | np.ndarray | torch.Tensor):
            if id(value) not in self._written:
                self._written[id(value)] = value, self._listed(value)
            return self._written[id(value)][1]
        if isinstance(value, list | torch.nn.ModuleList):
            return [self.value(item) for item in value]
        if isinstance(value, tuple | range):
            return {"type": "tuple", "items": self.value(list(value))}
        if isinstance(value, dict):
            return {"type": "dict", "items": self.value([list(item) for item in value.items()])}
        return self._setting(value)

    def _listed(self, value: Any) -> Record:
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu().numpy()
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"type": "objects", "items": self.value(value.tolist())}
            self.arrays.append(value)
            return {"type": "array", "number": len(self.arrays) - 1}
        if isinstance(value, Ragged):
            arrays = {name: getattr(value, name) for name in _SEQUENCES}
            record = {"type": "sequences", **self._each(arrays)}
        elif (name := _NAMES[type(value)]) in PARTS:
            record = {"type": name, **self._each(PARTS[name].of(value))}
        else:
            record = self._estimator(value) | {
                "fitted": self._each(ESTIMATORS[name].of(value)),
                "output": getattr(value, "_sklearn_output_config", {}).get("transform"),
            }
        self.parts.append(record)
        return {"type": "part", "number": len(self.parts) - 1}

    def _estimator(self, model: BaseEstimator) -> Record:
        parameters = model.get_params(deep=False)
        parameters.pop("scheduler", None)  # a file must not decide where its user's data is sent
        written = self._each({name: v for name, v in parameters.items() if name != "kernel"})
        if "kernel" in parameters:
            kernel = parameters["kernel"]
            written["kernel"] = kernel and self._estimator(SequenceKernel(**parameters_of(kernel)))
        return {"type": _NAMES[type(model)], "parameters": written}

    def _setting(self, value: Any) -> Any:
        if isinstance(value, Deferred):
            return {"type": "measured", "value": value()}
        if isinstance(value, Encoder):
            return {"type": "encoder", "encoder": to_record(value)}
        if isinstance(value, np.random.RandomState):
            return {"type": "generator", "state": self.value(value.get_state())}
        if isinstance(value, torch.device | torch.dtype):
            return str(value).removeprefix("torch.")
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        if type(value).__module__ == "validation.report":
            return {"type": "certificate", "report": value.to_dict()}
        raise ValueError(f"a model that holds a {type(value).__name__} cannot be saved")

    def _each(self, values: dict[str, Any]) -> Record:
        return {name: self.value(value) for name, value in values.items()}


class Reader:
    def __init__(self, parts: list[Record], array: Callable[[int], np.ndarray]) -> None:
        self._parts, self._array = parts, array
        self._built: dict[tuple[str, int], Any] = {}
        self.made: list[Any] = []  # every object of the schema's `PARTS`

    def value(self, record: Any) -> Any:
        if isinstance(record, list):
            return [self.value(item) for item in record]
        if not isinstance(record, dict):
            return record
        match record["type"]:
            case "array" | "part" as kind:
                if (key := (kind, number := record["number"])) not in self._built:
                    found = (
                        self._array(number) if kind == "array" else self.value(self._parts[number])
                    )
                    self._built[key] = found
                return self._built[key]
            case "tuple":
                return tuple(self.value(record["items"]))
            case "dict":
                return dict(self.value(record["items"]))
            case "objects":
                return np.array(self.value(record["items"]), dtype=object)
            case "sequences":
                return self._ragged(record)
            case "measured":
                return Deferred(float(record["value"]))
            case "encoder":
                return from_record(record["encoder"])
            case "generator":
                rng = np.random.RandomState()
                rng.set_state(self.value(record["state"]))
                return rng
            case "certificate":
                from validation import Report

                return Report.from_dict(record["report"])
            case name if name in PARTS:
                self.made.append(PARTS[name].built(self._fields(record, PARTS[name])))
                return self.made[-1]
            case name if name in ESTIMATORS:
                return self._estimator(record, ESTIMATORS[name])
        raise ValueError(f"it holds the unknown type {record['type']!r}")

    def _estimator(self, record: Record, layout: Layout) -> BaseEstimator:
        if "scheduler" in (parameters := record["parameters"]):
            raise ValueError("it names a scheduler")
        model = layout.kind(**{name: self.value(value) for name, value in parameters.items()})
        if "fitted" in record:
            vars(model).update(layout.attributes(self._fields(record["fitted"], layout)))
            if record["output"]:
                model.set_output(transform=record["output"])
        return model

    def _fields(self, record: Record, layout: Layout) -> dict[str, Any]:
        return {name: self.value(record[name]) for name in layout.fields}

    def _ragged(self, record: Record) -> Ragged:
        values, lengths, gaps, facts = (self.value(record[name]) for name in _SEQUENCES)
        if values.ndim != 2 or lengths.min() < 1 or lengths.sum() != len(values):
            raise ValueError("its sequences do not match their lengths")
        if (gaps is not None and gaps.shape != values.shape[:1]) or (
            facts is not None and facts.shape[:-1] != lengths.shape
        ):
            raise ValueError("its sequences do not match their gaps or facts")
        extras = (None if own is None else torch.from_numpy(own) for own in (gaps, facts))
        return Ragged(torch.from_numpy(values), lengths, None, *extras)
