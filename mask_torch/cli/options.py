"""The options that choose a kernel."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mask_torch.kernel.module import RNTK

_ARCHITECTURE = (
    *("sigma_w", "sigma_u", "sigma_b", "n_layers", "bidirectional"),
    *("activation", "readout", "kind", "backend"),
)


def add_architecture_options(parser: argparse.ArgumentParser) -> Any:
    """Add the settings of `RNTK`. Those that are not given stay None."""
    group = parser.add_argument_group("kernel")
    add = group.add_argument
    add("--paper", action="store_true", help="start from the paper's settings")
    add("--sigma-w", type=float, metavar="X", help="recurrent weights: larger remembers longer")
    add("--sigma-u", type=float, metavar="X", help="input weights")
    add("--sigma-b", type=float, metavar="X", help="biases")
    add("--n-layers", type=int, metavar="L", help="recurrent layers")
    add("--bidirectional", action=argparse.BooleanOptionalAction, help="read backwards too")
    add("--activation", choices=("relu", "erf"))
    add("--readout", choices=("mean", "sum", "last"))
    add("--kind", choices=("ntk", "nngp"))
    add("--backend", choices=("auto", "torch", "numba", "triton"))
    add("--device", default="cpu", help="cpu (default), cuda, cuda:1, ...")
    add("--seed", type=seed, default=0, metavar="N", help="of all random choices (default: 0)")
    return group


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"must be from 0 to {2**32 - 1}")
    return int(text)


def given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def build_rntk(args: argparse.Namespace) -> RNTK:
    from mask_torch.kernel.module import RNTK

    return (RNTK.paper if args.paper else RNTK)(**given(args, _ARCHITECTURE))
