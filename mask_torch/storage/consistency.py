"""Whether the parts of a loaded model fit together. The compiled loops trust their shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from mask_torch.compute.linear import Linear
from mask_torch.estimators.core.fitted_kernel import FittedKernel
from mask_torch.estimators.core.space import Basis
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch
from mask_torch.views.stepwise.module import Recordings, StepHead
from mask_torch.views.terms import Layered
from mask_torch.views.windows import Windowed


def check_sizes(kernel: FittedKernel, parts: Iterable[Any]) -> None:
    module, channels = kernel.module, kernel.intake.channels
    _require(len(module.terms) == len(module.weights) > 0, "weights", "views")
    _require(module.channels == channels, "views", "channels")
    x, named = Ragged(torch.zeros(2, channels), np.array([2])), module.cleaning.facts
    x = x if named is None else x.with_extras(facts=torch.zeros(1, len(named.gain)))
    probe = Batch(module.cleaning.regular(x), backend="torch")
    for term in module.terms:
        inputs = term.view(probe).values.shape[1]
        if isinstance(term, Layered | Windowed):
            pieces = term.layer.pieces if isinstance(term, Layered) else term.pieces.values
            _require(pieces.shape[1] == inputs, "landmarks", "views")
    for part in (part for part in parts if isinstance(part, Linear | Basis)):
        if part.references is not None:
            _require(part.references.values.shape[1] == channels, "sequences", "channels")
            columns = len(part.references)
        else:
            columns = module.out_features or 0
        factors = part.weights if isinstance(part, Linear) else part.projection
        _require(factors is None or factors.shape[:-1] == (columns,), "coefficients", "kernel")


def check_steps(head: StepHead) -> None:
    """A model of steps checks its sizes as it runs, so two steps are enough."""
    kernel = head.kernel
    facts = None if kernel.facts is None else kernel.facts(torch.zeros(1, len(kernel.facts.names)))
    head.outputs(Recordings(Ragged(kernel.cleaning.fill.expand(2, -1), np.array([2])), None, facts))


def _require(agree: bool, these: str, those: str) -> None:
    if not agree:
        raise ValueError(f"its {these} do not match its {those}")
