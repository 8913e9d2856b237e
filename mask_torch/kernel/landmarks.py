"""The kernel of whole sequences with single steps, the landmarks: the linear-time form.

Short pieces run as sequences of their own, and each of their M steps is a landmark. With the cells
k(t, j) of `recursion.py` between a sequence and the pieces,

    c_j(x) = sum over t of omega_t omega_j k(t, j)

is the inner product of the sequence's feature vector with that of landmark j. `nystrom.py` turns
these sums into features of the RNTK. Both directions of a bidirectional network add up in one
landmark. A network without memory also has *peaks*: the largest k(t, j) along the sequence.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import backends, evaluation, finish
from mask_torch.kernel.backends.fused import Fused
from mask_torch.kernel.nystrom import Whitening
from mask_torch.kernel.settings import Network
from mask_torch.kernel.sweep import Sweep, peak_cells, peak_rows
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged, is_vmapped

if TYPE_CHECKING:
    from mask_torch.kernel.backends.fused_cpu.landmarks import LandmarkLoop


class Landmarks:
    """All that depends on a network and its pieces, and not on the input.

    Attributes:
        steps: the pieces' step features (M, directions, F). Each step's largest omega is 1.
        loop: the fused loop for them, if the CPU has one for this network.
    """

    def __init__(self, network: Network, pieces: Ragged, dtype: torch.dtype, jitter: float) -> None:
        if not (is_vmapped(pieces.values) or pieces.values.isfinite().all()):
            raise ValueError(
                "the pieces hold NaN or an infinity, as they do after training diverges"
            )
        self.network, self._jitter = network, jitter
        # The summed readout leaves each step its own omega.
        steps = step_features(network._replace(readout="sum"), pieces, dtype)[0]
        # A landmark's size cancels against its norm, so autograd may take the divisor as constant.
        largest = steps.values[..., :1].detach().amax(1, keepdim=True)
        steps = with_omega(steps, steps.values[..., :1] / largest.masked_fill(largest == 0, 1))
        self.steps = steps.grid().ragged(steps.values)
        self.loop: LandmarkLoop | None = None
        if _is_fused(network, steps.values):
            self.loop = backends.load("numba").LandmarkLoop(self.steps.values, network.cell.ntk)
        self._whitening: Whitening | None = None
        self._sweep: Sweep | None = None
        self._is_fixed = not backends.is_differentiated(self.steps.values)
        self._sigmas = _tame_sigmas(network) if self.loop is not None else None

    def __len__(self) -> int:
        return self.steps.values.shape[0]

    @property
    def whitening(self) -> Whitening:
        """The map from sums to features. Peaks alone do not need it, so it is made on demand."""
        if self._whitening is None:
            # What is made in inference mode could not serve a later backward pass.
            with torch.inference_mode(False):
                gram = finish.check_finite(self._gram(), normalized=True)
                self._whitening = Whitening(gram, self._jitter, fused=self.loop is not None)
        return self._whitening

    @property
    def sweep(self) -> Sweep:
        """The torch ops for these landmarks, where no gradient is needed."""
        if self._sweep is None:
            self._sweep = Sweep(self.steps, self.network.cell)
        return self._sweep

    def respond(self, x: Ragged) -> "Response":
        network, dtype = self.network, self.steps.values.dtype
        recorded = not self._is_fixed or backends.is_differentiated(x.values)
        if (
            self._sigmas
            and not recorded
            and (fused := _fused_steps(network, self._sigmas, x, dtype))
        ):
            return Response(self, x.with_values(fused[0]), fused[1], recorded)
        return Response(self, *step_features(network, x, dtype), recorded)

    def _gram(self) -> Tensor:
        """The kernel (M, M) between the landmarks."""
        steps, like, cell = self.steps, self.steps.values, self.network.cell
        depths = steps.positions() + 1
        require_memory(
            6 * (len(like) ** 2 + int(depths.sum()) * like[0].numel()) * like.itemsize,
            f"the kernel between {len(like):,} landmark steps",
            "Take fewer steps, or shorter pieces.",
            like.device,
        )
        recorded = not self._is_fixed
        if self.loop is not None and (not recorded or _has_fused_gradients(self.loop, steps)):
            gram = Response(self, Ragged(like, np.ones(len(like), np.int64)), like, recorded).sums
        elif not recorded and backends.choose(self.network.backend, like.device, cell) == "torch":
            gram = self.sweep.gram()
        else:
            gram = Response(self, _prefixes(steps), like, recorded).sums
        return (gram + gram.T) / 2


class Response:
    """The cells of some sequences with the landmarks, by the fastest path that suits them.

    Attributes:
        sums: (N, M), c(x) over the sequence's scale.
        scale: (N,), which counts as a constant.
    """

    def __init__(self, landmarks: Landmarks, steps: Ragged, scale: Tensor, recorded: bool) -> None:
        """`recorded` says whether a derivative may be taken."""
        self.landmarks, self._steps, self.scale = landmarks, steps, scale
        self._peaks: Tensor | None = None
        y, loop, (_, cell, *_, backend) = landmarks.steps, landmarks.loop, landmarks.network
        if loop is not None and not recorded:
            sums, self._peaks = loop.sums(steps)
        elif loop is not None and _has_fused_gradients(loop, steps):
            sums, self._peaks = self._with_fused_gradients(loop)
        elif not recorded and (name := backends.choose(backend, y.values.device, cell)) != "numba":
            fused = name == "triton" and backends.load(name).step_sums(steps, y, cell)
            sums, self._peaks = fused or landmarks.sweep.sums(steps)
        else:
            sums = backends.cell_sums(steps, y, "steps", cell, backend)
        self.sums = sums[:, 0] if sums.shape[1] == 1 else sums.sum(1)

    @property
    def peaks(self) -> Tensor:
        """The largest k(t, j) along each sequence, (N, M). The network must have no memory."""
        if self._peaks is None:
            y, cell = self.landmarks.steps.values, self.landmarks.network.cell
            self._peaks = peak_cells(self._steps, y, cell)[:, None]
        return self._peaks[:, 0]

    def shares(self, weights: Tensor, peak_weights: Tensor | None = None) -> Tensor:
        """Each step's part (S,) of `weights * sums + peak_weights * peaks`, summed over M.

        A peak belongs to the first step that reaches it.
        """
        x, y, cell = self._steps, self.landmarks.steps.values, self.landmarks.network.cell
        if (loop := self.landmarks.loop) is not None:
            claims = torch.zeros_like(weights) if peak_weights is None else peak_weights
            parts = loop.shares(x, weights, claims, claims if peak_weights is None else self.peaks)
        else:
            parts = self.landmarks.sweep.shares(x, weights)
            if peak_weights is not None:
                amounts = (peak_weights * self.peaks).double()
                parts[0].index_add_(0, peak_rows(x, y, cell).ravel(), amounts.ravel())
        return parts[0] if len(parts) == 1 else parts[0] + x.with_values(parts[1]).reversed().values

    def _with_fused_gradients(self, loop: "LandmarkLoop") -> tuple[Tensor, ...]:
        x, y, cell = self._steps, self.landmarks.steps, self.landmarks.network.cell
        sums, peaks = loop.sums(x)
        fixed, both = x.with_values(x.values.detach()), y.values.requires_grad
        lengths, columns, is_gram = x.lengths, y.lengths, x.values is y.values

        def backward(weights: Tensor, claims: Tensor) -> tuple[Tensor, Tensor]:
            return loop.gradients(fixed, weights[:, 0], claims[:, 0], peaks[:, 0], both)

        def definition(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
            steps = Ragged(left, lengths)
            whole = _prefixes(Ragged(left, columns)) if is_gram else steps
            sums = backends.torch_ops.forward(whole, Ragged(right, columns), "steps", cell)
            return sums, peak_cells(steps, right, cell)[:, None] if loop.has_peaks else sums * 0

        return Fused((sums, peaks), backward, definition).attached(x.values, y.values)


def step_features(network: Network, x: Ragged, dtype: torch.dtype) -> tuple[Ragged, Tensor]:
    """The step features (S, directions, F), and the factor (N,) that each one's omegas lack."""

    def in_torch_ops(values: Tensor, *sigmas: Tensor | float) -> tuple[Tensor, Tensor]:
        steps = evaluation.steps_of(network._replace(sigmas=sigmas), x_with(values), dtype)
        return steps.features.values, steps.log_scale.exp2()

    x_with, fused = Ragged(x.values.detach(), x.lengths, x.known_grid).with_values, None
    if _is_fused(network, x.values) and (sigmas := _tame_sigmas(network)):
        fused = _fused_steps(network, sigmas, x, dtype)
    if fused is None:
        features, scale = in_torch_ops(x.values, *network.sigmas)
        return x_with(features), scale
    features, scale, roots = fused
    if not backends.is_differentiated(x.values, *network.sigmas):
        return x_with(features), scale

    def backward(weights: Tensor) -> tuple[Tensor, Tensor]:
        return backends.load("numba").steps.gradients(weights, x_with(features), roots, sigmas)

    def definition(values: Tensor, sigmas: Tensor) -> tuple[Tensor]:
        own, own_scale = in_torch_ops(values, *sigmas)
        ratio = x.grid().each(own_scale / scale).to(dtype)[:, None, None]
        return (with_omega(x_with(own), own[..., :1] * ratio).values,)

    inputs = x.values.double(), torch.stack(network.sigmas_on(x.values.device))
    return x_with(Fused((features,), backward, definition).attached(*inputs)[0]), scale


