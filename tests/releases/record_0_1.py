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
    X = data[:38]
    FOLDER.mkdir()
    arrays = {"X": X, "gram": _unfinished_gram(X)}
    np.savez_compressed(FOLDER / "results.npz", **arrays)
    (FOLDER / "interface.json").write_text(json.dumps(interface()) + "\n")
