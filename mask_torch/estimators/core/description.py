"""A fitted kernel as plain settings and arrays, from which `validation.plain` computes it again."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.module import RNTK, settings_of
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.balance import Balance
from mask_torch.views.families import FAMILIES
from mask_torch.views.module import MultiViewKernel
from mask_torch.views.part import Part, Sequences
from mask_torch.views.terms import Term
from mask_torch.views.windows import Windowed


def describe(kernel: MultiViewKernel, balance: Balance | None, **settings: Any) -> SimpleNamespace:
    """The weights and the centre are left out, as the plain computation finds its own."""
    return SimpleNamespace(
        cleaning=_plain(kernel.cleaning),
        terms=[_term(term, balance) for term in kernel.terms],
        centred=balance is not None,
        dtype=kernel.precision,
        **settings,
    )


def arrays_of(x: Ragged) -> list[np.ndarray]:
    return np.split(to_host(x.values), x.starts[1:])


def parts_of(x: Ragged) -> list[tuple[Any, Any, Any]]:
    """For each sequence its steps, its gaps and its facts, or None for those that x lacks."""
    absent: Any = [None] * len(x)
    gaps = absent if x.gaps is None else np.split(to_host(x.gaps), x.starts[1:])
    facts = absent if x.facts is None else to_host(x.facts)
    return list(zip(arrays_of(x), gaps, facts, strict=True))


def _term(term: Term, balance: Balance | None) -> SimpleNamespace:
    result, group = _plain(term), FAMILIES[term.family].group.name
    result.network, result.group, result.scale = _plain(term.network), group, term.view.scale
    result.name = f"the {term.family} view at scale {term.view.scale}"
    result.share, result.decay = balance[group] if balance else (1, 0)
    if isinstance(term, Windowed):  # Its projection expects each window in a unit of its own.
        steps = term.network.encode(term.pieces.ragged(), norms=False).steps
        result.log_units = to_host(steps.log_scale) * math.log(2)
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return to_host(value)
    if isinstance(value, Sequences):
        return arrays_of(value.ragged())
    if isinstance(value, RNTK):
        return SimpleNamespace(**settings_of(value), nudge=0.0)
    if isinstance(value, StepFeatures):
        return SimpleNamespace(pieces=arrays_of(value.cut_pieces), jitter=value.jitter)
    if isinstance(value, Part):
        fields = {name: _plain(getattr(value, name)) for name in value.defaults}
        return SimpleNamespace(type=type(value).__name__, **fields)
    return value
