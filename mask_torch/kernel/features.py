"""Features of the kernel in linear time, as a `torch.nn.Module`. `landmarks.py` has the formula."""

import zlib
from ast import literal_eval
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from mask_torch.checks import check_count, check_flag, check_number
from mask_torch.kernel import backends, evaluation, finish, opaque
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.devices import computing_device, delivered, for_computing, full_precision
from mask_torch.kernel.landmarks import Landmarks
from mask_torch.kernel.module import RNTK, as_operands, from_operands, network_of
from mask_torch.kernel.pieces import cut_pieces
from mask_torch.resources import require_memory
from mask_torch.sequences.convert import as_ragged, check_channels, float_type
from mask_torch.sequences.ragged import Ragged, to_host

_JITTER = 1e-3


class _Kept(NamedTuple):
    settings: tuple[Any, ...]
    pieces: Tensor
    landmarks: Landmarks


# The latest landmarks of each layer. A compiled graph sees tensors and no module, so the key is
# the storage of the pieces, and the entry goes when they do.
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
    frozen: Cache | None = None  # set by an owner who changes nothing, to spare each call's checks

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
        """A layer whose pieces are spread evenly over X, taken in a random order.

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
        x = _shuffled(x, np.random.default_rng(random_state))
        pieces = cut_pieces(_checked_kernel(kernel), x, n_steps, piece_steps)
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

    def landmarks(self, precision: torch.dtype) -> Landmarks:
        """The pieces as the cells need them, for input that is checked already.

        :meta private:
        """

        def prepare() -> Landmarks:
            return _kept_landmarks(self.kernel, self.cut_pieces, self.jitter, precision)

        return prepare() if self.frozen is None else self.frozen.built(precision, prepare)

    @property
    def cut_pieces(self) -> Ragged:
        """:meta private:"""
        return _cut(self.pieces, self.first_steps)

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
    x, pieces = as_ragged(X, lengths, channels_first=channels_first), _cut(values, first_steps)
    check_channels(x, pieces, ("X", "the pieces"))
    device, dtype = x.values.device, x.values.dtype
    if device != values.device:
        raise ValueError(f"X is on {device} and the layer is on {values.device}")
    require_memory(
        4 * len(x) * len(values) * max(dtype.itemsize, 4),
        f"a matrix of {len(values):,} features for {len(x):,} sequences",
        "Pass the sequences in batches.",
        computing_device(device),
    )
    with full_precision(device):
        landmarks = _kept_landmarks(kernel, pieces, jitter, dtype)
        response = landmarks.respond(for_computing(x))
        features = landmarks.whitening(response.sums)
        # The features are scaled to length 1, as K(x, x) itself would cost T x T cells.
        factor = finish.inverse_norms(features) if kernel.normalize else response.scale
        result = (features * factor[:, None]).to(dtype).contiguous()
    return delivered(finish.check_finite(result, kernel.normalize), device)


def _cut(values: Tensor, first_steps: Tensor) -> Ragged:
    return Ragged(values, np.diff(np.flatnonzero(to_host(first_steps)), append=len(values)))


def _kept_landmarks(
    kernel: RNTK, pieces: Ragged, jitter: float, precision: torch.dtype
) -> Landmarks:
    """The landmarks, made again only if something has changed or a derivative may need it."""
    network = network_of(kernel)
    working = evaluation.working_dtype(network, precision)
    if backends.is_differentiated(pieces.values, *network.sigmas):
        return Landmarks(network, for_computing(pieces), working, jitter)
    network = network._replace(sigmas=network.sigma_values())
    # By value: version counters miss writes through `.data`.
    settings = network, pieces.lengths.tobytes(), jitter, working
    storage = pieces.values.untyped_storage()
    kept = _KEPT.get(storage)
    if kept is None or kept.settings != settings or not torch.equal(kept.pieces, pieces.values):
        # What is made in inference mode could not serve a later backward pass.
        with torch.inference_mode(False), torch.no_grad():
            copy = pieces.clone()
            landmarks = Landmarks(network, for_computing(copy), working, jitter)
            kept = _KEPT[storage] = _Kept(settings, copy.values, landmarks)
    return kept.landmarks


def _shuffled(x: Ragged, random: np.random.Generator) -> Ragged:
    """x in a random order that does not depend on the given one."""
    rows = x.values.detach().cpu().float().contiguous().numpy()
    checksums = [zlib.crc32(sequence.data) for sequence in np.split(rows, x.starts[1:])]
    return x[random.permutation(np.lexsort((x.lengths, np.array(checksums, np.int64))))]
