"""A simulated accelerator, which borrows the name "meta" and keeps its values on the host.

It refuses NumPy and operations that mix it with the host, and it records each transfer. It cannot
show a fault of a real device's own, nor an operation that waits for the device without a copy.
"""

from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

META, aten = torch.device("meta"), torch.ops.aten
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default
SCALARS = aten._local_scalar_dense.default, aten.equal.default


class Transfer(NamedTuple):
    up: bool
    size: int
    dtype: torch.dtype


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "dtype": host.dtype, "device": META}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("a simulated tensor outlived its test")


class Operations(TorchDispatchMode):
    def __init__(self, has_float64):
        super().__init__()
        self.has_float64, self.transfers = has_float64, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(isinstance(tensor, Simulated) for tensor in tensors)
        here = [t for t in tensors if t.ndim and not isinstance(t, Simulated)]
        if there and here:
            if function not in (aten.copy_.default, *INDEXING):
                raise RuntimeError(f"{function} got tensors on two devices")
            self.record(isinstance(args[0], Simulated), here[0])
        if kwargs.get("device") is not None:
            before, there = there, kwargs["device"] == META
            kwargs["device"] = torch.device("cpu")
            if function == aten._to_copy.default and before != there:
                self.record(there, args[0])
        elif there and function in SCALARS:
            self.transfers.append(Transfer(False, 1, args[0].dtype))
        plain = tree_map_only(Simulated, lambda tensor: tensor.host, (args, kwargs))
        result = function(*plain[0], **plain[1])
        if function._schema.is_mutable:
            return args[0]
        return tree_map_only(torch.Tensor, self.placed, result) if there else result

    def record(self, up, tensor):
        self.transfers.append(Transfer(up, tensor.numel(), tensor.dtype))

    def placed(self, host):
        if host.dtype == torch.float64 and not self.has_float64:
            raise TypeError("this device has no float64")
        return Simulated(host)


class Constructors(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.as_tensor, torch.tensor) and kwargs.get("device") == META:
            if isinstance(args[0], Simulated):
                return args[0].to(kwargs.get("dtype") or args[0].dtype)
            return function(*args, **kwargs | {"device": "cpu"}).to(META)
        if function == torch.Tensor.matmul and (args[0].ndim, args[1].ndim) == (1, 2):
            return (args[0][None] @ args[1])[0]  # torch would squeeze the result in place
        if function == torch.Tensor.tolist:
            return function(args[0].cpu())
        if function == torch.Tensor.__deepcopy__:
            return args[0].clone()
        return function(*args, **kwargs)


@contextmanager
def simulated_device(has_float64=True):
    """Gives the list of transfers."""
    with Constructors(), Operations(has_float64) as operations:
        yield operations.transfers
