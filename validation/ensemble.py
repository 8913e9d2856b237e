"""Many networks for the price of one n x n matrix of random numbers."""

from typing import Any

from torch import Tensor

from validation.network import ElmanNetwork, Layer, Normal


class Ensemble(ElmanNetwork):
    """`members` networks side by side: outputs are (N, members, d), kernels (members, N, N).

    Drawing and reading its n x n matrices is nearly all that a network costs on short input. Here
    member j uses W diag(s_j), for one shared W and its own random signs s_j, and likewise for a
    higher layer's U. Its other parameters are its own. Flipping signs leaves N(0, 1) as it is, so
    each member is an exact draw of an `ElmanNetwork`. Members are weakly dependent: take standard
    errors between ensembles, never within one.
    """

    def __init__(self, architecture: Any, *, members: int, **options: Any) -> None:
        self.members = members
        super().__init__(architecture, **options)

    def _draw_layer(self, depth: int, normal: Normal) -> Layer:
        n = self.width
        u = normal(n, n) if depth else normal(self.members * n, self.channels)
        signs = (normal(2, self.members, n) > 0).to(u) * 2 - 1
        return SharedLayer(normal(n, n), u, normal(self.members, n), signs)

    def _draw_readout(self, features: int, normal: Normal) -> Tensor:
        return normal(self.members, self.n_outputs, features)


class SharedLayer(Layer):
    """A layer whose states are (rows, members, n)."""

    signs: Tensor

    def __init__(self, w: Tensor, u: Tensor, b: Tensor, signs: Tensor) -> None:
        super().__init__(w, u, b)
        self.register_buffer("signs", signs)

    def times_u(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 2:  # The data, which each member reads through its own rows of U.
            return super().times_u(inputs).unflatten(-1, self.b.shape)
        return super().times_u(inputs * self.signs[0])

    def times_w(self, state: Tensor) -> Tensor:
        return super().times_w(state * self.signs[1])
