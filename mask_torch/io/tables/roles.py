"""What each column is for, as far as the options say."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mask_torch.io.base.columns import find, find_if_there, parts_of, rank_as_group
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import quote


@dataclass
class Roles:
    """Column positions by what they are for."""

    id: list[int]
    time: list[int]
    label: int | None
    values: list[int]  # those of --channels or --value, or else all that have no other role
    group: list[int]
    metadata: list[int]
    step_labels: list[int]
    variable: list[int]
    chosen: bool  # the user named the values
    free: list[int] = field(default_factory=list)  # the columns that no option or guess took
    people: list[int] = field(default_factory=list)  # those whose names suggest a group

    def take(self, columns: Sequence[int]) -> list[int]:
        """Mark columns as having found a role."""
        self.free = [j for j in self.free if j not in columns]
        self.values = self.values if self.chosen else self.free
        return list(columns)


def given_roles(names: Sequence[str], options: ReadOptions) -> Roles:
    def columns(option: str) -> list[int]:
        choice = getattr(options, option)
        if option in ("channels", "ignore") and options.variable:  # they may name variables
            return [j for j, name in enumerate(names) if name in parts_of(choice, names)]
        in_labels = options.labels and option in ("label", "group", "metadata")
        if in_labels and option != "metadata":  # a number counts the columns of that table
            choice = [part for part in parts_of(choice, names) if not part.isdigit()]
        if in_labels and option == "metadata":  # each of the two tables may hold some
            return [j for part in parts_of(choice, names) for j in find_if_there([part], names)]
        if in_labels or (option == "group" and options.name_pattern):
            return find_if_there(choice, names)
        return find(choice, names, option.replace("_", "-"))

    keys = ("id", "time", "label", "variable")
    others = ("channels", "value", "ignore", "group", "metadata", "step_labels")
    given = {option: columns(option) for option in keys + others}
    facts = [j for name in options.facts or () for j in find_if_there([name], names)]
    given["metadata"] = list(dict.fromkeys(given["metadata"] + facts))
    for option in ("label", "step_labels"):
        if len(given[option]) > 1:
            raise ValueError(f"--{option.replace('_', '-')} takes one column")
    source = "value" if given["value"] else "channels"
    for role in keys:
        if both := set(given[role]) & set(given[source]):
            raise ValueError(f"column {quote(names[min(both)])} is in --{role} and in --{source}")
    if options.channels is not None and not parts_of(options.channels, names):
        raise ValueError("--channels needs at least one column")
    if given["value"] and not given["variable"]:
        raise ValueError("--value needs --variable, the column that says what each value is of")
    taken = {j for each in given.values() for j in each}
    free = [j for j in range(len(names)) if j not in taken]
    named = [j for j, name in enumerate(names) if rank_as_group(name) is not None]
    return Roles(
        given["id"],
        given["time"],
        next(iter(given["label"]), None),
        [j for j in given[source] if j not in given["ignore"]] if given[source] else free,
        given["group"],
        given["metadata"],
        given["step_labels"],
        given["variable"],
        chosen=bool(given[source]),
        free=free,
        people=[j for j in named if j not in given["ignore"] and options.group is None],
    )
