"""The settings that a kernel and its finite networks have in common."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import torch

ACTIVATIONS = {"relu": torch.relu, "erf": torch.erf}
READOUTS = ("mean", "sum", "last")
KINDS = ("ntk", "nngp")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """An Elman network apart from its width. The fields mean what they mean for `RNTK`.

    Examples:
        >>> Architecture.of(RNTK(n_layers=2)) == Architecture(n_layers=2)
        True
    """

    sigma_w: float = 1.3
    sigma_u: float = 1.0
    sigma_b: float = 0.5
    sigma_v: float = 1.0
    readout: str = "mean"
    activation: str = "relu"
    n_layers: int = 1
    bidirectional: bool = False

    def __post_init__(self) -> None:
        for name in ("sigma_w", "sigma_u", "sigma_b", "sigma_v"):
            value = getattr(self, name)
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and not negative, got {value!r}")
        require_choice("readout", self.readout, READOUTS)
        require_choice("activation", self.activation, tuple(ACTIVATIONS))
        require_positive(n_layers=self.n_layers)

    @classmethod
    def of(cls, kernel: Any) -> "Architecture":
        """Read the settings from an object's attributes. The sigmas may be 0-d tensors."""
        settings = {}
        for field in fields(cls):
            if not hasattr(kernel, field.name):
                raise ValueError(
                    f"the kernel has no attribute {field.name!r}, so its networks cannot be built"
                )
            value = getattr(kernel, field.name)
            plain: Any = type(field.default)
            settings[field.name] = plain(value.item() if torch.is_tensor(value) else value)
        return cls(**settings)


def settings_of(kernel: Any) -> dict[str, Any]:
    """All that a kernel claims to compute: its architecture, `kind` and `normalize`."""
    kind = str(getattr(kernel, "kind", "ntk"))
    require_choice("kind", kind, KINDS)
    normalize = bool(getattr(kernel, "normalize", False))
    return asdict(Architecture.of(kernel)) | {"kind": kind, "normalize": normalize}


def evaluate(kernel: Any, sequences: list[torch.Tensor]) -> torch.Tensor:
    """The Gram matrix of the kernel under test, in float64 on the CPU."""
    with torch.no_grad():
        gram = torch.as_tensor(kernel([steps.clone() for steps in sequences]))
    if gram.shape != (len(sequences),) * 2:
        raise ValueError(
            f"the kernel returned shape {tuple(gram.shape)} for {len(sequences)} sequences, "
            "not their Gram matrix"
        )
    return gram.detach().cpu().double()


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be at least 1, got {count!r}")
