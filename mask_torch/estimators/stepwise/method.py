"""What the classifier and the regressor of steps share: their input, their fit and streams."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from mask_torch.checks import check_choice, check_count, check_flag
from mask_torch.estimators.core.reading import warn_of_wild
from mask_torch.estimators.sequence_kernel import sequence_tags
from mask_torch.estimators.stepwise.training import Trained, examples_of, train
from mask_torch.resources import require_memory
from mask_torch.sequences.channels import channel_order
from mask_torch.sequences.convert import Names, require_channels
from mask_torch.sequences.data import SequenceData, texts_of
from mask_torch.sequences.padding import Padding
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import TIME_MODES, times_of
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.stepwise.fitting import bare_kernel
from mask_torch.views.stepwise.module import Recordings, StepHead, StepKernel, read_steps

if TYPE_CHECKING:
    from mask_torch.estimators.stepwise.stream import Stream

_LANDMARKS = 1024


@dataclass(frozen=True, eq=False)
class StepModel:
    """A fitted head, with what is needed to match new input to it."""

    head: StepHead
    channel_names: list[str] | None
    padding: Padding | None

    def __post_init__(self) -> None:
        self.head.freeze()


class StepMethod(BaseEstimator, ABC):
    """docs/steps.md describes the shared parameters.

    Attributes:
        alpha_: the penalty that was chosen.
        spans_: the half-lives, in steps, over which patches are averaged; () if none are used.
        loo_score_: the accuracy or R^2 on a sample of about 1,024 training steps, with their
            recordings, groups or stretches held out.
    """

    model_: StepModel
    _flat: ClassVar[bool]

    def __init__(
        self,
        *,
        causal: bool = False,
        step_landmarks: int | str = "auto",
        time: str = "auto",
        facts: str | tuple[str, ...] = (),
        wild: str = "clip",
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        self.causal, self.step_landmarks, self.time, self.facts = (
            causal,
            step_landmarks,
            time,
            facts,
        )
        self.wild, self.missing, self.channels_first = wild, missing, channels_first

    def stream(self, facts: Any = None) -> "Stream":
        """A `Stream` that answers each new step of one recording. The model must be causal.

        Args:
            facts: the recording's facts by name, if the model uses any.
        """
        from mask_torch.estimators.stepwise.stream import Stream

        check_is_fitted(self)
        return Stream.of(self, facts)

    def to_module(self) -> nn.Module:
        """A torch module from numeric steps to logits (N, T, classes), or predictions (N, T)."""
        check_is_fitted(self)
        self.check_reading()
        head = self.model_.head
        if self._flat:
            head = head.replace(weights=head.weights[:1], offset=head.offset[:1])
        return head.thawed(self.wild, self.missing, self.channels_first)

    @abstractmethod
    def answers(self, outputs: np.ndarray, steps: Tensor | None) -> tuple[np.ndarray, ...]:
        """The predictions from the head's outputs; given the cleaned steps, how sure they are too.

        :meta private:
        """

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def check_reading(self) -> None:
        """:meta private:"""
        if self.missing == "drop":
            raise ValueError(
                "missing='drop' would leave steps without an answer: use missing='interpolate'"
            )
        check_choice("missing", self.missing, ("error", "interpolate", "mask"))
        check_choice("wild", self.wild, ("clip", "keep"))
        check_choice("time", self.time, TIME_MODES)
        check_flag("channels_first", self.channels_first)

    def _read(self, X: Any, lengths: Any, causal: bool) -> Ragged:
        self.check_reading()
        with torch.no_grad():
            x = read_steps(X, lengths, self.channels_first, self.missing, causal)
        values = x.values.detach().cpu()
        return Ragged(values.to(torch.promote_types(values.dtype, torch.float32)), x.lengths)

    def _recordings(self, kernel: StepKernel, X: Any, x: Ragged, names: Names) -> Recordings:
        x, wild = kernel.cleaned(x, self.wild)
        warn_of_wild(wild, names, "the rest of the training data")
        if self.time == "ignore":
            kernel = kernel.replace(clock=None)
        return kernel.timed(X, x, None, None)

    def _train(
        self,
        X: Any,
        x: Ragged,
        groups: Any,
        labelled: np.ndarray,
        codes: np.ndarray | None,
        targets: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    ) -> Trained:
        """`examples_of` describes the last three arguments."""
        landmarks = _LANDMARKS
        if self.step_landmarks != "auto":
            landmarks = check_count("step_landmarks, unless 'auto',", self.step_landmarks)
        what = f"the matrices of {landmarks:,} landmarks"
        require_memory(500 * min(landmarks, len(labelled)) ** 2, what, "Lower step_landmarks.")
        if groups is None and isinstance(X, SequenceData):
            groups = X.groups
        declared = None if groups is None else texts_of("groups", groups, len(x))
        times = None if self.time == "ignore" else times_of(X, x.lengths, causal=self.causal)
        facts = FactEncoder.of(X, self.facts, len(x))
        bare = bare_kernel(x, check_flag("causal", self.causal), self.wild, times, facts)
        del times
        recordings = self._recordings(bare, X, x, Names.of(X))
        examples = examples_of(recordings.x, labelled, codes, declared, targets)
        return train(bare, recordings, examples, landmarks)

    def _store(
        self, X: Any, lengths: Any, trained: Trained, weights: Tensor, offset: Tensor
    ) -> None:
        names, terms = Names.of(X).channels, trained.kernel.terms
        padding = None if lengths is None else Padding.of(X, lengths, self.channels_first)
        head = trained.head(weights, offset, self._flat)
        self.model_ = StepModel(head, None if names is None else list(names), padding)
        self.alpha_ = float(trained.solution.ridge.alphas[0])
        self.spans_ = terms[1].spans if len(terms) > 1 else ()

    def _answers(self, X: Any, lengths: Any, sure: bool) -> list[list[np.ndarray]]:
        """Each of the `answers`, as an array for each recording."""
        check_is_fitted(self)
        model, names = self.model_, Names.of(X)
        kernel, fitted = model.head.kernel, model.channel_names
        x = self._read(X, lengths, kernel.causal)
        if names.channels and fitted and names.channels != fitted:
            x = x.with_values(x.values[:, channel_order(list(names.channels), fitted)])
        require_channels(x, len(kernel.unit))
        if lengths is None and model.padding is not None:
            model.padding.check(X, x)
        names = names._replace(channels=fitted or names.channels)
        recordings = self._recordings(kernel, X, x, names)
        outputs = model.head.outputs(recordings).numpy()
        answers = self.answers(outputs, recordings.x.values if sure else None)
        return [np.split(each, x.starts[1:]) for each in answers]


def step_targets(X: Any, y: Any, lengths: np.ndarray) -> np.ndarray:
    """The labels of all steps end to end, (S,): those of y, or else those that X carries."""
    y = X.step_labels if y is None and isinstance(X, SequenceData) else y
    if y is None:
        raise ValueError("y is missing: give an array (T,) of labels for each sequence")
    y = y.detach().cpu().numpy() if isinstance(y, Tensor) else y
    if not hasattr(y, "__len__") or len(y) != len(lengths):
        raise ValueError(
            f"y must hold an array (T,) for each of the {len(lengths):,} sequences. For one "
            "recording x with the labels y, give [x] and [y]"
        )
    names, parts = Names.of(X), []
    is_padded = hasattr(y, "shape") and len(y.shape) == 2
    for number, (own, length) in enumerate(
        zip(np.asarray(y) if is_padded else y, lengths, strict=True)
    ):
        part = np.asarray(own)
        if part.dtype.kind == "U" and not isinstance(own, np.ndarray):
            part = np.asarray(own, dtype=object)  # as text, a NaN would read "nan"
        part = part[:length] if is_padded else part
        if part.shape != (length,):
            raise ValueError(
                f"{names.sequence(number)} has {length:,} steps, and its labels have shape "
                f'{part.shape}: give one for each step, with NaN or "" where there is none'
            )
        parts.append(part)
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def coded(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place among the distinct ones, or -1 for none; and those, in any order."""
    places: dict[Any, int] = {}
    codes = np.empty(len(labels), np.int32)
    for top in range(0, len(labels), 2**20):  # since text becomes an object for each step
        own, distinct = pd.factorize(labels[top : top + 2**20])
        numbers = [
            -1
            if isinstance(label, str) and not label.strip()
            else places.setdefault(label, len(places))
            for label in distinct.tolist()
        ]
        codes[top : top + 2**20] = np.array([*numbers, -1])[own]
    if len({isinstance(label, str) for label in places}) > 1:
        raise ValueError("y mixes text and numbers: give its labels as one or the other")
    return codes, np.array(list(places))
