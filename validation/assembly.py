"""The estimators' kernel, put together from its views' matrices by plain linear algebra.

The product works with distances, in blocks, or with features. This follows the description in
docs/estimators.md instead, so the two share no step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ROUNDINGS = 100  # that a view's entry may be off by


class ViewKernel(NamedTuple):
    gram: np.ndarray  # (N, N), of the anchors and then any other sequences
    group: str
    scale: int
    share: float  # of the variance, for the whole group
    decay: float  # within the group, a scale has a share proportional to scale ** -decay


def assemble(
    views: Sequence[ViewKernel],
    anchors: int,
    *,
    normalize: bool,
    softening: float,
    least_variance: float,
    rounding: float,
) -> tuple[np.ndarray, float]:
    """The matrix, and how far `rounding` may move it, relative to its largest entry.

    Without anchors, the views count alike and there is no centre.
    """
    grams = [_cosines(view.gram) if normalize else view.gram for view in views]
    error = _ROUNDINGS * rounding + 1e-7
    if not anchors:
        return np.mean(grams, axis=0), 10 * error
    centring = np.eye(len(grams[0]))
    centring[:, :anchors] -= 1 / anchors
    centred = [centring @ gram @ centring.T for gram in grams]
    variances: dict[tuple[str, int], float] = {}
    for view, gram in zip(views, centred, strict=True):
        pool = view.group, view.scale
        variances[pool] = variances.get(pool, 0) + gram.diagonal()[:anchors].mean()
    everything = sum({view.group: view.share for view in views}.values())
    total, gain = np.full_like(centring, softening), 0.0
    for view, gram in zip(views, centred, strict=True):
        scales = sum(scale**-view.decay for group, scale in variances if group == view.group)
        share = view.share / everything * view.scale**-view.decay / scales
        weight = share / max(variances[view.group, view.scale], least_variance)
        total += weight * gram
        gain += weight
    return (1 + _cosines(total)) / 2, error * (10 + gain / total.diagonal().min())


def _cosines(gram: np.ndarray) -> np.ndarray:
    """Vectors of length 0 count as equal to each other, and as orthogonal to the rest."""
    empty = gram.diagonal() <= 0
    norms = np.sqrt(np.where(empty, 1, gram.diagonal()))
    return gram / np.outer(norms, norms) + np.outer(empty, empty)
