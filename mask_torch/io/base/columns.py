"""How a user's choice finds its columns."""

import re
from collections.abc import Sequence

from mask_torch.io.options import Columns
from mask_torch.sequences.data import listing, quote

_GROUPS = [
    re.compile(f"({words})(id|name|no|nr|num|number|code)?")
    for words in (
        "subject|subj|participant|patient|person|user|speaker|volunteer|individual|animal|writer",
        "machine|device|engine|motor|pump|turbine|vehicle|robot",
        "group",
    )
]


def parts_of(choice: Columns | None, names: Sequence[str]) -> list[str]:
    """The single names in a choice. A name among `names` may itself hold commas."""
    if choice is None or (isinstance(choice, str) and not choice):
        return []
    if isinstance(choice, str | int):
        return [str(choice)] if choice in names else [p.strip() for p in str(choice).split(",")]
    return [str(part) for part in choice]


def find(choice: Columns | None, names: Sequence[str], option: str) -> list[int]:
    """The positions of the columns given by name, by number from 1, or as a range "3-7"."""
    parts = parts_of(choice, names)
    return list(dict.fromkeys(j for part in parts for j in _find_one(part, names, option)))


def _find_one(part: str, names: Sequence[str], option: str) -> list[int]:
    found = [j for j, name in enumerate(names) if part in (name, name.lstrip("#") or name)]
    found = found or [j for j, name in enumerate(names) if name.casefold() == part.casefold()]
    if len(found) > 1:
        raise ValueError(f"--{option}: several columns are called {quote(part)}; give its number")
    if not found and (span := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)):
        first, last = int(span[1]), int(span[2] or span[1])
        found = list(range(first - 1, last)) if first >= 1 and last <= len(names) else []
    if not found:
        known = [name or str(j + 1) for j, name in enumerate(names)]
        raise ValueError(f"--{option}: there is no {quote(part)} among {listing(known, 12)}")
    return found


def find_if_there(choice: Columns | None, names: Sequence[str]) -> list[int]:
    """As `find`, for a choice that may refer to another table."""
    try:
        return find(choice, names, "")
    except ValueError:
        return []


def rank_as_group(name: str) -> int | None:
    """How surely a column's name says whose a sequence is, from 0; None if it does not."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    ranks = (rank for rank, pattern in enumerate(_GROUPS) if pattern.fullmatch(letters))
    return next(ranks, None)
