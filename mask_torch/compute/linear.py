"""What most fitted models are: an affine function of the kernel."""

from dataclasses import dataclass

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.workers import identity, workers_for
from mask_torch.sequences.ragged import Ragged
from mask_torch.views import shares
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import Mixture, PairMixture


@dataclass(frozen=True, eq=False)
class Linear:
    """K(x, references) @ weights + offset; without references, features(x) @ weights + offset."""

    references: Ragged | None
    weights: np.ndarray  # (references or features, outputs)
    offset: np.ndarray  # (outputs,)

    def __call__(self, mixture: Mixture, x: Ragged) -> np.ndarray:
        return matrices.project(mixture, x, self.references, self.weights, np.float64) + self.offset

    def compose(self, weights: np.ndarray, offset: np.ndarray | float = 0.0) -> "Linear":
        """self(x) @ weights + offset."""
        return Linear(self.references, self.weights @ weights, self.offset @ weights + offset)

    def shares(
        self, mixture: Mixture, x: Ragged, outputs: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step's share (S,) of one output a sequence, and the constants (N,) beside them.

        `outputs` (N,) says which; None takes each sequence's largest.
        """
        if outputs is None and not isinstance(mixture, FeatureMixture):
            outputs = self(mixture, x).argmax(axis=1)
        parts, found = matrices.strip_rows(mixture, x, self.references), []
        with workers_for(mixture) as workers, mixture.runtime.bar("Shares", len(x)) as bar:
            model = workers.share(identity, self)
            jobs = (
                (workers.mixture, model, x[rows], None if outputs is None else outputs[rows])
                for rows in parts
            )
            for part in workers.map(_shares, jobs):
                found.append(part)
                bar.update(len(part[1]))
        steps, constants = map(np.concatenate, zip(*found, strict=True))
        return steps, constants


def _shares(
    mixture: Mixture, model: Linear, x: Ragged, outputs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(mixture, FeatureMixture):
        return shares.of_features(mixture, x, model.weights, model.offset, outputs)
    assert isinstance(mixture, PairMixture) and model.references is not None
    weights = model.weights.T[outputs].astype(np.float64)
    steps, constants = shares.of_pairs(mixture, x, model.references, weights)
    return steps, constants + model.offset[outputs]
