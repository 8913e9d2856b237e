"""The options that choose a kernel and a method's shared settings."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mask_torch.cli.inputs import add_input_options, encoder_of

if TYPE_CHECKING:
    from mask_torch.estimators.sequence_kernel import SequenceKernel
    from mask_torch.kernel.module import RNTK

_ARCHITECTURE = (
    *("sigma_w", "sigma_u", "sigma_b", "n_layers", "bidirectional"),
    *("activation", "readout", "kind", "backend"),
)
_CSV = "the CSV (default: standard output)"
_PREPARATION = ("standardize", "add_difference", "add_time", "multiscale", "window", "dtype")
_VIEWS = ("views", "wild")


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
    add_device_option(add)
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


def add_kernel_options(parser: argparse.ArgumentParser, certify: bool = False) -> None:
    """Add the settings of `SequenceKernel`."""
    add = add_view_options(parser)
    add_certify_option(add, certify)
    add_running_options(add)


def add_view_options(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    """Add those settings of `SequenceKernel` that decide its values."""
    add = add_architecture_options(parser).add_argument
    switch = argparse.BooleanOptionalAction
    add(
        "--views",
        type=views,
        metavar="NAMES",
        help="some of level, shape, patch, dilated, match, position, opening, mean, outline, "
        "gaps, profile, counts, with commas between (default: auto)",
    )
    add(
        "--step-landmarks",
        type=landmarks,
        default="auto",
        metavar="N",
        help="approximate each view through N steps, in linear time; none for exact; auto "
        "(default) is exact while that takes about a second",
    )
    add("--wild", choices=("clip", "repair", "keep"), help="values far outside the usual range")
    add("--standardize", action=switch, help="scale each channel")
    add("--add-difference", action=switch, help="use each step's change too")
    add("--add-time", action=switch, help="use each step's place in its sequence too")
    add("--multiscale", action=switch, help="mix several time scales")
    add("--window", type=count, metavar="STEPS", help="approximate through windows this long")
    add("--dtype", choices=("float32", "float64"))
    return add


def add_certify_option(add: Callable[..., Any], default: bool) -> None:
    add(
        "--certify",
        action=argparse.BooleanOptionalAction,
        default=default,
        help=f"check the kernel before it is used (default: {'on' if default else 'off'})",
    )


def add_device_option(add: Callable[..., Any]) -> None:
    add("--device", default="cpu", help="cpu (default), cuda, cuda:1, ...")


def add_running_options(add: Callable[..., Any]) -> None:
    add("--jobs", type=count, metavar="N", help="threads for the kernel (default: all cores)")
    add("--progress", action=argparse.BooleanOptionalAction, default=True, help="show a bar")
    add("--scheduler", metavar="ADDRESS", help="compute the kernel on this Dask cluster")


def add_method_options(
    parser: argparse.ArgumentParser, certify: bool = False, output: str = _CSV
) -> None:
    """Add all that a command needs to read sequences and fit an estimator on them."""
    add_output_option(parser, output)
    parser.add_argument(
        "--landmarks",
        type=landmarks,
        default="auto",
        metavar="N",
        help="approximate the kernel through N sequences; none for exact; auto (default) is "
        "exact while that is affordable",
    )
    add_input_options(parser)
    add_kernel_options(parser, certify)


def add_output_option(parser: argparse.ArgumentParser, text: str = _CSV) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def landmarks(text: str) -> int | str | None:
    words = {"auto": "auto", "none": None, "exact": None}
    return words[text.lower()] if text.lower() in words else count(text)


def views(text: str) -> tuple[str, ...] | str:
    return "auto" if text == "auto" else tuple(text.replace(",", " ").split())


def build_kernel(args: argparse.Namespace) -> SequenceKernel:
    from mask_torch.estimators.sequence_kernel import SequenceKernel

    settings = given(
        args, (*_ARCHITECTURE, *_PREPARATION, *_VIEWS, "missing", "certify", "progress")
    )
    settings |= {"step_landmarks": args.step_landmarks, "encoder": encoder_of(args)}
    settings |= {"facts": args.facts or ()} | ({"time": "ignore"} if args.ignore_time else {})
    build = SequenceKernel.paper if args.paper else SequenceKernel
    return build(**settings, device=args.device, n_jobs=args.jobs, scheduler=args.scheduler)


def method_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {"kernel": build_kernel(args), "n_landmarks": args.landmarks, "random_state": args.seed}
