"""What the encoders share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mask_torch.sequences.data import SequenceData, quote
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.recording import Recording


@dataclass(frozen=True, eq=False)
class Spans:
    """The part of its input that each of a sequence's T encoded steps stands for.

    Attributes:
        unit: "second", "letter", "event" or "word".
        start, end: (T,). Seconds for audio. Otherwise `input[start:end]` is the step's letter,
            event or word; the tokens of one word have the same span.
        names: that letter, event or word, or None for audio.
    """

    unit: str
    start: np.ndarray
    end: np.ndarray
    names: list[str] | None = None

    def merged(self) -> "Spans":
        """One span a word, as `explain` has one share a word. Other units are kept as they are."""
        first = self._firsts()
        names = None if self.names is None else [self.names[i] for i in first]
        return Spans(self.unit, self.start[first], self.end[first], names)

    def totals(self, values: np.ndarray) -> tuple["Spans", np.ndarray]:
        """The `merged` spans, and for each the sum of its tokens' `values` (T,)."""
        return self.merged(), np.add.reduceat(values, self._firsts())

    def _firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.start, prepend=-1))


class Encoder(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns each input into an array (T, m) of float32 steps, as the certificate sees it."""

    # Whether the kernel should scale each of the m channels, where its own setting allows that.
    standardize: ClassVar[bool] = True
    # The fitted attributes, all of them JSON values.
    state: ClassVar[tuple[str, ...]]
    # For the attributes that older saved models lack, the values that keep those models' results.
    earlier_state: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        # `set_output` makes data frames, which a list of arrays cannot be.
        super().__init_subclass__(auto_wrap_output_keys=None, **options)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the settings that depend on the input, and on its labels or targets `y` if given."""
        self._fit(replace(Inputs.of(X), targets=y))
        return self

    def transform(self, X: Any) -> list[np.ndarray]:
        """An array (T, m) for each input."""
        check_is_fitted(self)
        return self._transform(Inputs.of(X))

    def spans(self, X: Any) -> list[Spans]:
        """Where each step of `transform(X)` lies in its input: in seconds, letters or words.

        Each result has `unit`, `start`, `end` and `names`. Its `merged()` joins the tokens of a
        word, and so lines up with the estimators' `explain`.
        """
        check_is_fitted(self)
        return self._spans(Inputs.of(X))

    @property
    def has_changes(self) -> bool:
        """Whether the difference of two steps means something, so that the kernel may use it."""
        return False

    @abstractmethod
    def preferred_views(self, x: Ragged) -> tuple[str, ...]:
        """The families of views for these encoded training sequences."""

    @abstractmethod
    def _fit(self, inputs: "Inputs") -> None: ...

    @abstractmethod
    def _transform(self, inputs: "Inputs") -> list[np.ndarray]: ...

    @abstractmethod
    def _spans(self, inputs: "Inputs") -> list[Spans]: ...


@dataclass(frozen=True)
class Inputs:
    """The items of any collection, with their ids, channel names and targets where it has them."""

    items: list[Any]
    ids: list[str] | None = None
    channels: list[str] | None = None
    targets: Any = None

    @classmethod
    def of(cls, X: Any) -> Self:
        if isinstance(X, SequenceData):
            inputs = cls(list(X.sequences), X.ids, X.channels if X.named_channels else None)
        elif isinstance(X, str | bytes | Mapping | Set) or not isinstance(X, Iterable):
            raise ValueError(
                f"expected a list of sequences, and got one {type(X).__name__}. Put a single "
                "sequence in a list, and read files with read_sequences"
            )
        else:  # iterating over a data frame gives its column names
            inputs = cls(list(np.asarray(X) if hasattr(X, "columns") else X))
        if not inputs.items:
            raise ValueError("the list of sequences is empty")
        return inputs

    def refuse_audio(self, instead: str) -> None:
        if isinstance(self.items[0], Recording):
            raise ValueError(f"{self.name(0)} is audio, and the encoder reads {instead}")

    def name(self, number: int) -> str:
        return f"sequence {quote(self.ids[number]) if self.ids else number}"
