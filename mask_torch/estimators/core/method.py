"""What every method shares: its kernel, and the reading of its input."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mask_torch.checks import check_auto_count, check_choice, check_flag
from mask_torch.compute.linear import Linear
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.fitted_kernel import FittedKernel, fit_kernel
from mask_torch.estimators.core.heads import head_of
from mask_torch.estimators.core.reading import Raw, read_training
from mask_torch.estimators.core.settings import Parameters, reading_of
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel, parameters_of, sequence_tags
from mask_torch.sequences.convert import MISSING
from mask_torch.sequences.ragged import Ragged

Explanation = list[np.ndarray] | tuple[Any, ...]


class KernelMethod(BaseEstimator):
    """A method on the kernel of sequences. docs/estimators.md describes the shared parameters.

    Attributes:
        kernel_: the fitted kernel.
        n_landmarks_: the number of landmark sequences in use, or None.
    """

    _footprint: ClassVar[Footprint]
    _expected: ClassVar[int] = 0  # new sequences, whose cost counts in step_landmarks="auto"
    uses_distance: ClassVar[bool] = False  # Eq. 12 is defined on the normalised kernel
    keeps_glitches: ClassVar[bool] = False  # they are what it looks for, so none is interpolated

    def __init__(
        self,
        kernel: SequenceKernel | None,
        n_landmarks: int | str | None,
        random_state: Any,
        missing: str,
        channels_first: bool,
    ) -> None:
        self.kernel, self.n_landmarks, self.random_state = kernel, n_landmarks, random_state
        self.missing, self.channels_first = missing, channels_first

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those named `kernel__...` also apply to the default kernel."""
        nested = any(name.startswith("kernel__") for name in params)
        if nested and params.get("kernel", self.kernel) is None:
            params["kernel"] = SequenceKernel(**_default_parameters(self))
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "kernel_")

    def _read(
        self, X: Any, lengths: Any, fitted: SequenceKernel | None = None, y: Any = None
    ) -> Raw:
        """The training input, for a new kernel or for one that is `fitted` or frozen."""
        check_auto_count("n_landmarks", self.n_landmarks)
        given, fitted = kernel_parameters(self), fitted or self._frozen_kernel()
        if fitted is not None:
            return fitted.state_.intake.raw(X, lengths, reading_of(given))
        return read_training(X, lengths, given["encoder"], reading_of(given), y)

    def _train(
        self, raw: Raw, fitted: SequenceKernel | None = None, features: bool | None = None
    ) -> Training:
        given, fitted = kernel_parameters(self), fitted or self._frozen_kernel()
        if fitted is None:
            features = features or (False if self.n_landmarks is None else None)
            kernel, x = fit_kernel(given, raw, features=features, new=self._expected)
        else:
            kernel = fitted.state_.without_sequences()
            if self.uses_distance and not kernel.module.normalize:
                raise ValueError(f"{type(self).__name__} needs a kernel with normalize=True")
            x = kernel.intake.cleaned(raw, reading_of(given))
        settings = self.n_landmarks, self.random_state, self._footprint
        return Training(kernel, kernel.runner(given), x, *settings)

    def _finish(self, training: Training) -> None:
        kernel = SequenceKernel(**kernel_parameters(self))
        kernel.state_ = training.finished_kernel()
        self.kernel_, self.n_landmarks_ = kernel, training.landmarks

    def _module(self, model: Linear | None, flat: bool = False) -> nn.Module:
        """The module of a linear function of the kernel, or without one of its features."""
        return head_of(self.kernel_.state_.to_module(kernel_parameters(self)), model, flat)

    def _frozen_kernel(self) -> SequenceKernel | None:
        if (kernel := getattr(self.kernel, "estimator", None)) is not None:
            check_is_fitted(kernel)
        return kernel

    def _explain(
        self, model: Linear, output: int | None, X: Any, lengths: Any, wanted: tuple[bool, bool]
    ) -> Explanation:
        """Of one output of `model`, or of each sequence's largest."""
        runner, x = opened(self, X, lengths)
        outputs = None if output is None else np.full(len(x), output)
        if outputs is None and self.kernel_.state_.intake.cleaning.facts is not None:
            outputs = model(runner, x).argmax(axis=1)

        def result(x: Ragged) -> np.ndarray:
            return model(runner, x)[np.arange(len(x)), outputs]

        return self._explained(X, lengths, x, *model.shares(runner, x, outputs), result, wanted)

    def _explained(
        self,
        X: Any,
        lengths: Any,
        x: Ragged,
        shares: np.ndarray,
        baseline: np.ndarray,
        result: Callable[[Ragged], np.ndarray],
        wanted: tuple[bool, bool],
    ) -> Explanation:
        """The shares of the input's steps, and if `wanted` the baseline and the facts' shares.

        A fact's share is what the `result` loses without it. The steps give that up evenly.
        """
        intake, facts = self.kernel_.state_.intake, dict[str, np.ndarray]()
        if (encoder := intake.cleaning.facts) is not None:
            whole = result(x)
            facts = {name: whole - result(encoder.without(x, name)) for name in encoder.names}
            total = np.sum(list(facts.values()), axis=0)
            shares = shares - (total / x.lengths).repeat(x.lengths)
            baseline = baseline if wanted[1] else baseline + total
        steps = intake.on_input(X, lengths, reading_of(kernel_parameters(self)), x, shares)
        return (steps, *compress((baseline, facts), wanted)) if any(wanted) else steps


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelMethod, ABC):
    """A method that gives each sequence coordinates, in the kernel's dtype."""

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn the kernel and the method. `lengths` (N,) are those of a padded X."""
        self._fit_transform(X, lengths)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        """The coordinates of the training sequences, without computing the kernel twice."""
        coordinates = self._fit_transform(X, lengths)
        return coordinates.astype(self.kernel_.state_.module.precision, copy=False)

    def transform(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The coordinates of any sequences. Each row depends on its own sequence alone."""
        runner, x = opened(self, X, lengths)
        return self._transform(runner, x).astype(runner.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())  # again, as the mixin resets some

    @abstractmethod
    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray: ...

    @abstractmethod
    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray: ...


