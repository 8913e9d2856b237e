"""Column names: which ones are recognised, and how a user's choice finds its columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from mask_torch.io.base.columns import find, find_if_there
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import listing, quote

# For each role, groups of names from the surest to the least sure.
NAMES = {
    "id": (
        "sequenceid seriesid seqid uniqueid tsid timeseriesid",
        "id sequence series instance instances",
        "case recording trial run session subject participant patient user name file filename "
        "ticker symbol station store",
    ),
    "time": (
        "time timestamp timestamps datetime date times timepoint timepoints",
        "timestep timeidx timeindex step frame ds seconds sec ms millis elapsed",
        "t ts year quarter month week day hour minute second epoch cycle period tick",
    ),
    "label": (
        "label labels class classlabel classval",
        "target category activity gesture",
        "group condition",
    ),
}
_RANKS = {
    name: (role, rank)
    for role, groups in NAMES.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}
_TIME_WITH_UNIT = re.compile(r"(time|timestamp|t|elapsed|seconds)(s|sec|seconds|ms|us|ns|min|utc)")
_CALENDAR = ("year", "quarter", "month", "week", "date", "day", "hour", "minute", "second", "time")
_INDEX = re.compile(r"|unnamed0|index|idx|row|rowid")


@dataclass
class Roles:
    """Column positions by what they are for."""

    id: list[int]
    time: list[int]
    label: int | None
    values: list[int]  # those of --channels, or else all that have no other role
    group: list[int] = field(default_factory=list)
    metadata: list[int] = field(default_factory=list)
    step_labels: list[int] = field(default_factory=list)


def plain(name: str) -> str:
    """Lower case, without punctuation or a unit in brackets: "Time (s)" is "time"."""
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s*[(\[].*", "", name)).casefold()


def role_of(name: str) -> tuple[str, int]:
    """The role that `name` suggests ("" for none), and its rank among that role's names."""
    key = plain(name)
    if key in _RANKS:
        return _RANKS[key]
    if _TIME_WITH_UNIT.fullmatch(key) or key in ("elapsedtime", "secondselapsed"):
        return "time", 1
    if is_index(name) or not re.search(r"(?i:[\W_]id)$|[a-z]I[Dd]$", name):
        return "", 0
    role, rank = _RANKS.get(key[:-2], ("id", 2))  # "frame_id" is a time, "class_id" a label
    return (role, rank + 1) if role == "label" or key[:-2] == "frame" else ("id", 2)


def is_index(name: str) -> bool:
    """Whether `name` is what tools call their row numbers."""
    return _INDEX.fullmatch(plain(name)) is not None


def assign(names: Sequence[str], options: ReadOptions) -> Roles:
    """Give the columns their roles: as the options say, and otherwise by their names."""
    elsewhere = ("label", "group") if options.labels else ("group",) if options.name_pattern else ()
    given = {
        option: find_if_there(getattr(options, option), names)
        if option in elsewhere
        else find(getattr(options, option), names, option.replace("_", "-"))
        for option in (
            "id",
            "time",
            "label",
            "channels",
            "ignore",
            "group",
            "metadata",
            "step_labels",
        )
    }
    if len(given["label"]) > 1:
        raise ValueError("--label takes one column")
    for role in NAMES:
        if both := set(given[role]) & set(given["channels"]):
            raise ValueError(f"column {quote(names[min(both)])} is in --{role} and in --channels")
    if options.channels is not None and not given["channels"]:
        raise ValueError("--channels needs at least one column")
    taken = {j for columns in given.values() for j in columns}
    free = {j: role_of(name) for j, name in enumerate(names) if j not in taken}
    for role in NAMES:
        if getattr(options, role) is None:
            ranks = {j: rank for j, (suggested, rank) in free.items() if suggested == role}
            given[role] = _choose(role, ranks, names)
    if options.id is None and given["group"] and not given["id"]:
        given["id"] = given["group"]
    keys = {*given["id"], *given["time"], *given["label"]}
    values = given["channels"] or [j for j in free if j not in keys]
    if not values and options.label is None:  # forecasting tools call the values "target"
        values, given["label"] = given["label"], []
    values = [j for j in values if j not in given["ignore"]]
    return Roles(
        given["id"],
        given["time"],
        next(iter(given["label"]), None),
        values,
        given["group"],
        given["metadata"],
        given["step_labels"],
    )


def _choose(role: str, ranks: dict[int, int], names: Sequence[str]) -> list[int]:
    best = [j for j, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) < 2:
        return best
    keys = {plain(names[j]): j for j in best}
    if role == "time" and len(keys) == len(best) and set(keys) <= set(_CALENDAR):
        return [keys[unit] for unit in _CALENDAR if unit in keys]
    rivals = [names[j] for j in best]
    together = "" if role == "label" else f", or use them together: --{role} {','.join(rivals)!r}"
    raise ValueError(
        f"any of the columns {listing(rivals)} may be the {role}; name one with --{role}{together}"
    )
