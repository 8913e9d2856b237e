"""The base of the modules that a `MultiViewKernel` is made of, and their way into a graph."""

from ast import literal_eval
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_args, get_origin

import numpy as np
import torch
from torch import Tensor, nn

from mask_torch.kernel import opaque
from mask_torch.kernel.cache import Cache
from mask_torch.kernel.devices import computing_device, delivered, for_computing, full_precision
from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.module import RNTK
from mask_torch.sequences.convert import float_type
from mask_torch.sequences.ragged import Ragged, to_host

Result = TypeVar("Result")

_KINDS: dict[str, type[nn.Module]] = {
    kind.__name__: kind for kind in (RNTK, StepFeatures, nn.ModuleList)
}
_NOT_SETTINGS = {*vars(nn.Module()), "frozen", "blueprint"}
_REQUIRED = object()
X_INPUTS = "X", "lengths", "times", "facts"
Y_INPUTS = "Y", "y_lengths", "y_times", "y_facts"


@dataclass_transform(eq_default=False)
class Part(nn.Module):
    """A module whose annotated fields are its arguments, as a dataclass's are.

    Tensors and arrays become buffers, sequences become `Sequences`, and modules become submodules.
    """

    defaults: ClassVar[dict[str, Any]] = {}
    tensors: ClassVar[set[str]] = set()  # optional ones, which may come as numbers
    frozen: Cache | None = None

    def __init_subclass__(cls) -> None:
        notes = vars(cls).get("__annotations__", {})
        names = [name for name, note in notes.items() if get_origin(note) is not ClassVar]
        cls.defaults = cls.defaults | {name: vars(cls).get(name, _REQUIRED) for name in names}
        cls.tensors = {*cls.tensors, *(name for name in names if Tensor in get_args(notes[name]))}
        for name in vars(cls).keys() & names:
            delattr(cls, name)  # it would hide a buffer
        _KINDS.setdefault(cls.__name__, cls)  # torch.export makes subclasses of the same name

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        fields = self.defaults | dict(zip(self.defaults, args, strict=False)) | kwargs
        for name, value in fields.items():
            if value is _REQUIRED or name not in self.defaults:
                raise TypeError(f"{type(self).__name__} takes {', '.join(self.defaults)}")
            if isinstance(value, np.ndarray) or (isinstance(value, float) and name in self.tensors):
                value = torch.tensor(np.asarray(value))
            if isinstance(value, Tensor):
                # Each buffer is a tensor of its own, as it would be after `.to()`.
                self.register_buffer(name, value.clone(memory_format=torch.contiguous_format))
            elif isinstance(value, Ragged):
                self.add_module(name, Sequences.of(value))
            else:
                setattr(self, name, nn.ModuleList(value) if isinstance(value, list) else value)

    def replace(self, **changes: Any) -> Self:
        """A module with some fields changed, which shares the other submodules."""
        return type(self)(**{name: getattr(self, name) for name in self.defaults} | changes)

    def kept(self, key: Hashable, build: Callable[[], Result]) -> Result:
        """`build()`, which a part that its owner has frozen calls only once."""
        return build() if self.frozen is None else self.frozen.built(key, build)

    def extra_repr(self) -> str:
        plain = {name: vars(self).get(name) for name in self.defaults}
        return ", ".join(f"{name}={value!r}" for name, value in plain.items() if value is not None)


class Sequences(Part):
    """A `Ragged` in buffers."""

    values: Tensor
    lengths: Tensor
    gaps: Tensor | None = None
    facts: Tensor | None = None

    @classmethod
    def of(cls, x: Ragged) -> "Sequences":
        return cls(x.values, x.index(x.lengths), x.gaps, x.facts)

    def ragged(self) -> Ragged:
        return Ragged(self.values, to_host(self.lengths), None, self.gaps, self.facts)


