"""The whole validation in one call: certificate, steps, convergence, width needed, training."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from validation.architecture import Architecture, evaluate, settings_of
from validation.batch import as_sequences
from validation.certificate import certify
from validation.convergence import convergence, width_needed
from validation.crops import choose_crops, cut, thin
from validation.limit import Probe, plain_autograd
from validation.report import Recomputation
from validation.step_training import check_step_training
from validation.steps import check_steps
from validation.training import training

SIGMA_WS = (1.0, 1.3, 2.0)  # below, near and above ReLU's critical sqrt(2)


@dataclass(frozen=True)
class Plan:
    ensembles: int
    widths: tuple[int, ...]
    seeds: int
    lengths: tuple[int, ...]
    length_width: int
    training_widths: tuple[int, ...]
    training_seeds: int
    training_steps: int
    least_width: int = 0  # of the certificate


QUICK = Plan(
    ensembles=32,
    widths=(32, 64, 128, 256, 512, 1024),
    seeds=64,
    lengths=(2, 4, 8, 16),
    length_width=512,
    training_widths=(32, 128, 512),
    training_seeds=6,
    training_steps=60,
)
THOROUGH = Plan(
    ensembles=128,
    widths=(32, 64, 128, 256, 512, 1024, 2048, 4096),
    seeds=128,
    lengths=(2, 4, 8, 16, 32, 64),
    length_width=2048,
    training_widths=(32, 128, 512, 2048),
    training_seeds=8,
    training_steps=80,
    least_width=2048,  # at which the default network resolves crops of 32 steps
)


def study(
    kernel: Any,
    sequences: Any,
    *,
    targets: ArrayLike | None = None,
    with_sigma_w: Callable[[float], Any] | None = None,
    fitted: Mapping[str, Recomputation] | None = None,
    thorough: bool = False,
    width: int = 256,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Compare `kernel` with finite networks in every way that this package can.

    `targets` is one number a sequence for the training runs; by default it is the mean of the
    first channel. `with_sigma_w` builds the same kernel with another sigma_w, for the comparison
    of the widths needed. Widths reach 1,024, or 4,096 with `thorough`. `width` is that of
    `certify`, which `thorough` raises to 2,048, and the step-by-step check uses twice `width`.
    `fitted` has the comparison of each form of an estimator's kernel with a plain computation.

    Returns a dict that `json.dumps` accepts, with None for a number that is not finite and for a
    part that could not run ("skipped" says why). Its "verdict" joins those of "certificate",
    "steps" and "fitted". "convergence", "width_needed" and "training" are measurements only.
    A failure of "step_training", which has a target at each step, fails the study too.
    """
    plan = THOROUGH if thorough else QUICK
    sequences = as_sequences(sequences)
    values = None if targets is None else np.asarray(targets, dtype=np.float64)
    if values is not None and (values.shape != (len(sequences),) or not np.isfinite(values).all()):
        raise ValueError(f"targets must be {len(sequences)} finite numbers, one for each sequence")

    def announce(name: str) -> None:
        if progress:
            print(f"validation: {name.replace('_', ' ')}", file=sys.stderr, flush=True)

    announce("certificate")
    report = certify(kernel, sequences, seed, width=max(width, plan.least_width))
    result: dict[str, Any] = {
        "verdict": report.verdict,
        "thorough": thorough,
        "certificate": report.to_dict(),
        "fitted": {form: asdict(each) for form, each in (fitted or {}).items()},
        "skipped": {},
    }
    parts = _Parts(kernel, sequences, plan, np.random.default_rng([seed, 1]))
    for name, part in {
        "steps": lambda: parts.steps(2 * width),
        "convergence": parts.convergence,
        "width_needed": lambda: parts.width_needed(with_sigma_w),
        "training": lambda: parts.training(values),
        "step_training": lambda: parts.step_training(width),
    }.items():
        announce(name)
        try:
            with plain_autograd(sequences[0].device):
                result[name] = part()
        except _Skip as why:
            result[name], result["skipped"][name] = None, str(why)
    checks = (result["certificate"], result["steps"], *result["fitted"].values())
    verdicts = [check["verdict"] for check in checks if check]
    if result["step_training"] and result["step_training"]["verdict"] == "fail":
        verdicts.append("fail")  # its networks are too few for their doubt to count
    result["verdict"] = min(verdicts, key=("fail", "inconclusive", "pass").index)
    return _finite(result)


