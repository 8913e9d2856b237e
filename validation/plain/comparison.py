"""Compare what an estimator gave with the plain computation, stage by stage."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from validation.plain import fitted
from validation.plain.assembly import assemble
from validation.plain.cleaning import cleaned
from validation.plain.extras import Sequence, encoded
from validation.plain.terms import gram_of
from validation.plain.views import view_of
from validation.report import Recomputation

# Of a view's kernel. Archive sets differ by up to 2e-5 in float32, and 1e-7 in float64.
_TOLERANCE = {"float32": 2e-4, "float64": 2e-6}
_STATISTICS = 1e-4  # deviations
_TIMES = 1e-3  # of a channel's size: the estimator rounds each gap, and the errors add up
_ROUNDINGS = 25  # that an entry of the estimator's may be off by
_SENSITIVITIES = 20  # times what a rounding of the input does to the plain computation
_RESOLVED = 0.01  # a larger difference is no pass, even if rounding explains it


class Observed(NamedTuple):
    """What the estimator gave, for its anchors and then n sequences, the probes.

    Attributes:
        cleaning: pairs of a sequence before and after it was cleaned.
        facts: pairs of a number for each named fact, and the columns that they became.
        probes: those sequences, cleaned, and cut short if they are very long.
        terms: for each term the Gram matrix, or the features if it has them.
        routes: by name, matrices of the whole kernel. Each is among all, or among the probes.
        training: all training sequences before cleaning, or None if they are too many.
    """

    cleaning: list[tuple[Sequence, Sequence]]
    facts: list[tuple[np.ndarray, np.ndarray]]
    probes: list[Sequence]
    anchors: int
    terms: list[np.ndarray]
    routes: dict[str, np.ndarray]
    training: list[Sequence] | None


class _Difference(NamedTuple):
    subject: str
    size: float
    tolerance: float
    doubtful: bool = False  # it is large, and rounding explains it


def recompute(kernel: SimpleNamespace, observed: Observed) -> Recomputation:
    """Judge the estimator's results by those that the description of its kernel leads to."""
    lengths, doubt = tuple(len(x.steps) for x in observed.probes), ""
    with np.errstate(all="ignore"):  # logarithms of 0 are meant, and a NaN is never a pass
        differences = []
        for each in _differences(kernel, observed):
            if each.doubtful:
                doubt = doubt or f"{each.subject} magnifies rounding too much to be computed again"
            elif not each.size <= each.tolerance:
                reason = (
                    f"{each.subject} and a plain computation differ by {each.size:.2g}, "
                    f"where rounding explains {each.tolerance:.2g}"
                )
                return Recomputation("fail", reason, lengths)
            differences.append(each.size)
    if doubt:
        return Recomputation("inconclusive", doubt, lengths)
    error, standardised = max(differences[-len(observed.routes) :]), observed.training is not None
    some = f"{len(lengths)} sequences of up to" if len(lengths) > 1 else "one sequence of"
    reason = (
        f"is within {error:.0e} of a plain computation on {some} {max(lengths):,} "
        f"step{'s' * (max(lengths) > 1)}"
    )
    return Recomputation("pass", reason, lengths, error, standardised and kernel.standardize)


