"""`mask-torch evaluate`: how well the labels of unseen sequences are predicted."""

from __future__ import annotations

import argparse
import io
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.options import add_method_options
from mask_torch.cli.targets import (
    add_target_options,
    is_stepwise,
    mention_rare_class,
    new_model,
    read_weighted,
    targets_of,
)

if TYPE_CHECKING:
    import numpy as np
    from tqdm import tqdm

    from mask_torch.cli.folds import Folds
    from mask_torch.sequences.data import SequenceData

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "cross-validate the prediction of the labels"
    parser = commands.add_parser("evaluate", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("--folds", type=_folds, metavar="K", help="(default: 5, or one a group, of up to 9 groups)")
    add(
        "--hold-out",
        choices=("groups", "stretches"),
        help="with --cut: test on whole recordings or groups (default, where there are enough), "
        "or on stretches of each recording",
    )
    add_target_options(parser)
    add_method_options(parser, output="a CSV of each sequence's held-out prediction and fold")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if is_stepwise(args):
        from mask_torch.cli import stepwise

        stepwise.evaluate(args)
        return
    outputs.check_outputs(args)
    data, weights = read_weighted(args)
    from mask_torch.cli.folds import make_folds
    from mask_torch.cli.scores import report
    from mask_torch.runtime import Runtime

    targets = targets_of(data, args.task)
    model = new_model(args, targets)
    seen = model.kernel.time == "auto", args.facts or ()
    folds = make_folds(data, targets, args.folds, args.seed, args.hold_out, *seen)
    model.set_params(kernel__progress=False)
    with _each_note_once(), Runtime(progress=args.progress).bar("Folds", len(folds.splits)) as bar:
        columns, margins = _held_out(model, data, targets, weights, folds, bar)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(f"{len(targets):,} sequences in {len(folds.splits):,} folds: {folds.method}.\n")
    print(*report(targets, columns["prediction"], margins, columns["fold"]), sep="\n", flush=True)
    if targets.dtype.kind != "f" and args.class_weight is None:
        mention_rare_class(targets)
    if args.output is not None:
        outputs.write_table(args.output, data, dict(columns), all_facts=True)


def _held_out(
    model: Any,
    data: SequenceData,
    targets: np.ndarray,
    weights: np.ndarray | None,
    folds: Folds,
    bar: tqdm,
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """The output's columns and, of two classes, the second's probability.

    All that is learned, the encoder and the kernel too, is learned again in each fold.
    """
    import numpy as np
    from sklearn.base import clone, is_classifier

    predicted, numbers = np.empty_like(targets), np.zeros(len(targets), np.int64)
    surest, last = np.zeros((2, len(targets)))
    for number, (train, test) in enumerate(folds.splits, start=1):
        own = None if weights is None else weights[train]
        fitted = clone(model).fit(data.take(train), targets[train], sample_weight=own)
        numbers[test] = number
        if is_classifier(model):
            probabilities = fitted.predict_proba(data.take(test))
            predicted[test] = fitted.classes_[probabilities.argmax(axis=1)]
            surest[test], last[test] = probabilities.max(axis=1), probabilities[:, -1]
        else:
            predicted[test] = fitted.predict(data.take(test))
        bar.update()
    if not is_classifier(model):
        return {"prediction": predicted, "fold": numbers}, None
    columns = {"prediction": predicted, "probability": surest, "fold": numbers}
    return columns, last if len(set(targets)) == 2 else None


@contextmanager
def _each_note_once() -> Iterator[None]:
    """The folds share most of their data, and would repeat what there is to say about it."""
    from tqdm import tqdm

    said: set[str] = set()

    def say(text: str, key: str) -> None:
        if key not in said:
            said.add(key)
            tqdm.write(text, sys.stderr)  # above the bar

    def note(record: logging.LogRecord) -> bool:
        say(record.getMessage(), re.sub(r"[\d,.]+", "", record.getMessage()))
        return False

    def warn(message: Warning | str, *_: Any, **__: Any) -> None:
        say(f"warning: {message}", str(message))

    logger.addFilter(note)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn
            yield
    finally:
        logger.removeFilter(note)


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError("must be a whole number of 2 or more")
    return int(text)
