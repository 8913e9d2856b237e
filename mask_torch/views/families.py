"""The families of views, with the network that reads each and its share of the variance."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mask_torch.views.batch import View
from mask_torch.views.dilated import dilated_views
from mask_torch.views.mean import mean_views, outline_views
from mask_torch.views.patch import patch_views
from mask_torch.views.position import opening_views, position_views
from mask_torch.views.shape import shape_views
from mask_torch.views.survey import Survey
from mask_torch.views.terms import Exact, Network, Term

_PLAIN = {"readout": "mean", "activation": "relu", "n_layers": 1, "bidirectional": False}
_PATCH_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 1.0, "sigma_b": 0.1}
_DILATED_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 0.0, "sigma_b": 0.5}
_ONE_STEP_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 0.0, "sigma_b": 0.1}


class Family(NamedTuple):
    """
    Attributes:
        views: makes its members.
        network: the settings that replace the user's.
        group: families of one group split each scale's share as the data has it.
        share: of the variance, for its group and relative to the others (see `balance.py`).
        decay: within the group, scale s has a share proportional to s ** -decay.
        maximum: it takes the largest cell along a sequence, and not their sum.
    """

    views: Callable[[Survey], list[View]]
    network: dict[str, Any]
    group: str
    share: float
    decay: float
    maximum: bool = False


FAMILIES = {
    "level": Family(lambda survey: list(survey.levels), {}, "steps", 2, 1 / 3),
    "shape": Family(shape_views, {}, "steps", 2, 1 / 3),
    "patch": Family(patch_views, _PATCH_NETWORK, "patch", 1, 1 / 3),
    "dilated": Family(dilated_views, _DILATED_NETWORK, "dilated", 1, 0),
    "match": Family(dilated_views, _DILATED_NETWORK, "match", 1, 0, maximum=True),
    "position": Family(position_views, _ONE_STEP_NETWORK, "position", 4, 0),
    "opening": Family(opening_views, _ONE_STEP_NETWORK, "opening", 2, 0),
    "mean": Family(mean_views, _ONE_STEP_NETWORK, "mean", 2, 0),
    "outline": Family(outline_views, _ONE_STEP_NETWORK, "outline", 1, 0),
}
DEFAULT = ("level", "shape", "patch", "dilated", "match")
STEP_FAMILIES = ("level", "shape")


def checked_families(views: Any) -> tuple[str, ...]:
    """The names, in the order of `FAMILIES`."""
    names = [views] if isinstance(views, str) else views
    known = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not (known and names and set(names) <= FAMILIES.keys()):
        choices = ", ".join(map(repr, FAMILIES))
        raise ValueError(f"views must be 'auto', or a tuple of some of {choices}; got {views!r}")
    return tuple(name for name in FAMILIES if name in names)


def plan_terms(names: Sequence[str], survey: Survey, network: Network) -> list[Term]:
    """An exact term for each view. One of maxima stands for its cells until it gets landmarks."""
    made: dict[Callable[..., Any], tuple[list[View], Network]] = {}
    terms: list[Term] = []
    for name in names:
        family = FAMILIES[name]
        if family.views not in made:
            own = Network(network.settings | family.network, network.dtype)
            made[family.views] = family.views(survey), own if family.network else network
        views, reader = made[family.views]
        terms += [Exact(name, view, reader) for view in views]
    return terms
