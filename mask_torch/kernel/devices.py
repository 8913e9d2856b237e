"""Where the kernel of tensors on a device is computed.

The variances of the steps and the long sums need float64, which Apple's MPS device lacks. Its
tensors go to the host, which shares its memory and has the fused loops, and the result goes back.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged

WITHOUT_FLOAT64 = frozenset({"mps"})


def computing_device(device: torch.device | str) -> torch.device:
    device = torch.device(device)
    return torch.device("cpu") if device.type in WITHOUT_FLOAT64 else device


def for_computing(x: Ragged) -> Ragged:
    """x on its computing device. Gradients flow back."""
    device = computing_device(x.values.device)
    return x if device == x.values.device else x.to(device)


def delivered(result: Tensor, device: torch.device) -> Tensor:
    """A result on the input's device, in float32 if it is float64 and that device has none."""
    if device.type in WITHOUT_FLOAT64 and result.dtype == torch.float64:
        result = result.float()
    return result.to(device)


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """A context without autocast, on the device where this one's tensors are computed."""
    kind = computing_device(device).type
    available = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if available else nullcontext()
