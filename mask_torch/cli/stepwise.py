"""`fit`, `evaluate` and `apply` for models that answer at every step."""

import argparse
import logging
import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_kernel_options
from mask_torch.cli.scores import report
from mask_torch.cli.targets import class_weight_of
from mask_torch.estimators.stepwise.classifier import RNTKStepClassifier
from mask_torch.estimators.stepwise.regressor import RNTKStepRegressor
from mask_torch.estimators.stepwise.training import prints_of, step_grouping
from mask_torch.io.base.numbers import is_missing, is_number, to_numbers
from mask_torch.io.results import write_results
from mask_torch.resources import limit_threads
from mask_torch.runtime import Runtime
from mask_torch.sequences.convert import Names, with_gaps
from mask_torch.sequences.data import SequenceData, count, is_numeric, listing, quote
from mask_torch.sequences.facts import as_texts, on_one_clock
from mask_torch.sequences.groups import why_confined

_SHARED = ("step_landmarks", "wild", "jobs", "progress", "seed")  # of the kernel's options
_UNSHARED = ("classes", "resume", "sample_weight", "encoder", "text_model", "cut")
_FEW_CODES, _MANY_CODES = 10, 50  # whole numbers, up to which they are or may be classes
_FOLDS, _FEW_GROUPS = 5, 9

logger = logging.getLogger("mask_torch")


def fit(args: argparse.Namespace) -> None:
    model, data, targets = _prepared(args)
    with limit_threads(args.jobs):
        model.fit(data, _split(targets, data))
        kind, score = ("classifier", "accuracy") if is_classifier(model) else ("regressor", "R^2")
        text = "Fitted a %s%s of steps: held-out %s is %.3f"
        logger.info(text, "causal " * args.causal, kind, score, model.loo_score_)
        outputs.write_model(args.save, model)
        if args.output is not None:
            _write(args.output, data, _answers(model, data, uncertainty=False))


def evaluate(args: argparse.Namespace) -> None:
    model, data, targets = _prepared(args)
    labelled = ~pd.isna(targets)
    folds, method = _folds(args, data, targets, labelled)
    starts = np.cumsum([0, *map(len, data)])[:-1]
    predicted, sure = targets.copy(), np.full(len(targets), np.nan)
    bar = Runtime(progress=args.progress).bar("Folds", folds.max())
    with limit_threads(args.jobs), bar:
        for fold in range(1, folds.max() + 1):
            # A held-out stretch stays in its recording, as steps without labels.
            seen = np.where(folds == fold, np.nan, targets)
            train = np.logical_or.reduceat(labelled & (folds != fold), starts)
            test = np.logical_or.reduceat(folds == fold, starts)
            y = [own for own, used in zip(_split(seen, data), train, strict=True) if used]
            try:
                fitted = clone(model).fit(data.take(train), y)
            except ValueError as error:
                raise ValueError(f"in fold {fold} ({method}), {error}") from None
            wanted = (folds == fold)[test.repeat(list(map(len, data)))]
            columns = _answers(fitted, data.take(test), uncertainty=True)
            predicted[folds == fold], sure[folds == fold] = (c[wanted] for c in columns.values())
            bar.update()
    truth, own, margins = targets[labelled], predicted[labelled], None
    if is_classifier(model):
        truth, own = truth.astype(str), own.astype(str)
        if len(classes := np.unique(truth)) == 2:
            margins = np.where(own == classes[1], sure[labelled], 1 - sure[labelled])
    print(f"{labelled.sum():,} labelled steps in {folds.max():,} folds: {method}.\n")
    print(*report(truth, own, margins, folds[labelled]), sep="\n", flush=True)
    if args.output is not None:
        values = predicted, sure, folds
        held_out = dict(zip([*columns, "fold"], values, strict=True))
        blank = np.array(None)
        _write(args.output, data, {k: np.where(labelled, v, blank) for k, v in held_out.items()})


