import json
import pickle
import shutil
import socket
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mask_torch import TextTokens
from mask_torch.encoders.choice import from_record, to_record
from mask_torch.encoders.pretrained import Pretrained
from mask_torch.encoders.recent import Recent
from mask_torch.encoders.text import _words


@pytest.fixture(scope="module")
def encoder(text_model):
    return TextTokens(text_model).fit(["the cat"])


@pytest.mark.parametrize(("layers", "used"), [("auto", [1, 2]), (0, [0]), (-1, [2])])
def test_a_step_is_the_mean_of_the_layers_unit_vectors(text_model, layers, used):
    from transformers import AutoModel

    model, ids = AutoModel.from_pretrained(text_model), torch.tensor([[2, 5, 7, 9, 3]])
    states = [model.embeddings.word_embeddings(ids)]
    states += model(ids, output_hidden_states=True).hidden_states[1:]
    expected = sum(states[n] / states[n].square().mean(-1, True).sqrt() for n in used) / len(used)
    (steps,) = TextTokens(text_model, layers=layers).fit_transform(["The cats"])
    np.testing.assert_allclose(steps, expected[0, 1:-1].detach(), atol=1e-5)


def test_a_long_text_is_read_in_windows_and_kept_whole(encoder):
    first, second = "the red cat sat . a dog ran", "the blue dog ?"
    whole, *parts = encoder.transform([f"{first} {second}", first, second])
    np.testing.assert_allclose(whole, np.concatenate(parts), atol=1e-5)


def test_a_text_passes_through_the_model_once(encoder, monkeypatch):
    texts = ["a blue dog sat", "red cats ran"]
    expected = encoder.transform(texts)
    encoder.transform(texts)[0][:] = 0
    monkeypatch.setattr(Pretrained, "_outputs", None)
    np.testing.assert_array_equal(encoder.transform(texts[::-1]), expected[::-1])


def test_recent_arrays_stay_within_their_room():
    recent = Recent(2 * 80)
    for key in "abac":
        recent.add(key, np.zeros(10))
        recent.get(key)
    assert [recent.get(key) is not None for key in "abc"] == [True, False, True]


def test_an_empty_text_is_one_blank_step(encoder):
    with pytest.warns(UserWarning, match="no tokens in 2 texts, the first being sequence 1"):
        steps = encoder.transform(["a cat", "", " \n"])
    assert [part.shape for part in steps] == [(2, 16), (1, 16), (1, 16)]
    assert not steps[1].any()
    assert encoder.spans([""])[0].names == [""]


def test_spans_are_whole_words_even_across_windows(encoder):
    text = "A  zebra ran. the red blue Cats?"
    (spans,) = encoder.spans([text])
    assert len(spans.start) == len(encoder.transform([text])[0]) == 10
    words, totals = spans.totals(np.ones(10))
    assert words.names == ["A", "zebra", "ran", ".", "the", "red", "blue", "Cats", "?"]
    assert words.names == [text[a:b] for a, b in zip(words.start, words.end, strict=True)]
    assert totals.tolist() == [1, 1, 1, 1, 1, 1, 1, 2, 1]


def test_a_moved_model_is_accepted_and_a_different_one_refused(encoder, make_text_model, tmp_path):
    copy = pickle.loads(pickle.dumps(encoder))
    assert len(pickle.dumps(encoder)) < 1000
    copy.model = shutil.copytree(encoder.model, tmp_path / "moved")
    np.testing.assert_array_equal(copy.transform(["a dog"]), encoder.transform(["a dog"]))
    copy.model = make_text_model(1)
    with pytest.raises(ValueError, match="is not the one that was fitted"):
        copy.transform(["a dog"])


