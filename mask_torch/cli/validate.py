"""`mask-torch validate`: the kernel against finite networks and a plain computation."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mask_torch.cli.inputs import add_input_options, encoder_of, read_inputs
from mask_torch.cli.options import add_view_options, build_kernel, build_rntk

if TYPE_CHECKING:
    import numpy as np
    import torch

    from mask_torch.sequences.data import SequenceData
    from validation.report import Recomputation

_FIGURES = ("steps", "convergence", "training")


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "validate",
        help="check the kernel against real wide networks and a plain computation",
        description="Check the recursion against real wide networks, and the estimators' whole "
        "fitted kernel against a plain computation. Without input it uses the paper's synthetic "
        "sequences. Exits with status 1 if the kernel fails.",
    )
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="validation-study",
        metavar="DIR",
        help="for study.json and the plots (default: validation-study)",
    )
    add("--thorough", action="store_true", help="more seeds, and widths up to 4,096, not 1,024")
    add(
        "--width",
        type=int,
        default=256,
        metavar="N",
        help="of the networks behind the verdict; raise it if that is inconclusive (default: 256)",
    )
    add("--normalize", action="store_true", help="compare the normalised kernel with the networks")
    add_view_options(parser)
    add_input_options(parser, required=False)
    parser.set_defaults(run=run, certify=False, progress=False, jobs=None, scheduler=None)


def run(args: argparse.Namespace) -> int:
    import torch

    from mask_torch.datasets import make_ode_sequences
    from mask_torch.kernel.module import RNTK
    from mask_torch.resources import require_memory
    from mask_torch.runtime import usable_device
    from mask_torch.storage.atomic import atomic_path, check_writable
    from validation import plot_study, study
    from validation.certificate import require_width
    from validation.summary import describe_study

    def kernel_with(sigma_w: float | None) -> RNTK:
        kernel = build_rntk(argparse.Namespace(**vars(args) | {"sigma_w": sigma_w}))
        kernel.normalize = args.normalize
        return kernel

    kernel, device = kernel_with(args.sigma_w), torch.device(usable_device(args.device))
    require_width(args.width)
    matrices = (2 * kernel.n_layers - 1) * (1 + kernel.bidirectional)
    size = 8 * matrices * (2 * args.width) ** 2  # The step-by-step check doubles the width.
    require_memory(size, f"--width {args.width}", "Choose a smaller one.", device)
    data: Any
    targets: np.ndarray | None
    if args.files:
        data = read_inputs(args)
        targets = _targets(data)
    else:
        data, targets = make_ode_sequences(random_state=args.seed)
    sequences, fitted = _steps(args, data), _recomputations(args, data)

    folder = Path(args.output)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"cannot write into {folder}: that names a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("study.json", *(f"{figure}.png" for figure in _FIGURES)):
        check_writable(folder / name)

    result = study(
        kernel,
        [steps.to(device) for steps in sequences],
        targets=targets,
        with_sigma_w=kernel_with,
        fitted=fitted,
        thorough=args.thorough,
        width=args.width,
        seed=args.seed,
        progress=True,
    )
    written = ["study.json"]
    with atomic_path(folder / written[0]) as path:
        path.write_text(json.dumps(result, allow_nan=False) + "\n", encoding="utf-8")
    for name, figure in plot_study(result).items():
        written.append(f"{name}.png")
        with atomic_path(folder / written[-1]) as path:
            figure.savefig(path)
    print(describe_study(result))
    print(f"Wrote {', '.join(written)} in {folder}", file=sys.stderr)
    for name in (f"{figure}.png" for figure in _FIGURES):
        if name not in written and (folder / name).exists():
            print(f"warning: {folder / name} is not from this study", file=sys.stderr)
    return int(result["verdict"] == "fail")


def _recomputations(args: argparse.Namespace, data: Any) -> dict[str, Recomputation]:
    """Each form of the fitted kernel that an estimator may choose, against a plain computation."""
    from mask_torch.compute.budget import is_quick
    from mask_torch.compute.runner import Runner
    from mask_torch.estimators.core.certification import recomputed
    from mask_torch.estimators.core.fitted_kernel import fit_views
    from mask_torch.estimators.core.reading import read_training
    from mask_torch.estimators.core.settings import reading_of, runtime_of
    from mask_torch.estimators.sequence_kernel import parameters_of

    given = parameters_of(build_kernel(args))
    raw = read_training(data, None, given["encoder"], reading_of(given))
    fitting = fit_views(given, raw)[1]
    forms = [args.step_landmarks not in ("auto", None)]
    if args.step_landmarks == "auto" and fitting.settings.suits_features:
        forms = [False, True] if is_quick(fitting.exact, fitting.x) else [True]
    return {
        "features" if features else "windows" if args.window else "exact": recomputed(
            Runner(fitting.kernel(features), runtime_of(given)), fitting, raw.x, given["wild"]
        )
        for features in forms
    }


def _steps(args: argparse.Namespace, data: Any) -> list[torch.Tensor]:
    """The sequences for the finite networks, in float32 if its range holds them."""
    import numpy as np
    import torch
    from sklearn.preprocessing import scale

    from mask_torch.encoders.choice import choose_encoder
    from mask_torch.sequences.convert import as_ragged

    standardize = not args.paper if args.standardize is None else args.standardize
    if (encoder := choose_encoder(encoder_of(args), data)) is not None:
        data, standardize = encoder.fit_transform(data), standardize & encoder.standardize
    ragged = as_ragged(data, missing=args.missing)
    values = ragged.values.double().numpy()
    if standardize:
        values = scale(values / np.abs(values).max(0).clip(min=np.finfo(float).tiny))
    steps = torch.from_numpy(values)
    if torch.allclose(steps.float().double(), steps, atol=0):
        steps = steps.float()
    return list(steps.split(ragged.lengths.tolist()))


def _targets(data: SequenceData) -> np.ndarray | None:
    """Labels that are all numbers as they are, and otherwise every other class against the rest."""
    import numpy as np
    import pandas as pd

    if data.labels is None:
        return None
    numbers = np.asarray(pd.to_numeric(data.labels, errors="coerce"), dtype=float)
    if data.label_kind != "class" and np.isfinite(numbers).all():
        return numbers
    return np.unique(data.labels, return_inverse=True)[1] % 2
