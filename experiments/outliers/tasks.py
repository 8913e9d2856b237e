"""Small outlier problems, drawn from a labelled set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from experiments.accuracy.sets import Sequences

CLASSES = 3  # that take a turn as the normal one
REFERENCE, NORMAL, STRANGE = 24, 12, 20  # sequences, at most
HIDDEN = 0.1  # strange sequences for each normal one, where there is no reference
LONGEST = 256  # steps: DTW is quadratic in them


class Task(NamedTuple):
    fitted: Sequences
    scored: Sequences  # empty where the fitted sequences are scored, each against the others
    strange: np.ndarray  # of those that are scored


def tasks(X: Sequences, y: np.ndarray) -> Iterator[tuple[str, Task]]:
    """For each normal class, a task "with" a clean reference and one "without"."""
    rng, X = np.random.default_rng(0), shortened(X)
    names, sizes = np.unique(y, return_counts=True)
    for name in rng.permutation(names[sizes >= 6])[:CLASSES]:
        own = [X[i] for i in rng.permutation(np.flatnonzero(y == name))[: REFERENCE + NORMAL]]
        rest = [X[i] for i in rng.permutation(np.flatnonzero(y != name))[:STRANGE]]
        known = len(own) * REFERENCE // (REFERENCE + NORMAL)
        scored = own[known:] + rest
        yield "with", Task(own[:known], scored, np.arange(len(scored)) >= len(own) - known)
        mixed = own + rest[: max(1, round(HIDDEN * len(own)))]
        yield "without", Task(mixed, [], np.arange(len(mixed)) >= len(own))


def shortened(X: Sequences) -> Sequences:
    """The means of runs of steps, if the median sequence is longer than `LONGEST`."""
    run = -(-int(np.median([len(x) for x in X])) // LONGEST)
    if run == 1:
        return X
    starts = [np.arange(0, len(x), run) for x in X]
    return [
        np.add.reduceat(x, s) / np.diff(s, append=len(x))[:, None]
        for x, s in zip(X, starts, strict=True)
    ]
