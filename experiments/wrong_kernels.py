"""Kernels that claim one set of settings and compute something else, to test the validation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from torch import Tensor

from validation import Architecture
from validation.empirical import cosines

Gram = Callable[[Sequence[Tensor]], Tensor]


class Impostor:
    """Has the attributes of `claimed`, and computes `actual`."""

    def __init__(self, claimed: Any, actual: Gram) -> None:
        vars(self).update(asdict(Architecture.of(claimed)))
        self.kind, self.normalize, self.actual = claimed.kind, claimed.normalize, actual

    def __call__(self, sequences: Sequence[Tensor]) -> Tensor:
        gram = self.actual(sequences)
        return cosines(gram) if self.normalize else gram


def faulty_ntk(
    kernel: Any, sequences: Sequence[Tensor], *, d_factor: float = 1.0, cross_steps: bool = True
) -> Tensor:
    """The one-layer ReLU NTK by the plain recursion, with faults that no setting can produce."""
    s = Architecture.of(kernel)

    def drive(x: Tensor, y: Tensor) -> float:
        return s.sigma_u**2 * float(x.double() @ y.double()) / len(x) + s.sigma_b**2

    def variances(x: Tensor) -> list[float]:
        q = [0.0]
        for step in x:
            q.append(s.sigma_w**2 * q[-1] / 2 + drive(step, step))
        return q[1:]

    def weight(t: int, length: int) -> float:
        return {"sum": 1.0, "mean": 1 / length, "last": float(t == length - 1)}[s.readout]

    def pair(x: Tensor, y: Tensor) -> float:
        cells: dict[tuple[int, int], tuple[float, float]] = {}
        total = 0.0
        for t, q in enumerate(variances(x)):
            for u, r in enumerate(variances(y)):
                v, d_psi = cells.get((t - 1, u - 1), (0.0, 0.0))
                covariance = s.sigma_w**2 * v + drive(x[t], y[u])
                psi = covariance + s.sigma_w**2 * d_psi
                norm = math.sqrt(q * r)
                angle = math.acos(max(-1.0, min(1.0, covariance / norm)))
                d = (math.pi - angle) / (2 * math.pi)
                v = norm * math.sin(angle) / (2 * math.pi) + covariance * d
                cells[t, u] = v, d_factor * d * psi
                if cross_steps or t == u:
                    total += weight(t, len(x)) * weight(u, len(y)) * sum(cells[t, u])
        return s.sigma_v**2 * total

    return sequences[0].new_tensor([[pair(x, y) for y in sequences] for x in sequences])


def wrong_kernels(kernel: Any) -> dict[str, Impostor]:
    """Faulty versions of a one-layer ReLU `RNTK`, by name."""
    settings = asdict(Architecture.of(kernel))

    def altered(**changes: Any) -> Gram:
        return type(kernel)(**settings | changes)

    faults: dict[str, Gram] = {
        "sigma_w 5% high": altered(sigma_w=1.05 * kernel.sigma_w),
        "sigma_w 5% low": altered(sigma_w=0.95 * kernel.sigma_w),
        "sigma_b 0.2 high": altered(sigma_b=kernel.sigma_b + 0.2),
        "D doubled": partial(faulty_ntk, kernel, d_factor=2.0),
        "no terms between steps": partial(faulty_ntk, kernel, cross_steps=False),
        "last-step readout": altered(readout="last"),
        "NNGP for NTK": altered(kind="nngp"),
    }
    if not kernel.normalize:  # Normalising removes these faults.
        faults |= {
            "scale 15% high": altered(sigma_v=math.sqrt(1.15) * kernel.sigma_v),
            "scale 15% low": altered(sigma_v=math.sqrt(0.85) * kernel.sigma_v),
            "mean and sum swapped": altered(readout="sum" if kernel.readout == "mean" else "mean"),
        }
    return {name: Impostor(kernel, fault) for name, fault in faults.items()}


def neighbours(kernel: Any) -> dict[str, Impostor]:
    """Versions of any `RNTK` that differ from it in one choice, by that choice's name."""
    settings = asdict(Architecture.of(kernel)) | {"kind": kernel.kind}
    changes = {
        "activation": "erf" if kernel.activation == "relu" else "relu",
        "readout": "mean" if kernel.readout == "last" else "last",
        "n_layers": kernel.n_layers + 1,
        "bidirectional": not kernel.bidirectional,
        "kind": "nngp" if kernel.kind == "ntk" else "ntk",
    }
    return {
        name: Impostor(kernel, type(kernel)(**settings | {name: value}))
        for name, value in changes.items()
    }