def apply(args: argparse.Namespace, model: Any) -> None:
    if args.cut is not None:
        raise ValueError(f"{args.model} answers at every step: leave out --cut")
    if args.plot is not None and Path(args.plot).suffix.lower() == ".html":
        raise ValueError("a recording is drawn as .png, .svg or .pdf")
    adopt(model, args)
    args.label = args.label or ""  # a label that changes from step to step would be refused
    args.layout = args.layout or "long"
    data = _with_channels(_read(args), model.model_.channel_names)
    with limit_threads(args.jobs):
        columns = _answers(model, data, args.uncertainty)
    _write(args.output, data, columns)
    if args.plot is not None:
        from mask_torch.plots.recordings import save_recordings

        predicted, std = columns["prediction"], columns.get("std")
        truth = data.step_labels
        if truth and not is_classifier(model):
            truth = _split(_targets(data, "regress"), data)
        save_recordings(
            args.plot,
            data,
            predicted=_split(predicted.astype(str) if is_classifier(model) else predicted, data),
            truth=truth,
            deviations=None if std is None else _split(std, data),
        )
        logger.info("Drew the recordings in %s", args.plot)


def adopt(model: Any, args: argparse.Namespace) -> None:
    """Read the input as the saved model's was read, unless the options say otherwise."""
    if args.device != "cpu" or args.scheduler:
        raise ValueError("a model of steps runs on this CPU: leave out --device and --scheduler")
    args.missing = args.missing or model.missing
    model.set_params(missing=args.missing, time="ignore" if args.ignore_time else model.time)
    encoder = model.model_.head.kernel.facts
    facts = () if encoder is None else encoder.names
    if args.facts is not None and set(args.facts) != set(facts):
        raise ValueError("a model keeps the facts that it was fitted with: leave out --facts")
    args.facts = facts


def _prepared(args: argparse.Namespace) -> tuple[Any, SequenceData, np.ndarray]:
    """The new model, the input, and all its steps' targets."""
    parser = argparse.ArgumentParser()
    add_kernel_options(parser)
    defaults = vars(parser.parse_args([])) | {"landmarks": "auto"}
    for name, default in (defaults | dict.fromkeys(_UNSHARED) | {"partial": False}).items():
        if name not in _SHARED and getattr(args, name, default) != default:
            raise ValueError(f"a model of steps does not take --{name.replace('_', '-')}")
    outputs.check_outputs(args)
    args.missing, args.label = args.missing or "error", args.label or ""
    data = _read(args)
    if data.step_labels is None:
        raise ValueError(
            "--causal needs a label for each step: name their column with --step-labels"
        )
    targets = _targets(data, args.task)
    settings = {"causal": args.causal, "step_landmarks": args.step_landmarks}
    settings |= {"missing": args.missing, "wild": args.wild or "clip", "facts": args.facts or ()}
    settings |= {"time": "ignore" if args.ignore_time else "auto"}
    weights = class_weight_of(args, pd.unique(targets[~pd.isna(targets)]))
    if targets.dtype.kind == "f":
        return RNTKStepRegressor(**settings), data, targets
    return RNTKStepClassifier(class_weight=weights, **settings), data, targets


def _read(args: argparse.Namespace) -> SequenceData:
    data = read_inputs(args)
    if not all(map(is_numeric, data.sequences)):
        raise ValueError(
            "a model of steps needs channels of numbers: choose them with --channels, and name a "
            "column of labels with --step-labels"
        )
    return data


def _with_channels(data: SequenceData, names: list[str] | None) -> SequenceData:
    """Without the columns that the model does not read, such as that of the labels."""
    if not (names and data.named_channels and set(names) < set(data.channels)):
        return data
    logger.info("Leaving out %s", listing([own for own in data.channels if own not in names]))
    order = [data.channels.index(name) for name in names]
    return replace(data, sequences=[own[:, order] for own in data], channels=names)


