"""What every reader returns."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np


@dataclass(repr=False, eq=False)
class SequenceData:
    """Sequences with their ids, labels and channel names.

    Only `sequences` must be given. Indexing with positions, a slice or a mask gives another
    `SequenceData`, so scikit-learn can split it and everything travels with its sequence. One
    position gives that sequence.

    Attributes:
        sequences: float64 arrays (T, m), time first. A missing value is NaN. Text and letters are
            strings, events are arrays of objects, and audio is samples (T, 1) with a `rate`.
        ids: one string a sequence, as written, or made up as "file:number".
        labels: strings as written ("" where a sequence has none), or None without labels.
        channels: the m channel names.
        named_channels: True if the input names its channels, False if they are numbered here.
        named_sequences: True if the input holds the ids, False if they are made up here.
        label_kind: "class" or "target" (regression) where the input declares it, else None.
        groups: one string a sequence, such as its person or machine, or None.
        times: for each sequence, the time of each step, (T,) numbers, datetime64 or
            timedelta64, and NaN where only other sequences have times; or None.
        utc: True if the times were written with a zone, and so are now in UTC.
        sparse: True if each channel has its own times, as in a tall table. NaN then means "not
            measured", and needs no `missing=`.
        step_labels: for each sequence, a string for each step, (T,); or None.
        places: for pieces from `cut`, (N, 2) whole numbers: each one's recording, and its first
            step there; or None.
        metadata: further columns by name, each with one string a sequence.
        sources: the file that each sequence came from.
        notes: how the input was read, one line a file.
        warnings: what was left out or assumed.

    Examples:
        >>> data = SequenceData([np.zeros(3), np.ones(2)], groups=["ann", "bob"])
        >>> data[[1]]
        <SequenceData: 1 sequence of 2 steps, 1 channel, no labels>
    """

    sequences: list[Any]
    ids: list[str] = None  # type: ignore[assignment]
    labels: np.ndarray | None = None
    channels: list[str] = None  # type: ignore[assignment]
    named_channels: bool = field(default=False, kw_only=True)
    named_sequences: bool = field(default=False, kw_only=True)
    label_kind: Literal["class", "target"] | None = field(default=None, kw_only=True)
    groups: np.ndarray | None = field(default=None, kw_only=True)
    times: list[np.ndarray] | None = field(default=None, kw_only=True)
    utc: bool = field(default=False, kw_only=True)
    sparse: bool = field(default=False, kw_only=True)
    step_labels: list[np.ndarray] | None = field(default=None, kw_only=True)
    places: np.ndarray | None = field(default=None, kw_only=True)
    metadata: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    sources: list[str] = field(default_factory=list, kw_only=True)
    notes: list[str] = field(default_factory=list, kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)

    def __post_init__(self) -> None:
        if self.ids is None or self.channels is None:  # as a user makes it, and no reader does
            self._complete()
        if self.groups is not None and getattr(self.groups, "dtype", np.dtype("O")).kind != "U":
            self.groups = texts_of("groups", self.groups, len(self))

    def __len__(self) -> int:
        return len(self.sequences)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sequences)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, tuple) and which[1:] == (...,):  # as scikit-learn asks
            which = which[0]
        return self.sequences[which] if isinstance(which, int | np.integer) else self.take(which)

    @property
    def shape(self) -> tuple[int]:
        """(N,). scikit-learn would turn an object without a shape into a list."""
        return (len(self),)

    def __repr__(self) -> str:
        return f"<SequenceData: {describe(self)}>"

    def take(self, which: Any) -> Self:
        """Some of the sequences, with all that belongs to them.

        Args:
            which: positions, a slice, or one boolean a sequence.
        """
        which = which if isinstance(which, slice) or len(which) else slice(0)
        rows = np.arange(len(self.sequences), dtype=np.int64)[which]

        def pick(items: Any) -> Any:
            if isinstance(items, np.ndarray):
                return items[rows]
            return items and [items[i] for i in rows]

        each = ("sequences", "ids", "labels", "groups", "times", "step_labels", "sources")
        return replace(
            self,
            **{name: pick(getattr(self, name)) for name in each},
            places=pick(self.places),
            metadata={name: pick(column) for name, column in self.metadata.items()},
            notes=list(self.notes),
            warnings=list(self.warnings),
        )

    def _complete(self) -> None:
        """Give the user's columns the forms that readers give them, and check their sizes."""
        self.times = index_times(self.sequences) if self.times is None else self.times
        self.sequences = [_as_sequence(item) for item in self.sequences]
        size, first = len(self), next(iter(self.sequences), "")
        self.named_sequences, self.named_channels = self.ids is not None, self.channels is not None
        self.ids = texts_of(
            "ids", range(1, size + 1) if self.ids is None else self.ids, size
        ).tolist()
        if self.channels is None:
            width = first.shape[1] if getattr(first, "ndim", 1) > 1 else 1
            self.channels = [f"channel{j + 1}" for j in range(width)]
        self.labels = None if self.labels is None else texts_of("labels", self.labels, size)
        self.metadata = {
            name: texts_of(name, values, size) for name, values in self.metadata.items()
        }
        for name in ("times", "step_labels"):
            if (given := getattr(self, name)) is not None:
                setattr(self, name, arrays := [np.asarray(own) for own in given])
                if [len(own) for own in arrays] != [len(own) for own in self.sequences]:
                    raise ValueError(f"{name} must hold one value for each step of each sequence")


