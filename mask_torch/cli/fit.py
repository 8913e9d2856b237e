"""`mask-torch fit`: a classifier or regressor from the labels."""

from __future__ import annotations

import argparse
import logging
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, method_settings

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

_MOST_CODES = 10  # up to this many whole numbers are taken for classes, however few their members
_MEMBERS = 4

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "learn to predict the labels"
    parser = commands.add_parser("fit", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("--save", metavar="MODEL", required=True, help="the model, for `apply`")
    add(
        "--task",
        choices=("classify", "regress"),
        help="labels are classes, or amounts (default: judged from the labels)",
    )
    add_method_options(parser, output="a CSV of the model's predictions for these sequences")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    outputs.check_outputs(args)
    data = read_inputs(args)
    from mask_torch import RNTKClassifier, RNTKRegressor

    targets = _targets(data, args.task)
    if targets.dtype.kind == "f":
        model = RNTKRegressor(**method_settings(args)).fit(data, targets)
        logger.info("Fitted a regressor: leave-one-out R^2 is %.3f", model.loo_score_)
    else:
        model = RNTKClassifier(**method_settings(args)).fit(data, targets)
        text = "Fitted a classifier of %d classes: leave-one-out accuracy is %.3f"
        logger.info(text, len(model.classes_), model.loo_score_)
    outputs.write_model(args.save, model)
    if args.output is not None:
        outputs.write_table(args.output, data, {"prediction": model.predict(data)})


def _targets(data: SequenceData, task: str | None) -> np.ndarray:
    """The labels as text to classify, or as numbers to regress."""
    import numpy as np
    import pandas as pd

    from mask_torch.sequences.data import quote

    if data.labels is None:
        raise ValueError("the input has no labels to learn from: name their column with --label")
    labels = data.labels.astype(str)
    if (empty := labels == "").any():
        name = quote(data.ids[empty.argmax()])
        raise ValueError(f"sequence {name} has no label ({empty.sum():,} in all): fit needs each")
    task = task or {"class": "classify", "target": "regress", None: None}[data.label_kind]
    numbers = pd.to_numeric(np.char.replace(labels, ",", "."), errors="coerce").astype(float)
    numeric = np.isfinite(numbers)
    if task is None:
        kinds = len(set(labels))
        amounts = kinds > _MOST_CODES and len(labels) < _MEMBERS * kinds
        fractions = kinds > 2 and (numbers[numeric] % 1 != 0).any()
        task = "regress" if numeric.mean() > 0.9 and (amounts or fractions) else "classify"
        if numeric.all():
            other = "classify" if task == "regress" else "regress"
            taken = "amounts" if task == "regress" else "classes"
            logger.info(
                "Taking the %d distinct labels as %s; or use --task %s", kinds, taken, other
            )
    if task == "classify":
        return labels
    if not numeric.all():
        name, label = quote(data.ids[numeric.argmin()]), quote(labels[numeric.argmin()])
        raise ValueError(
            f"sequence {name} has the label {label}, which is not a number: correct it, or use "
            "--task classify"
        )
    grouped = pd.Series(labels).str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").to_numpy()
    if grouped.any() and (grouped == (np.char.find(labels, ",") >= 0)).all():
        raise ValueError(
            f"the comma in the label {quote(labels[grouped.argmax()])} may mark decimals or "
            "thousands: write the labels with a decimal point and without grouping"
        )
    return numbers
