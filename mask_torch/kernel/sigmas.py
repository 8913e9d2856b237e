"""A sigma of the module: a plain number, or a parameter that stays positive."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mask_torch.checks import check_number


class Sigma:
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
