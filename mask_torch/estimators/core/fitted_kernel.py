"""From settings and training sequences to a fitted kernel."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.budget import count_step_landmarks, is_quick
from mask_torch.estimators.core.certification import certified
from mask_torch.estimators.core.reading import Intake, Raw, fit_intake
from mask_torch.estimators.core.settings import Parameters, checked_settings, reading_of, runtime_of
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.balance import Balance, balance_of, share_of
from mask_torch.views.families import FAMILIES, plan_terms
from mask_torch.views.fitting import ANCHORS, fit_mixture, warn_if_degenerate, with_landmarks
from mask_torch.views.landmarks import Landmarked
from mask_torch.views.mixture import Mixture, PairMixture
from mask_torch.views.survey import Survey, quantiles, runs
from mask_torch.views.terms import Exact, Term
from mask_torch.views.windows import windowed

if TYPE_CHECKING:
    from validation import Report

_ERROR_CELLS = 5e8
_ERROR_CHANNELS = 16  # beyond these, the time of a cell grows with them
_ERROR_SEQUENCES = 8  # at least, if they are then cut short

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
    intake: Intake
    mixture: Mixture
    error: Deferred | None  # against the exact kernel; None if this is the exact kernel
    certificate: "Report | None"
    columns: Any = None  # of `transform`: sequences, or their features

    @property
    def step_landmarks(self) -> int | None:
        counts = [term.width for term in self.mixture.terms if isinstance(term, Landmarked)]
        return max(counts, default=None)

    def with_mixture(self, mixture: Mixture) -> "FittedKernel":
        return replace(self, mixture=mixture, columns=None)


def fit_kernel(
    given: Parameters, raw: Raw, *, features: bool | None = None, new: int = 0
) -> tuple[FittedKernel, Ragged]:
    """The kernel, without columns, and the cleaned sequences.

    `features` settles step_landmarks="auto": True for features, and False for the exact kernel.
    Otherwise the choice allows for `new` sequences, which the model is expected to be used on.
    """
    settings, runtime = checked_settings(given), runtime_of(given)
    preparation = settings.preparation
    if raw.encoder is not None:
        preparation = preparation._replace(
            standardize=preparation.standardize and raw.encoder.standardize,
            difference=preparation.difference and raw.encoder.has_changes,
        )
    intake, x, usual, presence = fit_intake(raw, reading_of(given), preparation.standardize)
    survey = Survey(usual, preparation, presence)
    families = settings.families(raw.encoder, x)
    terms = plan_terms(families, survey, settings.network)
    encoded = raw.encoder is not None
    shares = balance_of(families, x.lengths, encoded=encoded)

    asked = settings.step_landmarks
    if asked != "auto":
        features = asked is not None
    elif features is None:
        features = settings.has_features and not is_quick(terms, x, new)

    def count(alike: Sequence[Term]) -> int:
        if isinstance(asked, int):
            return asked
        return count_step_landmarks(alike[0].view, x, share_of(alike, shares), encoded)

    everywhere = features and settings.window is None
    terms = with_landmarks(terms, survey, count, runtime, everywhere=everywhere)
    if (window := settings.window) is not None:
        terms = [
            windowed(t, survey, *window, runtime) if isinstance(t, Exact) else t for t in terms
        ]
    anchors, balance = survey.sample(ANCHORS), shares if preparation.multiscale else None
    mixture, gaps = fit_mixture(terms, anchors, runtime, balance=balance, features=features)
    warn_if_degenerate(mixture, gaps, anchors)

    error = None
    if features or window:
        error = Deferred(partial(_error, mixture.quiet(), anchors, balance))
    certificate = None
    if settings.certify:
        certificate = certified(mixture.quiet(), anchors, x, balance, error() if error else None)
    fitted = FittedKernel(intake, mixture, error, certificate)
    if everywhere:
        logger.info("Using features, from up to %d steps a view.", fitted.step_landmarks or 0)
    return fitted, x


def _error(mixture: Mixture, anchors: Ragged, balance: Balance | None) -> float:
    """The root mean square error over pairs of anchors, relative to the mean of K(x, x)."""
    terms = [
        term if FAMILIES[term.family].maximum else Exact(term.family, term.view, term.network)
        for term in mixture.terms
    ]
    x = _affordable(terms, anchors)
    forms = (terms, False), (mixture.terms, not isinstance(mixture, PairMixture))
    exact, rough = (
        matrices.matrix(fit_mixture(t, x, mixture.runtime, balance=balance, features=f)[0], x)
        for t, f in forms
    )
    errors = (exact.astype(np.float64) - rough)[np.triu_indices(len(x), min(1, len(x) - 1))]
    return float(np.sqrt(np.mean(errors**2)) / exact.diagonal().mean())


def _affordable(terms: Sequence[Term], x: Ragged) -> Ragged:
    """Fewer of the sequences and, if that is not enough, a run of each."""

    def share(x: Ragged) -> float:
        cells = sum(term.pair_cells(x.lengths, x.lengths) for term in terms)
        return math.sqrt(2 * _ERROR_CELLS / cells / max(1, x.values.shape[1] / _ERROR_CHANNELS))

    x = x[quantiles(len(x), min(len(x), max(_ERROR_SEQUENCES, int(len(x) * share(x)))))]
    while share(x) < 0.9 and x.lengths.max() > 1:
        x = runs(x, np.arange(len(x)), int(0.8 * x.lengths.max()))
    return x
