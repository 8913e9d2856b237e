"""The estimators' kernel, as a `torch.nn.Module`."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.checks import check_flag
from mask_torch.kernel import backends, finish
from mask_torch.kernel.activations import safe_sqrt
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import require_memory
from mask_torch.sequences.convert import (
    Names,
    checked_missing,
    missing_for,
    require_channels,
    with_gaps,
)
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch
from mask_torch.views.cleaning import Cleaning
from mask_torch.views.extras import fit_extras, named_facts
from mask_torch.views.part import X_INPUTS, Y_INPUTS, Callee, Part, checked_input, is_one_input

# What a model keeps of its training sequences: themselves or their features. Where a matrix has
# references for its columns, None stands for the features themselves.
References = Ragged | np.ndarray | Tensor


class MultiViewKernel(Callee):
    """The default kernel of the estimators: a weighted sum of RNTKs on several views of the input.

    Make one with `from_sequences`, or take a fitted estimator's with `to_module`. Its methods take
    the same forms of input as those of `RNTK`. Results have the input's dtype, lie on the module's
    device, and are differentiable in the input.

    A kernel that was fitted with times or facts reads them from a `SequenceData`, or from `times=`
    and `facts=` (`y_times=` and `y_facts=` for Y), and is differentiable in tensors of them too.
    Times are (T,), (N, T) or a list of (T,). Facts are columns by name, or numbers (N, facts).

    What was fitted is in buffers, so `.to()`, `.double()` and `state_dict` work as usual.

    Attributes:
        out_features: F, the number of features; None in the exact form.
        log_gains: if the kernel is learnable, a parameter that holds the logarithm of a factor on
            the weight of each of `families`.

    Examples:
        >>> X = torch.randn(20, 30, 2)
        >>> kernel = MultiViewKernel.from_sequences(X)
        >>> features = kernel.features(X)
        >>> torch.allclose(features @ features.T, kernel(X), atol=1e-5)
        True
    """

    cleaning: Cleaning
    terms: Any  # a list of `Term`
    weights: Tensor  # (terms,)
    precision: str  # of the cells, where no input decides it

    has_features: ClassVar[bool]
    # How the public methods read their input. The estimators pass their own settings instead.
    wild, missing, channels_first, time, backend = "clip", "error", False, "auto", "auto"

    @classmethod
    def from_sequences(
        cls,
        X: Any,
        lengths: Any = None,
        views: str | tuple[str, ...] = "auto",
        step_landmarks: int | str | None = "auto",
        learnable: bool = False,
        *,
        times: Any = None,
        facts: Any = None,
        channels_first: bool = False,
    ) -> "MultiViewKernel":
        """Fit the views' statistics, the landmarks and the weights to X. No labels are needed.

        The module has the dtype and the device of X.

        Args:
            views: "auto", or a tuple of families, as for `SequenceKernel`.
            step_landmarks: the landmarks of each view: "auto", a count, or None for the exact
                form, whose cost is quadratic.
            learnable: make parameters of the families' weights, the sigmas and the pieces.
            times: those of the steps, unless X holds them.
            facts: names of columns of X's metadata, columns by name, or numbers (N, facts).
        """
        from mask_torch.views.fitting import fit_module  # which builds the subclasses

        check_flag("learnable", learnable)
        with torch.no_grad():
            x, missing = _sequences(X, lengths, channels_first), missing_for(X, "error")
            names, columns = named_facts(facts)
            extras, x = fit_extras(x, X, True, names, times, columns, channels_first=channels_first)
            x = checked_missing(x, missing, Names.of(X))
            kernel = fit_module(x, extras, missing == "mask", views, step_landmarks, learnable)
        return kernel.to(x.values.device, kernel.dtype).seal()

    def forward(
        self,
        X: Any,
        Y: Any = None,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        times: Any = None,
        y_times: Any = None,
        facts: Any = None,
        y_facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The Gram matrix (N, M) between X and Y, or (N, N) within X."""
        inputs = {"X": X, "lengths": lengths, "times": times, "facts": facts}
        inputs |= {"Y": Y, "y_lengths": y_lengths, "y_times": y_times, "y_facts": y_facts}
        return self._call("gram", 0, channels_first, **inputs)

    def diag(
        self,
        X: Any,
        *,
        lengths: Any = None,
        times: Any = None,
        facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """K(x, x) for each sequence, (N,)."""
        return self._call(
            "paired", None, channels_first, X=X, lengths=lengths, times=times, facts=facts
        )

    def paired(
        self,
        X: Any,
        Y: Any,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        times: Any = None,
        y_times: Any = None,
        facts: Any = None,
        y_facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """K(X[i], Y[i]) for each i, (N,)."""
        inputs = {"X": X, "lengths": lengths, "times": times, "facts": facts}
        inputs |= {"Y": Y, "y_lengths": y_lengths, "y_times": y_times, "y_facts": y_facts}
        return self._call("paired", None, channels_first, **inputs)

    def distance(
        self,
        X: Any,
        Y: Any = None,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        times: Any = None,
        y_times: Any = None,
        facts: Any = None,
        y_facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The metric sqrt(1 - normalised kernel), as (N, M) or (N, N)."""
        inputs = {"X": X, "lengths": lengths, "times": times, "facts": facts}
        inputs |= {"Y": Y, "y_lengths": y_lengths, "y_times": y_times, "y_facts": y_facts}
        return self._call("distance", 0, channels_first, **inputs)

    def features(
        self,
        X: Any,
        *,
        lengths: Any = None,
        times: Any = None,
        facts: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """Features (N, F) whose inner products are the kernel."""
        if not self.has_features:
            raise ValueError(
                "the exact form has no features: fit the kernel with a count of step_landmarks"
            )
        return self._call(
            "features", self.width, channels_first, X=X, lengths=lengths, times=times, facts=facts
        )

    @property
    def out_features(self) -> int | None:
        return self.width if self.has_features else None

    @property
    def families(self) -> tuple[str, ...]:
        """The families of the views."""
        return tuple(dict.fromkeys(term.family for term in self.terms))

    @property
    def learnable(self) -> bool:
        return next(self.parameters(), None) is not None

    # The rest serves the estimators, which pass checked and cleaned sequences. The two forms of
    # the kernel, in `features.py` and `pairs.py`, answer the same methods.

    @property
    def width(self) -> int:
        return sum([term.width for term in self.terms])  # a list, for torch.compile

    @property
    def normalize(self) -> bool:
        return self.terms[0].network.normalize

    @property
    def channels(self) -> int:
        return len(self.cleaning.fill)

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.precision)

    def encode(self, x: Ragged, precision: torch.dtype | None = None) -> Any:
        """All that the kernel needs from each sequence alone."""
        raise NotImplementedError

    def compare(self, x: Any, y: Any, pairing: Pairing, distance: bool = False) -> Tensor:
        """The kernel between encoded sequences, or Eq. 12's distance, in float64."""
        raise NotImplementedError

    def encode_references(self, references: Any) -> Any:
        """`encode` for what a model keeps of its training sequences."""
        raise NotImplementedError

    def project(
        self, x: Ragged, columns: Any, weights: Tensor | None, precision: torch.dtype | None = None
    ) -> Tensor:
        """The kernel with encoded `columns`, or without them the features, times any weights."""
        rows = self.compare(self.encode(x, precision), columns, "cross")
        return rows if weights is None else rows @ weights.double()

    def shares(
        self, x: Ragged, references: Any, weights: Tensor, offset: Tensor, outputs: Tensor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split the `outputs` (N,) of `project` + offset, or each sequence's largest, among steps.

        The result is the shares (S,), and the constants (N,) that belong to no step.
        """
        raise NotImplementedError

    def pair_shares(self, x: Ragged, rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """The shares, end to end, of each of the `rows` of x in its kernel with its partner in x.

        It is quickest if equal rows stand together.
        """
        raise NotImplementedError

    def uncentred(self) -> Self:
        """The weighted mean of the terms, without the centre."""
        raise NotImplementedError

    def centred_later(self, x: Ragged) -> tuple[Self, Callable[[Tensor, bool], None] | None]:
        """A cheaper kernel, and what turns its distances within x into this one's matrix."""
        return self, None

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of all pairs, in cells of the recursion."""
        return sum(term.pair_cells(x_lengths, y_lengths) for term in self.terms)

    def own_cells(self, lengths: np.ndarray) -> float:
        """The work that is done once for each sequence."""
        return sum(term.own_cells(lengths) for term in self.terms)

    def batch(self, x: Ragged, precision: torch.dtype | None = None) -> Batch:
        return Batch(x.to(self.weights.device), precision or self.dtype, self.backend)

    def read(self, X: Any, lengths: Any, times: Any, facts: Any, channels_first: bool) -> Ragged:
        """Any input, checked and cleaned."""
        first = check_flag("channels_first", channels_first) or self.channels_first
        x = _sequences(X, lengths, first)
        require_channels(x, self.channels)
        extras = self.cleaning.extras(self.time == "auto")
        x = extras.attached(checked_input(self, x), X, times, facts, channels_first=first)
        x = checked_missing(x, missing_for(X, self.missing), Names.of(X))
        return self.cleaning(x, self.wild)[0]

    def run(self, job: str, channels_first: bool, **inputs: Any) -> Tensor:
        given = [name for name in Y_INPUTS if inputs.get(name) is not None]
        if given and "Y" not in given:
            raise ValueError(f"{given[0]} was given without Y")
        read = partial(self.read, channels_first=channels_first)
        sides = [read(*map(inputs.get, X_INPUTS))]
        if given and not is_one_input(inputs):
            try:
                sides.append(read(*map(inputs.get, Y_INPUTS)))
            except ValueError as error:
                raise ValueError(f"in Y, {error}") from None
        rows, columns = len(sides[0]), len(sides[-1])
        if job == "paired" and rows != columns:
            raise ValueError(
                f"paired needs as many sequences in X as in Y; got {rows} and {columns}"
            )
        entries = (rows + columns) * self.width + rows * columns * (job in ("gram", "distance"))
        what, advice = f"the kernel of {rows:,} sequences", "Pass the sequences in batches."
        require_memory(24 * entries, what, advice, self.weights.device)
        dtype = torch.promote_types(sides[0].values.dtype, sides[-1].values.dtype)
        codes = [self.encode(side, torch.promote_types(dtype, torch.float32)) for side in sides]
        if job == "features":
            return finish.check_finite(codes[0].to(dtype), self.normalize)
        pairing: Any = "paired" if job == "paired" else "cross" if sides[1:] else "symmetric"
        result = self.compare(codes[0], codes[-1], pairing, job == "distance")
        return finish.check_finite(result.to(dtype), self.normalize)

    def gains(self) -> Tensor | None:
        """The learned factors (terms,) on the weights."""
        if (log_gains := getattr(self, "log_gains", None)) is None:
            return None
        gains = log_gains.double().exp()
        return torch.stack([gains[self.families.index(term.family)] for term in self.terms])

    def is_recorded(self, *values: Tensor) -> bool:
        """Whether a derivative may be taken of a result for these values."""
        learns = self.kept("learns", lambda: backends.is_differentiated(*self.parameters()))
        return learns or backends.is_differentiated(*values)

    def freeze(self, backend: str) -> Self:
        """Promise that nothing will change, so that what is prepared once is kept unchecked."""
        self.backend = backend
        for module in self.modules():
            if isinstance(module, RNTK):
                module.backend = backend
            elif isinstance(module, StepFeatures | Part) and module.frozen is None:
                module.frozen = Cache()
        return self

    def like(self, **changes: Any) -> Self:
        """This frozen kernel with some fields changed."""
        return self.replace(**changes).freeze(self.backend)

    def placed(self, device: torch.device, backend: str) -> Self:
        """This frozen kernel on a device and a back end. Any copy that that takes is kept."""
        if backend == self.backend and device == self.weights.device:
            return self
        return self.kept((device, backend), lambda: deepcopy(self).to(device).freeze(backend))

    def thawed(self) -> Self:
        """A copy that its user may change."""
        kernel = deepcopy(self)
        for module in kernel.modules():
            vars(module).pop("frozen", None)
        return kernel

    def _get_name(self) -> str:
        return "MultiViewKernel"

    def __repr__(self) -> str:
        form = f"out_features={self.width}" if self.has_features else "exact"
        settings = f"channels={self.channels}, {form}, learnable={self.learnable}"
        return f"MultiViewKernel(views={self.families}, {settings})"


def _sequences(X: Any, lengths: Any, channels_first: bool) -> Ragged:
    check_flag("channels_first", channels_first)
    return X if isinstance(X, Ragged) else with_gaps(X, lengths, channels_first, Names.of(X))


def finished(gap: Tensor, distance: bool) -> Tensor:
    """The kernel or the distance, from one minus the kernel."""
    if not distance:
        return 1 - gap
    return safe_sqrt(gap) if backends.is_differentiated(gap) else gap.sqrt_()
