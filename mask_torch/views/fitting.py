"""Fit a kernel: choose its terms, give them their landmarks, weigh them and centre their sum."""

import math
import warnings
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mask_torch.checks import check_auto_count
from mask_torch.encoders.base import Encoder
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.devices import for_computing, full_precision
from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.module import RNTK, learn_sigmas, settings_of
from mask_torch.kernel.pieces import cut_pieces
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.threads import in_threads
from mask_torch.views.balance import Balance, added_families, balance_of, share_of, variance_shares
from mask_torch.views.batch import Batch, View, over_slices
from mask_torch.views.cleaning import Cleaned, fit_cleaning
from mask_torch.views.extras import Extras
from mask_torch.views.families import (
    ADDED,
    DEFAULT,
    FAMILIES,
    STEP_FAMILIES,
    checked_views,
    plan_terms,
)
from mask_torch.views.features import FeatureKernel
from mask_torch.views.match import matched
from mask_torch.views.module import MultiViewKernel
from mask_torch.views.pairs import SOFTENING, Codes, PairKernel
from mask_torch.views.part import Sequences
from mask_torch.views.survey import Preparation, Survey
from mask_torch.views.terms import Exact, Landmarked, Term
from mask_torch.views.windows import windowed

ANCHORS = 32
LEAST_VARIANCE = 1e-3  # so that no weight magnifies rounding in a view that barely varies

_STEP_LANDMARKS = 800  # for a view of the only family
_A_CHANNEL, _CHANNELS = 64, 8  # step landmarks at least, for each of so many channels
_FEW_VALUES = 2**22
_LONG_VIEW = 200  # steps
_MANY_SEQUENCES = 50_000


class Settings(NamedTuple):
    network: dict[str, Any]  # the arguments of the level and shape views' `RNTK`
    dtype: str
    views: tuple[str, ...] | None  # None leaves them to `families`
    step_landmarks: int | str | None
    preparation: Preparation = Preparation()
    window: tuple[int, int] | None = None  # steps, and the count of windows

    @property
    def pools(self) -> bool:
        """Whether the network forgets, and adds up its outputs."""
        return self.network["readout"] != "last" and self.network["sigma_w"] < math.sqrt(2)

    @property
    def suits_features(self) -> bool:
        """Whether step landmarks suit this kernel without being asked for."""
        return self.preparation.multiscale and self.window is None and self.pools

    def families(self, encoder: Encoder | None, x: Ragged) -> tuple[str, ...]:
        if self.views is not None:
            return self.views
        if not self.preparation.multiscale:
            return ("level",)
        if not self.suits_features:
            return STEP_FAMILIES
        return DEFAULT if encoder is None else checked_views(encoder.preferred_views(x)) or DEFAULT


