"""Text as a pretrained model's vectors, one a token."""

import os
import unicodedata
import warnings
from collections.abc import Sequence
from itertools import groupby
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.encoders.pretrained import Pretrained, cached_folder
from mask_torch.resources import require_memory
from mask_torch.sequences.data import count, quote
from mask_torch.sequences.ragged import Ragged

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNREADABLE = 0.05  # more than this share of texts that the model cannot read is an error


class TextTokens(Encoder):
    """Each token of a text as its vector in a Hugging Face model. Needs the extra `text`.

    The vector is the mean of several layers' outputs, each scaled to a mean square of 1. A text
    longer than the model's limit, or than 512 tokens, is read in consecutive windows, and all of
    it is kept. A text without tokens becomes one step of zeros, with a warning. If more than one
    text in 20 consists mostly of tokens that the model does not know, the texts are refused.
    So is a model that is quantized or lacks weights. The last 256 MB of vectors are reused.

    Args:
        model: a name on the Hugging Face hub, which is downloaded once, or a folder.
        layers: a layer or several. 0 is the input table, which needs no pass through the model,
            and -1 is the last. "auto" takes those from the middle one to the last.
        revision: the branch, tag or commit on the hub.

    Attributes:
        layers_: the layers in use.
        hash_: the SHA-256 of the weights and vocabulary. A model with another one is refused.
        origin_: the model's `name` and `commit` on the hub, from which it is loaded again; or None.

    Examples:
        >>> TextTokens().fit_transform(["Who was Galileo?"])[0].shape  # doctest: +SKIP
        (4, 384)
    """

    state = ("layers_", "hash_", "origin_")
    earlier_state: ClassVar[dict[str, Any]] = {"origin_": None}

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
        texts = _texts(inputs)
        pretrained = self._load(self.revision)
        layers = _chosen_layers(self.layers, pretrained.depth)
        pretrained.check_weights(layers)
        _unreadable_texts(inputs, pretrained, pretrained.windows(texts))
        self.layers_, self.hash_ = layers, pretrained.hash
        self.origin_ = pretrained.commit and {"name": pretrained.name, "commit": pretrained.commit}

    def _transform(self, inputs: Inputs) -> list[np.ndarray]:
        texts, pretrained = _texts(inputs), self._fitted_model()
        pretrained.check_weights(self.layers_)
        windows = pretrained.windows(texts)
        if unreadable := _unreadable_texts(inputs, pretrained, windows):
            warnings.warn(unreadable, stacklevel=3)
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

    def _load(self, revision: str | None) -> Pretrained:
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model must be a name on the hub or a folder; got {self.model!r}")
        self._loaded = Pretrained(os.fspath(self.model), revision)
        return self._loaded

    def _fitted_model(self) -> Pretrained:
        name, loaded = os.fspath(self.model), self.__dict__.get("_loaded")
        if loaded is not None and (loaded.name, loaded.hash) == (name, self.hash_):
            return loaded
        revisions = [self.revision]
        if self.origin_ and self.origin_["name"] == name:
            # Another commit in the cache may have the same weights, and needs no network.
            commit = self.origin_["commit"]
            revisions = [r for r in (commit, self.revision) if cached_folder(name, r)] + [commit]
        for pretrained in map(self._load, dict.fromkeys(revisions)):
            if pretrained.hash == self.hash_:
                return pretrained
        raise ValueError(
            f"the text model {name!r} is not the one that was fitted: its hash starts "
            f"{pretrained.hash[:12]}, not {self.hash_[:12]}. Give the original's folder as the "
            "encoder's model (--text-model FOLDER), or fit again"
        )


def _unreadable_texts(inputs: Inputs, pretrained: Pretrained, windows: list[list[Any]]) -> str:
    """A warning's words, if a few texts are mostly unknown tokens. Many of them are an error."""
    numbers = [number for number, own in enumerate(windows) if pretrained.unknown_share(own) > 0.5]
    if not numbers:
        return ""
    words = (
        f"the text model {pretrained.name!r} does not know most of the characters in "
        f"{len(numbers):,} of {count(len(windows), 'text')}, so these would look alike. The first "
        f"is {inputs.name(numbers[0])}: {quote(inputs.items[numbers[0]])}. Choose a model for "
        "their script with --text-model or TextTokens(model)"
    )
    if pretrained.name != _MULTILINGUAL_MODEL:
        words += f", such as {_MULTILINGUAL_MODEL}"
    if len(numbers) > _UNREADABLE * len(windows):
        raise ValueError(words)
    return words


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
    words: list[list[int]] = []  # the start, the end and the number of tokens of each
    for _, group in groupby(tokens, key=lambda token: token[0]):
        pieces = [offsets for _, offsets in group]
        start, end = pieces[0][0], pieces[-1][1]
        # Some tokenizers count the space before a word as part of it.
        start = end - len(text[start:end].lstrip() or text[start:end])
        # Others drop accents and vowel signs, or break a word at each of them.
        while end < len(text) and _is_mark(text[end]):
            end += 1
        if words and _continues(text, words[-1][1], start):
            words[-1][1:] = max(end, words[-1][1]), words[-1][2] + len(pieces)
        else:
            words.append([start, end, len(pieces)])
    spans = [(start, end) for start, end, size in words for _ in range(size)] or [(0, 0)]
    starts, ends = np.array(spans).T
    return Spans("word", starts, ends, [text[first:last] for first, last in spans])


def _is_mark(character: str) -> bool:
    """Whether this is an accent, a vowel sign or a joiner, which belongs to the letter before."""
    return unicodedata.category(character).startswith("M") or character in "\u200c\u200d"


def _continues(text: str, end: int, start: int) -> bool:
    """Whether the piece at `start` belongs to the word that ends at `end`."""
    return start < end or (
        start == end > 0 and _is_mark(text[end - 1]) and text[end : end + 1].isalpha()
    )
