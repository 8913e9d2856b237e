"""Finite Elman networks in the NTK parameterisation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from validation.architecture import ACTIVATIONS, Architecture, require_positive
from validation.batch import Batch, as_sequences

Normal = Callable[..., Tensor]  # shape -> independent N(0, 1) entries


@dataclass(frozen=True)
class LayerTrace:
    """What one layer computed, with a row for each row of the batch."""

    inputs: Tensor  # x_t, or the state of the layer below
    drive: Tensor  # the part of g_t that is not recurrent, so df/d(drive) = df/dg_t
    pre_activations: list[Tensor]  # g_t, step by step
    previous: list[Tensor]  # h_(t-1), step by step; none if sigma_w is 0


@dataclass(frozen=True)
class Trace:
    output: Tensor  # (N, d)
    pooled: Tensor  # (N, directions * n): output = pooled @ v.T
    layers: list[LayerTrace]  # the forward-reading stack from the bottom up, then the backward


class Layer(nn.Module):
    def __init__(self, w: Tensor, u: Tensor, b: Tensor) -> None:
        super().__init__()
        self.w, self.u, self.b = nn.Parameter(w), nn.Parameter(u), nn.Parameter(b)

    def times_u(self, inputs: Tensor) -> Tensor:
        return inputs @ self.u.T

    def times_w(self, state: Tensor) -> Tensor:
        return state @ self.w.T

    def forward(
        self, inputs: Tensor, running: list[int], settings: Architecture
    ) -> tuple[Tensor, LayerTrace]:
        """Eq. 2 and 3 over a batch's rows. Returns the states and the trace."""
        phi = ACTIVATIONS[settings.activation]
        gain = settings.sigma_w / math.sqrt(len(self.w))
        drive = torch.add(
            settings.sigma_b * self.b,
            self.times_u(inputs),
            alpha=settings.sigma_u / math.sqrt(inputs.shape[-1]),
        )
        if not gain:  # Without memory the steps need no order, and W has no gradient.
            return phi(drive), LayerTrace(inputs, drive, [drive], [])
        first, *later = drive.split(running)
        pre_activations, previous, states = [first], [torch.zeros_like(first)], [phi(first)]
        for step in later:
            previous.append(states[-1][: len(step)])
            pre_activations.append(step.add(self.times_w(previous[-1]), alpha=gain))
            states.append(phi(pre_activations[-1]))
        return torch.cat(states), LayerTrace(inputs, drive, pre_activations, previous)


class ElmanNetwork(nn.Module):
    """The finite network whose infinite-width limit is the RNTK.

    With width n, m channels, h_0 = 0 and every parameter drawn from N(0, 1)::

        g_t = sigma_w/sqrt(n) W h_(t-1) + sigma_u/sqrt(m) U x_t + sigma_b b,   h_t = phi(g_t)
        f   = sum over t of  w_t sigma_v/sqrt(n) V h_t

    A higher layer reads the state below it in place of x_t. A bidirectional network adds the
    output of a second stack that reads the sequence backwards.

    `architecture` is an `Architecture`, or a kernel with the same attributes. Calling the network
    on N sequences, each (T,) or (T, m), gives (N, n_outputs). The global random state is not used.

    Args:
        channels, width: m and n.
        n_outputs: the rows of V.
        seed: of the parameters.
        dtype, device: of the parameters and the arithmetic.

    Examples:
        >>> network = ElmanNetwork(RNTK(), channels=2, width=64, n_outputs=3)
        >>> network([torch.randn(5, 2), torch.randn(9, 2)]).shape
        torch.Size([2, 3])
    """

    def __init__(
        self,
        architecture: Any,
        *,
        channels: int,
        width: int,
        n_outputs: int = 1,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__()
        require_positive(channels=channels, width=width, n_outputs=n_outputs)
        self.architecture = Architecture.of(architecture)
        self.channels, self.width, self.n_outputs = channels, width, n_outputs
        generator = torch.Generator(device).manual_seed(seed)
        normal = partial(torch.randn, generator=generator, dtype=dtype, device=device)
        directions = 1 + self.architecture.bidirectional
        depths = list(range(self.architecture.n_layers)) * directions
        self.layers = nn.ModuleList(self._draw_layer(depth, normal) for depth in depths)
        self.v = nn.Parameter(self._draw_readout(directions * width, normal))

    def forward(self, sequences: Any) -> Tensor:
        return self.trace(self.batch(sequences)).output

    def extra_repr(self) -> str:
        return f"{self.architecture}, channels={self.channels}, width={self.width}"

    def _draw_layer(self, depth: int, normal: Normal) -> Layer:
        n = self.width
        return Layer(normal(n, n), normal(n, n if depth else self.channels), normal(n))

    def _draw_readout(self, features: int, normal: Normal) -> Tensor:
        return normal(self.n_outputs, features)

    def batch(self, sequences: Any) -> Batch:
        batch = Batch.of(as_sequences(sequences), like=self.v)
        if batch.forward.shape[1] != self.channels:
            raise ValueError(
                f"the sequences have {batch.forward.shape[1]} channels, "
                f"but the network was built for {self.channels}"
            )
        return batch

    def trace(self, batch: Batch) -> Trace:
        settings = self.architecture
        weights = batch.readout_weights(settings.readout) * settings.sigma_v / math.sqrt(self.width)
        layers = iter(self.layers)
        traces, pooled = [], []
        for states in (batch.forward, batch.backward)[: 1 + settings.bidirectional]:
            for _ in range(settings.n_layers):
                states, trace = next(layers)(states, batch.running, settings)
                traces.append(trace)
            pooled.append(batch.total(states * weights.view(-1, *[1] * (states.ndim - 1))))
        features = torch.cat(pooled, dim=-1)
        return Trace((features.unsqueeze(-2) * self.v).sum(-1), features, traces)
