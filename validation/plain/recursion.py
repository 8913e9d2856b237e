"""The recursion of docs/kernel.md, a row of cells at a time.

It uses the closed forms of the Gaussian expectations as they stand. So that nothing overflows,
variances are kept as logarithms, and each covariance is divided by the roots of its two variances.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

_BLOCK = 2**14  # cells at a time


class Layer(NamedTuple):
    """For each of S steps. The first three are the parts of the pre-activation, over its size."""

    memory: np.ndarray  # (S,)
    bias: np.ndarray  # (S,)
    inputs: np.ndarray  # (S, m), or in a higher layer (S, 1)
    log_q: np.ndarray  # (S,), of the pre-activation's variance
    log_p: np.ndarray  # (S,), of the state's mean square


class Side:
    """Sequences as a network reads them, end to end.

    Attributes:
        stacks: the layers of each direction.
        firsts: the first step of each group of steps that are added up. A group is a sequence, or
            with `landmarks` a single step.
        weights: (directions, S), of each step in its group, over the group's scale.
        log_scale: of each group.
    """

    def __init__(
        self, network: SimpleNamespace, sequences: Sequence[np.ndarray], landmarks: bool = False
    ) -> None:
        self.lengths = lengths = np.array([len(steps) for steps in sequences], np.int64)
        self.starts = lengths.cumsum() - lengths
        directions = [sequences, [steps[::-1] for steps in sequences]][: 1 + network.bidirectional]
        self.stacks = [self._layers(network, np.concatenate(each)) for each in directions]
        readout, self.firsts = np.ones(lengths.sum()), self.starts
        if landmarks:
            self.firsts = np.arange(len(readout))
        elif network.readout == "mean":
            readout /= lengths.repeat(lengths)
        elif network.readout == "last":
            readout = np.isin(np.arange(len(readout)), self.starts + lengths - 1) * 1.0
        logs = np.array([np.log(network.sigma_v * readout) + s[-1].log_p / 2 for s in self.stacks])
        self.log_scale = _or_zero(np.maximum.reduceat(logs.max(axis=0), self.firsts))
        self.weights = np.exp(
            logs - self.log_scale.repeat(np.diff(self.firsts, append=len(logs.T)))
        )

    def _layers(self, network: SimpleNamespace, values: np.ndarray) -> list[Layer]:
        log_w, log_u, log_b = 2 * np.log([network.sigma_w, network.sigma_u, network.sigma_b])
        largest = np.abs(values).max(axis=1, keepdims=True)
        inputs = values / np.where(largest > 0, largest, 1) / np.sqrt(values.shape[1])
        log_size, layers = 2 * np.log(largest[:, 0]), []
        for _ in range(network.n_layers):
            log_q = np.logaddexp(log_u + log_size + np.log((inputs**2).sum(axis=1)), log_b)
            log_past = np.full_like(log_q, -np.inf)
            for t in range(1, self.lengths.max() if network.sigma_w else 0):
                rows = self.starts[self.lengths > t] + t
                log_past[rows] = log_w + _log_mean_square(network, log_q[rows - 1])
                log_q[rows] = np.logaddexp(log_q[rows], log_past[rows])
            memory, bias, gain = (
                np.exp((part - _or_zero(log_q)) / 2) for part in (log_past, log_b, log_u + log_size)
            )
            log_size = _log_mean_square(network, log_q)
            layers.append(Layer(memory, bias, gain[:, None] * inputs, log_q, log_size))
            inputs = np.ones((len(values), 1))
        return layers


def sums(network: SimpleNamespace, x: Side, y: Side) -> np.ndarray:
    """The kernel between the groups of x and those of y, over their scales."""
    total = np.zeros((x.lengths.sum(), len(y.firsts)))
    for direction, (x_weights, y_weights) in enumerate(zip(x.weights, y.weights, strict=True)):
        for rows, cells in cell_rows(network, x, y, direction):
            total[rows] += x_weights[rows, None] * np.add.reduceat(cells * y_weights, y.firsts, 1)
    return np.add.reduceat(total, x.firsts)


def cell_rows(
    network: SimpleNamespace, x: Side, y: Side, direction: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Steps of x (n,), and V + D Psi (n, S) between them and every step of y.

    For the NNGP kernel it is V alone. `network.nudge` lowers every correlation by that fraction,
    to show what rounding does.
    """
    starts, lengths = x.starts, x.lengths
    if not network.sigma_w:  # without memory, every step may run as a sequence of its own
        starts, lengths = np.arange(lengths.sum()), np.ones(lengths.sum(), np.int64)
    expectations = _erf if network.activation == "erf" else _relu
    order, height = np.argsort(-lengths), max(1, _BLOCK // y.lengths.sum())
    for group in np.split(order, range(height, len(order), height)):
        before: list[tuple[np.ndarray, np.ndarray]] = []  # V and D Psi of each layer, at t - 1
        for t in range(lengths[group[0]]):
            rows, now = starts[group[lengths[group] > t]] + t, before[:0]
            for depth, (a, b) in enumerate(
                zip(x.stacks[direction], y.stacks[direction], strict=True)
            ):
                s = a.inputs[rows] @ b.inputs.T
                rest = s * now[-1][1] if depth else np.zeros_like(s)  # Psi - S
                if depth:
                    s *= now[-1][0]
                s += np.outer(a.bias[rows], b.bias)
                if t:  # a first step of y has no memory, so nothing passes between its sequences
                    carried = np.outer(a.memory[rows], b.memory[1:])
                    s[:, 1:] += carried * before[depth][0][: len(rows), :-1]
                    rest[:, 1:] += carried * before[depth][1][: len(rows), :-1]
                v, d = expectations(s.clip(-1, 1) * (1 - network.nudge), a, b, rows)
                now.append((v, d * (s + rest)))
            before, (v, d_psi) = now, now[-1]
            yield rows, v + d_psi if network.kind == "ntk" else v


def _relu(c: np.ndarray, a: Layer, b: Layer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d = 1 - np.arccos(c) / np.pi
    return np.sqrt(1 - c * c) / np.pi + d * c, d


def _erf(c: np.ndarray, a: Layer, b: Layer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    reach = np.outer(_erf_reach(a.log_q[rows]), _erf_reach(b.log_q))
    unit = 2 / np.pi * np.exp(-(_or_zero(a.log_p[rows, None]) + _or_zero(b.log_p)) / 2)
    return unit * np.arcsin(c * reach), unit * reach / np.sqrt(1 - (c * reach) ** 2)


def _erf_reach(log_q: np.ndarray) -> np.ndarray:
    """sqrt(2 q / (1 + 2 q))."""
    return (1 + np.exp(-log_q) / 2) ** -0.5


def _log_mean_square(network: SimpleNamespace, log_q: np.ndarray) -> np.ndarray:
    if network.activation == "erf":
        return np.log(2 / np.pi * np.arcsin(_erf_reach(log_q) ** 2))
    return log_q - np.log(2)


def _or_zero(logs: np.ndarray) -> np.ndarray:
    """A size of 0 is left out of a division."""
    return np.where(logs == -np.inf, 0, logs)
