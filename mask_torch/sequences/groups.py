"""Which sequences belong together, so that none is judged by a model that has seen the others.

Sequences belong together if they have one declared group, are copies, or share steps. Folds, the
penalty, probabilities, deviations and leave-one-out scores all hold out the same units.
"""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mask_torch.sequences.data import listing
from mask_torch.sequences.fingerprints import ranks_among_equals, scrambled
from mask_torch.sequences.overlaps import count_overlaps, spans_of

ALONE = -1
FEW_COPIES = 16  # more copies of one sequence are a group
_SMALL_CLASS = 20  # members
_CLASSES_A_MEMBER = 5  # classes are many if they are this many times as many as their members
_STRETCHES = 10  # of a recording, at most
_STRETCH_LENGTH = 4  # in lengths of a piece, at least, since the pieces at its ends are not scored


class Grouping(NamedTuple):
    """Each array is (N,). Groups and parts are whole numbers from 0, which follow from the content.

    Attributes:
        groups: what is held out whole. It is ALONE where the part is all that belongs together.
        parts: what is held out where a group cannot be: a stretch of a recording, or copies.
        scored: false for a piece that overlaps a piece of another part.
    """

    groups: np.ndarray
    parts: np.ndarray
    scored: np.ndarray

    def take(self, rows: np.ndarray) -> "Grouping":
        return Grouping(*(column[rows] for column in self))

    def units(self) -> np.ndarray:
        """A number for each sequence, equal for those that are held out together."""
        return np.where(self.groups == ALONE, ~self.parts, self.groups)

    def confined(self, classes: np.ndarray | None) -> np.ndarray:
        """Which sequences have a class that lies in one unit. Without classes all have the same."""
        codes = np.zeros(len(self.groups), np.int64) if classes is None else _codes(classes)
        elsewhere = np.bincount(codes, self.units() != _least(codes, self.units()))
        return ((elsewhere == 0) & (np.bincount(codes) > 1))[codes]

    def resolved(self, classes: np.ndarray | None) -> "Grouping":
        """With the `confined` sequences held out by parts, or singly if they are still confined."""
        split = self.confined(classes)
        groups = np.where(split, np.where(_sizes(self.parts) > 1, self.parts, ALONE), self.groups)
        single = self._replace(groups=groups).confined(classes)
        scored = self.scored | ~split | single
        if (scored & split).sum() < min(split.sum(), 2):
            scored |= split
        own = _number(
            self.parts.astype(np.uint64) + 1 + ranks_among_equals(self.parts).astype(np.uint64)
        )
        return Grouping(np.where(single, ALONE, groups), np.where(single, own, self.parts), scored)

    def balanced(self, classes: np.ndarray) -> "Grouping":
        """With many small classes, hold out one unit of every class together.

        A class that alone has lost one of its few members would lose to the many that have not.
        """
        units, codes = _codes(self.units()), _codes(classes)
        first = np.unique(units, return_index=True)[1]  # these stand for their units
        sizes = np.bincount(codes[first])
        folds, pure = int(np.median(sizes)), np.mean(codes == codes[first][units]) > 0.9
        if not (pure and 2 <= folds <= min(len(sizes) / _CLASSES_A_MEMBER, _SMALL_CLASS)):
            return self
        turns = (ranks_among_equals(codes[first]) + codes[first]) % folds
        return self._replace(groups=turns[units])


def grouping_of(
    prints: np.ndarray,
    declared: np.ndarray | None,
    places: np.ndarray | None,
    classes: np.ndarray | None,
) -> Grouping:
    """Join all that is known of which sequences belong together.

    Args:
        prints: (N,) uint64, equal for copies.
        declared: (N,) strings, with "" for no group; or None.
        places: (N, 3), each sequence's recording, its first step there and its length; or None.
        classes: (N,), or None. Each stretch gets a part of each class.
    """
    copies = _number(prints)
    groups, parts, scored = copies, copies, np.ones(len(prints), bool)
    grouped = _sizes(copies) > FEW_COPIES
    if places is not None:
        pieces = _sizes(places[:, 0]) > 1
        groups = _digest(places[:, 0], copies)
        parts, scored = _stretches(places, classes)
        parts = np.where(pieces, _digest(parts, copies), copies)
        parts, grouped = _merged(parts, copies), grouped | pieces
    if declared is not None:
        names, codes = np.unique(declared, return_inverse=True)
        digests = [
            blake2b(name.encode(errors="replace"), digest_size=7).hexdigest() for name in names
        ]
        numbers = np.array([int(digest, 16) for digest in digests], np.int64)
        named = np.where(declared == "", groups, numbers[codes])
        groups, grouped = _merged(named, groups), grouped | (declared != "")
    groups = _merged(groups, copies)
    return Grouping(np.where(np.isin(groups, groups[grouped]), groups, ALONE), parts, scored)


