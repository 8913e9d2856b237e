"""Facts about whole sequences, such as an age or a site, as numbers for a network."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.data import SequenceData, listing, quote, texts_of
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.part import Part
from mask_torch.views.scores import NormalScores

_MISSING = ("", "na", "n/a", "nan", "null", "?")
_CATEGORIES = 64  # of a fact at most: the commonest
_CODES = 12  # a fact with up to so many whole numbers may be a code, so each is a category too


class FactEncoder(Part):
    """Gives each fact columns of mean 0 whose variances add up to 1, so 0 stands for "unknown".

    A number becomes its normal score. Each category has a column, and so has "missing" if it
    occurred in training. A category that training did not show twice has none.

    Attributes:
        names: of the n facts.
        categories: for each fact its categories, or None if it is a number.
        owners: (F,) the fact that each column belongs to. The first n columns are the scores.
        levels: (F - n,) the number that each further column indicates, or NaN for "missing".
        offset, gain: (F,).
    """

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]
    scores: NormalScores
    owners: Tensor
    levels: Tensor
    offset: Tensor
    gain: Tensor

    @classmethod
    def of(cls, X: Any, names: Any, count: int, facts: Any = None) -> "FactEncoder | None":
        """Fit on the facts of these `names`, read as `numbers` does. None if there are no names."""
        if not (names := checked_facts(names)):
            return None
        texts = _texts(X if facts is None else facts, names, count)
        categories = tuple(None if _is_numeric(own) else _commonest(own) for own in texts)
        return cls.of_numbers(_numbers(texts, names, categories), names, categories)

    @classmethod
    def of_numbers(
        cls, numbers: np.ndarray, names: tuple[str, ...], categories: tuple[Any, ...]
    ) -> "FactEncoder":
        """Fit on what `numbers` gives, (N, n)."""
        known = [column[~np.isnan(column)] for column in numbers.T]
        levels = [
            [*_levels(values, own), *[np.nan] * (len(values) < len(numbers))]
            for values, own in zip(known, categories, strict=True)
        ]
        facts = np.arange(len(names), dtype=np.int64)
        owners = np.append(facts, facts.repeat(list(map(len, levels))))
        used: Any = np.append(
            [own is None for own in categories], np.ones(len(owners) - len(names))
        )
        fields: tuple[Any, Any, Any, Any, Any] = (
            names,
            categories,
            NormalScores.of(known),
            owners,
            np.concatenate(levels) * 1.0,
        )
        columns, tells = map(Tensor.numpy, cls(*fields, used, used).unscaled(torch.tensor(numbers)))
        offset: Any = (columns * tells).sum(axis=0) / tells.sum(axis=0).clip(1)
        variances = np.bincount(owners, ((columns - offset) * tells * used).var(axis=0))[owners]
        return cls(*fields, offset, used / np.sqrt(np.where(variances > 1e-12, variances, np.inf)))

    def read(self, X: Any, count: int, facts: Any = None) -> Tensor:
        """The columns (count, F) for `facts` if they are given, or else for the metadata of X."""
        return self(self.numbers(X if facts is None else facts, count))

    def numbers(self, facts: Any, count: int) -> Tensor:
        """(count, n): each number, or a category's place in `categories`, and NaN where missing.

        `facts` is a `SequenceData`, columns by name, or such numbers already.
        """
        if isinstance(facts, Tensor) or (isinstance(facts, np.ndarray) and facts.ndim == 2):
            if tuple(facts.shape) != (count, len(self.names)):
                raise ValueError(
                    f"facts must have a row for each of the {count} sequences, and a column for "
                    f"each of {listing(list(self.names))}; got shape {tuple(facts.shape)}"
                )
            return torch.as_tensor(facts)
        texts = _texts(facts, self.names, count)
        return torch.from_numpy(_numbers(texts, self.names, self.categories))

    def forward(self, numbers: Tensor) -> Tensor:
        """From `numbers` (N, n) to the columns (N, F), in float64."""
        columns, tells = self.unscaled(numbers)
        return (columns - self.offset) * self.gain * tells

    def without(self, x: Ragged, name: str) -> Ragged:
        """Sequences whose `facts` begin with these columns, with nothing known of one fact."""
        assert x.facts is not None
        columns = (self.owners == self.names.index(name)).nonzero()[:, 0]
        return x.with_extras(facts=x.facts.index_fill(1, columns.to(x.facts.device), 0))

    def unscaled(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """The columns before they are scaled, and which of them tell anything."""
        numbers, n = numbers.to(self.gain.device, torch.float64), len(self.names)
        known = numbers.isfinite()
        scores = self.scores(numbers.where(known, 0).flatten(), self.owners[:n].repeat(len(known)))
        own = numbers[:, self.owners[n:]]
        flags = torch.where(self.levels.isnan(), ~own.isfinite(), own == self.levels)
        columns = torch.cat([scores.view_as(numbers), flags], dim=1)
        # Nothing is known of a missing fact, apart from that it is missing.
        tells = torch.cat([known, known[:, self.owners[n:]] | self.levels.isnan()], dim=1)
        return columns, tells


def checked_facts(names: Any) -> tuple[str, ...]:
    """The setting `facts` as a tuple of names."""
    given = () if names is None else [names] if isinstance(names, str) else names
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"facts must be a tuple of names of metadata columns; got {names!r}")
    return tuple(dict.fromkeys(given))


def _texts(facts: Any, names: tuple[str, ...], count: int) -> list[np.ndarray]:
    """A column of strings for each name, with "" where the fact is missing."""
    columns = facts.metadata if isinstance(facts, SequenceData) else facts
    has_names = isinstance(columns, Mapping) or hasattr(columns, "columns")
    present = list(getattr(columns, "columns", columns)) if has_names else []
    if absent := [name for name in names if name not in present]:
        raise ValueError(
            f"the model uses the facts {listing(list(names))}, and the input lacks "
            f"{listing(absent)}" + (f": it has {listing(present)}" if present else "") + ". "
            "Facts are columns of a SequenceData's metadata (metadata=, or --facts). A cell may be "
            "empty where a fact is not known"
        )
    texts = [np.char.strip(texts_of(name, columns[name], count)) for name in names]
    return [np.where(np.isin(np.char.lower(own), _MISSING), "", own) for own in texts]


def _floats(texts: np.ndarray) -> np.ndarray:
    import pandas as pd

    values = np.asarray(pd.to_numeric(texts.astype(object), errors="coerce"), dtype=np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _is_numeric(texts: np.ndarray) -> bool:
    return not np.isnan(_floats(texts[texts != ""])).any()


def _commonest(texts: np.ndarray) -> tuple[str, ...]:
    counts = Counter(sorted(texts[texts != ""].tolist())).most_common(_CATEGORIES)
    return tuple(sorted(text for text, times in counts if times > 1))


def _levels(values: np.ndarray, categories: tuple[str, ...] | None) -> np.ndarray:
    if categories is not None:
        return np.arange(len(categories), dtype=np.int64)
    distinct = np.unique(values)
    is_code = 2 < len(distinct) <= min(_CODES, len(values) / 2) and (distinct % 1 == 0).all()
    return distinct if is_code else distinct[:0]


def _numbers(
    texts: list[np.ndarray], names: tuple[str, ...], categories: tuple[Any, ...]
) -> np.ndarray:
    columns = []
    for own, name, known in zip(texts, names, categories, strict=True):
        if known is not None:
            places = {"": np.nan} | {text: place for place, text in enumerate(known)}
            columns.append(np.array([places.get(text, -1) for text in own.tolist()], np.float64))
            continue
        columns.append(_floats(own))
        if (bad := np.isnan(columns[-1]) & (own != "")).any():
            raise ValueError(
                f"the fact {quote(name)} was a number in training, and sequence {bad.argmax()} "
                f"(counting from 0) has {quote(own[bad.argmax()])}"
            )
    return np.stack(columns, axis=1)
