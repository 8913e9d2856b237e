"""Fit a mixture: give its terms their landmarks, weigh them and centre their sum."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch

from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.threads import in_threads
from mask_torch.views.balance import Balance, variance_shares
from mask_torch.views.batch import Batch, View, over_batches
from mask_torch.views.families import FAMILIES, STEP_FAMILIES
from mask_torch.views.features import FeatureMixture
from mask_torch.views.landmarks import cut_pieces, landmarked
from mask_torch.views.match import matched
from mask_torch.views.mixture import Centre, Codes, Mixture, PairMixture
from mask_torch.views.survey import Survey
from mask_torch.views.terms import Explicit, Term

ANCHORS = 32
SOFTENING = 0.02  # of the anchors' variance: keeps the angle continuous at the centre
LEAST_VARIANCE = 1e-3  # so that no weight magnifies rounding in a view that barely varies


def with_landmarks(
    terms: Sequence[Term],
    survey: Survey,
    count: Callable[[Sequence[Term]], int],
    runtime: Runtime,
    *,
    everywhere: bool,
) -> list[Term]:
    """Step landmarks for the terms of maxima, which have no other form, or for all terms.

    The terms of one view share them, and `count` says how many they get.
    """
    wanted = [term for term in terms if everywhere or FAMILIES[term.family].maximum]
    if not wanted:
        return list(terms)
    anchors, _ = survey.sample(ANCHORS), survey.donors

    def approximate(view: View) -> dict[Term, Term]:
        alike = [term for term in wanted if term.view is view]
        pieces = cut_pieces(alike[0], survey, count(alike), runtime)
        return {
            term: matched(term, pieces, Batch(anchors), runtime)
            if FAMILIES[term.family].maximum
            else landmarked(term, pieces, runtime)
            for term in alike
        }

    found = in_threads(approximate, list(dict.fromkeys(term.view for term in wanted)))
    changes = {old: new for part in found for old, new in part.items()}
    return [changes.get(term, term) for term in terms]


def fit_mixture(
    terms: Sequence[Term],
    anchors: Ragged,
    runtime: Runtime,
    *,
    balance: Balance | None,
    features: bool,
) -> tuple[Mixture, np.ndarray]:
    """The mixture, and one minus each term's normalised kernel among the anchors (V, A, A).

    With a `balance` the terms get its shares of the anchors' variance, and the anchors' mean is
    the centre. Otherwise they count alike. With `features`, every term must be `Explicit`.
    """
    weights = np.full(len(terms), 1 / len(terms))
    pairs = PairMixture(terms, weights, runtime=runtime)
    probe = pairs if pairs.normalize else pairs.normalized()
    if features:
        explicit = cast(Sequence[Explicit], probe.terms)
        parts = over_batches(lambda batch: [t.features(batch, runtime) for t in explicit], anchors)
        blocks = [np.concatenate(block) for block in zip(*parts, strict=True)]
        codes = Codes([torch.from_numpy(block) for block in blocks])
    else:
        codes = probe.encode_terms(anchors)
    gaps = torch.stack(list(probe.gaps(codes, codes, "symmetric"))).cpu().numpy()
    centre: dict[str, Any] = {}
    if balance:
        variances, (pools, shares) = gaps.mean(axis=(1, 2)), variance_shares(terms, balance)
        weights = shares / np.maximum((pools[:, None] == pools) @ variances, LEAST_VARIANCE)
        if features:
            means = [np.sqrt(w) * block.mean(0) for w, block in zip(weights, blocks, strict=True)]
            centre = {"mean": np.concatenate(means), "softening": SOFTENING}
        else:
            centre = {"centre": Centre(anchors, float(SOFTENING - weights @ variances))}
    kind: Any = FeatureMixture if features else PairMixture
    return kind(terms, weights, **centre, runtime=runtime), gaps


def warn_if_degenerate(mixture: Mixture, gaps: np.ndarray, anchors: Ragged) -> None:
    """Judge the terms that run on the user's network, whose settings the warnings name."""
    own = [number for number, term in enumerate(mixture.terms) if term.family in STEP_FAMILIES]
    pairs = gaps[own or slice(None)][:, *np.triu_indices(gaps.shape[1], 1)]
    if pairs.shape[1] < 3:
        return
    mean, deviation = pairs.mean(axis=1), pairs.std(axis=1)
    if min(mean.max(), _gap_to_flat(mixture, anchors)) < LEAST_VARIANCE:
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


def _gap_to_flat(mixture: Mixture, x: Ragged) -> float:
    """How far the finest view sets sequences apart from constant ones of the same lengths."""
    finest = PairMixture(mixture.terms[:1], np.ones(1), runtime=mixture.runtime)
    finest = finest if finest.normalize else finest.normalized()
    flat = x.with_values(x.values[:1].expand_as(x.values))
    return float(next(finest.gaps(finest.encode(x), finest.encode(flat), "paired")).mean())
