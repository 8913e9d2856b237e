"""The families of views, with the network that reads each and its share of the variance."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mask_torch.kernel.module import RNTK
from mask_torch.views.batch import View
from mask_torch.views.context import count_views, fact_views, gap_views, profile_views
from mask_torch.views.dilated import dilated_views
from mask_torch.views.mean import mean_views, outline_views
from mask_torch.views.patch import patch_views
from mask_torch.views.position import opening_views, position_views
from mask_torch.views.shape import shape_views
from mask_torch.views.survey import Survey
from mask_torch.views.terms import Exact, Term

_PLAIN = {"readout": "mean", "activation": "relu", "n_layers": 1, "bidirectional": False}
_PATCH_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 1.0, "sigma_b": 0.1}
_DILATED_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 0.0, "sigma_b": 0.5}
_ONE_STEP_NETWORK = {**_PLAIN, "kind": "ntk", "sigma_w": 0.0, "sigma_b": 0.1}
_PROFILE_NETWORK = {**_ONE_STEP_NETWORK, "sigma_u": 1.0, "sigma_b": 0.5}


class Share(NamedTuple):
    variance: float  # relative to the other groups'
    decay: float  # within the group, scale s has a share proportional to s ** -decay


class Group(NamedTuple):
    """Families that split each scale's share as the data has it. `balance.py` picks the share."""

    name: str
    equal: Share  # for measured sequences of equal lengths
    unequal: Share
    encoded: Share  # for the output of an encoder


class Family(NamedTuple):
    """
    Attributes:
        views: makes its members.
        network: the settings that replace the user's.
        maximum: it takes the largest cell along a sequence, and not their sum.
    """

    views: Callable[[Survey], list[View]]
    network: dict[str, Any]
    group: Group
    maximum: bool = False


_STEPS = Group("steps", Share(2, 1 / 3), Share(24, 1 / 3), Share(2, 1 / 3))
_PATCH = Group("patch", Share(1, 1 / 3), Share(2, -0.5), Share(1, 1 / 3))
_DILATED = Group("dilated", Share(1, 0), Share(1, -0.5), Share(1, 0))
_MATCH = Group("match", Share(4, 0), Share(4, -0.5), Share(1, 0))


def _one_step(name: str, views: Callable[[Survey], list[View]], variance: float) -> Family:
    return Family(views, _ONE_STEP_NETWORK, Group(name, *[Share(variance, 0)] * 3))


def _added(name: str) -> Group:
    """A family that the input may call for. `balance.added_families` gives its variance."""
    return Group(name, *[Share(1, 1 / 3)] * 3)


FAMILIES = {
    "level": Family(lambda survey: list(survey.levels), {}, _STEPS),
    "shape": Family(shape_views, {}, _STEPS),
    "patch": Family(patch_views, _PATCH_NETWORK, _PATCH),
    "dilated": Family(dilated_views, _DILATED_NETWORK, _DILATED),
    "match": Family(dilated_views, _DILATED_NETWORK, _MATCH, maximum=True),
    "position": _one_step("position", position_views, 4),
    "opening": _one_step("opening", opening_views, 2),
    "mean": _one_step("mean", mean_views, 2),
    "outline": _one_step("outline", outline_views, 1),
    "gaps": Family(gap_views, {}, _added("gaps")),
    "facts": Family(fact_views, {}, _added("facts")),
    "profile": Family(profile_views, _PROFILE_NETWORK, _added("profile")),
    "counts": Family(count_views, _PROFILE_NETWORK, _added("counts")),
}
DEFAULT = ("level", "shape", "patch", "dilated", "match")
STEP_FAMILIES = ("level", "shape")
ADDED = ("gaps", "facts", "profile", "counts")


def checked_views(views: Any) -> tuple[str, ...] | None:
    """The names in the order of `FAMILIES`, or None for "auto"."""
    if isinstance(views, str) and views == "auto":
        return None
    names = [views] if isinstance(views, str) else views
    known = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not (known and names and set(names) <= FAMILIES.keys()):
        choices = ", ".join(map(repr, FAMILIES))
        raise ValueError(f"views must be 'auto', or a tuple of some of {choices}; got {views!r}")
    return tuple(name for name in FAMILIES if name in names)


def plan_terms(names: Sequence[str], survey: Survey, settings: dict[str, Any]) -> list[Term]:
    """An exact term for each view. A family of maxima gets its own kind of term with landmarks."""
    made: dict[Callable[..., Any], tuple[list[View], RNTK]] = {}
    network = RNTK(**settings)
    terms: list[Term] = []
    for name in names:
        family = FAMILIES[name]
        if family.views not in made:
            own = RNTK(**settings | family.network) if family.network else network
            made[family.views] = family.views(survey), own
        views, reader = made[family.views]
        terms += [Exact(name, view, reader) for view in views]
    return terms
