"""The estimators' kernel, put together from its views' matrices by plain linear algebra.

The product works with distances, in blocks, or with features. This follows the description in
docs/views.md instead, so the two share no step.
"""

from types import SimpleNamespace

import numpy as np

from validation.plain.terms import cosines

_SOFTENING = 0.02
_LEAST_VARIANCE = 1e-3


def assemble(
    terms: list[SimpleNamespace], grams: list[np.ndarray], errors: list[float], anchors: int
) -> tuple[np.ndarray, float]:
    """The matrix, and how far it may move if each term's matrix is off by its error.

    The first sequences are the `anchors`. Without any, the terms count alike and have no centre.
    """
    if not anchors:
        return np.mean(grams, axis=0), 2 * max(errors)
    weights = _weights(terms, [gram[:anchors, :anchors] for gram in grams])
    centring = np.eye(len(grams[0]))
    centring[:, :anchors] -= 1 / anchors
    total = centring @ np.tensordot(weights, grams, 1) @ centring.T + _SOFTENING
    return (1 + cosines(total)) / 2, 10 * max(errors) + weights @ errors / total.diagonal().min()


def _weights(terms: list[SimpleNamespace], grams: list[np.ndarray]) -> np.ndarray:
    """The terms of one group and scale share a weight, which gives them their set variance."""
    variances: dict[tuple[str, int], float] = {}
    for term, gram in zip(terms, grams, strict=True):
        pool, gaps = (term.group, term.scale), (1 - gram) * (1 - np.eye(len(gram)))
        variances[pool] = variances.get(pool, 0) + gaps.mean()
    everything, weights = sum({term.group: term.share for term in terms}.values()), []
    for term in terms:
        scales = sum(scale**-term.decay for group, scale in variances if group == term.group)
        share = term.share / everything * term.scale**-term.decay / scales
        weights.append(share / max(variances[term.group, term.scale], _LEAST_VARIANCE))
    return np.array(weights)