def _prefixes(steps: Ragged) -> Ragged:
    """A sequence for each step: all the steps up to it, of which it alone has a weight."""
    depths = steps.positions() + 1
    prefixes = steps.windows(np.repeat(steps.starts, steps.lengths), depths)
    is_last = prefixes.index(prefixes.positions() + 1 == np.repeat(depths, depths))
    return with_omega(prefixes, prefixes.values[..., :1] * is_last[:, None, None])


def _tame_sigmas(network: Network) -> tuple[float, ...] | None:
    """The four sigmas, if the fused step features cover the network."""
    sigmas = network.sigma_values()
    tame = sigmas[0] < math.sqrt(2) and sigmas[2] > 1e-100
    return sigmas if tame and not (network.bidirectional or network.readout == "last") else None


def _fused_steps(network: Network, sigmas: Any, x: Ragged, dtype: torch.dtype) -> Any:
    return backends.load("numba").steps.step_features(x, sigmas, network.readout == "mean", dtype)


def with_omega(steps: Ragged, omega: Tensor) -> Ragged:
    return steps.with_values(torch.cat([omega, steps.values[..., 1:]], dim=2))


def _is_fused(network: Network, values: Tensor) -> bool:
    """Whether the CPU's loops for one ReLU layer may take these values."""
    if not (values.is_cpu and backends.is_one_layer_relu(network.cell)):
        return False
    tensors = [each for each in (values, *network.sigmas) if isinstance(each, Tensor)]
    if any(map(backends.is_transformed, tensors)):
        return False
    return backends.choose(network.backend, values.device, network.cell) == "numba"


def _has_fused_gradients(loop: "LandmarkLoop", steps: Ragged) -> bool:
    plain = steps.values.shape[1] == 1 and not backends.is_transformed(steps.values)
    return plain and loop.fits_a_tape(steps)
