"""Match the channels of new data with those that a model was fitted on."""

from mask_torch.sequences.data import listing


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


def _listed(names: list[str], others: list[str]) -> str:
    """The names that the other side lacks come first."""
    return listing(sorted(names, key=set(others).__contains__))
