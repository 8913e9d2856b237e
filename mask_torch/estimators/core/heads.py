"""A fitted estimator as a `torch.nn.Module`: an affine function of its kernel."""

from typing import Any

import torch
from torch import Tensor

from mask_torch.compute.linear import Linear
from mask_torch.views.module import MultiViewKernel
from mask_torch.views.part import X_INPUTS, Callee, Sequences


class KernelHead(Callee):
    """K(x, references) @ weights + offset; without references, features(x) @ weights + offset.

    With `flat`, the one output has no axis of its own.
    """

    kernel: MultiViewKernel
    references: Sequences | None
    weights: Tensor | None
    offset: Tensor | None
    flat: bool

    def forward(
        self,
        X: Any,
        *,
        lengths: Any = None,
        times: Any = None,
        facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The outputs for any input that `MultiViewKernel` takes, in its dtype."""
        outputs = self.kernel.width if self.weights is None else self.weights.shape[1]
        inputs = {"X": X, "lengths": lengths, "times": times, "facts": facts}
        return self._call("", None if self.flat else outputs, channels_first, **inputs)

    def run(self, job: str, channels_first: bool, **inputs: Any) -> Tensor:
        kernel, references = self.kernel, self.references
        X, lengths, times, facts = map(inputs.get, X_INPUTS)
        x = kernel.read(X, lengths, times, facts, channels_first)
        precision = torch.promote_types(x.values.dtype, torch.float32)
        columns = None if references is None else kernel.encode(references.ragged(), precision)
        weights = None if self.weights is None else self.weights.double()
        result = kernel.project(x, columns, weights, precision)
        result = result if self.offset is None else result + self.offset
        return (result[:, 0] if self.flat else result).to(x.values.dtype).contiguous()


def head_of(kernel: MultiViewKernel, model: Linear | None, flat: bool = False) -> KernelHead:
    """The module of a linear model, or without one that of the kernel's features."""
    fields: Any = (
        dict.fromkeys(("references", "weights", "offset")) if model is None else vars(model)
    )
    return KernelHead(kernel, flat=flat, **fields).to(kernel.weights.device).seal()
