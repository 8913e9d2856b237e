"""`mask-torch fit`: a classifier or regressor from the labels."""

from __future__ import annotations

import argparse
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.apply import adopt
from mask_torch.cli.options import add_kernel_options, add_method_options
from mask_torch.cli.targets import (
    add_target_options,
    class_weight_of,
    is_stepwise,
    mention_rare_class,
    new_model,
    read_weighted,
    targets_of,
)

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

_RUNNING = ("device", "jobs", "progress", "scheduler")

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "learn to predict the labels"
    parser = commands.add_parser("fit", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("--save", metavar="MODEL", required=True, help="the model, for `apply`")
    add_target_options(parser)
    add = parser.add_argument_group("data that keeps coming").add_argument
    add("--partial", action="store_true", help="save a model that --resume can go on training")
    add("--classes", metavar="LABELS", help="with --partial: classes that are yet to come")
    add("--resume", metavar="MODEL", help="go on training this model; --save may name it too")
    add_method_options(parser, output="a CSV of the model's predictions for these sequences")
    parser.set_defaults(run=run, missing=None)


def run(args: argparse.Namespace) -> None:
    if is_stepwise(args):
        from mask_torch.cli import stepwise

        stepwise.fit(args)
        return
    outputs.check_outputs(args)
    outputs.check_outputs(argparse.Namespace(model=args.resume, output=args.output))
    if args.classes is not None and (args.resume or not args.partial):
        raise ValueError("--classes goes with --partial, when a model is first trained")
    if (args.partial or args.resume) and args.class_weight == "balanced":
        raise ValueError(
            "--class-weight balanced needs all the labels at once: with --partial or --resume, "
            "give numbers, as in fault=5,ok=1"
        )
    with _one_at_a_time(args):
        model, data, targets = _fit(args) if args.resume is None else _resume(args)
        weighted = bool(args.sample_weight or getattr(model, "class_weight", None))
        _describe(model, data, targets, weighted)
        outputs.write_model(args.save, model)
    if args.output is not None:
        outputs.write_table(
            args.output, data, {"prediction": model.predict(data)}, outputs.asks_for_facts(args)
        )


@contextmanager
def _one_at_a_time(args: argparse.Namespace) -> Iterator[None]:
    """Two commands that went on from one model in place would each save it without the other's."""
    from filelock import FileLock, Timeout

    model = Path(os.path.realpath(args.save))
    if args.resume is None or Path(os.path.realpath(args.resume)) != model:
        yield
        return
    lock = FileLock(model.with_name(f".{model.name}.lock"))
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        logger.info("Waiting for another command that is training %s", args.save)
        held = lock.acquire()
    with held:
        yield


def _fit(args: argparse.Namespace) -> tuple[Any, SequenceData, np.ndarray]:
    import numpy as np

    args.missing = args.missing or "error"
    data, weights = read_weighted(args)
    targets = targets_of(data, args.task or (args.classes and "classify"))
    if not args.partial:
        return new_model(args, targets).fit(data, targets, weights), data, targets
    if targets.dtype.kind == "f":
        if args.classes:
            raise ValueError("--classes does not go with --task regress")
        return new_model(args, targets).partial_fit(data, targets, weights), data, targets
    later = [name.strip() for name in (args.classes or "").split(",") if name.strip()]
    classes = np.unique([*targets, *later])
    return new_model(args, classes).partial_fit(data, targets, classes, weights), data, targets


def _resume(args: argparse.Namespace) -> tuple[Any, SequenceData, np.ndarray]:
    import numpy as np
    from sklearn.base import is_classifier

    from mask_torch.sequences.data import listing, quote
    from mask_torch.storage.models import load

    _refuse_new_settings(args)
    model = load(args.resume)
    if not hasattr(model, "partial_fit"):
        kind = type(model).__name__
        raise ValueError(f"--resume needs a model from `fit`; {args.resume} holds a {kind}")
    if model.solution_.memory.history is None:
        raise ValueError(
            f"{args.resume} does not hold what is needed to go on training: train the first "
            "model with --partial"
        )
    task = "classify" if is_classifier(model) else "regress"
    if args.task not in (None, task):
        raise ValueError(f"{args.resume} was trained with --task {task}")
    adopt(model, args)
    data, weights = read_weighted(args)
    targets = targets_of(data, task)
    if task == "regress":
        class_weight_of(args, targets)
        return model.partial_fit(data, targets, weights), data, targets

    classes = dict(zip(model.classes_.astype(str).tolist(), model.classes_.tolist(), strict=True))
    if (new := ~np.isin(targets, list(classes))).any():
        raise ValueError(
            f"sequence {quote(data.ids[new.argmax()])} has the label "
            f"{quote(targets[new.argmax()])}, and the model knows only {listing(list(classes))}: "
            "name every class with --classes when it is first trained"
        )
    if isinstance(factors := class_weight_of(args, np.array(list(classes))), dict):
        model.set_params(class_weight={classes[name]: factors[name] for name in classes})
    labels = np.array([classes[name] for name in targets])
    return model.partial_fit(data, labels, sample_weight=weights), data, targets


def _refuse_new_settings(args: argparse.Namespace) -> None:
    parser = argparse.ArgumentParser()
    add_kernel_options(parser)
    defaults = vars(parser.parse_args([])) | {"landmarks": "auto"}
    for name, default in defaults.items():
        if name not in _RUNNING and getattr(args, name) != default:
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"--resume keeps the model's kernel: leave out {flag}")


def _describe(model: Any, data: SequenceData, targets: np.ndarray, weighted: bool) -> None:
    unit = "one" if data.groups is None else "group"
    if targets.dtype.kind == "f":
        logger.info("Fitted a regressor: leave-%s-out R^2 is %.3f", unit, model.loo_score_)
    else:
        text = "Fitted a classifier of %d classes: leave-%s-out %saccuracy is %.3f"
        logger.info(text, len(model.classes_), unit, "weighted " * weighted, model.loo_score_)
        logger.info("  balanced accuracy, the mean recall, is %.3f", model.loo_balanced_score_)
        if model.class_weight is None:
            mention_rare_class(targets)