def _differences(kernel: SimpleNamespace, observed: Observed) -> Iterator[_Difference]:
    for raw, given in observed.cleaning:
        expected = cleaned(kernel.cleaning, raw, kernel.wild)[0]
        yield from _of_cleaning(kernel, given, expected)
    for numbers, columns in observed.facts:
        size = abs(columns - encoded(kernel.cleaning.facts, numbers)).max()
        yield _Difference("the encoding of the facts", size, _STATISTICS)
    for subject, size in _statistics(kernel, observed):
        yield _Difference(subject, size, _STATISTICS)

    probes, grams, errors = (
        [x._replace(steps=x.steps.astype(float)) for x in observed.probes],
        [],
        [],
    )
    own = np.s_[observed.anchors :, observed.anchors :]
    for term, result in zip(kernel.terms, observed.terms, strict=True):
        gram = result.copy() if term.type == "Exact" else result @ result.T
        if term.type == "Windowed" and term.network.normalize:
            gram[np.ix_(*[~result.any(axis=1)] * 2)] = 1  # sequences of size 0 are equal
        plain = gram_of(term, [view_of(term.view, x) for x in probes])
        size, tolerance = _gap(gram[own], plain, "float64"), _TOLERANCE[kernel.dtype]
        if not size <= tolerance:
            nudged = _nudged(term, probes, kernel.dtype)
            tolerance += _SENSITIVITIES * _gap(nudged, plain, "float64")
        # The plain computation may overflow where the estimator's does not, and then both are NaN.
        doubtful = not (size > tolerance or size <= _RESOLVED) and np.isfinite(gram).all()
        yield _Difference(f"the kernel of {term.name}", size, tolerance, doubtful)
        if not doubtful:
            gram[own] = plain
        grams.append(gram)
        errors.append((0 if doubtful else size) + _ROUNDINGS * np.finfo(kernel.dtype).eps + 1e-7)

    plain, tolerance = assemble(kernel.terms, grams, errors, observed.anchors * kernel.centred)
    for name, matrix in observed.routes.items():
        size = _gap(matrix, plain[-len(matrix) :, -len(matrix) :], kernel.dtype)
        yield _Difference(name, size, tolerance, _RESOLVED < size <= tolerance)


def _of_cleaning(
    kernel: SimpleNamespace, given: Sequence, expected: Sequence
) -> Iterator[_Difference]:
    is_plain = kernel.cleaning.timing is None and kernel.cleaning.profile is None
    subjects = "the cleaning", "the gaps", "the facts"
    for subject, ours, theirs in zip(subjects, expected, given, strict=True):
        is_steps = ours is expected.steps
        if ours is None or theirs is None or ours.shape != theirs.shape:
            size = 0 if ours is theirs else np.inf
        else:
            least = np.finfo(theirs.dtype).tiny if is_steps else 1
            size = (abs(theirs - ours) / np.maximum(abs(ours).max(axis=0), least)).max()
        tolerance = 4 * kernel.input_rounding + (0 if is_plain and is_steps else _TIMES)
        yield _Difference(subject, float(size), tolerance)


def _statistics(kernel: SimpleNamespace, observed: Observed) -> fitted.Differences:
    if observed.training is not None and kernel.standardize:
        yield from fitted.limits(kernel, observed.training)
        yield from fitted.standardisation(kernel, observed.training)
    for term, result in zip(kernel.terms, observed.terms, strict=True):
        if term.type == "Matched":
            yield from fitted.peaks(term, result[: observed.anchors])


def _nudged(term: SimpleNamespace, probes: list[Sequence], dtype: str) -> np.ndarray:
    """The term's kernel with rounding errors added to its input, its view and its cells."""
    rng, eps = np.random.default_rng(0), np.finfo(float).eps

    def rounded(values: np.ndarray, error: float) -> np.ndarray:
        return values * (1 + error * rng.uniform(-2, 2, values.shape))

    views = [view_of(term.view, x._replace(steps=rounded(x.steps, eps))) for x in probes]
    network = SimpleNamespace(**vars(term.network) | {"nudge": 4 * eps})
    term = SimpleNamespace(**vars(term) | {"network": network})
    return gram_of(term, [rounded(view, float(np.finfo(dtype).eps)) for view in views])


def _gap(given: np.ndarray, expected: np.ndarray, dtype: str) -> float:
    """The largest difference, with each entry relative to sqrt(K(x, x) K(y, y))."""
    roots = np.sqrt(np.maximum(expected.diagonal(), given.diagonal()).clip(np.finfo(dtype).tiny))
    return float((abs(given - expected) / roots[:, None] / roots).max())
