"""The parameters of `SequenceKernel`, checked and with each "auto" that needs no data resolved."""

from typing import Any

import numpy as np
import torch

from mask_torch.checks import check_auto_count, check_choice, check_count, check_flag
from mask_torch.estimators.core.reading import Reading
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.settings import SIGMAS
from mask_torch.runtime import Runtime
from mask_torch.sequences.times import TIME_MODES
from mask_torch.views.fact_encoder import checked_facts
from mask_torch.views.families import checked_views
from mask_torch.views.fitting import Settings
from mask_torch.views.survey import Preparation

Parameters = dict[str, Any]

PREPARATION = ("standardize", "add_difference", "add_time")
_NETWORK = (*SIGMAS, "readout", "activation", "n_layers", "bidirectional", "kind")
_DTYPES = {
    "float32": ("float32", np.float32, torch.float32),
    "float64": ("float64", np.float64, torch.float64, float),
}


def checked_settings(given: Parameters) -> Settings:
    network = {name: given[name] for name in _NETWORK}
    RNTK(**network)  # checks them
    normalize = gives_distance(given) | check_flag("normalize", given["normalize"])
    standardize, difference, time = (check_flag(name, given[name]) for name in PREPARATION)
    if (multiscale := given["multiscale"]) not in ("auto", True, False):
        raise ValueError(f"multiscale must be 'auto', True or False; got {multiscale!r}")
    if multiscale == "auto":
        multiscale = normalize and (standardize or difference or time)
    views = checked_views(given["views"])
    if not normalize and (multiscale or len(views or ()) > 1):
        cause = "multiscale=True" if multiscale else f"views={views}"
        raise ValueError(f"{cause} mixes normalised kernels: set normalize=True")
    dtype = next((name for name, forms in _DTYPES.items() if given["dtype"] in forms), None)
    if dtype is None:
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {given['dtype']!r}")
    step_landmarks = check_auto_count("step_landmarks", given["step_landmarks"])
    preparation = Preparation(standardize, difference, time, bool(multiscale))
    check_choice("time", given["time"], TIME_MODES)
    if checked_facts(given["facts"]) and not normalize:
        raise ValueError("facts add views, and only normalised ones mix: set normalize=True")
    check_flag("certify", given["certify"])
    network["normalize"] = normalize
    settings = Settings(network, dtype, views, step_landmarks, preparation)
    return settings._replace(window=_window(given, settings))


def gives_distance(given: Parameters) -> bool:
    check_choice("output", given["output"], ("kernel", "distance"))
    return given["output"] == "distance"


def runtime_of(given: Parameters) -> Runtime:
    names = "backend", "device", "n_jobs", "progress", "scheduler"
    return Runtime.checked(*(given[name] for name in names))


def reading_of(given: Parameters) -> Reading:
    return Reading(*(given[name] for name in Reading._fields))


def _window(given: Parameters, settings: Settings) -> tuple[int, int] | None:
    if given["window"] is None:
        return None
    sizes = check_count("window", given["window"]), check_count("n_windows", given["n_windows"])
    if not settings.pools:
        raise ValueError(
            "window needs a network that forgets and pools: sigma_w below sqrt(2), and the readout "
            "'mean' or 'sum'"
        )
    if given["step_landmarks"] not in ("auto", None):
        raise ValueError("window and step_landmarks are two ways to approximate: give one of them")
    return sizes
