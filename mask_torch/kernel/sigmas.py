"""A sigma of the module: a plain number, or a parameter that stays positive."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mask_torch.checks import check_number


def sigma_property(name: str) -> Any:
    """A float, or for a learned sigma the exponential of the parameter `log_<name>`.

    The compiler of torch 2.6 traces no descriptor but a plain property, and needs the float under
    a name of its own, `_<name>`.
    """
    number, parameter = f"_{name}", f"log_{name}"

    def read(kernel: Any) -> float | Tensor:
        if name not in kernel.learned:
            return getattr(kernel, number)
        value = getattr(kernel, parameter).exp()
        return value.clamp_min(torch.finfo(value.dtype).tiny)

    def write(kernel: Any, value: Any) -> None:
        value = value.item() if isinstance(value, Tensor) else value
        learned = name in kernel.learned
        label = f"a learnable {name}" if learned else name
        value = check_number(label, value, positive=learned or name == "sigma_v")
        if not learned:
            setattr(kernel, number, value)
        elif hasattr(kernel, parameter):
            nn.init.constant_(getattr(kernel, parameter), math.log(value))
        else:
            setattr(kernel, parameter, nn.Parameter(torch.tensor(math.log(value))))

    return property(read, write)
