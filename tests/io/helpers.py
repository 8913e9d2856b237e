import warnings

import numpy as np

from mask_torch.io.read import read_sequences


def read(paths, **options):
    """`read_sequences`, with its warnings left in `.warnings`."""
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
        return read_sequences(paths, **options)


def read_text(folder, text, name="data.csv", **options):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(path, **options)


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def values(data):
    """Nested lists by sequence and channel, with None for NaN; one level less for one channel."""
    lists = [np.where(np.isnan(s), None, s).T.tolist() for s in data.sequences]
    return [channels[0] for channels in lists] if len(data.channels) == 1 else lists


def labels(data):
    return None if data.labels is None else data.labels.tolist()
