"""Features of the kernel in linear time, as a `torch.nn.Module`.

This is the differentiable form of `landmarks.py`, which gives the formula. The sums c(x) and the
kernel G between landmarks both come from the back ends, and so from the cells of `recursion.py`.
"""

from ast import literal_eval
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from mask_torch.checks import check_count, check_flag, check_number
from mask_torch.kernel import backends, finish, opaque
from mask_torch.kernel.devices import computing_device, delivered, for_computing
from mask_torch.kernel.landmarks import landmark_gram, landmark_steps, with_omega
from mask_torch.kernel.module import RNTK, as_operands, from_operands
from mask_torch.kernel.pieces import cut_pieces
from mask_torch.resources import require_memory
from mask_torch.sequences.convert import as_ragged, check_channels, float_type
from mask_torch.sequences.ragged import Ragged, is_vmapped, to_host

_JITTER = 1e-3


class _Basis(NamedTuple):
    """All that depends on the kernel and the pieces, and not on the input."""

    landmarks: Ragged  # (M, directions, F): step features, whose omegas give each the norm 1
    factor: Tensor  # (M, M): L, the Cholesky factor of their kernel


class _Kept(NamedTuple):
    settings: tuple[Any, ...]
    pieces: Tensor
    basis: _Basis


# The latest basis of each layer. A compiled graph sees tensors and no module, so the key is the
# storage of the pieces, and the entry goes when they do.
_KEPT = WeakIdKeyDictionary()


class StepFeatures(nn.Module):
    """Features whose inner products approximate an `RNTK`, at a cost linear in the input's size.

    The kernel is a weighted sum of a kernel between steps, and this is Nystrom's method for that
    one. Each of the M steps of some short pieces is a landmark, and a sequence of T steps costs
    T x M cells. `layer(X) @ layer(Y).T` is close to `kernel(X, Y)`, and as `jitter` goes to 0 it
    is equal wherever the sequences of X or those of Y are among the pieces. If the kernel
    normalises, the features have length 1, and equality needs both among the pieces.

    The layer takes any input that `RNTK` does, and returns (N, M) with the input's dtype and
    device. It is differentiable in the input, the kernel's sigmas and the pieces.

    Args:
        kernel: any `RNTK`. It becomes a submodule, so its sigmas train if it is learnable.
        pieces: short sequences, in any form that the kernel takes. They are copied.
        learnable: make the pieces a parameter, and not a buffer.
        jitter: added to the unit diagonal of the landmarks' kernel. It grows tenfold for as long
            as the Cholesky factorisation fails.

    Attributes:
        pieces: (M, m), the pieces end to end.
        first_steps: (M,) bool, true where a piece starts.
        out_features: M.

    Examples:
        >>> X = torch.randn(4, 20, 2)
        >>> kernel = RNTK(normalize=True)
        >>> features = StepFeatures(kernel, X)(X)
        >>> features.shape
        torch.Size([4, 80])
        >>> torch.allclose(features @ features.T, kernel(X), atol=1e-3)
        True
    """

    pieces: Tensor
    first_steps: Tensor

    def __init__(
        self, kernel: RNTK, pieces: Any, learnable: bool = False, *, jitter: float = _JITTER
    ) -> None:
        super().__init__()
        self.kernel = _checked_kernel(kernel)
        self.jitter = check_number("jitter", jitter, positive=True)
        try:
            given = as_ragged(pieces)
        except ValueError as error:
            raise ValueError(f"in the pieces, {error}") from None
        values = given.values.detach().clone(memory_format=torch.contiguous_format)
        if check_flag("learnable", learnable):
            self.pieces = nn.Parameter(values)
        else:
            self.register_buffer("pieces", values)
        # Flags and not lengths, so that a state dict fits any layer with as many steps.
        self.register_buffer("first_steps", given.index(given.positions() == 0))

    @classmethod
    def from_sequences(
        cls,
        kernel: RNTK,
        X: Any,
        n_steps: int = 1024,
        *,
        lengths: Any = None,
        channels_first: bool = False,
        piece_steps: int | None = None,
        learnable: bool = False,
        jitter: float = _JITTER,
        random_state: int | np.random.Generator | None = 0,
    ) -> Self:
        """A layer whose pieces are cut at random from X.

        Args:
            n_steps: M, the steps of all the pieces. If X has no more than that, the pieces are
                its sequences, and `out_features` is the number of their steps.
            piece_steps: the length of a piece. By default it is the network's memory: for one
                ReLU layer, 32 steps at `sigma_w=1.3`, 8 at 1 and 1 at 0. A network that never
                forgets gets whole sequences.
            random_state: seeds the choice, which does not depend on the order of X.

        Examples:
            >>> X = torch.randn(50, 100, 3)
            >>> layer = StepFeatures.from_sequences(RNTK(), X, n_steps=256)
            >>> layer(X[:2], lengths=[100, 37]).shape
            torch.Size([2, 256])
        """
        n_steps = check_count("n_steps", n_steps)
        if piece_steps is not None:
            piece_steps = check_count("piece_steps", piece_steps)
        x = as_ragged(X, lengths, channels_first=channels_first)
        random = np.random.default_rng(random_state)
        pieces = cut_pieces(_checked_kernel(kernel), x, n_steps, piece_steps, random)
        return cls(kernel, pieces, learnable, jitter=jitter)

    @property
    def out_features(self) -> int:
        return self.pieces.shape[0]

    @property
    def learnable(self) -> bool:
        return isinstance(self.pieces, nn.Parameter)

    def forward(self, X: Any, *, lengths: Any = None, channels_first: bool = False) -> Tensor:
        """The features of each sequence, (N, M)."""
        arguments = (
            self.kernel,
            self.pieces,
            self.first_steps,
            self.jitter,
            X,
            lengths,
            channels_first,
        )
        if not torch.compiler.is_compiling():
            return _features(*arguments)
        if X is None or not opaque.accepts(X):
            return torch.compiler.disable(_features)(*arguments)
        settings, sigmas = as_operands(self.kernel, X.device)
        return opaque.call(
            "StepFeatures",
            f"{settings}|{channels_first}",
            (X.shape[0], self.pieces.shape[0]),
            float_type(X),
            X=X,
            lengths=lengths,
            sigmas=sigmas,
            pieces=self.pieces,
            first_steps=self.first_steps,
            jitter=torch.as_tensor(self.jitter, dtype=torch.float64, device="cpu"),
        )

    def extra_repr(self) -> str:
        shape = f"out_features={self.out_features}, channels={self.pieces.shape[1]}"
        return f"{shape}, learnable={self.learnable}, jitter={self.jitter:g}"


