"""How the variance of a mixture is shared among its families, and among the scales of each.

Where recordings differ in length, they tend to differ in pace too. A patch of a fixed width then
meets a shape at another size, and a maximum grows with the length. So the more the lengths differ,
the more goes to the level and shape views, and to the coarse scales of the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mask_torch.views.families import FAMILIES
from mask_torch.views.terms import Term


class Share(NamedTuple):
    variance: float
    decay: float  # within the group, scale s has a share proportional to s ** -decay


Balance = dict[str, Share]  # by group of families; the variances add up to 1

# For measured numbers of equal and of unequal lengths. Encoded input has the families' own.
_MEASURED = {
    "steps": (Share(2, 1 / 3), Share(24, 1 / 3)),
    "patch": (Share(1, 1 / 3), Share(2, -0.5)),
    "dilated": (Share(1, 0), Share(1, -0.5)),
    "match": (Share(4, 0), Share(4, -0.5)),
}
_UNEQUAL = 0.25  # the logarithm of the upper quartile of the lengths over the lower


def balance_of(names: Sequence[str], lengths: np.ndarray, *, encoded: bool) -> Balance:
    """For these families, and training sequences of these lengths (N,)."""
    unequal = min(1.0, np.ptp(np.log(np.quantile(lengths, [0.25, 0.75]))) / _UNEQUAL)
    found = {}
    for family in (FAMILIES[name] for name in names):
        found[family.group] = Share(family.share, family.decay)
        if family.group in _MEASURED and not encoded:
            start, end = _MEASURED[family.group]
            variance = start.variance * (end.variance / start.variance) ** unequal
            found[family.group] = Share(variance, start.decay + (end.decay - start.decay) * unequal)
    total = sum(share.variance for share in found.values())
    return {group: Share(share.variance / total, share.decay) for group, share in found.items()}


def variance_shares(terms: Sequence[Term], balance: Balance) -> tuple[np.ndarray, np.ndarray]:
    """For each term, the number of its pool and that pool's share. The shares add up to 1."""
    keys = [(FAMILIES[term.family].group, term.view.scale) for term in terms]
    raw = {(group, scale): scale ** -balance[group].decay for group, scale in keys}
    sums = {group: sum(raw[key] for key in raw if key[0] == group) for group in balance}
    shares = [raw[key] / sums[key[0]] * balance[key[0]].variance for key in keys]
    return np.array([list(raw).index(key) for key in keys]), np.array(shares)


def share_of(terms: Sequence[Term], balance: Balance) -> float:
    """The variance of the groups that these terms belong to."""
    return sum(balance[group].variance for group in {FAMILIES[t.family].group for t in terms})