class Fitting:
    """The views that suit some sequences, from which either form of the kernel can be made.

    Attributes:
        x, settings: the cleaned sequences, and what was asked for.
        exact: the kernel with an exact term for each view, without weights. It shows the cost.
        anchors: the few sequences on which the terms are weighed and centred.
        balance: the families' shares of the variance, or None if the terms count alike.
    """

    def __init__(
        self,
        cleaned: Cleaned,
        settings: Settings,
        encoder: Encoder | None = None,
        device: torch.device | str = "cpu",
        backend: str = "auto",
    ) -> None:
        self.x, self.settings, self._encoded = cleaned.x, settings, encoder is not None
        precision, presence = getattr(torch, settings.dtype), cleaned.presence.to(device)
        self._survey = survey = Survey(
            cleaned.usual,
            settings.preparation,
            presence,
            lambda x: Batch(x.to(device), precision, backend),
            cleaned.cleaning,
        )
        added = added_families(cleaned.cleaning)
        families = _with_added(settings.families(encoder, cleaned.x), added, settings)
        terms = plan_terms(families, survey, settings.network)
        weights = presence.new_full((len(terms),), 1 / len(terms))
        cleaning = deepcopy(cleaned.cleaning).to(device)
        self.exact = PairKernel(cleaning, terms, weights, settings.dtype).freeze(backend)
        self.anchors = survey.sample(ANCHORS).to(device)
        self._shares = balance_of(families, cleaned.x.lengths, encoded=self._encoded, added=added)
        self.balance = self._shares if settings.preparation.multiscale else None

    def kernel(self, features: bool) -> MultiViewKernel:
        """The frozen kernel, in the form with features or in the exact form."""
        window = self.settings.window
        terms = self._with_landmarks(everywhere=features and window is None)
        if window is not None:
            terms = [
                windowed(t, self._survey, *window) if isinstance(t, Exact) else t for t in terms
            ]
        unweighted = self.exact.like(terms=terms)
        kernel, gaps = weighed(unweighted, self.anchors, self.balance, features)
        _warn_if_degenerate(unweighted, gaps, self.anchors)
        return kernel

    def _with_landmarks(self, everywhere: bool) -> list[Term]:
        """Step landmarks for the terms of maxima, which have no other form, or for all terms."""
        survey, terms = self._survey, list(self.exact.terms)
        wanted = [term for term in terms if everywhere or FAMILIES[term.family].maximum]
        donors = survey.donors if wanted else None

        def approximate(view: View) -> dict[Term, Term]:
            alike = [term for term in wanted if term.view is view]
            count, network = self._count_landmarks(alike), alike[0].network
            require_memory(40 * count**2, f"the matrix of {count:,} steps", "Lower step_landmarks.")
            is_short = donors is not None and getattr(view, "least_landmarks", 0) > len(donors)
            steps = view(survey.batch(survey.sample(count)) if is_short else donors)
            layer = StepFeatures(network, cut_pieces(network, steps, count))
            layer.frozen = Cache()
            made: dict[Term, Term] = {
                term: matched(term, layer, survey.batch(self.anchors))
                if FAMILIES[term.family].maximum
                else Landmarked(term.family, view, layer)
                for term in alike
            }
            for term in made.values():
                term.prepare(self.exact.dtype)
            return made

        views = list(dict.fromkeys(term.view for term in wanted))
        parts = (
            in_threads(approximate, views)
            if self.anchors.values.is_cpu
            else map(approximate, views)
        )
        changes = {old: new for part in parts for old, new in part.items()}
        return [changes.get(term, term) for term in terms]

    def _count_landmarks(self, alike: Sequence[Term]) -> int:
        """More for a view with a large share of the variance, and for many channels.

        Fewer where they cost most: in a view of many steps, and for very many sequences.
        """
        if isinstance(asked := self.settings.step_landmarks, int):
            return asked
        x, view = self.x, alike[0].view
        # An encoder's channels repeat each other less than measured ones do.
        channels = _CHANNELS * (2 if self._encoded and x.values.numel() <= _FEW_VALUES else 1)
        wanted = share_of(alike, self._shares) * _STEP_LANDMARKS
        wanted = max(wanted, min(x.values.shape[1], channels) * _A_CHANNEL)
        steps = view.lengths(x.lengths).mean()
        wanted *= math.sqrt(min(1, _LONG_VIEW / steps, _MANY_SEQUENCES / len(x)))
        count = max(_A_CHANNEL, round(wanted / 32) * 32, getattr(view, "least_landmarks", 0))
        return min(count, getattr(view, "most_landmarks", count))


def _with_added(
    names: tuple[str, ...], added: dict[str, float], settings: Settings
) -> tuple[str, ...]:
    """Facts always get their views. Gaps and a profile do if the views are left to the data."""
    is_open = settings.views is None and settings.preparation.multiscale
    wanted = [name for name in added if is_open or name in names or name == "facts"]
    if is_open and added.get("profile", 0) > 1:  # a patch would show only the interpolation
        names = STEP_FAMILIES
    if not (families := (*(name for name in names if name not in ADDED), *wanted)):
        raise ValueError(f"the input has nothing for views={names}: add 'level', or use 'auto'")
    return families


def fit_module(
    x: Ragged, extras: Extras, sparse: bool, views: Any, step_landmarks: Any, learnable: bool
) -> MultiViewKernel:
    """The default kernel, for `MultiViewKernel.from_sequences`."""
    x = for_computing(x.detach())
    dtype = "float64" if x.values.dtype == torch.float64 else "float32"
    count = check_auto_count("step_landmarks", step_landmarks)
    settings = Settings(settings_of(RNTK(normalize=True)), dtype, checked_views(views), count)
    x = x.with_values(x.values.to(getattr(torch, dtype)))
    cleaned = fit_cleaning(x, "clip", True, True, extras, sparse)
    with full_precision(x.values.device):
        fitting = Fitting(cleaned, settings, device=x.values.device)
        kernel = fitting.kernel(count is not None).thawed()
    if learnable:
        for module in kernel.modules():
            if isinstance(module, RNTK):
                learn_sigmas(module)
            elif isinstance(module, StepFeatures):
                module.pieces = nn.Parameter(module.pieces)
        if len(kernel.families) > 1:
            kernel.log_gains = nn.Parameter(kernel.weights.new_zeros(len(kernel.families)))
        kernel.anchors = Sequences.of(fitting.anchors)
    return kernel


