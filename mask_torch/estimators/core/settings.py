"""The parameters of `SequenceKernel`, checked and with each "auto" that needs no data resolved."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from mask_torch.checks import check_choice, check_count, check_flag
from mask_torch.compute.budget import checked_landmarks
from mask_torch.encoders.base import Encoder
from mask_torch.estimators.core.reading import Reading
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.settings import SIGMAS
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.families import DEFAULT, STEP_FAMILIES, checked_families
from mask_torch.views.survey import Preparation
from mask_torch.views.terms import Network

Parameters = dict[str, Any]

PREPARATION = ("standardize", "add_difference", "add_time")
_NETWORK = (*SIGMAS, "readout", "activation", "n_layers", "bidirectional", "kind")
_DTYPES = {
    "float32": ("float32", np.float32, torch.float32),
    "float64": ("float64", np.float64, torch.float64, float),
}


class Settings(NamedTuple):
    network: Network
    preparation: Preparation
    views: tuple[str, ...] | None  # None leaves them to `families`
    step_landmarks: int | str | None
    window: tuple[int, int] | None  # steps, and the count of windows
    certify: bool

    @property
    def has_features(self) -> bool:
        """Whether step landmarks suit this kernel without being asked for."""
        return self.preparation.multiscale and self.window is None and _pools(self.network)

    def families(self, encoder: Encoder | None, x: Ragged) -> tuple[str, ...]:
        if self.views is not None:
            return self.views
        if not self.preparation.multiscale:
            return ("level",)
        if not self.has_features:
            return STEP_FAMILIES
        return DEFAULT if encoder is None else checked_families(encoder.preferred_views(x))


def checked_settings(given: Parameters) -> Settings:
    network = {name: given[name] for name in _NETWORK}
    RNTK(**network)  # checks them
    normalize = gives_distance(given) | check_flag("normalize", given["normalize"])
    standardize, difference, time = (check_flag(name, given[name]) for name in PREPARATION)
    if (multiscale := given["multiscale"]) not in ("auto", True, False):
        raise ValueError(f"multiscale must be 'auto', True or False; got {multiscale!r}")
    if multiscale == "auto":
        multiscale = normalize and (standardize or difference or time)
    automatic = isinstance(given["views"], str) and given["views"] == "auto"
    views = None if automatic else checked_families(given["views"])
    if not normalize and (multiscale or len(views or ()) > 1):
        cause = "multiscale=True" if multiscale else f"views={views}"
        raise ValueError(f"{cause} mixes normalised kernels: set normalize=True")
    dtype = next((name for name, forms in _DTYPES.items() if given["dtype"] in forms), None)
    if dtype is None:
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {given['dtype']!r}")
    reader = Network(network | {"normalize": normalize}, dtype)
    step_landmarks = checked_landmarks(given["step_landmarks"], "step_landmarks")
    preparation = Preparation(standardize, difference, time, bool(multiscale))
    window, certify = _window(given, reader), check_flag("certify", given["certify"])
    return Settings(reader, preparation, views, step_landmarks, window, certify)


def gives_distance(given: Parameters) -> bool:
    check_choice("output", given["output"], ("kernel", "distance"))
    return given["output"] == "distance"


def runtime_of(given: Parameters) -> Runtime:
    names = "backend", "device", "n_jobs", "progress", "scheduler"
    return Runtime.checked(*(given[name] for name in names))


def reading_of(given: Parameters) -> Reading:
    return Reading(*(given[name] for name in Reading._fields))


def _pools(network: Network) -> bool:
    return network.settings["readout"] != "last" and network.settings["sigma_w"] < math.sqrt(2)


def _window(given: Parameters, network: Network) -> tuple[int, int] | None:
    if given["window"] is None:
        return None
    sizes = check_count("window", given["window"]), check_count("n_windows", given["n_windows"])
    if not _pools(network):
        raise ValueError(
            "window needs a network that forgets and pools: sigma_w below sqrt(2), and the readout "
            "'mean' or 'sum'"
        )
    if given["step_landmarks"] not in ("auto", None):
        raise ValueError("window and step_landmarks are two ways to approximate: give one of them")
    return sizes
