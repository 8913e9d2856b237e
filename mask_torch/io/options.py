"""The choices that a user can make about how input is read."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

CHOICES = {
    "layout": ("long", "wide", "columns"),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
    "falls": ("keep", "sort"),
    "repeats": ("keep", "mean", "first", "last"),
    "files": ("sequences", "channels"),
    "encoder": ("audio", "symbols", "text"),
}

Columns = str | Sequence[str | int]
Markers = str | float | Sequence[str | float]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read_sequences`. None leaves a choice to the reader."""

    id: Columns | None = None
    time: Columns | None = None
    label: str | None = None
    channels: Columns | None = None
    ignore: Columns | None = None
    group: Columns | None = None
    metadata: Columns | None = None
    step_labels: str | None = None
    labels: str | os.PathLike[str] | None = None
    name_pattern: str | None = None
    files: str | None = None
    variable: Columns | None = None
    value: Columns | None = None
    na: Markers | None = None
    layout: str | None = None
    header: int | None = None
    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    falls: str | None = None
    repeats: str | None = None
    sheet: str | None = None
    channels_first: bool | None = None
    encoder: str | None = None
    encoding: str = "utf-8-sig"
    cut: int | None = None  # the result will be cut, so one long recording is expected
    facts: Sequence[str] | None = None  # a model's: metadata, wherever the input has such names
    join_labels: bool = True  # not the user's: False expects the table, but takes nothing from it
    as_text: bool = False  # not the user's: give all cells as written, and seek no header

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """The options found in `values`, which may hold other things too."""
        return cls(**{own.name: values[own.name] for own in fields(cls) if own.name in values})

    @property
    def na_texts(self) -> list[str]:
        if self.na is None:
            return []
        markers = [self.na] if isinstance(self.na, str | int | float) else self.na
        return [str(marker).strip() for marker in markers]

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}")
        if self.header is not None and self.header < 0:
            raise ValueError(f"header must be a line number, or 0 for none, not {self.header}")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n\0'):
            raise ValueError(f"sep must be one ASCII character, such as ';', not {self.sep!r}")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(f"unknown text encoding {self.encoding!r}") from None
