"""How the variance of a kernel is shared among its families, and among the scales of each.

Where recordings differ in length, they tend to differ in pace too. A patch of a fixed width then
meets a shape at another size, and a maximum grows with the length. So the more the lengths differ,
the more goes to the level and shape views, and to the coarse scales of the others.
"""

from collections.abc import Sequence

import numpy as np

from mask_torch.views.cleaning import Cleaning
from mask_torch.views.families import FAMILIES, Share
from mask_torch.views.terms import Term

Balance = dict[str, Share]  # by group of families; the variances add up to 1

_UNEQUAL = 0.25  # the logarithm of the upper quartile of the lengths over the lower


_GAPS, _EVENT_GAPS, _FACTS = 0.05, 0.5, 1.0
_PROFILE = 0.15, 3.0  # for channels with many values in a sequence, and for those with few
_COUNTS = 0.15  # of the profile's variance
_FEW_OBSERVATIONS = 8


def added_families(cleaning: Cleaning) -> dict[str, float]:
    """The families that the input calls for, with their variances as multiples of the others'."""
    added, timing, profile = {}, cleaning.timing, cleaning.profile
    if timing is not None and timing.unevenness:
        variance = _EVENT_GAPS if timing.step is None else _GAPS
        added["gaps"] = variance * min(1.0, 2 * timing.unevenness)
    if cleaning.encoders:
        added["facts"] = _FACTS
    if profile is not None:
        few = _FEW_OBSERVATIONS / max(profile.observations, _FEW_OBSERVATIONS)
        added["profile"] = max(_PROFILE[0], _PROFILE[1] * few**2)
        added["counts"] = max(_PROFILE[0], _COUNTS * added["profile"])
    return added


def balance_of(
    names: Sequence[str],
    lengths: np.ndarray,
    *,
    encoded: bool,
    added: dict[str, float] | None = None,
) -> Balance:
    """The shares of these families, for training sequences of these lengths (N,)."""
    unequal = min(1.0, np.ptp(np.log(np.quantile(lengths, [0.25, 0.75]))) / _UNEQUAL)
    shares = {}
    for group in (FAMILIES[name].group for name in names):
        start, end = (group.encoded,) * 2 if encoded else (group.equal, group.unequal)
        variance = start.variance * (end.variance / start.variance) ** unequal
        shares[group.name] = Share(variance, start.decay + (end.decay - start.decay) * unequal)
    added = {name: factor for name, factor in (added or {}).items() if name in shares}
    others = sum(share.variance for name, share in shares.items() if name not in added) or 1
    shares |= {name: shares[name]._replace(variance=added[name] * others) for name in added}
    total = sum(share.variance for share in shares.values())
    return {name: Share(share.variance / total, share.decay) for name, share in shares.items()}


def variance_shares(terms: Sequence[Term], balance: Balance) -> tuple[np.ndarray, np.ndarray]:
    """For each term, the number of its pool and that pool's share. The shares add up to 1."""
    keys = [(FAMILIES[term.family].group.name, term.view.scale) for term in terms]
    raw = {(group, scale): scale ** -balance[group].decay for group, scale in keys}
    sums = {group: sum(raw[key] for key in raw if key[0] == group) for group in balance}
    shares = [raw[key] / sums[key[0]] * balance[key[0]].variance for key in keys]
    return np.array([list(raw).index(key) for key in keys]), np.array(shares)


def share_of(terms: Sequence[Term], balance: Balance) -> float:
    """The variance of the groups that these terms belong to."""
    return sum(balance[name].variance for name in {FAMILIES[t.family].group.name for t in terms})