class Callee(Part):
    """A part that users call. Its public methods run the same in a graph as they do eagerly.

    A compiled or exported graph holds one operator (see `kernel/opaque.py`), whose operands are
    the input, the module's tensors, and a *blueprint*: a text of its classes and settings.
    """

    def seal(self) -> Self:
        """Fix the settings, and write the blueprint."""
        numbers = {id(tensor): number for number, tensor in enumerate(_tensors(self))}
        places = {id(module): place for place, module in enumerate(self.modules())}
        nodes = []
        for module in self.modules():
            own = vars(module)
            settings = {name: own[name] for name in own if name not in _NOT_SETTINGS}
            tensors = own["_parameters"] | own["_buffers"]
            nodes.append(
                (
                    type(module).__name__,
                    settings,
                    {name: numbers[id(tensor)] for name, tensor in tensors.items()},
                    {name: places[id(child)] for name, child in own["_modules"].items()},
                )
            )
        self.blueprint = repr(nodes)
        return self

    def run(self, job: str, channels_first: bool, **inputs: Any) -> Tensor:
        """The eager form of a public method."""
        raise NotImplementedError

    def _call(self, job: str, columns: Any, channels_first: bool, **inputs: Any) -> Tensor:
        """`columns` is the result's second size: None if it has none, and 0 for one a sequence.

        A tuple gives all the sizes after the first.
        """
        X, Y = inputs["X"], inputs.get("Y")
        if not torch.compiler.is_compiling():
            return _run(self, job, channels_first, inputs)
        extras = [inputs.get(name) for name in ("times", "facts", "y_times", "y_facts")]
        are_tensors = all([own is None or isinstance(own, Tensor) for own in extras])  # noqa: C419
        if X is None or not opaque.accepts(X, Y) or not are_tensors:
            return torch.compiler.disable(_run)(self, job, channels_first, inputs)
        if is_one_input(inputs):
            inputs = {name: inputs[name] for name in X_INPUTS}
        other = X if Y is None else Y
        if not isinstance(columns, tuple):
            columns = () if columns is None else (columns or other.shape[0],)
        shape = (X.shape[0], *columns)
        dtype = torch.promote_types(float_type(X), float_type(other))
        state = {f"state{number}": tensor for number, tensor in enumerate(_tensors(self))}
        settings = f"{job}|{channels_first}|{self.blueprint}"
        return opaque.call("MultiViewKernel", settings, shape, dtype, **inputs, **state)


def is_one_input(inputs: dict[str, Any]) -> bool:
    """Whether Y is X, with all that belongs to it."""
    pairs = zip(X_INPUTS, Y_INPUTS, strict=True)
    return all([inputs.get(ours) is inputs.get(theirs) for ours, theirs in pairs])  # noqa: C419


def checked_input(module: nn.Module, x: Ragged) -> Ragged:
    """x on the module's device, if that is where the user's tensors are."""
    device = next(module.buffers()).device
    if computing_device(x.values.device) != device and not x.values.is_cpu:
        raise ValueError(f"X is on {x.values.device} and the kernel is on {device}")
    return for_computing(x).to(device)


def _run(module: Callee, job: str, channels_first: bool, inputs: dict[str, Any]) -> Tensor:
    device = next(module.buffers()).device
    if (host := computing_device(device)) != device:
        module = _built(module.blueprint, [tensor.to(host) for tensor in _tensors(module)])
    with full_precision(host):
        return delivered(_frozen_twin(module, {}).run(job, channels_first, **inputs), device)


def _frozen_twin(module: Any, twins: dict[nn.Module, Any]) -> Any:
    """A module on the same tensors, which for the length of one call prepares each thing once."""
    if module not in twins:
        twins[module] = twin = object.__new__(type(module))
        children = vars(module)["_modules"].items()
        children = {name: _frozen_twin(child, twins) for name, child in children}
        vars(twin).update(vars(module), frozen=Cache(), _modules=children)
    return twins[module]


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


@opaque.register("MultiViewKernel")
def _compiled_call(settings: str, **tensors: Tensor) -> Tensor:
    job, channels_first, blueprint = settings.split("|", 2)
    state = [tensors.pop(name) for name in list(tensors) if name.startswith("state")]
    return _run(_built(blueprint, state), job, literal_eval(channels_first), tensors)


_parsed = lru_cache(16)(literal_eval)


def _built(blueprint: str, tensors: Sequence[Tensor]) -> Any:
    """The module of a blueprint. Gradients flow from it to `tensors`."""
    nodes = _parsed(blueprint)
    modules = [_KINDS[node[0]].__new__(_KINDS[node[0]]) for node in nodes]
    for module, (_, settings, numbers, children) in zip(modules, nodes, strict=True):
        nn.Module.__init__(module)
        own = vars(module)
        own.update(settings, blueprint=blueprint)
        own["_buffers"].update({name: tensors[number] for name, number in numbers.items()})
        own["_modules"].update({name: modules[place] for name, place in children.items()})
    return modules[0]
