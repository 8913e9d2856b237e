"""From settings and training sequences to a fitted kernel."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.budget import affordable_sample, is_quick
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.certification import certified
from mask_torch.estimators.core.reading import Intake, Raw, fit_intake
from mask_torch.estimators.core.settings import Parameters, checked_settings, reading_of, runtime_of
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.devices import computing_device
from mask_torch.resources import has_room, limit_threads
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.balance import Balance
from mask_torch.views.families import FAMILIES
from mask_torch.views.fitting import Fitting, weighed
from mask_torch.views.module import MultiViewKernel, References
from mask_torch.views.pairs import PairKernel
from mask_torch.views.terms import Exact, Landmarked

if TYPE_CHECKING:
    from validation import Report

_ERROR_WORK = 5e8  # cells

logger = logging.getLogger("mask_torch")


class Deferred:
    """A number that is measured when it is first read, copied or saved."""

    def __init__(self, value: float | Callable[[], float]) -> None:
        self._value = value

    def __call__(self) -> float:
        if callable(self._value):
            self._value = self._value()
        return self._value

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Deferred, (self(),)


@dataclass(frozen=True, eq=False)
class FittedKernel:
    """
    Attributes:
        error: against the exact kernel; None if this is the exact kernel.
        columns: all the training sequences or their features, if the model keeps them.
        landmarks: the training sequences that the model uses, if it uses only some.
        unsaved: the training sequences of a model that needs none, if they are few.
    """

    intake: Intake
    module: MultiViewKernel
    error: Deferred | None = None
    certificate: "Report | None" = None
    columns: References | None = None
    landmarks: Ragged | None = None
    unsaved: Cache = field(default_factory=Cache, repr=False)

    def __post_init__(self) -> None:
        self.module.freeze(self.module.backend)

    @property
    def step_landmarks(self) -> int | None:
        counts = [term.width for term in self.module.terms if isinstance(term, Landmarked)]
        return max(counts, default=None)

    def runner(self, given: Parameters) -> Runner:
        """The kernel, to be run as these parameters say."""
        return Runner(self.module, runtime_of(given))

    def without_sequences(self) -> "FittedKernel":
        return replace(self, columns=None, landmarks=None, unsaved=Cache())

    def to_module(self, given: Parameters) -> MultiViewKernel:
        """A copy for the user, which reads its input as these parameters say."""
        module = self.runner(given).kernel.thawed()
        module.missing, module.channels_first, module.wild, module.time, _ = reading_of(given)
        return module.seal()


def fit_views(given: Parameters, raw: Raw) -> tuple[Intake, Fitting]:
    """The cleaning and the views, which both forms of the kernel share."""
    settings, runtime = checked_settings(given), runtime_of(given)
    preparation = settings.preparation
    if raw.encoder is not None:
        preparation = preparation._replace(
            standardize=preparation.standardize and raw.encoder.standardize,
            difference=preparation.difference and raw.encoder.has_changes,
        )
    intake, cleaned = fit_intake(
        raw, reading_of(given), preparation.standardize, preparation.multiscale
    )
    settings, device = settings._replace(preparation=preparation), computing_device(runtime.device)
    if has_room(device, cleaned.x.values.nbytes) or device.type == "cpu":
        cleaned = cleaned.to(device)  # once, and not for each pass over the sequences
    with limit_threads(runtime.threads):
        return intake, Fitting(cleaned, settings, raw.encoder, device, runtime.backend)


def fit_kernel(
    given: Parameters, raw: Raw, *, features: bool | None = None, new: int = 0
) -> tuple[FittedKernel, Ragged]:
    """The kernel, without columns, and the cleaned sequences.

    `features` settles step_landmarks="auto": True for features, and False for the exact kernel.
    Otherwise the choice allows for `new` sequences, which the model is expected to be used on.
    """
    intake, fitting = fit_views(given, raw)
    settings, x, runtime = fitting.settings, fitting.x, runtime_of(given)
    with limit_threads(runtime.threads):
        if settings.step_landmarks != "auto":
            features = settings.step_landmarks is not None
        elif features is None:
            features = settings.suits_features and not is_quick(fitting.exact, x, new)
        module = fitting.kernel(features)

    quiet, error, certificate = replace(runtime, progress=False, scheduler=None), None, None
    if features or settings.window:
        error = Deferred(partial(_error, module, quiet, fitting.anchors, fitting.balance))
    if given["certify"]:
        measured = error() if error else None
        certificate = certified(Runner(module, quiet), fitting, raw.x, given["wild"], measured)
    fitted = FittedKernel(intake, module, error, certificate)
    if fitted.step_landmarks:
        logger.info("Using features, from up to %d steps a view.", fitted.step_landmarks)
    return fitted, x


def _error(
    module: MultiViewKernel, runtime: Runtime, anchors: Ragged, balance: Balance | None
) -> float:
    """The root mean square error over pairs of anchors, relative to the mean of K(x, x)."""
    rough = PairKernel(module.cleaning, module.terms, module.weights, module.precision)
    terms = [
        term if FAMILIES[term.family].maximum else Exact(term.family, term.view, term.network)
        for term in module.terms
    ]
    exact = rough.freeze(module.backend).like(terms=terms)
    x = affordable_sample(exact, anchors, _ERROR_WORK)
    with limit_threads(runtime.threads):
        forms = weighed(exact, x, balance, False), weighed(rough, x, balance, module.has_features)
    right, close = (matrices.matrix(Runner(form, runtime), x) for form, _ in forms)
    errors = (right.astype(np.float64) - close)[np.triu_indices(len(x), min(1, len(x) - 1))]
    return float(np.sqrt(np.mean(errors**2)) / right.diagonal().mean())
