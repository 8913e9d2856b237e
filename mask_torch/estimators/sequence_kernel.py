"""The kernel as a scikit-learn transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mask_torch.compute import matrices
from mask_torch.compute.budget import announce, announce_features
from mask_torch.encoders.base import Encoder
from mask_torch.estimators.core.fitted_kernel import FittedKernel, fit_kernel
from mask_torch.estimators.core.reading import read_training
from mask_torch.estimators.core.settings import (
    PREPARATION,
    Parameters,
    gives_distance,
    reading_of,
)
from mask_torch.kernel.settings import PAPER
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.module import MultiViewKernel, References


class SequenceKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Prepare sequences, and give their RNTK with each training sequence.

    Any method that takes a precomputed kernel or metric can follow it in a pipeline. The other
    estimators take it as `kernel=`.

    Each view prepares the sequences in its own way. With k_v its normalised RNTK and w_v a weight
    that gives it a set share of the variance, the sum of w_v k_v is centred on a few training
    sequences. The kernel is (1 + c) / 2, with c the cosine at that centre.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    After `fit` on M sequences, `transform` gives (N, M).

    Args:
        sigma_w, sigma_u, sigma_b, sigma_v: as for `RNTK`, for the level and shape views.
        readout, activation, n_layers, bidirectional, kind: likewise.
        backend: as for `RNTK`, for all views.
        views: "auto", or a tuple of the families "level", "shape", "patch", "dilated" and "match".
            The encoders also use "position", "opening", "mean" and "outline". Times, facts and
            sparse channels add "gaps", "facts", "profile" and "counts".
        step_landmarks: approximate each view through this many steps of the training sequences,
            which makes the cost linear in their count and length. None is exact. "auto" is exact
            while that takes about a second.
        encoder: what turns the input into numbers: "audio", "symbols", "text", an `AudioFrames`,
            `Symbols` or `TextTokens`, or None. "auto" follows the input, but never picks "text".
        time: "auto" uses the steps' times where the input has them, and "ignore" their order alone.
        facts: the columns of a `SequenceData`'s metadata that the model may use.
        wild: what to do with a value far outside the usual range: "clip" it, so that a spike stays
            one; "repair" it from its neighbours; or "keep" it.
        standardize: scale each channel, and its differences, over all training steps.
        add_difference: show the network each step's change too.
        add_time: show it how far along the sequence each step is.
        multiscale: mix the kernels of several time scales, and compare sequences by their angle
            from the mean one. "auto" does so if the kernel is normalised and any of the three
            steps above is on.
        window: approximate the kernel through `n_windows` runs of this many steps, cut from the
            training sequences. That makes the cost linear in the length. None is exact.
        normalize: scale so that K(x, x) = 1.
        output: "kernel", or "distance" for sqrt(1 - normalised kernel).
        dtype: "float32" or "float64", of the arithmetic and the result.
        missing: "error", or "drop" or "interpolate" the steps that hold NaN or infinity. "mask"
            interpolates too, and allows for channels that a sequence lacks altogether.
        channels_first: sequences are (m, T), not (T, m).
        certify: check the fitted kernel against a plain computation and finite networks, and
            raise if it fails.
        device: the torch device that computes the kernel. None is the CPU.
        n_jobs: threads of the CPU back end. None follows `torch.get_num_threads()`.
        progress: show a progress bar on standard error.
        scheduler: the address of a Dask scheduler, whose workers then compute the kernel.

    Attributes:
        n_channels_: the number of channels seen in `fit`.
        channel_names_: their names if the input was `SequenceData` with named channels, or None.
        views_: the families in use.
        scales_: the numbers of steps that are averaged, one for each time scale.
        step_landmarks_: the most steps that a view is approximated through, or None.
        approximation_error_: the root mean square error against the exact kernel, on a sample and
            relative to K(x, x). It is measured when first read, and is None if the kernel is exact.
        encoder_: the fitted encoder, or None.
        certificate_: the `validation.Report`, or None without `certify`.

    Examples:
        >>> X = [np.sin(np.arange(n) / 3) for n in (30, 40, 50)] + [np.arange(35) % 2]
        >>> gram = SequenceKernel().fit_transform(X)
        >>> gram.shape, bool(gram[0, 1] > gram[0, 3])
        ((4, 4), True)
    """

    state_: FittedKernel  # not part of the interface

    def __init__(
        self,
        sigma_w: float = 1.3,
        sigma_u: float = 1.0,
        sigma_b: float = 0.5,
        sigma_v: float = 1.0,
        *,
        readout: str = "mean",
        activation: str = "relu",
        n_layers: int = 1,
        bidirectional: bool = False,
        kind: str = "ntk",
        backend: str = "auto",
        views: str | tuple[str, ...] = "auto",
        step_landmarks: int | str | None = "auto",
        encoder: str | Encoder | None = "auto",
        time: str = "auto",
        facts: str | tuple[str, ...] = (),
        wild: str = "clip",
        standardize: bool = True,
        add_difference: bool = True,
        add_time: bool = True,
        multiscale: bool | str = "auto",
        window: int | None = None,
        n_windows: int = 512,
        normalize: bool = True,
        output: str = "kernel",
        dtype: Any = "float32",
        missing: str = "error",
        channels_first: bool = False,
        certify: bool = False,
        device: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
        scheduler: str | None = None,
    ) -> None:
        self.sigma_w, self.sigma_u, self.sigma_b, self.sigma_v = sigma_w, sigma_u, sigma_b, sigma_v
        self.readout, self.activation, self.kind, self.backend = readout, activation, kind, backend
        self.n_layers, self.bidirectional, self.normalize = n_layers, bidirectional, normalize
        self.standardize, self.add_difference, self.add_time = standardize, add_difference, add_time
        self.multiscale, self.output, self.dtype, self.certify = multiscale, output, dtype, certify
        self.missing, self.channels_first = missing, channels_first
        self.device, self.n_jobs, self.progress = device, n_jobs, progress
        self.window, self.n_windows, self.scheduler = window, n_windows, scheduler
        self.views, self.step_landmarks = views, step_landmarks
        self.encoder, self.wild, self.time, self.facts = encoder, wild, time, facts

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The settings of Alemohammad et al., with no preparation."""
        plain = dict.fromkeys((*PREPARATION, "multiscale"), False)
        settings: dict[str, Any] = {**PAPER, **plain, "time": "ignore", **overrides}
        return cls(**settings)

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn the views, and keep a copy of the sequences or their features."""
        given = parameters_of(self)
        kernel, x = fit_kernel(given, read_training(X, lengths, self.encoder, reading_of(given)))
        runner = kernel.runner(given)
        announce_features(runner, x, runner.width)
        self.state_ = replace(kernel, columns=matrices.references_of(runner, x))
        return self

    def transform(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A row for each sequence, and a column for each training sequence."""
        check_is_fitted(self)
        return self._matrix(self.state_.intake.read(X, lengths, reading_of(parameters_of(self))))

    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        """The symmetric matrix of the training sequences, at half the cost of `transform`."""
        self.fit(X, lengths=lengths)
        return self._matrix(None)

    def to_module(self) -> MultiViewKernel:
        """The fitted kernel as a torch module of numeric steps. It is a copy."""
        check_is_fitted(self)
        return self.state_.to_module(parameters_of(self))

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "state_")

    @property
    def n_channels_(self) -> int:
        return self.state_.intake.channels

    @property
    def channel_names_(self) -> list[str] | None:
        return self.state_.intake.channel_names

    @property
    def views_(self) -> tuple[str, ...]:
        return self.state_.module.families

    @property
    def scales_(self) -> list[int]:
        return sorted({term.view.pooling for term in self.state_.module.terms})

    @property
    def step_landmarks_(self) -> int | None:
        return self.state_.step_landmarks

    @property
    def approximation_error_(self) -> float | None:
        return self.state_.error() if self.state_.error else None

    @property
    def encoder_(self) -> Encoder | None:
        return self.state_.intake.encoder

    @property
    def certificate_(self) -> Any:
        return self.state_.certificate

    @property
    def _n_features_out(self) -> int:
        return len(self._columns())

    def _columns(self) -> References:
        state = self.state_
        if state.columns is not None:
            return state.columns
        if "sequences" not in state.unsaved:
            raise ValueError(
                "this kernel's model does not keep its training sequences, as it was loaded, was "
                "trained in parts, or had very many. For the kernel between X and Y, call "
                "kernel_.to_module()(X, Y)"
            )
        runner, x = state.runner(parameters_of(self)), state.unsaved["sequences"]
        return state.unsaved.built("references", lambda: matrices.references_of(runner, x))

    def _matrix(self, x: Ragged | None) -> np.ndarray:
        given, columns = parameters_of(self), self._columns()
        runner, distance = self.state_.runner(given), gives_distance(given)
        rows = columns if x is None else x
        if not isinstance(rows, Ragged):
            return matrices.matrix(runner, rows, distance=distance)
        cells = 0.0
        if isinstance(columns, Ragged):
            cells = runner.pair_cells(rows.lengths, columns.lengths) / (2 if x is None else 1)
        size = len(rows) * len(columns) * np.dtype(runner.dtype).itemsize
        what = f"a Gram matrix of {len(rows):,} by {len(columns):,}"
        announce(runner, rows, what, cells, size, matrices.TOO_LARGE)
        return matrices.matrix(runner, rows, None if x is None else columns, distance=distance)


_DEFAULTS = SequenceKernel().get_params(deep=False)


def parameters_of(kernel: Any) -> Parameters:
    """Those of a `kernel=` argument. It is quick, as it runs in every call of `predict`."""
    if kernel is None:
        return dict(_DEFAULTS)
    kernel = kernel.estimator if isinstance(kernel, FrozenEstimator) else kernel
    if not isinstance(kernel, SequenceKernel):
        raise ValueError(f"kernel must be a SequenceKernel or None; got {kernel!r}")
    return {name: getattr(kernel, name) for name in _DEFAULTS}


def sequence_tags(tags: Tags) -> Tags:
    tags.input_tags.three_d_array = True
    if tags.transformer_tags is not None:
        tags.transformer_tags.preserves_dtype = ["float32"]
    return tags