def weighed(
    kernel: PairKernel, anchors: Ragged, balance: Balance | None, features: bool
) -> tuple[MultiViewKernel, Tensor]:
    """The kernel with weights, and one minus each term's normalised kernel among the anchors.

    With a `balance` the terms get its shares of the anchors' variance, and the anchors' mean is
    the centre. Otherwise they count alike. With `features`, every term must have features.
    """
    probe, terms = _normalized(kernel), list(kernel.terms)
    if features:
        parts = over_slices(
            lambda rows: probe.encode_terms(anchors[rows]).terms, anchors, kernel.weights.device
        )
        codes = Codes([torch.cat(blocks) for blocks in zip(*parts, strict=True)], kernel.dtype)
    else:
        codes = probe.encode_terms(anchors)
    gaps = torch.stack(list(probe.gaps(codes, codes, "symmetric")))
    weights, centre = torch.full_like(kernel.weights, 1 / len(terms)), dict[str, Any]()
    if balance:
        variances = gaps.mean(dim=(1, 2))
        pools, shares = (
            torch.as_tensor(a).to(gaps.device) for a in variance_shares(terms, balance)
        )
        weights = shares / ((pools[:, None] == pools) * variances).sum(1).clamp_min(LEAST_VARIANCE)
        if features:
            means = [
                w.sqrt() * block.mean(0) for w, block in zip(weights, codes.terms, strict=True)
            ]
            centre = {"mean": torch.cat(means), "softening": SOFTENING}
        else:
            centre = {"anchors": Sequences.of(anchors), "offset": SOFTENING - weights @ variances}
    kind: Any = FeatureKernel if features else PairKernel
    result = kind(kernel.cleaning, terms, weights, kernel.precision, **centre)
    return result.freeze(kernel.backend), gaps


def _normalized(kernel: PairKernel) -> PairKernel:
    """A raw kernel, which has one term, with K(x, x) scaled to 1."""
    if kernel.normalize:
        return kernel
    (term,) = kernel.terms
    network = copy(term.network)
    network.normalize = True
    if "network" in term.defaults:
        return kernel.like(terms=[term.replace(network=network)])
    return kernel.like(terms=[term.replace(layer=StepFeatures(network, term.layer.cut_pieces))])


def _warn_if_degenerate(kernel: PairKernel, gaps: Tensor, anchors: Ragged) -> None:
    """Judge the terms that run on the user's network, whose settings the warnings name."""
    if any(family in ADDED for family in kernel.families):  # the values need not differ
        return
    own = [number for number, term in enumerate(kernel.terms) if term.family in STEP_FAMILIES]
    pairs = to_host(gaps)[own or slice(None)][:, *np.triu_indices(gaps.shape[1], 1)]
    if pairs.shape[1] < 3:
        return
    mean, deviation = pairs.mean(axis=1), pairs.std(axis=1)
    if min(mean.max(), _gap_to_flat(kernel, anchors)) < LEAST_VARIANCE:
        warnings.warn(
            "the Gram matrix is nearly constant, or varies with the sequences' lengths alone. If "
            "their values do differ, set standardize=True, raise sigma_u, or lower sigma_b",
            stacklevel=2,
        )
    elif ((abs(1 - pairs).mean(axis=1) < 0.03) | ((mean > 0.5) & (deviation < 0.01))).all():
        warnings.warn(
            "the Gram matrix is nearly diagonal, so no sequence is more like another than the "
            "rest are. Lower sigma_w or sigma_u, or raise sigma_b",
            stacklevel=2,
        )


def _gap_to_flat(kernel: PairKernel, x: Ragged) -> float:
    """How far the finest view sets sequences apart from constant ones of the same lengths."""
    finest = _normalized(kernel.like(terms=[kernel.terms[0]], weights=kernel.weights[:1]))
    flat = x.with_values(x.values[:1].expand_as(x.values))
    return float(next(finest.gaps(finest.encode(x), finest.encode(flat), "paired")).mean())
