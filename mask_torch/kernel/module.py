"""The kernel as a `torch.nn.Module`."""

from ast import literal_eval
from typing import Any, Self

import torch
from torch import Tensor, nn

from mask_torch.checks import check_choice, check_count, check_flag
from mask_torch.kernel import evaluation, opaque
from mask_torch.kernel.covariances import step_covariances
from mask_torch.kernel.devices import computing_device, delivered, for_computing
from mask_torch.kernel.inputs import Encoded, ragged_sides
from mask_torch.kernel.settings import (
    ACTIVATIONS,
    BACKENDS,
    KINDS,
    PAPER,
    READOUTS,
    SIGMAS,
    Cell,
    Network,
)
from mask_torch.kernel.sigmas import sigma_property
from mask_torch.sequences.convert import as_ragged, float_type

_SETTINGS = ("readout", "activation", "n_layers", "bidirectional", "kind", "normalize", "backend")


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

    Examples:
        >>> X = [torch.randn(5, 2), torch.randn(9, 2), torch.randn(7, 2)]
        >>> RNTK()(X, X[:2]).shape
        torch.Size([3, 2])
        >>> RNTK(normalize=True).diag(X)
        tensor([1., 1., 1.])
    """

    learned: tuple[str, ...]  # the sigmas that are parameters
    sigma_w = sigma_property("sigma_w")
    sigma_u = sigma_property("sigma_u")
    sigma_b = sigma_property("sigma_b")
    sigma_v = sigma_property("sigma_v")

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
        self.learned = SIGMAS if check_flag("learnable", learnable) else ()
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
        return bool(self.learned)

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
        return evaluation.cells(network_of(self), x, y)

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
        return evaluation.encode(network_of(self), x, precision, norms)

    def step_covariances(self, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        """Sigma and Pi of Eq. 7 and 8 for two sequences: float64, each (n_layers, T, T').

        They belong to the forward direction and the kernel before normalisation.
        """
        sides = ragged_sides([x], [y], None, None, False, False)
        network, (left, right) = network_of(self), map(for_computing, sides)
        sigmas, device = network.sigmas_on(left.values.device), sides[0].values.device
        sigma, pi = step_covariances(left, right, sigmas, network.cell, self.readout)
        return delivered(sigma, device), delivered(pi, device)

    def extra_repr(self) -> str:
        sigmas = [torch.as_tensor(getattr(self, name)).item() for name in SIGMAS]
        names = ["readout", "activation", "n_layers", "bidirectional", "kind", "normalize"]
        rest = [f"{name}={getattr(self, name)!r}" for name in [*names, "learnable", "backend"]]
        return ", ".join(
            [f"{n}={sigma:.4g}" for n, sigma in zip(SIGMAS, sigmas, strict=True)] + rest
        )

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
            return evaluation.evaluate(network_of(self), *arguments)
        if X is None or not opaque.accepts(X, Y):
            return torch.compiler.disable(evaluation.evaluate)(network_of(self), *arguments)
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


def network_of(kernel: RNTK) -> Network:
    """The kernel's checked settings at this moment."""
    sigmas = kernel.sigma_w, kernel.sigma_u, kernel.sigma_b, kernel.sigma_v
    rest = kernel.readout, kernel.bidirectional, kernel.normalize, kernel.backend
    return Network(sigmas, kernel.cell(), *rest)


def settings_of(kernel: RNTK) -> dict[str, Any]:
    """The arguments of an `RNTK` with the same values, without the back end."""
    rest = {name: getattr(kernel, name) for name in _SETTINGS if name != "backend"}
    return dict(zip(SIGMAS, network_of(kernel).sigma_values(), strict=True)) | rest


def learn_sigmas(kernel: RNTK) -> None:
    """Make a parameter of each sigma that is above 0 and has an effect on the kernel."""
    values = settings_of(kernel)
    idle = ("sigma_v",) if kernel.normalize else ()
    kernel.learned = tuple(name for name in SIGMAS if values[name] and name not in idle)
    for name in kernel.learned:
        setattr(kernel, name, values[name])


def as_operands(kernel: RNTK, device: torch.device) -> tuple[str, Tensor]:
    """A kernel in the types that `opaque.call` takes: its settings, and its sigmas (4,)."""
    sigmas = network_of(kernel).sigmas_on(computing_device(device))
    settings = " ".join([f"{getattr(kernel, name)}" for name in _SETTINGS])
    return settings, torch.stack(list(sigmas))


def from_operands(settings: str, sigmas: Tensor) -> RNTK:
    """The inverse of `as_operands`. Gradients flow from the kernel to `sigmas`."""
    values: list[Any] = [
        word if word.islower() else literal_eval(word) for word in settings.split()
    ]
    kernel = RNTK(**dict(zip(_SETTINGS, values, strict=True)))
    vars(kernel).update({f"_{name}": sigma for name, sigma in zip(SIGMAS, sigmas, strict=True)})
    return kernel


@opaque.register("RNTK")
def _compiled_call(settings: str, X: Tensor, sigmas: Tensor, **optional: Tensor) -> Tensor:
    settings, *flags = settings.split("|")
    rest: list[Any] = [*map(optional.get, ["Y", "lengths", "y_lengths"]), *map(literal_eval, flags)]
    network = network_of(from_operands(settings, sigmas))
    return evaluation.evaluate(network, X, *rest)
