"""An estimator's input: sequences on the host, with the channels that it was fitted on."""

from typing import Any

import torch

from mask_torch.sequences.convert import as_ragged, check_channels
from mask_torch.sequences.ragged import Ragged


def on_host(X: Any, lengths: Any, channels_first: bool, missing: str) -> Ragged:
    if hasattr(X, "named_channels"):  # what `read_sequences` returns
        X, channels_first = X.sequences, False
    with torch.no_grad():
        x = as_ragged(X, lengths, channels_first=channels_first, missing=missing)
    values = x.values.detach().cpu()
    return x.with_values(values.to(torch.promote_types(values.dtype, torch.float32)))


def channel_names(X: Any) -> list[str] | None:
    return list(X.channels) if getattr(X, "named_channels", False) else None


def with_channels(
    x: Ragged, names: list[str] | None, fitted: Ragged, fitted_names: list[str] | None
) -> Ragged:
    """Match channels by name where both sides have names, and otherwise by position."""
    if names and fitted_names and names != fitted_names:
        if sorted(names) != sorted(fitted_names) or len(set(names)) < len(names):
            raise ValueError(
                f"the channels differ: the model was fitted on {_listed(fitted_names, names)}, "
                f"and the data has {_listed(names, fitted_names)}. Rename the columns, or choose "
                "among them with channels= (--channels)"
            )
        return x.with_values(x.values[:, [names.index(name) for name in fitted_names]])
    counts = x.values.shape[1], fitted.values.shape[1]
    try:
        check_channels(x, fitted, ("the data", "the model"))
    except ValueError as error:
        raise ValueError(f"expected {counts[1]} channels and got {counts[0]}; {error}") from None
    return x


def _listed(names: list[str], others: list[str]) -> str:
    """Up to 8 names, starting with those that the other side lacks."""
    shown = sorted(names, key=set(others).__contains__)[:8]
    rest = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return ", ".join(map(repr, shown)) + rest