def texts_of(name: str, values: Any, size: int) -> np.ndarray:
    """A user's column as strings (size,), with 3 for 3.0 and "" for a missing value."""
    import pandas as pd

    given = np.asarray(values.tolist() if hasattr(values, "tolist") else values, dtype=object)
    if given.shape != (size,):
        raise ValueError(f"there are {size} sequences, and {name} has shape {given.shape}")
    texts = [str(value).removesuffix(".0" * isinstance(value, float)) for value in given]
    return np.where(pd.isna(given), "", np.array(texts, dtype=str))


def index_times(items: Any) -> list[np.ndarray] | None:
    """The times in the indices of pandas sequences, with NaN for those that have none.

    Dates, durations, floats and named whole numbers are times. Other indices only count rows.
    """
    is_listed = isinstance(items, list | tuple) or getattr(items, "ndim", 0) == 1
    if not is_listed or not hasattr(next(iter(items), None), "iloc"):
        return None
    times = [_index_times(item) if hasattr(item, "iloc") else None for item in items]
    if all(own is None for own in times):
        return None
    pairs = zip(times, items, strict=True)
    return [np.full(len(item), np.nan) if own is None else own for own, item in pairs]


def _index_times(frame: Any) -> np.ndarray | None:
    index = frame.index.get_level_values(-1)
    if str(index.dtype).startswith("period"):
        index = index.to_timestamp()
    if index.dtype.kind in "mM":
        return index.values  # in UTC, if it has a zone
    is_time = index.dtype.kind == "f" or (index.dtype.kind in "iu" and index.name is not None)
    return np.asarray(index) if is_time else None


def _as_sequence(item: Any) -> Any:
    """Numbers as floats (T, m). Text, events and audio with its rate stay as they are."""
    if isinstance(item, str) or hasattr(item, "rate"):
        return item
    if isinstance(item, tuple) and len(item) == 2 and np.ndim(item[0]) > np.ndim(item[1]):
        return item
    array = np.asanyarray(item.detach().cpu() if hasattr(item, "detach") else item)
    if array.ndim not in (1, 2):
        raise ValueError("each sequence must be (T,) or (T, m); for one recording x, give [x]")
    array = array[:, None] if array.ndim == 1 else array
    return array.astype(np.float64) if array.dtype.kind in "biu" else array


def is_numeric(sequence: object) -> bool:
    """Whether an item of `SequenceData.sequences` holds only numbers, unlike text or events."""
    return isinstance(sequence, np.ndarray) and sequence.dtype.kind == "f"


def warn(data: SequenceData) -> SequenceData:
    """Issue the warnings of `data` at the line that called the public reader."""
    for message in data.warnings:
        warnings.warn(message, stacklevel=3)
    return data


def describe(data: SequenceData) -> str:
    """Sizes in one phrase: "640 sequences of 7 to 29 steps, 12 channels, 9 labels"."""
    lengths = [len(sequence) for sequence in data.sequences] or [0]
    first = data.sequences[0] if data.sequences else None
    unit = "character" if isinstance(first, str) else "step"
    shortest, longest = min(lengths), max(lengths)
    steps = ("" if shortest == longest else f"{shortest:,} to ") + count(longest, unit)
    if first_rate := getattr(first, "rate", None):
        seconds = [len(s) / getattr(s, "rate", first_rate) for s in data.sequences]
        steps = f"{min(seconds):,.2f} to {max(seconds):,.2f} seconds"
    if data.labels is None:
        labels = "no labels"
    elif data.label_kind == "target":
        labels = "regression targets"
    else:
        labels = count(len(set(data.labels.tolist()) - {""}), "label")
    sequences, channels = count(len(data.ids), "sequence"), count(len(data.channels), "channel")
    return f"{sequences} of {steps}, {channels}, {labels}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quote(text: object) -> str:
    """A user's text for a message: quoted, short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def natural(name: str) -> list[str]:
    """A key that sorts "run 2" before "run 10"."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)] + [
        name
    ]


def listing(names: list[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + rest
