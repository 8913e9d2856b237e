"""The Recurrent Neural Tangent Kernel, and kernel methods for sequences of unequal length."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from mask_torch.datasets import make_ode_sequences
    from mask_torch.io.data import SequenceData
    from mask_torch.io.frames import from_frame
    from mask_torch.io.read import read_sequences
    from mask_torch.kernel.discrepancy import mmd
    from mask_torch.kernel.module import RNTK

# Names load on first use, so that `mask-torch --help` need not import torch.
_HOMES = {
    "RNTK": "kernel.module",
    "mmd": "kernel.discrepancy",
    "SequenceData": "io.data",
    "read_sequences": "io.read",
    "from_frame": "io.frames",
    "make_ode_sequences": "datasets",
}

__all__ = [
    "RNTK",
    "SequenceData",
    "from_frame",
    "make_ode_sequences",
    "mmd",
    "read_sequences",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
