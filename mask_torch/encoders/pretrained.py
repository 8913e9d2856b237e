"""A Hugging Face model and its tokenizer, behind the few calls that `TextTokens` needs."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.encoders.recent import Recent
from mask_torch.sequences.data import listing

_BATCH_TOKENS = 1024
_MANY_TOKENS = 20_000  # several seconds of work
_MOST_TOKENS = 512  # at once: attention is quadratic, and few models were trained on more
# Folds, grid searches and the map page all encode the same texts again.
_RECENT = Recent(2**28)

logger = logging.getLogger("mask_torch")


class Pretrained:
    """A model from a folder, the Hugging Face cache or the hub. No model's own code is ever run.

    Attributes:
        depth: the number of layers.
        hash: the SHA-256 of the weights and the vocabulary.
        commit: the model's commit on the hub, or None for a folder.
    """

    def __init__(self, name: str, revision: str | None) -> None:
        if find_spec("transformers") is None:
            raise ValueError("encoding text needs the extra [text]: pip install transformers")
        self.name = name
        try:
            with _quietly():
                self._find(os.path.expanduser(name), revision)
        except Exception as error:  # the clients raise many kinds, for a network or a damaged file
            cause = " ".join(str(error).split())[:200]
            raise ValueError(
                f"cannot load the text model {name!r} ({cause}). Without a network, copy the "
                "model's folder from a machine that has one, and give its path as "
                "TextTokens(model=FOLDER) or --text-model FOLDER"
            ) from error

    def _find(self, name: str, revision: str | None) -> None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        self.commit: str | None = None
        if os.path.isdir(name):
            return self._read(name)
        if folder := cached_folder(name, revision):
            with suppress(OSError, ValueError):  # the hub completes a download that was broken off
                self.commit = folder.name
                return self._read(str(folder))
        # The loaders would retry for minutes where there is no network. This asks once.
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=10)
        self._read(name, revision)
        self.commit = folder.name if (folder := cached_folder(name, revision)) else None

    def _read(self, place: str, revision: str | None = None) -> None:
        from transformers import AutoConfig, AutoModel, AutoTokenizer

        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(place, **options)
        # Quantizers, and any other implementation that a config names, may fetch code from the hub.
        if any(getattr(c, "quantization_config", None) for c in (config, config.get_text_config())):
            raise ValueError("it is quantized, which needs code from elsewhere")
        options |= {"config": config}
        plain: dict[str, Any] = {"attn_implementation": "eager"}
        if hasattr(config, "_experts_implementation"):  # since transformers 5
            plain["experts_implementation"] = "eager"
        model, report = AutoModel.from_pretrained(
            place, dtype=torch.float32, output_loading_info=True, **plain, **options
        )
        self.tokenizer = AutoTokenizer.from_pretrained(place, **options)
        if not self.tokenizer.is_fast or len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise ValueError("it needs a tokenizer.json")
        self.tokenizer.truncation_side = "right"  # from the left, windows come in reverse order
        self._unknown = self.tokenizer.unk_token_id
        missing = set(report["missing_keys"])
        self.hash = _hash(model, missing, self.tokenizer.get_vocab())
        self._random = {id(w): name for name, w in model.named_parameters() if name in missing}
        self.network = model.get_encoder() if model.config.is_encoder_decoder else model
        self.depth = model.config.num_hidden_layers
        positions = getattr(model.config, "max_position_embeddings", None) or _MOST_TOKENS
        self.limit = min(self.tokenizer.model_max_length, positions, _MOST_TOKENS)

    def check_weights(self, layers: list[int]) -> None:
        """Refuse a checkpoint that lacks weights in use, since the loader draws those at random."""
        used = self.network if any(layers) else self.network.get_input_embeddings()
        names = [self._random[id(w)] for w in used.parameters() if id(w) in self._random]
        if lacking := [name for name in names if "pooler" not in name]:
            raise ValueError(
                f"the text model {self.name!r} lacks weights that a {type(self.network).__name__} "
                f"needs: {listing(lacking, 3)}. Its config.json may name the wrong kind of model; "
                "choose another with --text-model or TextTokens(model)"
            )

    def unknown_share(self, windows: list[Any]) -> float:
        """The share of a text's characters that lie in unknown tokens, of which one may be long."""
        if not any(self._unknown in window.ids for window in windows):
            return 0
        covered, unknown = set[int](), set[int]()  # places, since tokens may overlap
        for window in windows:
            for token, (start, end) in zip(window.ids, window.offsets, strict=True):
                (unknown if token == self._unknown else covered).update(range(start, end))
        return len(unknown) / (len(covered | unknown) or 1)

    def channels(self, layers: list[int]) -> int:
        """The size of a token's vector. Some models have an input table narrower than the rest."""
        table = self.network.get_input_embeddings()
        return self.network.config.hidden_size if any(layers) else table.embedding_dim

    def windows(self, texts: list[str]) -> list[list[Any]]:
        """For each text, its `tokenizers.Encoding`s: consecutive, and each within the limit."""
        encoded = self.tokenizer(
            texts, truncation=True, max_length=self.limit, return_overflowing_tokens=True
        )
        windows: list[list[Any]] = [[] for _ in texts]
        owners = encoded["overflow_to_sample_mapping"]
        for owner, window in zip(owners, encoded.encodings, strict=True):
            if not all(window.special_tokens_mask):
                windows[owner].append(window)
        return windows

    def vectors(self, windows: list[Any], layers: list[int]) -> list[np.ndarray]:
        """For each window, (tokens, channels), without the markers that the tokenizer added."""
        by_length = defaultdict(list)  # so that nothing is padded
        keys = [(self.hash, tuple(layers), np.array(window.ids).tobytes()) for window in windows]
        found = {}
        for number, key in enumerate(keys):
            if (known := _RECENT.get(key)) is None:
                by_length[len(windows[number])].append(number)
            else:
                found[number] = known
        tokens = sum(length * len(numbers) for length, numbers in by_length.items())
        if tokens > _MANY_TOKENS and any(layers):
            logger.info("Passing %s tokens through the text model.", f"{tokens:,}")
        for length, numbers in by_length.items():
            size = max(1, _BATCH_TOKENS // length)
            for first in range(0, len(numbers), size):
                batch = numbers[first : first + size]
                outputs = self._outputs(torch.tensor([windows[i].ids for i in batch]), layers)
                for i, output in zip(batch, outputs.numpy(), strict=True):
                    found[i] = output[np.equal(windows[i].special_tokens_mask, 0)]
                    _RECENT.add(keys[i], found[i])
        return [found[number] for number in range(len(windows))]

    @torch.no_grad()
    def _outputs(self, ids: Tensor, layers: list[int]) -> Tensor:
        """Each token's mean vector over `layers`, each first scaled to a mean square of 1."""
        states = [self.network.get_input_embeddings()(ids)]
        if any(layers):
            mask = torch.ones_like(ids)
            outputs = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True)
            states += outputs.hidden_states[1:]
        units = [torch.nn.functional.normalize(states[layer], dim=-1) for layer in layers]
        return torch.stack(units).mean(dim=0) * units[0].shape[-1] ** 0.5


def cached_folder(name: str, revision: str | None) -> Path | None:
    """The folder of a hub model in the Hugging Face cache, which is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _hash(model: torch.nn.Module, missing: set[str], vocabulary: dict[str, int]) -> str:
    # Weights that the file lacks are drawn at random, and names change between library versions.
    digests = sorted(
        hashlib.sha256(weights.detach().contiguous().numpy().data).digest()
        for name, weights in model.named_parameters()
        if name not in missing
    )
    words = json.dumps(vocabulary, sort_keys=True).encode()
    return hashlib.sha256(b"".join(digests) + words).hexdigest()


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the loader's progress bar and its report on the unused prediction head."""
    from transformers.utils import logging as loader

    level, bars = loader.get_verbosity(), loader.is_progress_bar_enabled()
    loader.set_verbosity_error()
    loader.disable_progress_bar()
    try:
        yield
    finally:
        loader.set_verbosity(level)
        if bars:
            loader.enable_progress_bar()
