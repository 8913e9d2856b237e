"""The kernel as a `torch.nn.Module`."""

import math
import sys
from ast import literal_eval
from functools import reduce
from typing import Any, NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from mask_torch.checks import check_choice, check_count, check_flag, check_number
from mask_torch.kernel import backends, finish, opaque
from mask_torch.kernel.covariances import step_covariances
from mask_torch.kernel.recursion import step_cells
from mask_torch.kernel.settings import (
    ACTIVATIONS,
    BACKENDS,
    KINDS,
    PAPER,
    READOUTS,
    SIGMAS,
    Cell,
    Pairing,
    Sigmas,
)
from mask_torch.kernel.steps import Steps, step_features
from mask_torch.resources import protect_forks, require_memory
from mask_torch.sequences.convert import as_ragged, check_channels, float_type, widest_float
from mask_torch.sequences.ragged import Ragged, is_vmapped

_FLOAT32_MEMORY = 256  # steps
_SETTINGS = ("readout", "activation", "n_layers", "bidirectional", "kind", "normalize", "backend")


class Encoded(NamedTuple):
    """What `RNTK.encode` gives: all that the kernel needs from each sequence alone."""

    steps: Steps
    norms: Tensor | None  # (N,): the sums of each sequence with itself, if the kernel normalises
    dtype: torch.dtype  # of results


