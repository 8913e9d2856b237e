"""t-SNE on a graph of neighbours, and the placing of new points on its map."""

from typing import NamedTuple

import numpy as np

from mask_torch.resources import thread_count
from mask_torch.runtime import Runtime
from mask_torch.solvers.search import Neighbors

_EARLY_ITERATIONS = 250
_INTERPOLATED = 10_000  # from this many points, openTSNE's grid beats its tree
_THREADED = 2_000
_PLACEMENT_ITERATIONS = 50


class Schedule(NamedTuple):
    steps: int
    early_exaggeration: float
    learning_rate: float | str


def optimise(
    graph: Neighbors, perplexity: float, start: np.ndarray, schedule: Schedule, runtime: Runtime
) -> tuple[np.ndarray, float]:
    """The points, and their loss."""
    from openTSNE import TSNEEmbedding
    from openTSNE.affinity import PrecomputedAffinities, joint_probabilities_nn

    size, dimensions = start.shape
    threads = (runtime.threads or thread_count()) if size >= _THREADED else 1
    distances = graph.distances.astype(np.float64) / (graph.distances.mean() or 1)
    joint = joint_probabilities_nn(graph.indices, distances, [perplexity], n_jobs=threads)
    affinities = PrecomputedAffinities(joint, normalize=False)
    method = "fft" if size >= _INTERPOLATED and dimensions < 3 else "bh"
    points = TSNEEmbedding(start, affinities, negative_gradient_method=method, n_jobs=threads)
    early, rate = min(_EARLY_ITERATIONS, schedule.steps // 2), schedule.learning_rate
    phases = (early, schedule.early_exaggeration), (schedule.steps - early, None)
    with runtime.bar("t-SNE", schedule.steps) as bar:
        for steps, exaggeration in phases:
            for done in range(0, steps, 50):
                now = min(50, steps - done)
                points.optimize(now, inplace=True, exaggeration=exaggeration, learning_rate=rate)
                bar.update(now)
    return np.array(points), float(points.kl_divergence)


def place(embedding: np.ndarray, nearest: Neighbors) -> np.ndarray:
    """At the neighbours' weighted median. A mean would fall in the gap between two clusters."""
    points = embedding[nearest.indices].astype(np.float64)
    # The furthest neighbour has almost no weight, so a swap with the next one moves nothing.
    closeness = 1 / np.maximum(nearest.distances.astype(np.float64), 1e-9)
    pull = weights = (closeness - (1 - 1e-3) * closeness[:, -1:]) ** 2
    for _ in range(_PLACEMENT_ITERATIONS):  # Weiszfeld's iteration
        centre = np.einsum("nk,nkd->nd", pull, points) / pull.sum(axis=1, keepdims=True)
        pull = weights / np.sqrt(((points - centre[:, None]) ** 2).sum(axis=2) + 1)
    return centre
