import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from mask_torch import AudioFrames, Symbols, TextTokens
from mask_torch.encoders.choice import choose_encoder, from_record, to_record
from mask_torch.sequences.recording import Recording

NOISE = np.random.default_rng(0).normal(size=800)


@pytest.mark.parametrize(
    ("X", "kind"),
    [
        ([Recording(NOISE, 8000)], AudioFrames),
        ([(NOISE, 8000)], AudioFrames),
        (["ACGT"], Symbols),
        (np.array(["ACGT"]), Symbols),
        (pd.Series(["ACGT"], index=[5]), Symbols),
        ([["log in", "log out"]], Symbols),
        ([np.array([[1.5, "open"]], dtype=object)], Symbols),
        ([pd.DataFrame({"load": [1.5], "event": ["open"]})], Symbols),
        *[
            (numbers, type(None))
            for numbers in (
                [NOISE],
                [[1, 2], [3]],
                [(1.0, 2.0)],
                np.ones((2, 3), dtype=object),
                [np.array(["1.5", "2"], dtype=object)],
                pd.DataFrame(np.ones((2, 3))),
                torch.ones(2, 3),
                [[torch.ones(2, requires_grad=True)]],
                np.array(1.0),
                [],
                None,
            )
        ],
    ],
)
def test_auto_follows_the_items(X, kind):
    assert type(choose_encoder("auto", X)) is kind


def test_auto_leaves_an_iterator_whole():
    items = iter([NOISE])
    assert choose_encoder("auto", items) is None
    assert next(items) is NOISE


@pytest.mark.parametrize(
    ("encoder", "X", "message"),
    [
        ("auto", ["Hello", "Who was Galileo?"], "sequence 1 has spaces.*--encoder text"),
        ("auto", ["a.wav"], "read_sequences"),
        ("auto", [Path("a.fasta")], "read_sequences"),
        ("video", ["AC"], "encoder must be"),
    ],
)
def test_what_auto_cannot_decide_is_refused(encoder, X, message):
    with pytest.raises(ValueError, match=message):
        choose_encoder(encoder, X)


@pytest.mark.parametrize("kind", [Symbols, TextTokens])
def test_audio_is_not_read_as_symbols_or_text(kind):
    with pytest.raises(ValueError, match="sequence 0 is audio"):
        kind().fit([Recording(NOISE, 8000)])


@pytest.mark.slow
def test_encoders_survive_as_json(text_model):
    for encoder, X in [
        (AudioFrames(n_mels=np.int64(20)), [(NOISE, 22050)]),
        (Symbols(), [np.array([["open", 1.0], ["shut", 4.0]], dtype=object)]),
        (TextTokens(text_model, layers=(0, 2)), ["the cat sat"]),
    ]:
        unfitted = from_record(json.loads(json.dumps(to_record(encoder))))
        expected = encoder.fit_transform(X)
        fitted = from_record(json.loads(json.dumps(to_record(encoder))))
        np.testing.assert_array_equal(fitted.transform(X), expected)
        np.testing.assert_array_equal(unfitted.fit_transform(X), expected)