class _Skip(Exception):
    """These sequences, or this kernel, do not allow a part of the study."""


@dataclass(frozen=True)
class _Parts:
    """Chooses each part's sequences, and runs it."""

    kernel: Any
    sequences: list[Tensor]
    plan: Plan
    rng: np.random.Generator

    def steps(self, width: int) -> dict[str, Any]:
        if not hasattr(self.kernel, "step_covariances"):
            raise _Skip("the kernel has no step_covariances method")
        crops = choose_crops(self.sequences, (6, 5), self.rng)
        pair, _ = _usable(self.kernel, cut(self.sequences, crops), fewest=1)
        for ensembles in (self.plan.ensembles, 4 * self.plan.ensembles):
            result = check_steps(
                self.kernel, pair[0], pair[-1], width=width, ensembles=ensembles, rng=self.rng
            )
            if result["verdict"] != "inconclusive":
                break
        return result

    def convergence(self) -> dict[str, Any]:
        chosen = self.rng.permutation(len(self.sequences))[:8]
        inputs, _ = _usable(self.kernel, thin([self.sequences[i] for i in chosen], 12))
        return convergence(
            self.kernel, inputs, widths=self.plan.widths, seeds=self.plan.seeds, rng=self.rng
        )

    def width_needed(self, with_sigma_w: Callable[[float], Any] | None) -> list[dict[str, Any]]:
        reach = min(sorted(map(len, self.sequences))[-4:][0], self.plan.lengths[-1])
        lengths = [length for length in self.plan.lengths if length < reach] + [reach]
        crops = choose_crops(self.sequences, [reach] * 4, self.rng)
        own = Architecture.of(self.kernel).sigma_w
        kernels = {own: self.kernel}
        if with_sigma_w:
            kernels |= {
                s: with_sigma_w(s) for s in SIGMA_WS if not math.isclose(s, own, rel_tol=1e-3)
            }
        return [
            width_needed(
                kernel,
                _usable(kernel, cut(self.sequences, crops))[0],
                lengths=lengths,
                width=self.plan.length_width,
                seeds=self.plan.seeds // 2,
                rng=self.rng,
            )
            for _, kernel in sorted(kernels.items())
        ]

    def training(self, targets: np.ndarray | None) -> dict[str, Any]:
        chosen = self.rng.permutation(len(self.sequences))[:32]
        some = [self.sequences[i] for i in chosen]
        if targets is None:
            values = torch.stack([steps[:, 0].detach().cpu().double().mean() for steps in some])
        else:
            values = torch.from_numpy(targets[chosen])
        inputs, alive = _usable(self.kernel, thin(some, 10))
        values = values[alive]
        spread = values.std(correction=0)
        return training(
            self.kernel,
            inputs,
            (values - values.mean()) / spread if spread > 0 else torch.ones_like(values),
            widths=self.plan.training_widths,
            seeds=self.plan.training_seeds,
            steps=self.plan.training_steps,
            rng=self.rng,
        )

    def step_training(self, width: int) -> dict[str, Any]:
        if not hasattr(self.kernel, "cells"):
            raise _Skip("the kernel has no cells method")
        crops = choose_crops(self.sequences, (5, 4, 3, 5), self.rng)
        inputs, _ = _usable(self.kernel, cut(self.sequences, crops))
        seeds, updates = self.plan.ensembles, self.plan.training_steps // 5
        return check_step_training(
            self.kernel, inputs, width=width, seeds=seeds, updates=updates, rng=self.rng
        )


def _usable(kernel: Any, sequences: list[Tensor], fewest: int = 2) -> tuple[list[Tensor], Tensor]:
    """The sequences whose kernel is not zero, in a dtype that holds it, and which they were."""
    probe = Probe.of(Architecture.of(kernel), sequences, settings_of(kernel)["kind"])
    if probe.obstacle:
        raise _Skip(probe.obstacle)
    alive = probe.diagonal > 0
    kept = [steps.to(probe.dtype) for steps, keep in zip(sequences, alive, strict=True) if keep]
    if len(kept) < fewest:
        raise _Skip(f"it needs {fewest} different sequences")
    gram = evaluate(kernel, kept)
    if not (gram.isfinite().all() and (gram.diagonal() > 0).all()):
        raise _Skip("the kernel gave NaN, infinity or K(x, x) <= 0")
    return kept, alive


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
