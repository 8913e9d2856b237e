"""A fitted kernel, and how it is to be run."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.devices import computing_device
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import has_room, limit_threads
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.module import MultiViewKernel

CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Runner:
    """The estimators' handle on a frozen `MultiViewKernel`. Its tensors stay on the device."""

    fitted: MultiViewKernel
    runtime: Runtime = field(default_factory=Runtime)

    @property
    def kernel(self) -> MultiViewKernel:
        """The fitted kernel on the runtime's device and back end."""
        return self.fitted.placed(self.device, self.runtime.backend)

    @property
    def device(self) -> torch.device:
        return computing_device(self.runtime.device)

    @property
    def dtype(self) -> str:
        return self.fitted.precision

    @property
    def width(self) -> int:
        """The number of explicit features that a sequence has."""
        return self.fitted.kept("width", lambda: self.fitted.width)

    def run_as(self, **changes: Any) -> Self:
        """With some of the runtime changed."""
        return replace(self, runtime=replace(self.runtime, **changes))

    def quiet(self) -> Self:
        """For small jobs: in this process, and without a progress bar."""
        return self.run_as(progress=False, scheduler=None)

    def with_client(self, client: Any) -> Self:
        """With the work on a Dask client or address, if one is given."""
        if not (isinstance(client, str | None) or hasattr(client, "nthreads")):
            raise ValueError(f"client must be a Dask Client or an address; got {client!r}")
        return self if client is None else self.run_as(scheduler=client)

    def uncentred(self) -> Self:
        return replace(self, fitted=self.fitted.uncentred())

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        return self.fitted.pair_cells(x_lengths, y_lengths)

    def own_cells(self, lengths: np.ndarray) -> float:
        return self.fitted.own_cells(lengths)

    def has_room(self, size: float) -> bool:
        """Whether so many bytes may stay on an accelerator, beside the work on them."""
        return has_room(self.device, size)

    def tensor(self, array: Any) -> Tensor:
        """An array or a tensor on the device."""
        if isinstance(array, np.ndarray):
            array = np.require(array, requirements=["C", "W"])
        return torch.as_tensor(array, device=self.device)

    def encode(self, x: Ragged) -> Any:
        with limit_threads(self.runtime.threads):
            return self.kernel.encode(x)

    def encode_references(self, references: Any) -> Any:
        with limit_threads(self.runtime.threads):
            return None if references is None else self.kernel.encode_references(references)

    def compare(self, x: Any, y: Any, pairing: Pairing, distance: bool = False) -> Tensor:
        with limit_threads(self.runtime.threads):
            return self.kernel.compare(x, y, pairing, distance)

    def paired(self, x: Ragged, y: Ragged) -> np.ndarray:
        return to_host(self.compare(self.encode(x), self.encode(y), "paired"))

    def diag(self, x: Ragged) -> np.ndarray:
        if self.fitted.normalize:
            return np.ones(len(x))
        return np.concatenate([self.paired(x[part], x[part]) for part in x.chunks(CHUNK_VALUES)])
