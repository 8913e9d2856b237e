"""What `fit` and `evaluate` learn from: the targets, and the weights of classes and sequences."""

from __future__ import annotations

import argparse
import logging
import math
from typing import TYPE_CHECKING, Any

from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import method_settings

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

_MOST_CODES = 10  # up to this many whole numbers are taken for classes, however few their members
_MEMBERS = 4
_RARE = 0.25  # of the size of the largest class

logger = logging.getLogger("mask_torch")


def add_target_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--task",
        choices=("classify", "regress"),
        help="labels are classes, or amounts (default: judged from the labels)",
    )
    add(
        "--class-weight",
        type=_class_weight,
        metavar="WEIGHTS",
        help="balanced, so that a rare class counts as much as a common one; or as in fault=5,ok=1",
    )
    add("--sample-weight", metavar="COLUMN", help="how much each sequence counts in training")
    add(
        "--causal",
        action="store_true",
        help="with --step-labels: never look ahead, so that the model can answer a live stream",
    )


def is_stepwise(args: argparse.Namespace) -> bool:
    """Whether the options ask for an answer at every step."""
    return args.causal or bool(args.step_labels and args.cut is None and not args.label)


def read_weighted(args: argparse.Namespace) -> tuple[SequenceData, np.ndarray | None]:
    """The input, and the numbers in its column --sample-weight."""
    import numpy as np

    from mask_torch.io.base.numbers import label_values
    from mask_torch.sequences.data import listing, quote

    if (name := args.sample_weight) is None:
        return read_inputs(args), None
    if not args.name_pattern or f"{{{name}}}" not in args.name_pattern:
        args.metadata = ",".join(filter(None, [args.metadata, name]))  # so that it is no channel
    data = read_inputs(args)
    found = [key for key in data.metadata if key.casefold() == name.casefold()]
    if not found:
        raise ValueError(
            f"--sample-weight takes a column's name, and none is called {quote(name)}; the "
            f"columns beside the data are {listing(list(data.metadata)) or 'none'}"
        )
    texts = data.metadata[name if name in found else found[0]]
    try:
        weights = label_values(texts)
    except ValueError as error:
        raise ValueError(f"--sample-weight {name}: {error}") from error
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sequence {quote(data.ids[bad.argmax()])} has the weight {quote(texts[bad.argmax()])}"
            ": each needs a number of at least 0"
        )
    return data, weights


def new_model(args: argparse.Namespace, targets: np.ndarray) -> Any:
    """A regressor for numbers, and otherwise a classifier."""
    from mask_torch import RNTKClassifier, RNTKRegressor

    weights = class_weight_of(args, targets)
    if targets.dtype.kind == "f":
        return RNTKRegressor(**method_settings(args))
    return RNTKClassifier(class_weight=weights, **method_settings(args))


def class_weight_of(args: argparse.Namespace, classes: np.ndarray) -> dict[str, float] | str | None:
    """--class-weight, checked against the labels. A class that it leaves out has weight 1."""
    from mask_torch.sequences.data import listing, quote

    if args.class_weight is not None and classes.dtype.kind == "f":
        raise ValueError("--class-weight needs classes, and the labels are taken as amounts")
    if not isinstance(args.class_weight, dict):
        return args.class_weight
    names = sorted(set(classes.tolist()))
    if unknown := [name for name in args.class_weight if name not in names]:
        raise ValueError(
            f"--class-weight names {quote(unknown[0])}, and the classes are {listing(names)}"
        )
    return dict.fromkeys(names, 1.0) | args.class_weight


def mention_rare_class(labels: np.ndarray) -> None:
    import numpy as np

    from mask_torch.sequences.data import quote

    names, sizes = np.unique(labels, return_counts=True)
    if sizes.min() <= _RARE * sizes.max():
        logger.info(
            "The class %s has only %d of %d sequences: --class-weight balanced favours it.",
            *(quote(names[sizes.argmin()]), sizes.min(), len(labels)),
        )


def targets_of(data: SequenceData, task: str | None) -> np.ndarray:
    """The labels as text to classify, or as numbers to regress."""
    import numpy as np
    import pandas as pd

    from mask_torch.sequences.data import quote

    if data.labels is None:
        raise ValueError("the input has no labels to learn from: name their column with --label")
    labels = data.labels.astype(str)
    if (empty := labels == "").any():
        name = quote(data.ids[empty.argmax()])
        raise ValueError(f"sequence {name} has no label ({empty.sum():,} in all): each needs one")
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


def _class_weight(text: str) -> dict[str, float] | str:
    if text == "balanced":
        return text
    try:
        pairs = (part.rsplit("=", 1) for part in text.split(","))
        weights = {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError("must be balanced, or as in fault=5,ok=1") from None
    if not all(0 < weight < math.inf for weight in weights.values()):
        raise argparse.ArgumentTypeError("each weight must be above 0")
    return weights
