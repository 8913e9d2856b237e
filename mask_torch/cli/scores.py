"""The report of `evaluate`: scores of the held-out predictions, beside those of a constant."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import metrics

from mask_torch.sequences.data import natural, quote

_MOST_CLASSES = 26  # in a confusion matrix
_MISTAKES = 20


def report(
    truth: np.ndarray, predicted: np.ndarray, margins: np.ndarray | None, folds: np.ndarray
) -> Iterator[str]:
    """Each array is (N,). `margins` is the probability of the second of two classes."""
    if amounts := truth.dtype.kind == "f":
        constant = truth.mean()
        trivial = f"the mean, {constant:.4g}"
    else:
        names, sizes = np.unique(truth, return_counts=True)
        constant = names[sizes.argmax()]
        trivial = f"the commonest class, {quote(constant)}"
    own = _scores(truth, predicted, margins)
    baseline = _scores(truth, np.full(len(truth), constant), np.zeros(len(truth)))
    each = [
        _scores(truth[rows], predicted[rows], None if margins is None else margins[rows])
        for rows in (folds == fold for fold in np.unique(folds))
    ]
    rows = [["score", "model", "baseline", "lowest fold", "highest fold"]]
    for name, value in own.items():
        values = [scores[name] for scores in each if name in scores]
        extremes = [min(values), max(values)] if values else []
        form = "{:.4g}" if name in ("RMSE", "MAE") else "{:z.3f}"
        cells = [form.format(number) for number in (value, baseline[name], *extremes)]
        rows.append([name, *cells, "-", "-"][:5])
    yield from _table(rows)
    yield f"The baseline always predicts {trivial}."
    if not amounts:
        yield from _confusion(truth, predicted)


def _scores(
    truth: np.ndarray, predicted: np.ndarray, margins: np.ndarray | None
) -> dict[str, float]:
    """Those that are defined on these sequences."""
    distinct = np.unique(truth)
    if truth.dtype.kind == "f":
        scores = {
            "RMSE": metrics.root_mean_squared_error(truth, predicted),
            "MAE": metrics.mean_absolute_error(truth, predicted),
        }
        return scores | ({"R^2": metrics.r2_score(truth, predicted)} if len(distinct) > 1 else {})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a fold lacks a class
        scores = {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced accuracy": metrics.balanced_accuracy_score(truth, predicted),
        }
    if margins is not None and len(distinct) == 2:
        scores["AUC"] = metrics.roc_auc_score(truth == distinct[1], margins)
    return scores


def _confusion(truth: np.ndarray, predicted: np.ndarray) -> Iterator[str]:
    names = sorted(set(truth.tolist()), key=natural)
    yield ""
    if len(names) > _MOST_CLASSES:
        wrong = truth != predicted
        mistakes = Counter(zip(truth[wrong], predicted[wrong], strict=True)).most_common(_MISTAKES)
        yield f"The largest mistakes in the confusion matrix of {len(names):,} classes:"
        rows = [[_shown(label), _shown(other), str(size)] for (label, other), size in mistakes]
        yield from _table([["label", "prediction", "sequences"], *rows])
        return
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many small classes
        matrix = metrics.confusion_matrix(truth, predicted, labels=names)
    recalls = matrix.diagonal() / matrix.sum(axis=1)
    titles = list(map(_shown, names))
    heads = titles
    if sum(len(title) + 2 for title in titles) > 72:  # too wide for a terminal
        heads = [f"({number})" for number in range(1, len(names) + 1)]
        titles = [f"{head} {title}" for head, title in zip(heads, titles, strict=True)]
    yield "Confusion matrix, with a row for each label and a column for each prediction:"
    rows = [
        [title, *map(str, counts), f"{recall:.3f}"]
        for title, counts, recall in zip(titles, matrix, recalls, strict=True)
    ]
    yield from _table([["", *heads, "recall"], *rows])


def _shown(label: str) -> str:
    return str(label) if label.isprintable() and len(label) <= 60 else quote(label)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
