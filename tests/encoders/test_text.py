import pickle
import shutil

import numpy as np
import pytest
import torch

from mask_torch import TextTokens
from mask_torch.encoders.pretrained import Pretrained
from mask_torch.encoders.recent import Recent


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


def test_bad_input_is_named(encoder, text_model):
    with pytest.raises(ValueError, match="sequence 1 is not a string"):
        encoder.transform(["a cat", float("nan")])
    with pytest.raises(ValueError, match="whole numbers from -2 to 2"):
        TextTokens(text_model, layers=3).fit(["a cat"])
