"""The kernel as a scikit-learn transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mask_torch.checks import check_choice, check_count, check_flag
from mask_torch.estimators import matrices
from mask_torch.estimators.budget import announce
from mask_torch.estimators.certification import certified
from mask_torch.estimators.inputs import channel_names, on_host, with_channels
from mask_torch.estimators.mixture import Mixture
from mask_torch.estimators.preparation import choose_views, fit_mixture, with_windows
from mask_torch.estimators.runtime import Runtime
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.settings import PAPER, SIGMAS
from mask_torch.sequences.ragged import Ragged

_NETWORK = (*SIGMAS, "readout", "activation", "n_layers", "bidirectional", "kind")
_UNPREPARED = {"standardize": False, "add_difference": False, "add_time": False}
_DTYPES = {
    "float32": ("float32", np.float32, torch.float32),
    "float64": ("float64", np.float64, torch.float64, float),
}


class SequenceKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Prepare sequences, and give their RNTK with each training sequence.

    Any method that takes a precomputed kernel or metric can follow it in a pipeline. The other
    estimators take it as `kernel=`.

    Args:
        sigma_w, sigma_u, sigma_b, sigma_v, readout, activation, n_layers, bidirectional, kind,
            backend: the settings of `RNTK`.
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
        missing: "error", or "drop" or "interpolate" the steps that hold NaN or infinity.
        channels_first: sequences are (m, T), not (T, m).
        certify: check the kernel against finite networks in `fit`, and raise if it fails.
        device: the torch device that computes the kernel. None is the CPU.
        n_jobs: threads of the CPU back end. None follows `torch.get_num_threads()`.
        progress: show a progress bar on standard error.
        scheduler: the address of a Dask scheduler, whose workers then compute the kernel.

    Attributes:
        n_channels_: the number of channels seen in `fit`.
        channel_names_: their names if the input was `SequenceData` with named channels, or None.
        scales_: the numbers of steps that are averaged, one for each time scale.
        certificate_: the `validation.Report`, or None without `certify`.
    """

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

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The settings of Alemohammad et al., with no preparation."""
        settings: dict[str, Any] = {**PAPER, **_UNPREPARED, "multiscale": False, **overrides}
        return cls(**settings)

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn the preparation, and keep a copy of the sequences."""
        x = self._read(X, lengths)
        self._learn(x, channel_names(X))
        self._references = x.clone()
        return self

    def transform(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A row for each sequence, and a column for each training sequence."""
        return self._matrix(self._read_new(X, lengths), self._references)

    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        """The symmetric matrix of the training sequences, at half the cost of `transform`."""
        return self.fit(X, lengths=lengths)._matrix(self._references, None)

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_references")

    @property
    def scales_(self) -> list[int]:
        return sorted({view.scale for view in self._learned.views})

    @property
    def _n_features_out(self) -> int:
        return len(self._references)

    @property
    def _mixture(self) -> Mixture:
        """What `fit` learned, to be run as the parameters say now."""
        return replace(self._learned, runtime=self._runtime())

    @classmethod
    def _like(cls, kernel: Any) -> Self:
        """A new, unfitted kernel for a `kernel=` argument."""
        if kernel is not None and not isinstance(kernel, cls):
            raise ValueError(f"kernel must be a SequenceKernel or None; got {kernel!r}")
        return cls() if kernel is None else cls(**kernel.get_params())

    def _runtime(self) -> Runtime:
        return Runtime.checked(
            self.backend, self.device, self.n_jobs, self.progress, self.scheduler
        )

    def _read(self, X: Any, lengths: Any) -> Ragged:
        return on_host(X, lengths, self.channels_first, self.missing)

    def _read_new(self, X: Any, lengths: Any) -> Ragged:
        check_is_fitted(self)
        x = self._read(X, lengths)
        return with_channels(x, channel_names(X), self._references, self.channel_names_)

    def _learn(self, x: Ragged, names: list[str] | None) -> None:
        network = {name: getattr(self, name) for name in _NETWORK}
        RNTK(**network)  # checks them
        normalize = self._gives_distance() | check_flag("normalize", self.normalize)
        steps = [check_flag(name, getattr(self, name)) for name in _UNPREPARED]
        certify = check_flag("certify", self.certify)
        if self.multiscale not in ("auto", True, False):
            raise ValueError(f"multiscale must be 'auto', True or False; got {self.multiscale!r}")
        multiscale = (
            normalize and any(steps) if self.multiscale == "auto" else bool(self.multiscale)
        )
        if multiscale and not normalize:
            raise ValueError("multiscale=True mixes normalised kernels: set normalize=True")
        dtype = next((name for name, forms in _DTYPES.items() if self.dtype in forms), None)
        if dtype is None:
            raise ValueError(f"dtype must be 'float32' or 'float64'; got {self.dtype!r}")

        runtime = self._runtime()
        views = choose_views(
            x, standardize=steps[0], difference=steps[1], time=steps[2], multiscale=multiscale
        )
        mixture = Mixture(network, normalize, dtype, views, np.ones(len(views)), runtime=runtime)
        certificate = certified(mixture, x) if certify else None
        if self.window is not None:
            sizes = check_count("window", self.window), check_count("n_windows", self.n_windows)
            mixture = with_windows(mixture, x, *sizes)
        self._learned = fit_mixture(mixture, x, balance=multiscale)
        self.n_channels_, self.channel_names_ = x.values.shape[1], names
        self.certificate_ = certificate

    def _gives_distance(self) -> bool:
        check_choice("output", self.output, ("kernel", "distance"))
        return self.output == "distance"

    def _matrix(self, x: Ragged, y: Ragged | None) -> np.ndarray:
        mixture, columns = self._mixture, x if y is None else y
        cells = mixture.cells(x.lengths, columns.lengths) / (2 if y is None else 1)
        size = len(x) * len(columns) * np.dtype(mixture.dtype).itemsize
        what = f"a Gram matrix of {len(x):,} by {len(columns):,}"
        announce(mixture, x, what, cells, size, matrices.TOO_LARGE)
        return matrices.matrix(mixture, x, y, distance=self._gives_distance())


def sequence_tags(tags: Tags) -> Tags:
    tags.input_tags.three_d_array = True
    if tags.transformer_tags is not None:
        tags.transformer_tags.preserves_dtype = ["float32"]
    return tags