def why_confined(grouping: Grouping, classes: np.ndarray | None) -> str:
    """Why some sequences are `confined`, as a clause."""
    if classes is None or len(np.unique(grouping.units())) == 1:
        return "there is only one group or recording"
    names = [str(name) for name in np.unique(classes[grouping.confined(classes)])]
    if len(names) == len(np.unique(classes)):
        return "each class is found in only one group or recording"
    subject = "the class {} is" if len(names) == 1 else "each of the classes {} is"
    return subject.format(listing(names, 3)) + " found in only one group or recording"


def why_split(grouping: Grouping, classes: np.ndarray | None) -> str:
    """The same with what `resolved` does about it, for a warning."""
    groups = grouping.resolved(classes).groups[grouping.confined(classes)]
    units = "stretches" if np.mean(groups != ALONE) > 0.5 else "single sequences"
    return (
        f"{why_confined(grouping, classes)}, so {units} are held out there. The scores hold for "
        "more of the same, and are optimistic for a new group"
    )


def _stretches(places: np.ndarray, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's stretch, and whether all the pieces that it overlaps lie in that stretch too."""
    recordings, firsts, lengths = _codes(places[:, 0]), places[:, 1], places[:, 2]
    codes = np.zeros(len(places), np.int64) if classes is None else _codes(classes)
    strata = recordings * (codes.max() + 1) + codes
    order, ranks = np.argsort(firsts, kind="stable"), np.empty(len(places), np.int64)
    ranks[order] = ranks_among_equals(strata[order])

    def overlaps_within(owners: np.ndarray) -> np.ndarray:
        spans = spans_of(np.column_stack([owners, firsts, lengths]))
        return count_overlaps(spans, spans)

    # A piece overlaps as many pieces of its class as begin within twice its length.
    room = _sizes(strata) / np.maximum(
        _STRETCH_LENGTH * (overlaps_within(_codes(strata)) - 1) / 2, 1
    )
    counts = (np.bincount(recordings, room) / np.bincount(recordings)).clip(2, _STRETCHES)
    parts = recordings * _STRETCHES + ranks * counts.astype(np.int64)[recordings] // _sizes(strata)
    return parts, overlaps_within(_codes(parts)) == overlaps_within(recordings)


def _merged(groups: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Join the groups that have a link in common.

    Something that occurs everywhere, such as a piece at rest, would join all groups into one that
    cannot be held out. So nothing is joined where that would make a group of most sequences.
    """
    own, theirs = _codes(groups), _codes(links) + len(groups)
    graph = coo_array((np.ones(len(own), bool), (own, theirs)), shape=(2 * len(own),) * 2)
    merged = _least(connected_components(graph, directed=False)[1][own], groups)
    return np.where(_sizes(merged) > max(len(own) / 2, _sizes(links).max()), groups, merged)


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def _sizes(values: np.ndarray) -> np.ndarray:
    """How often each value occurs, (N,)."""
    return np.bincount(codes := _codes(values))[codes]


def _least(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each entry, the least of the values with its owner."""
    least = np.full(len(owners), np.iinfo(np.int64).max)
    np.minimum.at(least, codes := _codes(owners), values)
    return least[codes]


def _digest(owners: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each entry, a hash of all the numbers with its owner, in whatever order."""
    sums = np.zeros(len(owners), np.uint64)
    np.add.at(sums, codes := _codes(owners), numbers.astype(np.uint64))
    return _number(sums[codes])


def _number(words: np.ndarray) -> np.ndarray:
    return (scrambled(words.astype(np.uint64)) >> np.uint64(1)).astype(np.int64)