def kernel_parameters(model: KernelMethod) -> Parameters:
    """Those of the model's kernel as they are now, which also rule how a fitted model is run."""
    check_choice("missing", model.missing, MISSING)
    given = _default_parameters(model) if model.kernel is None else parameters_of(model.kernel)
    given["output"] = "kernel"
    if model.uses_distance:
        given["normalize"] = True
    if model.keeps_glitches and given["wild"] == "repair":
        given["wild"] = "clip"
    if model.missing != "error":
        given["missing"] = model.missing
    if check_flag("channels_first", model.channels_first):
        given["channels_first"] = True
    return given


def _default_parameters(model: KernelMethod) -> Parameters:
    """Those of `kernel=None`. A model that was saved under other defaults keeps them."""
    given = parameters_of(None)
    if model.kernel is None and hasattr(model, "kernel_"):
        given["wild"], given["time"] = model.kernel_.wild, model.kernel_.time
    return given


def runner_of(model: KernelMethod) -> Runner:
    """The fitted kernel, to be run as the parameters say now."""
    check_is_fitted(model)
    return model.kernel_.state_.runner(kernel_parameters(model))


def opened(model: KernelMethod, X: Any, lengths: Any) -> tuple[Runner, Ragged]:
    """`runner_of` the model, and new input as the model reads it."""
    check_is_fitted(model)
    kernel: FittedKernel = model.kernel_.state_
    given = kernel_parameters(model)
    return kernel.runner(given), kernel.intake.read(X, lengths, reading_of(given))


def checked_target(target: Any, count: int, what: str) -> int:
    """The number of an output that `explain` is asked about."""
    if not isinstance(target, int | np.integer) or not 0 <= target < count:
        raise ValueError(f"target must be a {what}, from 0 to {count - 1}; got {target!r}")
    return int(target)