def test_without_a_network_the_error_says_how_to_give_a_folder(text_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for model in ("nobody/no-model", tmp_path):
        with pytest.raises(ValueError, match=r"cannot load the text model.*--text-model FOLDER"):
            TextTokens(model).fit(["a cat"])


@pytest.fixture
def attempts(monkeypatch):
    """Takes the network away, and lists the attempts to reach it."""
    made = []

    def fail(*args, **options):
        made.append(args)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    monkeypatch.setattr(socket.socket, "connect", fail)
    return made


def edited(model, folder, file="config.json", **settings):
    path = shutil.copytree(model, folder) / file
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
    return folder


def test_the_cache_comes_first_and_a_saved_model_keeps_its_commit(
    encoder, make_text_model, attempts, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--some--model"
    (repository / "refs").mkdir(parents=True)

    def publish(folder, commit):
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs" / "main").write_text(commit)

    publish(encoder.model, "a" * 40)
    record, expected = to_record(TextTokens("some/model").fit(["a cat"])), encoder.transform(["a"])
    assert record["fitted"]["origin"] == {"name": "some/model", "commit": "a" * 40}
    publish(make_text_model(1), "b" * 40)
    np.testing.assert_array_equal(from_record(record).transform(["a"]), expected)
    shutil.rmtree(repository / "snapshots")
    publish(encoder.model, "c" * 40)
    np.testing.assert_array_equal(from_record(record).transform(["a"]), expected)
    del record["fitted"]["origin"]  # as in release 0.2
    np.testing.assert_array_equal(from_record(record).transform(["a"]), expected)
    assert not attempts
    with pytest.raises(ValueError, match="cannot load the text model"):
        TextTokens("another/model").fit(["a cat"])
    assert len(attempts) <= 1


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_config_cannot_ask_for_code(key, encoder, attempts, tmp_path):
    folder = edited(encoder.model, tmp_path / "attention", **{key: "some/kernel"})
    assert TextTokens(folder).fit(["a cat"])._loaded.network.config._attn_implementation == "eager"
    folder = edited(encoder.model, tmp_path / "few", quantization_config={"quant_method": "eetq"})
    with pytest.raises(ValueError, match="it is quantized"):
        TextTokens(folder).fit(["a cat"])
    assert not attempts


def test_a_checkpoint_that_lacks_weights_is_refused(text_model, tmp_path):
    folder = edited(text_model, tmp_path / "deeper", num_hidden_layers=3)
    with pytest.raises(ValueError, match=r"lacks weights that a BertModel needs: .*layer\.2"):
        TextTokens(folder).fit(["a cat"])
    assert TextTokens(folder, layers=0).fit_transform(["a cat"])[0].shape == (2, 16)


def test_windows_are_in_order_whichever_side_the_tokenizer_cuts(encoder, tmp_path):
    folder = edited(encoder.model, tmp_path / "m", "tokenizer_config.json", truncation_side="left")
    text = ["the red cat sat . a dog ran the blue dog ?"]
    np.testing.assert_array_equal(TextTokens(folder).fit_transform(text), encoder.transform(text))


@pytest.mark.parametrize("text", ["a วันนี้ฝนตกหนัก .", "😀😀"])
def test_texts_of_unknown_tokens_are_refused(encoder, text):
    message = r"1 of 2 texts.*sequence 1.*--text-model.*paraphrase-multilingual"
    for method in (TextTokens(encoder.model).fit, encoder.transform):
        with pytest.raises(ValueError, match=message):
            method(["a cat", text])
    with pytest.warns(UserWarning, match="1 of 31 texts"):
        encoder.transform(["a cat"] * 30 + [text])


def test_a_word_keeps_its_vowel_signs(encoder):
    assert encoder.spans(["यह अच्छा है"])[0].merged().names == ["यह", "अच्छा", "है"]
    # A byte-level tokenizer starts a word at each sign.
    offsets = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 7), (7, 8)]
    window = SimpleNamespace(word_ids=range(7), offsets=offsets, special_tokens_mask=[0] * 7)
    assert _words("किताब है", [window]).names == ["किताब"] * 5 + ["है"] * 2


def test_bad_input_is_named(encoder, text_model):
    with pytest.raises(ValueError, match="sequence 1 is not a string"):
        encoder.transform(["a cat", float("nan")])
    with pytest.raises(ValueError, match="whole numbers from -2 to 2"):
        TextTokens(text_model, layers=3).fit(["a cat"])
