"""Which encoder an input needs, and encoders as plain data."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from mask_torch.encoders.audio import AudioFrames, is_rated
from mask_torch.encoders.base import Encoder, Inputs
from mask_torch.encoders.symbols import Symbols
from mask_torch.encoders.text import TextTokens
from mask_torch.sequences.data import SequenceData, quote
from mask_torch.sequences.recording import Recording

ENCODERS: dict[str, type[Encoder]] = {"audio": AudioFrames, "symbols": Symbols, "text": TextTokens}
_AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a")


def choose_encoder(encoder: Any, X: Any) -> Encoder | None:
    """A new, unfitted encoder for the setting `encoder=` and the input X, or None for numbers."""
    if isinstance(encoder, Encoder):
        return clone(encoder)
    if not isinstance(encoder, str | None) or encoder not in ("auto", None, *ENCODERS):
        raise ValueError(
            "encoder must be 'auto', 'audio', 'symbols', 'text', None, or an AudioFrames, Symbols "
            f"or TextTokens; got {encoder!r}"
        )
    name = _needed(X) if encoder == "auto" else encoder
    return None if name is None else ENCODERS[name]()


def input_kind(X: Any) -> str | None:
    """By X's first item: "audio", "strings", "tokens" or None. An iterator is left whole."""
    items = X.sequences if isinstance(X, SequenceData) else getattr(X, "iloc", X)
    listed = isinstance(items, Sequence | np.ndarray) or hasattr(X, "iloc")
    if not listed or isinstance(X, str | bytes) or getattr(X, "shape", (1,))[:1] in ((), (0,)):
        return None
    first = items[0] if hasattr(X, "iloc") or len(items) else None
    if isinstance(first, Recording) or is_rated(first):
        return "audio"
    if isinstance(first, str | bytes | os.PathLike):
        return "strings"
    return "tokens" if _holds_words(first) else None


def _needed(X: Any) -> str | None:
    kind = input_kind(X)
    if kind in (None, "audio"):
        return kind
    inputs = Inputs.of(X)
    for number, item in enumerate(inputs.items):
        if isinstance(item, os.PathLike) or (
            isinstance(item, str) and item.lower().endswith(_AUDIO_SUFFIXES)
        ):
            raise ValueError(f"{quote(item)} is a path: read the files with read_sequences first")
        if isinstance(item, str) and len(item.split(maxsplit=1)) > 1:
            raise ValueError(
                f"{inputs.name(number)} has spaces in it: {quote(item)}. For text, choose "
                "encoder='text' (--encoder text), which downloads a model. To read it letter by "
                "letter, choose encoder='symbols'; for tokens of your own, pass lists of them"
            )
    return "symbols"


def _holds_words(item: Any) -> bool:
    if isinstance(item, list | tuple):
        rows = [row for row in item[:1] if isinstance(row, list | tuple)] or [item]
        return any(isinstance(cell, str) for cell in rows[0])
    if not isinstance(item, np.ndarray) and not hasattr(item, "iloc"):
        return False
    cells = np.asarray(item)
    if cells.dtype != object:
        return cells.dtype.kind == "U"
    try:
        cells.astype(float)  # objects such as "1.5" are numbers, as everywhere in scikit-learn
    except (ValueError, TypeError):
        return any(isinstance(cell, str) for cell in cells.flat)
    return False


def to_record(encoder: Encoder) -> dict[str, Any]:
    """An encoder, fitted or not, as JSON values."""
    kind = next((name for name, kind in ENCODERS.items() if type(encoder) is kind), None)
    if kind is None:
        raise ValueError(f"a model that holds a {type(encoder).__name__} cannot be saved")
    parameters = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()
        for name, value in encoder.get_params().items()
    }
    fitted = {name[:-1]: getattr(encoder, name) for name in encoder.state if hasattr(encoder, name)}
    return {"kind": kind, "parameters": parameters, "fitted": fitted or None}


def from_record(record: dict[str, Any]) -> Encoder:
    """The inverse of `to_record`. It loads no text model: the first `transform` does."""
    encoder = ENCODERS[record["kind"]](**record["parameters"])
    if record["fitted"]:
        state = encoder.earlier_state | {f"{name}_": v for name, v in record["fitted"].items()}
        for name in encoder.state:
            setattr(encoder, name, state[name])
    return encoder
