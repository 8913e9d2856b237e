"""Text as a pretrained model's vectors, one a token."""

import os
import warnings
from collections.abc import Sequence
from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np

from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.encoders.pretrained import Pretrained
from mask_torch.resources import require_memory
from mask_torch.sequences.data import count, quote
from mask_torch.sequences.ragged import Ragged

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class TextTokens(Encoder):
    """Each token of a text as its vector in a Hugging Face model. Needs the extra `text`.

    The vector is the mean of several layers' outputs, each scaled to a mean square of 1. A text
    longer than the model's limit, or than 512 tokens, is read in consecutive windows, and all of
    it is kept. A text without tokens becomes one step of zeros, with a warning.

    Args:
        model: a name on the Hugging Face hub, which is downloaded once, or a folder.
        layers: a layer or several. 0 is the input table, which needs no pass through the model,
            and -1 is the last. "auto" takes those from the middle one to the last.
        revision: the branch, tag or commit on the hub.

    Attributes:
        layers_: the layers in use.
        hash_: the SHA-256 of the weights and vocabulary. A model with another one is refused.

    Examples:
        >>> TextTokens().fit_transform(["Who was Galileo?"])[0].shape  # doctest: +SKIP
        (4, 384)
    """

    state = ("layers_", "hash_")

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        layers: int | Sequence[int] | str = "auto",
        revision: str | None = None,
    ) -> None:
        self.model, self.layers, self.revision = model, layers, revision

    def preferred_views(self, x: Ragged) -> tuple[str, ...]:
        return ("level", "opening", "mean")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_loaded"}

    def _fit(self, inputs: Inputs) -> None:
        _texts(inputs)
        self.__dict__.pop("_loaded", None)
        pretrained = self._load()
        self.layers_, self.hash_ = _chosen_layers(self.layers, pretrained.depth), pretrained.hash

    def _transform(self, inputs: Inputs) -> list[np.ndarray]:
        texts, pretrained = _texts(inputs), self._fitted_model()
        windows = pretrained.windows(texts)
        every = [window for own in windows for window in own]
        tokens, channels = sum(map(len, every)), pretrained.channels(self.layers_)
        advice = "Give fewer or shorter texts at a time."
        require_memory(8 * tokens * channels, f"encoding {tokens:,} tokens", advice)
        if empty := [number for number, own in enumerate(windows) if not own]:
            warnings.warn(
                f"no tokens in {count(len(empty), 'text')}, the first being "
                f"{inputs.name(empty[0])}; each counts as one blank step",
                stacklevel=3,
            )
        vectors = iter(pretrained.vectors(every, self.layers_))
        blank = [np.zeros((1, channels), np.float32)]
        return [np.concatenate([next(vectors) for _ in own] or blank) for own in windows]

    def _spans(self, inputs: Inputs) -> list[Spans]:
        texts = _texts(inputs)
        return list(map(_words, texts, self._fitted_model().windows(texts)))

    def _load(self) -> Pretrained:
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model must be a name on the hub or a folder; got {self.model!r}")
        source = os.fspath(self.model), self.revision
        if self.__dict__.get("_loaded", (None,))[0] != source:
            self._loaded = source, Pretrained(*source)
        return self._loaded[1]

    def _fitted_model(self) -> Pretrained:
        pretrained = self._load()
        if pretrained.hash != self.hash_:
            raise ValueError(
                f"the text model {os.fspath(self.model)!r} is not the one that was fitted: its "
                f"hash starts {pretrained.hash[:12]}, not {self.hash_[:12]}. Give the original's "
                "folder as the encoder's model (--text-model FOLDER), or fit again"
            )
        return pretrained


def _texts(inputs: Inputs) -> list[str]:
    inputs.refuse_audio("text")
    texts = []
    for number, item in enumerate(inputs.items):
        cell = item[0] if isinstance(item, np.ndarray) and item.shape == (1,) else item
        if not isinstance(cell, str):
            raise ValueError(
                f"{inputs.name(number)} is not a string, but {quote(item)}. Give each text as one "
                "string, and a missing one as ''"
            )
        texts.append(str(cell))
    return texts


def _chosen_layers(layers: Any, depth: int) -> list[int]:
    if isinstance(layers, str) and layers == "auto":
        return list(range((depth + 1) // 2, depth + 1))
    chosen = np.ravel(layers).tolist()
    if not chosen or not all(isinstance(n, Integral) and -depth <= int(n) <= depth for n in chosen):
        raise ValueError(
            f"layers must be 'auto', or whole numbers from {-depth} to {depth}; got {layers!r}"
        )
    return sorted({layer % (depth + 1) for layer in chosen})


def _words(text: str, windows: list[Any]) -> Spans:
    """Give each token the span of its whole word."""
    tokens = [
        (word, offsets)
        for window in windows
        for word, offsets, added in zip(
            window.word_ids, window.offsets, window.special_tokens_mask, strict=True
        )
        if not added
    ]
    spans = []
    for _, group in groupby(tokens, key=lambda token: token[0]):
        pieces = [offsets for _, offsets in group]
        start, end = pieces[0][0], pieces[-1][1]
        # Some tokenizers count the space before a word as part of it.
        spans += [(end - len(text[start:end].lstrip() or text[start:end]), end)] * len(pieces)
    spans = spans or [(0, 0)]
    start, end = np.array(spans).T
    return Spans("word", start, end, [text[first:last] for first, last in spans])
