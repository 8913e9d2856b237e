"""How `evaluate` splits the sequences, so that no fold is tested on what it was trained on."""

import warnings
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from mask_torch.sequences.data import SequenceData, count, listing, quote
from mask_torch.sequences.overlaps import count_overlaps, stretches

FOLDS = 5
_FEW_GROUPS = 9  # up to this many get a fold each, since five folds of them would be uneven


class Folds(NamedTuple):
    splits: list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and to test on
    method: str  # in words


def make_folds(
    data: SequenceData, targets: np.ndarray, asked: int | None, seed: int, hold_out: str | None
) -> Folds:
    """Whole groups are held out where there are any, or else stretches or single sequences."""
    classes = None if targets.dtype.kind == "f" else targets
    if classes is not None and len(set(classes)) < 2:
        raise ValueError(
            f"every sequence has the label {quote(classes[0])}: two classes are needed"
        )
    groups, spans = _groups(data), stretches(data)
    if hold_out == "stretches" and spans is None:
        raise ValueError("--hold-out stretches needs --cut")
    if hold_out == "groups" and groups is None:
        raise ValueError("--hold-out groups needs --group, --cut, or {group} in --name-pattern")
    if groups is not None and hold_out != "stretches" and (reason := _too_few(groups, classes)):
        if spans is None or hold_out:
            raise ValueError(f"cannot hold out whole groups: {reason}")
        warnings.warn(
            f"{reason}, so stretches are held out. The scores hold for more of the same "
            "recordings, and are optimistic for new ones",
            stacklevel=2,
        )
        hold_out = "stretches"

    if hold_out == "stretches":
        folds = _by_stretch(data, classes, asked)
    elif groups is not None:
        folds = _by_group(groups, classes, asked, seed)
    else:
        folds = _by_sequence(data, classes, asked, seed)
    _check(folds, classes)
    return folds


def _groups(data: SequenceData) -> np.ndarray | None:
    """A number for each sequence. One that has no group is a group of its own."""
    if data.groups is None:
        return None
    codes, alone = np.unique(data.groups, return_inverse=True)[1], data.groups == ""
    if alone.any():
        names = [name for name, lonely in zip(data.ids, alone, strict=True) if lonely]
        warnings.warn(f"in no group, so each is held out alone: {listing(names, 3)}", stacklevel=3)
        codes[alone] = len(codes) + np.arange(alone.sum())
    return codes


def _too_few(groups: np.ndarray, classes: np.ndarray | None) -> str | None:
    if len(set(groups)) < 2:
        return "there is only one group or recording"
    if classes is not None and len(set(zip(classes, groups, strict=True))) == len(set(classes)):
        return "each class is found in only one group or recording"
    return None


def _by_group(
    groups: np.ndarray, classes: np.ndarray | None, asked: int | None, seed: int
) -> Folds:
    size = len(set(groups))
    folds = _count(
        asked or (size if size <= _FEW_GROUPS else None), size, f"there are {size:,} groups"
    )
    # Renumbered at random, since the splitters break ties by number. Their own shuffle gives
    # folds of very unequal size.
    groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    stratify = classes is not None and folds < size and folds <= _largest(classes)
    splitter = StratifiedGroupKFold(folds) if stratify else GroupKFold(folds)
    splits = _split(splitter, np.arange(len(groups)), classes if stratify else None, groups)
    return Folds(splits, f"each of the {size:,} groups kept in one fold")


def _by_sequence(
    data: SequenceData, classes: np.ndarray | None, asked: int | None, seed: int
) -> Folds:
    # By content, so that the order of the input does not change the folds.
    order = np.argsort([joblib.hash(sequence) for sequence in data.sequences], kind="stable")
    if classes is not None and _largest(classes) < 2:
        raise ValueError("no label occurs twice; if they are amounts, use --task regress")
    folds = _count(asked, len(order), f"there is a total of {count(len(order), 'sequence')}")
    if classes is not None and (asked or 0) <= _largest(classes):
        splitter = StratifiedKFold(min(folds, _largest(classes)), shuffle=True, random_state=seed)
        return Folds(_split(splitter, order, classes), "drawn at random within each class")
    splitter = KFold(folds, shuffle=True, random_state=seed)
    return Folds(_split(splitter, order, None), "drawn at random")


def _by_stretch(data: SequenceData, classes: np.ndarray | None, asked: int | None) -> Folds:
    """Each recording's pieces of each class are dealt out in consecutive runs."""
    spans = stretches(data)
    assert spans is not None and data.places is not None
    codes = np.zeros(len(spans), np.int64) if classes is None else _codes(classes)
    strata = _codes(data.places[:, 0] * (codes.max() + 1) + codes)
    most = _largest(strata)
    folds = _count(asked, most, f"no recording has more than {count(most, 'piece')} of one class")
    splits = [
        (train[count_overlaps(spans[train], spans[test]) == 0], test)
        for train, test in _split(StratifiedKFold(folds), np.argsort(spans[:, 0]), strata)
    ]
    return Folds(splits, "consecutive stretches, never trained on a piece that overlaps them")


def _count(asked: int | None, most: int, limit: str) -> int:
    folds = asked or max(2, min(FOLDS, most))
    if folds > most:
        raise ValueError(f"cannot make {folds:,} folds: {limit}")
    return folds


def _split(
    splitter: Any, order: np.ndarray, strata: np.ndarray | None, groups: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `_check` names the class
        found = list(splitter.split(order, None if strata is None else strata[order], groups))
    return [(np.sort(order[train]), np.sort(order[test])) for train, test in found if len(test)]


def _check(folds: Folds, classes: np.ndarray | None) -> None:
    unseen: set[str] = set()
    for number, (train, test) in enumerate(folds.splits, start=1):
        if len(train) < 2 or (classes is not None and len(set(classes[train])) < 2):
            left = count(len(train), "sequence") + ("" if len(train) < 2 else " of one class")
            raise ValueError(
                f"fold {number} leaves only {left} to train on ({folds.method}): it needs more "
                "data, or more --folds"
            )
        if classes is not None:
            unseen |= set(np.setdiff1d(classes[test], classes[train]).tolist())
    if unseen:
        warnings.warn(
            f"some classes fall into a single fold, which therefore cannot learn them: "
            f"{listing(sorted(unseen), 5)}",
            stacklevel=3,
        )


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _largest(strata: np.ndarray) -> int:
    return int(np.bincount(_codes(strata)).max())