def _checked_kernel(kernel: Any) -> RNTK:
    if not isinstance(kernel, RNTK):
        raise ValueError(f"kernel must be an RNTK; got {type(kernel).__name__}")
    return kernel


@opaque.register("StepFeatures")
def _compiled_call(
    settings: str,
    X: Tensor,
    sigmas: Tensor,
    pieces: Tensor,
    first_steps: Tensor,
    jitter: Tensor,
    lengths: Tensor | None = None,
) -> Tensor:
    settings, channels_first = settings.split("|")
    layer = from_operands(settings, sigmas), pieces, first_steps, jitter.item()
    return _features(*layer, X, lengths, literal_eval(channels_first))


def _features(
    kernel: RNTK,
    values: Tensor,
    first_steps: Tensor,
    jitter: float,
    X: Any,
    lengths: Any,
    channels_first: bool,
) -> Tensor:
    x = as_ragged(X, lengths, channels_first=channels_first)
    pieces = Ragged(values, np.diff(np.flatnonzero(to_host(first_steps)), append=len(values)))
    check_channels(x, pieces, ("X", "the pieces"))
    device = x.values.device
    if device != values.device:
        raise ValueError(f"X is on {device} and the layer is on {values.device}")
    steps = kernel.encode(x, norms=False).steps
    working = steps.features.values.dtype
    require_memory(
        4 * len(x) * len(values) * working.itemsize,
        f"a matrix of {len(values):,} features for {len(x):,} sequences",
        "Pass the sequences in batches.",
        computing_device(device),
    )
    with torch.autocast(computing_device(device).type, enabled=False):
        landmarks, factor = _kept_basis(kernel, pieces, jitter, working)
        sums = backends.cell_sums(steps.features, landmarks, "steps", kernel.cell(), kernel.backend)
        features = torch.linalg.solve_triangular(factor.mT, sums.sum(1), upper=True, left=False)
        if kernel.normalize:
            # K(x, x) itself would cost T x T cells.
            norms = features.norm(dim=1, keepdim=True)
            features = features / norms.masked_fill(norms == 0, 1)
        else:
            features = features * steps.log_scale.exp2()[:, None]
        result = features.to(x.values.dtype).contiguous()
    return delivered(finish.check_finite(result, kernel.normalize), device)


def _kept_basis(kernel: RNTK, pieces: Ragged, jitter: float, working: torch.dtype) -> _Basis:
    """`_basis`, computed again only if its arguments have changed or a derivative may need it."""
    words, sigmas = as_operands(kernel, pieces.values.device)
    for tensor in (pieces.values, sigmas):
        if backends.is_transformed(tensor) or (tensor.requires_grad and torch.is_grad_enabled()):
            return _basis(kernel, pieces, jitter, working)
    # By value: version counters miss writes through `.data`.
    settings = words, sigmas.tolist(), pieces.lengths.tobytes(), jitter, working
    storage = pieces.values.untyped_storage()
    kept = _KEPT.get(storage)
    if kept is None or kept.settings != settings or not torch.equal(kept.pieces, pieces.values):
        # What is made in inference mode could not serve a later backward pass.
        with torch.inference_mode(False), torch.no_grad():
            basis = _basis(kernel, pieces, jitter, working)
            kept = _KEPT[storage] = _Kept(settings, pieces.values.clone(), basis)
    return kept.basis


def _basis(kernel: RNTK, pieces: Ragged, jitter: float, working: torch.dtype) -> _Basis:
    pieces = for_computing(pieces)
    if not (is_vmapped(pieces.values) or pieces.values.isfinite().all()):
        raise ValueError("the pieces hold NaN or an infinity, as they do after training diverges")
    steps = landmark_steps(kernel, pieces, working)
    gram = landmark_gram(steps, kernel.cell(), kernel.backend)
    own = finish.check_finite(gram.diagonal(), normalized=True)
    scale = own.masked_fill(own == 0, 1).rsqrt()
    unit = with_omega(steps, steps.values[..., :1] * scale[:, None, None])
    return _Basis(unit, _cholesky(gram * scale * scale[:, None], jitter))


def _cholesky(gram: Tensor, jitter: float) -> Tensor:
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    # Less than this would be lost in the diagonal, and leave a factor made of rounding errors.
    jitter = max(jitter, 16 * torch.finfo(gram.dtype).eps)
    while jitter < 1 and not is_vmapped(gram):
        factor, failed = torch.linalg.cholesky_ex(gram + jitter * identity)
        if not failed:
            return factor
        jitter *= 10
    return torch.linalg.cholesky(gram + jitter * identity)
