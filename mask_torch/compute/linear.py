"""What most fitted models are: an affine function of the kernel."""

from dataclasses import dataclass

import numpy as np
import torch

from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.compute.workers import identity, workers_for
from mask_torch.resources import limit_threads
from mask_torch.sequences.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Linear:
    """K(x, references) @ weights + offset; without references, features(x) @ weights + offset."""

    references: Ragged | None
    weights: np.ndarray  # (references or features, outputs)
    offset: np.ndarray  # (outputs,)

    def __call__(self, runner: Runner, x: Ragged) -> np.ndarray:
        return (
            matrices.project(runner, x, self.references, self.weights, torch.float64) + self.offset
        )

    def compose(self, weights: np.ndarray, offset: np.ndarray | float = 0.0) -> "Linear":
        """self(x) @ weights + offset."""
        return Linear(self.references, self.weights @ weights, self.offset @ weights + offset)

    def shares(
        self, runner: Runner, x: Ragged, outputs: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step's share (S,) of one output a sequence, and the constants (N,) beside them.

        `outputs` (N,) says which; None takes each sequence's largest.
        """
        parts, results = matrices.strip_rows(runner, x, self.references), []
        with workers_for(runner) as workers, runner.runtime.bar("Shares", len(x)) as bar:
            model = workers.share(identity, self)
            jobs = (
                (workers.runner, model, x[rows], None if outputs is None else outputs[rows])
                for rows in parts
            )
            for part in workers.map(_shares, jobs):
                results.append(part)
                bar.update(len(part[1]))
        steps, constants = map(np.concatenate, zip(*results, strict=True))
        return steps, constants


def _shares(
    runner: Runner, model: Linear, x: Ragged, outputs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    weights, offset = runner.tensor(model.weights), runner.tensor(model.offset)
    chosen = None if outputs is None else runner.tensor(outputs)
    with limit_threads(runner.runtime.threads):
        return runner.kernel.shares(x, model.references, weights, offset, chosen)
