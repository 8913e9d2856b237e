"""One call of the kernel: encode the steps, sum the cells, and finish the result."""

import math
import sys
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mask_torch.kernel import backends, finish
from mask_torch.kernel.devices import delivered, for_computing, full_precision
from mask_torch.kernel.inputs import Encoded, encoded_sides, ragged_sides
from mask_torch.kernel.recursion import step_cells
from mask_torch.kernel.settings import Network, Pairing
from mask_torch.kernel.steps import Steps, step_features
from mask_torch.resources import protect_forks, require_memory
from mask_torch.sequences.ragged import Ragged, is_vmapped

_FLOAT32_MEMORY = 256  # steps


def evaluate(
    network: Network,
    X: Any,
    Y: Any,
    lengths: Any,
    y_lengths: Any,
    channels_first: bool,
    paired: bool,
    distance: bool,
) -> Tensor:
    if isinstance(X, Encoded) or isinstance(Y, Encoded):
        return _compare(network, encoded_sides(X, Y, paired), paired, distance)
    sides = ragged_sides(X, Y, lengths, y_lengths, channels_first, paired)
    dtype = _common_dtype(sides)
    working = working_dtype(network, dtype, max(side.lengths.max() for side in sides))
    if not paired:
        size = len(sides[0]), len(sides[-1])
        require_memory(
            math.prod(size) * (working.itemsize + dtype.itemsize * (working != dtype)),
            f"a Gram matrix of {size[0]:,} by {size[1]:,}",
            "Give an estimator n_landmarks, or write the matrix to disk with write_gram.",
            sides[0].values.device,
        )
    encoded = [Encoded(steps_of(network, x, working), None, dtype, x.values.device) for x in sides]
    return _compare(network, encoded, paired, distance)


def encode(network: Network, x: Ragged, precision: torch.dtype | None, norms: bool) -> Encoded:
    steps = steps_of(network, x, working_dtype(network, precision or x.values.dtype))
    own = _norms(network, steps) if norms and network.normalize else None
    return Encoded(steps, own, x.values.dtype, x.values.device)


def cells(network: Network, x: Any, y: Any) -> Tensor:
    sides = ragged_sides([x], [y], None, None, False, False)
    device, shape = sides[0].values.device, [int(side.lengths[0]) for side in sides]
    what = f"the cells of {shape[0]:,} by {shape[1]:,} steps"
    require_memory(32 * math.prod(shape), what, "Take shorter pieces.", device)
    summed = [steps_of(network._replace(readout="sum"), side, torch.float64) for side in sides]
    scales = [steps.log_scale for steps in summed]
    with full_precision(device):
        result = step_cells(summed[0].features.values, summed[1].features.values, network.cell)
        if network.normalize:
            own = [steps_of(network, side, torch.float64) for side in sides]
            norms = [_norms(network, steps) for steps in own]
            result = result * finish.cosine(torch.ones_like(norms[0]), *norms)
            scales = [scale - steps.log_scale for scale, steps in zip(scales, own, strict=True)]
        result = finish.raw(result, *scales).to(_common_dtype(sides))
    return delivered(finish.check_finite(result, network.normalize), device)


def working_dtype(network: Network, dtype: torch.dtype, longest: int = sys.maxsize) -> torch.dtype:
    """float32 where it keeps five digits.

    Rounding builds up over as many steps as the network remembers, and erf can amplify it.
    """
    if dtype == torch.float64 or network.cell.erf:
        return torch.float64
    if longest <= _FLOAT32_MEMORY:
        return torch.float32
    sigma_w = network.sigmas_on(torch.device("cpu")).w
    remembers = is_vmapped(sigma_w) or bool(sigma_w**2 / 2 > 1 - 2 / _FLOAT32_MEMORY)
    return torch.float64 if remembers else torch.float32


def _compare(network: Network, sides: list[Encoded], paired: bool, distance: bool) -> Tensor:
    pairing: Pairing = "paired" if paired else "symmetric" if len(sides) == 1 else "cross"
    x, y, dtype = sides[0].steps, sides[-1].steps, sides[0].dtype
    sums, normalized = _sums(network, x, y, pairing), network.normalize or distance

    def similarity_or_distance(sums: Tensor, x_own: Tensor, y_own: Tensor) -> Tensor:
        similarity = finish.cosine(sums, x_own, y_own)
        return finish.distance(similarity, x.features.values.dtype) if distance else similarity

    if not normalized:
        own = [x.log_scale, y.log_scale]
    elif len(sides) == 1:
        own = [(sums if paired else sums.diagonal()).to(torch.float64, copy=True)]
    else:
        own = [_norms(network, s.steps) if s.norms is None else s.norms for s in sides]
    with full_precision(sums.device):
        formula = similarity_or_distance if normalized else finish.raw
        result = finish.apply(formula, sums, own[0], own[-1], dtype)
    return delivered(finish.check_finite(result, normalized), sides[0].device or result.device)


def steps_of(network: Network, x: Ragged, working: torch.dtype) -> Steps:
    protect_forks()
    x = for_computing(x)
    sigmas = network.sigmas_on(x.values.device)
    with full_precision(x.values.device):
        return step_features(
            x, sigmas, network.cell, network.readout, network.bidirectional, working
        )


def _sums(network: Network, x: Steps, y: Steps, pairing: Pairing) -> Tensor:
    with full_precision(x.log_scale.device):
        return backends.cell_sums(x.features, y.features, pairing, network.cell, network.backend)


def _norms(network: Network, x: Steps) -> Tensor:
    return _sums(network, x, x, "paired").double()


def _common_dtype(sides: list[Ragged]) -> torch.dtype:
    return reduce(torch.promote_types, [side.values.dtype for side in sides])