def _targets(data: SequenceData, task: str | None) -> np.ndarray:
    """(S,): floats to regress or objects to classify, with NaN at the unlabelled steps."""
    assert data.step_labels is not None
    codes, texts = pd.factorize(np.concatenate(data.step_labels))
    known = np.array([not is_missing(text) for text in texts])
    if task == "classify" or (task is None and np.mean([*map(is_number, texts[known])] or 0) < 0.9):
        return np.where(texts != "", texts.astype(object), np.nan)[codes]
    starts = np.cumsum([0, *map(len, data)])

    def where(text: int) -> str:
        row = int(np.argmax(codes == text))
        owner = starts.searchsorted(row, "right") - 1
        return f"the label of sequence {quote(data.ids[owner])} at step {row - starts[owner]:,}"

    numbers = to_numbers(pd.Series(texts, dtype=object), None, where)
    if task is None:
        # A class lasts for many steps, and an amount changes at most of them.
        kinds, changes = int(known.sum()), np.mean(np.diff(codes[known[codes]], prepend=-1) != 0)
        many = kinds > _MANY_CODES or (kinds > _FEW_CODES and changes > 0.1)
        amounts = many or (kinds > 2 and (numbers[known] % 1 != 0).any())
        taken, other = ("amounts", "classify") if amounts else ("classes", "regress")
        logger.info("Taking the %d distinct labels as %s; or use --task %s", kinds, taken, other)
        if not amounts:
            return np.where(known, texts.astype(object), np.nan)[codes]
    return numbers[codes]


def _folds(
    args: argparse.Namespace, data: SequenceData, targets: np.ndarray, labelled: np.ndarray
) -> tuple[np.ndarray, str]:
    """Each step's fold from 1, or 0 if it has no label; and how they were made, in words."""
    x, steps = with_gaps(data, None, False, Names.of(data)), np.flatnonzero(labelled)
    if not len(steps):
        raise ValueError("no step has a label")
    classes = None if targets.dtype.kind == "f" else targets[steps].astype(str)
    grouping = step_grouping(x, prints_of(x), data.groups, steps, classes, args.folds or _FOLDS)
    confined, folds = grouping.confined(classes), np.zeros(len(targets), np.int64)
    if args.hold_out == "groups" and confined.all():
        raise ValueError(f"cannot hold out whole groups: {why_confined(grouping, classes)}")
    if args.hold_out == "stretches" or (args.hold_out is None and confined.mean() > 0.5):
        if args.hold_out is None:
            warnings.warn(
                f"{why_confined(grouping, classes)}, so stretches are held out. The scores hold "
                "for more of the same, and are optimistic for a new recording",
                stacklevel=2,
            )
        folds[steps] = 1 + np.unique(grouping.parts, return_inverse=True)[1]
        return folds, "consecutive stretches" + " of each class" * (classes is not None)
    if confined.any():
        warnings.warn(
            f"{why_confined(grouping, classes)}, whose fold cannot learn it", stacklevel=2
        )
    size, noun = int(grouping.groups.max()) + 1, "recording" if data.groups is None else "group"
    if (wanted := args.folds or (size if size <= _FEW_GROUPS else _FOLDS)) > size:
        raise ValueError(f"cannot make {wanted:,} folds from {count(size, noun)}")
    folds[steps] = 1 + np.random.default_rng(args.seed).permutation(size)[grouping.groups] % wanted
    return folds, f"each of the {count(size, noun)} kept in one fold"


def _answers(model: Any, data: SequenceData, uncertainty: bool) -> dict[str, np.ndarray]:
    """The columns for all steps."""
    if is_classifier(model):
        probabilities = np.concatenate(model.predict_proba(data))
        columns = {"prediction": model.classes_[probabilities.argmax(axis=1)]}
        return columns | ({"probability": probabilities.max(axis=1)} if uncertainty else {})
    answers = model.predict(data, return_std=True) if uncertainty else [model.predict(data)]
    return dict(zip(("prediction", "std"), map(np.concatenate, answers), strict=False))


def _split(values: np.ndarray, data: SequenceData) -> list[np.ndarray]:
    return np.split(values, np.cumsum(list(map(len, data)))[:-1])


def _write(path: str | None, data: SequenceData, columns: dict[str, np.ndarray]) -> None:
    """A row for each step. Input without times has its positions for times."""
    lengths = list(map(len, data))
    steps = times = np.concatenate([np.arange(length) for length in lengths])
    if data.times and on_one_clock(data.times):
        times = np.concatenate(data.times)
        times = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times
    ids = np.repeat(np.array(data.ids, dtype=object), lengths)
    table: dict[str, Collection[Any]] = {"id": ids, "step": steps, "time": as_texts(times)}
    table |= columns
    if data.step_labels is not None:
        table["label"] = np.concatenate(data.step_labels)
    write_results(path, table)
