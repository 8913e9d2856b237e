"""What release 0.1 gave. The files are a promise to users: never write them again.

PYTHONPATH=CHECKOUT_OF_5bc4b23 python tests/releases/record_0_1.py
"""

import argparse
import inspect
import json
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mask_torch as mt
import validation
from mask_torch import cli

FOLDER = Path(__file__).parent / "0.1"
MIXED = {
    "default": {},
    "distance": {"output": "distance", "dtype": "float64"},
    "deep": {"n_layers": 2, "bidirectional": True, "activation": "erf", "kind": "nngp"},
    "unstandardized": {"standardize": False, "add_time": False},
    "last": {"readout": "last"},
    "windows": {"window": 8, "n_windows": 40},
}
SINGLE = {
    "one scale": {"multiscale": False},
    "raw": {"normalize": False, "readout": "sum"},
    "raw windows": {"normalize": False, "window": 8, "n_windows": 40},
    "bare": {"standardize": False, "add_difference": False, "add_time": False},
}
METHODS = {
    "RNTKPCA": {},
    "RNTKTSNE": {"max_iter": 2, "learning_rate": 1.0},  # more steps would magnify rounding
    "RNTKIsomap": {"n_neighbors": 20},
    "RNTKKMeans": {},
    "RNTKNeighbors": {},
    "RNTKClassifier": {},
    "RNTKRegressor": {},
    "RNTKFeatures": {},
}


def models(**released):
    """By name. `released` are the settings that name that release's default kernel."""
    found = {name: mt.SequenceKernel(**more, **released) for name, more in MIXED.items()}
    found |= {name: mt.SequenceKernel(**more) for name, more in SINGLE.items()}
    found["paper"] = mt.SequenceKernel.paper()
    for name, more in METHODS.items():
        for count in (None, 12):
            kernel = mt.SequenceKernel(**released, dtype="float64")
            model = getattr(mt, name)(kernel=kernel, n_landmarks=count, random_state=0, **more)
            found[f"{name} {count}"] = model
    return found


def results(model, X, y, new):
    """What the model's methods give for new sequences, and its fitted attributes."""
    model.fit(X, y)
    found = {}
    for name in dir(model):
        if name in ("transform", "predict_proba", "decision_function", "predict", "kneighbors"):
            more = {"return_std": True} if isinstance(model, mt.RNTKRegressor) else {}
            found[name] = getattr(model, name)(new, **more)
        elif name == "kernel_":
            found[name] = model.kernel_.transform(new)
        elif name.endswith("_") and not name.startswith("_"):
            value = getattr(model, name)
            found[name] = list(value.items()) if isinstance(value, dict) else value
    return found


def interface():
    """The parameters of each public function, class and method, and each command's options."""
    calls = {}
    for module in (mt, validation):
        for name in module.__all__:
            calls[f"{module.__name__}.{name}"] = thing = getattr(module, name)
            for member, method in inspect.getmembers(thing, callable):
                home = getattr(method, "__module__", None) or ""
                if member[0] != "_" and home.startswith(module.__name__):
                    calls[f"{module.__name__}.{name}.{member}"] = method
    found = {
        name: [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(call).parameters.values()
        ]
        for name, call in calls.items()
    }
    with patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        with suppress(SystemExit):
            cli.main([])
    commands = parse.call_args[0][0]._subparsers._group_actions[0].choices
    flags = {
        f"{command} {flag}": list(action.choices or ())
        for command, parser in commands.items()
        for action in parser._actions
        for flag in action.option_strings
    }
    return {"calls": found, "flags": flags}


def _unfinished_gram(X):
    """Three of six tiles."""
    from mask_torch.io.gram_draft import Draft

    from mask_torch.estimators import matrices

    write = Draft.write

    def write_some(draft, number, *tile):
        if number == 3:
            raise KeyboardInterrupt
        write(draft, number, *tile)

    with patch.multiple(matrices, _PIECE_CELLS=1, _LEAST_ROWS=13):
        whole = np.array(mt.write_gram(X, FOLDER / "K.npy"))
        (FOLDER / "K.npy").unlink()
        with patch.object(Draft, "write", write_some), suppress(KeyboardInterrupt):
            mt.write_gram(X, FOLDER / "K.npy")
    (FOLDER / "K.npy.partial" / "lock").unlink(missing_ok=True)
    return whole


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng, data = np.random.default_rng(0), np.full((42, 50, 2), np.nan, np.float32)
    labels = np.arange(42) % 3
    for row, label in zip(data, labels, strict=True):
        time = np.linspace(0, 1, rng.integers(10, 51))[:, None]
        wave = np.sin(2 * np.pi * (label + 1) * time + [0, 1]) * [1, 20] + [0, 300]
        row[: len(time)] = wave + rng.normal(size=wave.shape) * [0.6, 12]
    X, y, new = data[:38], labels[:38], data[38:]
    FOLDER.mkdir()
    arrays = {"X": X, "y": y, "new": new, "gram": _unfinished_gram(X)}
    for name, model in models().items():
        found = results(model, X, y, new).items()
        arrays |= {f"{name}/{key}": np.nan if value is None else value for key, value in found}
    np.savez_compressed(FOLDER / "results.npz", **arrays)
    (FOLDER / "interface.json").write_text(json.dumps(interface()) + "\n")