class _Sigma:
    """A float, or for a learnable kernel the exponential of the parameter `log_<name>`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, kernel: Any, owner: type) -> Any:
        if kernel is None:
            return self
        if not kernel.learnable:
            return kernel.__dict__[self.name]
        value = getattr(kernel, f"log_{self.name}").exp()
        return value.clamp_min(torch.finfo(value.dtype).tiny)

    def __set__(self, kernel: Any, value: Any) -> None:
        value = value.item() if isinstance(value, Tensor) else value
        label = f"a learnable {self.name}" if kernel.learnable else self.name
        value = check_number(label, value, positive=kernel.learnable or self.name == "sigma_v")
        if not kernel.learnable:
            kernel.__dict__[self.name] = value
        elif hasattr(kernel, f"log_{self.name}"):
            nn.init.constant_(getattr(kernel, f"log_{self.name}"), math.log(value))
        else:
            setattr(kernel, f"log_{self.name}", nn.Parameter(torch.tensor(math.log(value))))


class RNTK(nn.Module):
    """The neural tangent kernel of an infinitely wide Elman network.

    The network is h_t = phi(sigma_w W h_(t-1) / sqrt(n) + sigma_u U x_t / sqrt(m) + sigma_b b),
    with output sum_t w_t sigma_v v . h_t / sqrt(n).

    Every method takes a list of arrays or tensors (T,) or (T, m); an array or tensor (N, T) or
    (N, T, m), with `lengths` or padded at the end with NaN; a `PackedSequence`; or a nested
    tensor. The result has the input's dtype and device, and is differentiable.

    Args:
        sigma_w, sigma_u, sigma_b, sigma_v: scales of the recurrent, input, bias and output weights.
        readout: w_t is 1/T for "mean", 1 for "sum", and 1 at the end alone for "last".
        activation: "relu" or "erf".
        n_layers: recurrent layers, each reading the one below.
        bidirectional: add the kernel of the reversed sequences.
        kind: "ntk", or "nngp" for the covariance of the untrained network.
        normalize: return K(x, y) / sqrt(K(x, x) K(y, y)).
        learnable: make the sigmas parameters, stored as logarithms.
        backend: "torch", "numba", "triton", or "auto" for the fastest that suits the input.
    """

    sigma_w = _Sigma()
    sigma_u = _Sigma()
    sigma_b = _Sigma()
    sigma_v = _Sigma()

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
        normalize: bool = False,
        learnable: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self._learnable = check_flag("learnable", learnable)
        self.sigma_w, self.sigma_u, self.sigma_b, self.sigma_v = sigma_w, sigma_u, sigma_b, sigma_v
        self.readout, self.activation, self.kind, self.backend = readout, activation, kind, backend
        self.n_layers, self.bidirectional, self.normalize = n_layers, bidirectional, normalize
        self.cell()

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The settings of Alemohammad et al.: sigmas of 2, 0.316 and 1e-5, and a summed readout."""
        return cls(**(PAPER | overrides))

    @property
    def learnable(self) -> bool:
        return self._learnable

    def forward(
        self,
        X: Any,
        Y: Any = None,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The Gram matrix (N, M) between X and Y, or (N, N) within X."""
        return self._call(X, Y, lengths, y_lengths, channels_first)

    def diag(self, X: Any, *, lengths: Any = None, channels_first: bool = False) -> Tensor:
        """K(x, x) for each sequence, (N,)."""
        return self._call(X, None, lengths, None, channels_first, paired=True)

    def paired(
        self,
        X: Any,
        Y: Any,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """K(X[i], Y[i]) for each i, (N,)."""
        return self._call(X, Y, lengths, y_lengths, channels_first, paired=True)

    def distance(
        self,
        X: Any,
        Y: Any = None,
        *,
        lengths: Any = None,
        y_lengths: Any = None,
        channels_first: bool = False,
    ) -> Tensor:
        """The metric sqrt(1 - normalised kernel) of Eq. 12, as (N, M) or (N, N)."""
        return self._call(X, Y, lengths, y_lengths, channels_first, distance=True)

    def cells(self, x: Any, y: Any) -> Tensor:
        """The kernel between the steps of two sequences, (T, T').

        With the readout's weights w and w' of the two, `w @ cells @ w'` is `kernel([x], [y])`. So
        under the default readout the kernel is the mean of the cells.

        Examples:
            >>> kernel, x, y = RNTK(), torch.rand(5, 2), torch.rand(8, 2)
            >>> torch.allclose(kernel.cells(x, y).mean(), kernel([x], [y]))
            True
        """
        sides = _inputs([x], [y], None, None, False, False)
        device = sides[0].values.device
        dtype = reduce(torch.promote_types, [side.values.dtype for side in sides])
        shape = [int(side.lengths[0]) for side in sides]
        what = f"the cells of {shape[0]:,} by {shape[1]:,} steps"
        require_memory(32 * math.prod(shape), what, "Take shorter pieces.", device)
        sigmas, cell, wide = self._sigmas(device), self.cell(), widest_float(device)
        with torch.autocast(device.type, enabled=False):
            left, right = (
                step_features(side, sigmas, cell, "sum", self.bidirectional, wide) for side in sides
            )
            cells = step_cells(left.features.values, right.features.values, cell)
            if self.normalize:
                own = [self._encode(side, wide, wide, True) for side in sides]
                norms = [cast(Tensor, side.norms) for side in own]
                cells = cells * finish.cosine(torch.ones_like(norms[0]), *norms)
                scales = [
                    left.log_scale - own[0].steps.log_scale,
                    right.log_scale - own[1].steps.log_scale,
                ]
            else:
                scales = [left.log_scale, right.log_scale]
            return finish.check_finite(finish.raw(cells, *scales).to(dtype), self.normalize)

    def encode(
        self,
        X: Any,
        *,
        lengths: Any = None,
        channels_first: bool = False,
        precision: torch.dtype | None = None,
        norms: bool = True,
    ) -> Encoded:
        """Do the work that each sequence needs alone, for sequences that meet many others.

        `forward`, `diag`, `paired` and `distance` take the result in place of X and Y, for as long
        as the settings stay the same. Both sides must be encoded, with one precision.

        Args:
            precision: the dtype of the arithmetic, if not that of X. It is raised to float64
                where long sequences would need that, so no batch changes it.
            norms: also compute K(x, x), which a normalised kernel would else compute at each call.
        """
        x = as_ragged(X, lengths, channels_first=channels_first)
        device, dtype = x.values.device, x.values.dtype
        working = self._working_dtype(precision or dtype, device, sys.maxsize)
        with torch.autocast(device.type, enabled=False):
            return self._encode(x, working, dtype, norms and self.normalize)

    def step_covariances(self, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        """Sigma and Pi of Eq. 7 and 8 for two sequences: float64, each (n_layers, T, T').

        They belong to the forward direction and the kernel before normalisation.
        """
        left, right = as_ragged([x]), as_ragged([y])
        check_channels(left, right)
        sigmas = self._sigmas(left.values.device)
        return step_covariances(left, right, sigmas, self.cell(), self.readout)

    def extra_repr(self) -> str:
        sigmas = zip(SIGMAS, self._sigmas(torch.device("cpu")), strict=True)
        names = ["readout", "activation", "n_layers", "bidirectional", "kind", "normalize"]
        rest = [f"{name}={getattr(self, name)!r}" for name in [*names, "learnable", "backend"]]
        return ", ".join([f"{name}={sigma.item():.4g}" for name, sigma in sigmas] + rest)

    def _call(
        self,
        X: Any,
        Y: Any,
        lengths: Any,
        y_lengths: Any,
        channels_first: bool,
        paired: bool = False,
        distance: bool = False,
    ) -> Tensor:
        arguments = X, Y, lengths, y_lengths, channels_first, paired, distance
        if not torch.compiler.is_compiling():
            return self._evaluate(*arguments)
        if X is None or not opaque.accepts(X, Y):
            return torch.compiler.disable(self._evaluate)(*arguments)
        if Y is X and y_lengths is lengths:
            Y = y_lengths = None
        other = X if Y is None else Y
        settings, sigmas = as_operands(self, X.device)
        return opaque.call(
            "RNTK",
            f"{settings}|{channels_first}|{paired}|{distance}",
            (X.shape[0],) if paired else (X.shape[0], other.shape[0]),
            torch.promote_types(float_type(X), float_type(other)),
            X=X,
            Y=Y,
            lengths=lengths,
            y_lengths=y_lengths,
            sigmas=sigmas,
        )

    def _evaluate(
        self,
        X: Any,
        Y: Any,
        lengths: Any,
        y_lengths: Any,
        channels_first: bool,
        paired: bool,
        distance: bool,
    ) -> Tensor:
        if isinstance(X, Encoded) or isinstance(Y, Encoded):
            return self._compare(_encoded_inputs(X, Y, paired), paired, distance)
        sides = _inputs(X, Y, lengths, y_lengths, channels_first, paired)
        device = sides[0].values.device
        dtype = reduce(torch.promote_types, [side.values.dtype for side in sides])
        working = self._working_dtype(dtype, device, max(side.lengths.max() for side in sides))
        if not paired:
            size = len(sides[0]), len(sides[-1])
            require_memory(
                math.prod(size) * (working.itemsize + dtype.itemsize * (working != dtype)),
                f"a Gram matrix of {size[0]:,} by {size[1]:,}",
                "Give an estimator n_landmarks, or write the matrix to disk with write_gram.",
                device,
            )
        with torch.autocast(device.type, enabled=False):
            encoded = [self._encode(side, working, dtype, False) for side in sides]
        return self._compare(encoded, paired, distance)

    def _compare(self, sides: list[Encoded], paired: bool, distance: bool) -> Tensor:
        pairing: Pairing = "paired" if paired else "symmetric" if len(sides) == 1 else "cross"
        x, y, dtype = sides[0].steps, sides[-1].steps, sides[0].dtype
        device, working = x.log_scale.device, x.features.values.dtype
        with torch.autocast(device.type, enabled=False):
            sums = self._sums(x, y, pairing)
            if not (self.normalize or distance):
                result = finish.apply(finish.raw, sums, x.log_scale, y.log_scale, dtype)
                return finish.check_finite(result, normalized=False)

            if len(sides) == 1:
                own = [(sums if paired else sums.diagonal()).to(widest_float(device), copy=True)]
            else:
                own = [self._norms(s.steps) if s.norms is None else s.norms for s in sides]

            def formula(sums: Tensor, x_own: Tensor, y_own: Tensor) -> Tensor:
                similarity = finish.cosine(sums, x_own, y_own)
                return finish.distance(similarity, working) if distance else similarity

            result = finish.apply(formula, sums, own[0], own[-1], dtype)
            return finish.check_finite(result, normalized=True)

    def _encode(self, x: Ragged, working: torch.dtype, dtype: torch.dtype, norms: bool) -> Encoded:
        protect_forks()
        sigmas = self._sigmas(x.values.device)
        steps = step_features(x, sigmas, self.cell(), self.readout, self.bidirectional, working)
        return Encoded(steps, self._norms(steps) if norms else None, dtype)

    def _norms(self, x: Steps) -> Tensor:
        return self._sums(x, x, "paired").to(widest_float(x.log_scale.device))

    def _sums(self, x: Steps, y: Steps, pairing: Pairing) -> Tensor:
        return backends.cell_sums(x.features, y.features, pairing, self.cell(), self.backend)

    def _working_dtype(self, dtype: torch.dtype, device: torch.device, longest: int) -> torch.dtype:
        """float32 where it keeps five digits.

        Rounding builds up over as many steps as the network remembers, and erf can amplify it.
        """
        sigma_w = self._sigmas(device).w
        remembers = longest > _FLOAT32_MEMORY and (
            is_vmapped(sigma_w) or bool(sigma_w**2 / 2 > 1 - 2 / _FLOAT32_MEMORY)
        )
        if dtype == torch.float64 or self.activation == "erf" or remembers:
            return widest_float(device)
        return torch.float32

    def _sigmas(self, device: torch.device) -> Sigmas:
        dtype = widest_float(device)
        return Sigmas(
            *(torch.as_tensor(getattr(self, s), dtype=dtype, device=device) for s in SIGMAS)
        )

    def cell(self) -> Cell:
        """The architecture as the back ends see it. This checks settings assigned since."""
        check_choice("readout", self.readout, READOUTS)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("kind", self.kind, KINDS)
        check_choice("backend", self.backend, BACKENDS)
        check_flag("bidirectional", self.bidirectional)
        check_flag("normalize", self.normalize)
        layers = check_count("n_layers", self.n_layers)
        return Cell(layers, self.activation == "erf", self.kind == "ntk", self.readout == "last")


def as_operands(kernel: RNTK, device: torch.device) -> tuple[str, Tensor]:
    """A kernel in the types that `opaque.call` takes: its settings, and its sigmas (4,)."""
    kernel.cell()
    settings = " ".join([f"{getattr(kernel, name)}" for name in _SETTINGS])
    return settings, torch.stack(list(kernel._sigmas(device)))


def from_operands(settings: str, sigmas: Tensor) -> RNTK:
    """The inverse of `as_operands`. Gradients flow from the kernel to `sigmas`."""
    values = [word if word.islower() else literal_eval(word) for word in settings.split()]
    kernel = RNTK(**dict(zip(_SETTINGS, values, strict=True)))
    vars(kernel).update(zip(SIGMAS, sigmas, strict=True))
    return kernel


@opaque.register("RNTK")
def _compiled_call(settings: str, X: Tensor, sigmas: Tensor, **optional: Tensor) -> Tensor:
    settings, *flags = settings.split("|")
    rest = map(optional.get, ["Y", "lengths", "y_lengths"])
    return from_operands(settings, sigmas)._evaluate(X, *rest, *map(literal_eval, flags))


def _inputs(
    X: Any, Y: Any, lengths: Any, y_lengths: Any, channels_first: bool, paired: bool
) -> list[Ragged]:
    """The one or two batches of a call."""
    x = as_ragged(X, lengths, channels_first=channels_first)
    if Y is None and y_lengths is not None:
        raise ValueError("y_lengths was given without Y")
    if Y is None or (Y is X and y_lengths is lengths):
        return [x]
    try:
        y = as_ragged(Y, y_lengths, channels_first=channels_first)
    except ValueError as error:
        raise ValueError(f"in Y, {error}") from None
    check_channels(x, y)
    if x.values.device != y.values.device:
        raise ValueError(f"X is on {x.values.device} and Y is on {y.values.device}")
    if paired and len(x) != len(y):
        raise ValueError(f"paired needs as many sequences in X as in Y; got {len(x)} and {len(y)}")
    return [x, y]


def _encoded_inputs(X: Any, Y: Any, paired: bool) -> list[Encoded]:
    sides = [X] if Y is None or Y is X else [X, Y]
    if not all(isinstance(side, Encoded) for side in sides):
        raise ValueError("X and Y must both come from encode(), or neither")
    x, y = sides[0].steps.features, sides[-1].steps.features
    if len({(side.values.shape[1:], side.values.dtype, side.values.device) for side in (x, y)}) > 1:
        raise ValueError("X and Y were encoded with other channels, settings, precision or device")
    if paired and len(x) != len(y):
        raise ValueError(f"paired needs as many sequences in X as in Y; got {len(x)} and {len(y)}")
    return sides
