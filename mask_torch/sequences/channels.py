"""Match the channels of new data with those that a model was fitted on."""

import warnings

import torch
from torch.nn.functional import pad

from mask_torch.sequences.data import listing
from mask_torch.sequences.ragged import Ragged


def channel_order(names: list[str], fitted: list[str]) -> list[int]:
    """Where each fitted channel stands among `names`."""
    if names == fitted:
        return list(range(len(names)))
    if sorted(names) != sorted(fitted) or len(set(names)) < len(names):
        raise ValueError(
            f"the channels differ: the model was fitted on {_listed(fitted, names)}, "
            f"and the data has {_listed(names, fitted)}. Rename the columns, or choose "
            "among them with channels= (--channels)"
        )
    return [names.index(name) for name in fitted]


def with_channels(x: Ragged, names: list[str], fitted: list[str]) -> Ragged:
    """Sparse records with the fitted channels, of which they may never have measured some."""
    if not set(names) & set(fitted):
        channel_order(names, fitted)  # which refuses them
    if unknown := [name for name in names if name not in fitted]:
        warnings.warn(f"the model was not fitted on {listing(unknown)}: left out", stacklevel=2)
    places = [names.index(name) if name in names else len(names) for name in fitted]
    return x.with_values(pad(x.values, (0, 1), value=torch.nan)[:, places])


def _listed(names: list[str], others: list[str]) -> str:
    """The names that the other side lacks come first."""
    return listing(sorted(names, key=set(others).__contains__))
