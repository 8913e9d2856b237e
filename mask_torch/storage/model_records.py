"""Fitted estimators as JSON records and numbered arrays. docs/models.md describes them.

Only the types listed here are ever built from a file. Changing a list changes the format: raise
its version in `models.py`, and migrate the older records there.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator

from mask_torch.estimators.classifier import RNTKClassifier
from mask_torch.estimators.features import RNTKFeatures
from mask_torch.estimators.isomap import RNTKIsomap
from mask_torch.estimators.kmeans import RNTKKMeans
from mask_torch.estimators.landmarks import Basis
from mask_torch.estimators.mixture import Centre, Mixture, Windows
from mask_torch.estimators.neighbors import RNTKNeighbors
from mask_torch.estimators.pca import RNTKPCA
from mask_torch.estimators.regressor import RNTKRegressor, Variance
from mask_torch.estimators.search import Index
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.spectrum import Linear
from mask_torch.estimators.tsne import RNTKTSNE
from mask_torch.estimators.views import View
from mask_torch.sequences.ragged import Ragged

_METHOD = "kernel_ n_landmarks_ "
ESTIMATORS: dict[type, str] = {
    SequenceKernel: "_learned _references n_channels_ channel_names_ certificate_",
    RNTKPCA: _METHOD + "_axes eigenvalues_ explained_variance_ explained_variance_ratio_",
    RNTKTSNE: _METHOD + "_index embedding_ perplexity_ kl_divergence_ n_iter_",
    RNTKIsomap: _METHOD + "_index _paths _weights _offset embedding_ n_neighbors_",
    RNTKKMeans: _METHOD
    + "_squares labels_ n_clusters_ medoid_indices_ inertia_ silhouette_scores_ n_iter_",
    RNTKNeighbors: _METHOD + "_index _distinct n_samples_fit_",
    RNTKClassifier: _METHOD + "_scores _sharpness classes_ alpha_ loo_score_",
    RNTKRegressor: _METHOD + "_mean _variance _flat alpha_ loo_score_",
    RNTKFeatures: _METHOD + "_basis approximation_error_",
}
_PARTS: dict[type, str] = {
    Mixture: "network normalize dtype views weights centre windows",
    View: "scale relative difference time gain unit offset spread",
    Windows: "pieces projection",
    Centre: "anchors offset",
    Linear: "references weights offset",
    Basis: "references projection",
    Index: "references projection features",
    Variance: "linear noise scale",
}
_TYPES = {kind.__name__: kind for kind in ESTIMATORS | _PARTS}


class Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._sequences: dict[Ragged, Any] = {}

    def estimator(self, model: BaseEstimator, fitted: bool) -> dict[str, Any]:
        parameters = model.get_params(deep=False)
        parameters.pop("scheduler", None)  # a file must not decide where its user's data is sent
        kernel = parameters.pop("kernel", False)
        written = self._each(parameters)
        if kernel is not False:
            written["kernel"] = kernel and self.estimator(kernel, fitted=False)
        record: dict[str, Any] = {"type": type(model).__name__, "parameters": written}
        if fitted:
            record["fitted"] = self._fields(model, ESTIMATORS[type(model)])
            record["output"] = getattr(model, "_sklearn_output_config", {}).get("transform")
        return record

    def value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, tuple | range):
            return {"type": "tuple", "items": self.value(list(value))}
        if isinstance(value, dict):
            return {"type": "dict", "items": self.value([list(item) for item in value.items()])}
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"type": "objects", "items": self.value(value.tolist())}
            self.arrays.append(value)
            return {"type": "array", "number": len(self.arrays) - 1}
        if isinstance(value, Ragged):
            if value not in self._sequences:
                arrays = {"values": value.values.numpy(), "lengths": value.lengths}
                self._sequences[value] = {"type": "sequences", **self._each(arrays)}
            return self._sequences[value]
        if type(value) in _PARTS:
            return {"type": type(value).__name__, **self._fields(value, _PARTS[type(value)])}
        if type(value) in ESTIMATORS:
            return self.estimator(value, fitted=True)
        return self._setting(value)

    def _setting(self, value: Any) -> Any:
        if isinstance(value, np.random.RandomState):
            return {"type": "RandomState", "state": self.value(value.get_state())}
        if isinstance(value, torch.device | torch.dtype):
            return str(value).removeprefix("torch.")
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        if type(value).__module__ == "validation.report":
            return {"type": "Report", "report": value.to_dict()}
        raise ValueError(f"a model that holds a {type(value).__name__} cannot be saved")

    def _fields(self, value: Any, names: str) -> dict[str, Any]:
        return self._each({name.strip("_"): getattr(value, name) for name in names.split()})

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in values.items()}


class Reader:
    def __init__(self, array: Callable[[int], np.ndarray]) -> None:
        self._array = array
        self._sequences: dict[int, Ragged] = {}

    def value(self, record: Any) -> Any:
        if isinstance(record, list):
            return [self.value(item) for item in record]
        if not isinstance(record, dict):
            return record
        match record["type"]:
            case "tuple":
                return tuple(self.value(record["items"]))
            case "dict":
                return dict(self.value(record["items"]))
            case "objects":
                return np.array(self.value(record["items"]), dtype=object)
            case "array":
                return self._array(record["number"])
            case "sequences":
                return self._ragged(record)
            case "RandomState":
                rng = np.random.RandomState()
                rng.set_state(self.value(record["state"]))
                return rng
            case "Report":
                from validation import Report

                return Report.from_dict(record["report"])
            case name if name not in _TYPES:
                raise ValueError(f"it holds the unknown type {name!r}")
        kind = _TYPES[record["type"]]
        if kind in _PARTS:
            return kind(**{name: self.value(record[name]) for name in _PARTS[kind].split()})
        if "scheduler" in record["parameters"]:
            raise ValueError("it names a scheduler")
        model = kind(**{name: self.value(value) for name, value in record["parameters"].items()})
        if "fitted" in record:
            for name in ESTIMATORS[kind].split():
                setattr(model, name, self.value(record["fitted"][name.strip("_")]))
            if record["output"]:
                model.set_output(transform=record["output"])
        return model

    def _ragged(self, record: dict[str, Any]) -> Ragged:
        number = record["values"]["number"]
        if number not in self._sequences:
            values, lengths = self.value(record["values"]), self.value(record["lengths"])
            if values.ndim != 2 or lengths.min() < 1 or lengths.sum() != len(values):
                raise ValueError("its sequences do not match their lengths")
            self._sequences[number] = Ragged(torch.from_numpy(values), lengths)
        return self._sequences[number]
