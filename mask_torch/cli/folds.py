"""How `evaluate` splits the sequences, so that no fold is tested on what it was trained on."""

import warnings
from typing import Any, NamedTuple

import joblib
import numpy as np
import torch
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from mask_torch.encoders.choice import input_kind
from mask_torch.sequences.data import SequenceData, count, is_numeric, listing, quote
from mask_torch.sequences.fingerprints import fingerprints
from mask_torch.sequences.groups import ALONE, Grouping, grouping_of, why_confined, why_split
from mask_torch.sequences.overlaps import count_overlaps, places_of, spans_of
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.shared_steps import find_places
from mask_torch.views.extras import fit_extras

FOLDS = 5
_FEW_GROUPS = 9  # up to this many get a fold each, since five folds of them would be uneven


class Folds(NamedTuple):
    splits: list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and to test on
    method: str  # in words


def make_folds(
    data: SequenceData,
    targets: np.ndarray,
    asked: int | None,
    seed: int,
    hold_out: str | None,
    timed: bool = True,
    facts: tuple[str, ...] = (),
) -> Folds:
    """Sequences that belong together share a fold, unless that would hold out a whole class.

    Copies agree in all that the model sees: their gaps too if it is `timed`, and its `facts`.
    """
    classes = None if targets.dtype.kind == "f" else targets
    if classes is not None and len(set(classes)) < 2:
        raise ValueError(
            f"every sequence has the label {quote(classes[0])}: two classes are needed"
        )
    prints, places = _contents(data, _of_extras(data, timed, facts))
    grouping = grouping_of(prints, data.groups, places, classes)
    spans = None if places is None else spans_of(places)
    if hold_out == "stretches" and places is None:
        raise ValueError("--hold-out stretches needs --cut")
    if hold_out == "groups" and (grouping.groups == ALONE).all():
        raise ValueError("--hold-out groups needs --group, --cut, or {group} in --name-pattern")
    split = grouping.confined(classes)
    if hold_out == "groups" and split.all():
        raise ValueError(f"cannot hold out whole groups: {why_confined(grouping, classes)}")
    if hold_out is None and split.any():
        warnings.warn(why_split(grouping, classes), stacklevel=2)
        grouping = grouping.resolved(classes)

    has_stretches = split.all() and (data.places is not None or (grouping.groups != ALONE).any())
    if places is not None and (hold_out == "stretches" or has_stretches):
        folds = _by_stretch(places, classes, asked)
    elif (grouping.groups != ALONE).any() or len(np.unique(grouping.parts)) < len(prints):
        folds = _by_group(grouping, classes, asked, seed)
    else:
        folds = _by_sequence(prints, classes, asked, seed)
    if spans is not None and (
        hold_out == "stretches" or (split & (grouping.groups != ALONE)).any()
    ):
        apart = [
            (train[count_overlaps(spans[train], spans[test]) == 0], test)
            for train, test in folds.splits
        ]
        folds = folds._replace(splits=apart)
    _check(folds, classes)
    return folds


def _of_extras(data: SequenceData, timed: bool, facts: tuple[str, ...]) -> np.ndarray:
    """A hash (N,) of each sequence's gaps and facts, which is 0 for even steps without facts."""
    lengths = np.array([len(sequence) for sequence in data.sequences])
    timed = timed and data.times is not None and input_kind(data) in (None, "tokens")
    lengths = lengths if timed else np.ones_like(lengths)
    blank = Ragged(torch.zeros(lengths.sum(), 1), lengths)
    with warnings.catch_warnings(action="ignore"):  # fitting gives the notes on times
        return fingerprints(fit_extras(blank, data, timed, facts)[1]) - fingerprints(blank)


def _contents(data: SequenceData, extras: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """A hash of each sequence, equal for copies; and the places of those that are pieces."""
    if not all(map(is_numeric, data.sequences)) or len({s.shape[1:] for s in data.sequences}) > 1:
        # The encoders of letters and text mostly ignore case.
        items = (item.casefold() if isinstance(item, str) else item for item in data.sequences)
        prints = np.array([int(joblib.hash(item)[:16], 16) for item in items], np.uint64)
        return prints + extras, places_of(data)
    lengths = np.array([len(sequence) for sequence in data.sequences])
    x = Ragged(torch.from_numpy(np.concatenate(data.sequences)), lengths)
    return (prints := fingerprints(x) + extras), find_places(x, prints, places_of(data))


def _by_group(
    grouping: Grouping, classes: np.ndarray | None, asked: int | None, seed: int
) -> Folds:
    groups = _codes(grouping.units())
    size = int(groups.max()) + 1
    folds = _count(
        asked or (size if size <= _FEW_GROUPS else None), size, f"there are {size:,} groups"
    )
    # Renumbered at random, since the splitters break ties by number. Their own shuffle gives
    # folds of very unequal size.
    groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    stratify = classes is not None and folds < size and folds <= _largest(classes)
    splitter = StratifiedGroupKFold(folds) if stratify else GroupKFold(folds)
    splits = _split(splitter, np.arange(len(groups)), classes if stratify else None, groups)
    if (grouping.groups == ALONE).all():
        return Folds(splits, f"each of the {size:,} distinct ones kept in one fold with its copies")
    return Folds(splits, f"each of the {size:,} groups kept in one fold")


def _by_sequence(
    prints: np.ndarray, classes: np.ndarray | None, asked: int | None, seed: int
) -> Folds:
    # By content, so that the order of the input does not change the folds.
    order = np.argsort(prints, kind="stable")
    if classes is not None and _largest(classes) < 2:
        raise ValueError("no label occurs twice; if they are amounts, use --task regress")
    folds = _count(asked, len(order), f"there is a total of {count(len(order), 'sequence')}")
    if classes is not None and (asked or 0) <= _largest(classes):
        splitter = StratifiedKFold(min(folds, _largest(classes)), shuffle=True, random_state=seed)
        return Folds(_split(splitter, order, classes), "drawn at random within each class")
    splitter = KFold(folds, shuffle=True, random_state=seed)
    return Folds(_split(splitter, order, None), "drawn at random")


def _by_stretch(places: np.ndarray, classes: np.ndarray | None, asked: int | None) -> Folds:
    """Each recording's pieces of each class are dealt out in consecutive runs."""
    spans = spans_of(places)
    codes = np.zeros(len(spans), np.int64) if classes is None else _codes(classes)
    strata = _codes(places[:, 0] * (codes.max() + 1) + codes)
    most = _largest(strata)
    folds = _count(asked, most, f"no recording has more than {count(most, 'piece')} of one class")
    splits = _split(StratifiedKFold(folds), np.argsort(spans[:, 0]), strata)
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
