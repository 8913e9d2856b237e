"""Rows of features with their targets, and the sample of them that is held out."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.fingerprints import ranks_among_equals, scrambled
from mask_torch.sequences.groups import ALONE, FEW_COPIES, Grouping

SAMPLE = 1024
_MOST_OF_A_KEY = 64  # in the sample, which countless copies of one row would otherwise fill
_CLASSMATES = 8  # of many small classes, this many members of each are sampled together


@dataclass(frozen=True, eq=False)
class Rows:
    """The features and targets lie on one device, and the other columns, each (n,), on the host.

    Attributes:
        features: (n, width).
        targets: (n, outputs).
        weights: above 0.
        keys: uniform over the whole numbers of 64 bits. Rows with one key are sampled together.
        groups, parts, scored: as in `Grouping`. By default each key is a part, in no group. The
            rows of a part that is in no group must have one key.
    """

    features: Tensor
    targets: Tensor
    weights: np.ndarray
    keys: np.ndarray
    groups: np.ndarray = None  # type: ignore[assignment]
    parts: np.ndarray = None  # type: ignore[assignment]
    scored: np.ndarray = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        features, count = self.features, len(self.keys)
        features = features if isinstance(features, Tensor) else torch.from_numpy(features)
        vars(self).update(
            features=features,
            targets=torch.as_tensor(self.targets, device=features.device),
            groups=np.full(count, ALONE, np.int64) if self.groups is None else self.groups,
            parts=(self.keys >> 1).astype(np.int64) if self.parts is None else self.parts,
            scored=np.ones(count, bool) if self.scored is None else self.scored,
        )

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def grouping(self) -> Grouping:
        return Grouping(self.groups, self.parts, self.scored)

    def regrouped(self, grouping: Grouping) -> "Rows":
        return replace(self, **grouping._asdict())

    def to(self, device: torch.device) -> "Rows":
        return replace(self, features=self.features.to(device))

    def tensor(self, array: np.ndarray) -> Tensor:
        """A host array, on the features' device."""
        return torch.as_tensor(array, device=self.features.device)

    def take(self, which: np.ndarray) -> "Rows":
        index = self.tensor(which)
        others = (getattr(self, field.name)[which] for field in fields(self)[2:])
        return Rows(self.features[index], self.targets[index], *others)

    def sampled(self) -> np.ndarray:
        """The positions of the sample, in the order of drawing.

        It is drawn in proportion to the weights (priority sampling), so it holds a rare class that
        has much weight.
        """
        waits = self._waits()
        order = np.argsort(waits, kind="stable")
        if len(order) <= SAMPLE:
            return order
        order = order[ranks_among_equals(self.keys[order]) < _MOST_OF_A_KEY]
        return order[waits[order] <= waits[order[:SAMPLE][-1]]]

    def standing(self) -> np.ndarray:
        """For a sample of more rows: weights with which it counts as a uniform sample would."""
        chances = np.minimum(self._priorities() * self._waits().max(), 1)
        return self.weights / chances / np.mean(1 / chances)

    def _waits(self) -> np.ndarray:
        return (self.keys + 0.5) / 2.0**64 / self._priorities()

    def _priorities(self) -> np.ndarray:
        """The greatest weight among the rows of each row's key."""
        codes, greatest = np.unique(self.keys, return_inverse=True)[1], np.zeros(len(self))
        np.maximum.at(greatest, codes, self.weights)
        return greatest[codes]


def sampling_keys(prints: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """The keys (N,) of rows whose hashes are `prints`, and whose classes are numbered from 0.

    A few copies share a key. So do a few members of each of many classes, since a sample that held
    one member of most classes would call for the largest penalty.
    """
    _, first, codes, sizes = np.unique(
        prints, return_index=True, return_inverse=True, return_counts=True
    )
    if classes is not None and len(np.unique(classes)) * _CLASSMATES > SAMPLE:
        runs = classes[first] * len(first) + ranks_among_equals(classes[first]) // _CLASSMATES
        _, leaders, members = np.unique(runs, return_index=True, return_inverse=True)
        keys = scrambled(prints[first][leaders])[members][codes]
    else:
        keys = prints
    apart = scrambled(prints + ranks_among_equals(prints).astype(np.uint64))
    return np.where(sizes[codes] > FEW_COPIES, apart, keys)


def joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Rows))
    features, targets, *others = columns
    return Rows(torch.cat(features), torch.cat(targets), *map(np.concatenate, others))
