"""The page speaks in the input's own units."""

import base64

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mask_torch as mt
from mask_torch.plots.inputs import Shown, as_data, columns_of
from mask_torch.plots.page import steps
from mask_torch.sequences.recording import Recording

pytestmark = pytest.mark.slow


def data_of(sequences, channels=("x",), **more):
    ids = [str(i) for i in range(len(sequences))]
    return mt.SequenceData(sequences, ids, None, list(channels), **more)


def shown(data, encoder):
    return Shown(data, encoder.fit(data))


def test_audio_is_a_spectrogram_in_seconds_and_hertz():
    seconds = np.arange(8000) / 8000
    late_tone = Recording(np.sin(2 * np.pi * 1000 * seconds) * (seconds > 0.6), 8000)
    found = shown(data_of([late_tone, Recording(np.zeros(4000), 16000)]), mt.AudioFrames()).steps
    assert found.unit == "second"
    assert_allclose(found.sizes, [0.41, 0.25])  # without the quiet start
    loudest = found.values[0].mean(axis=0).argmax()
    assert int(found.channels[loudest].replace(",", "")[:-3]) == pytest.approx(1000, abs=60)
    assert found.times[0][found.values[0][:, loudest] > -6][0] == pytest.approx(0.6, abs=0.011)

    piece = data_of([late_tone], times=[30 + seconds])
    assert_allclose(shown(piece, mt.AudioFrames()).steps.times[0][[0, -1]], [30.59, 30.99])


def test_a_thinned_spectrogram_keeps_its_whole_range_and_has_no_stripes(monkeypatch):
    monkeypatch.setattr(steps, "MAX_BYTES", 4 * 4 * 16)
    image = np.float32(np.arange(64)[:, None] % 2 + 10 * np.arange(8))
    notices = []
    curves = steps.pack_steps(steps.Steps([image], list("abcdefgh"), frames=True), notices)[
        "curves"
    ]
    stored = np.frombuffer(base64.b64decode(curves["values"]["base64"]), "float32").reshape(16, 4)
    assert_allclose(stored * curves["scale"] + curves["centre"], [[5.5, 25.5, 45.5, 65.5]] * 16)
    assert curves["channels"] == list("bdfh")
    assert notices == [
        "The 8 bands are averaged into 4.",
        "Sequences of more than 16 frames (1 of them) are averaged into that many.",
    ]


def test_letters_and_events():
    found = shown(data_of(["GATT", "CA"]), mt.Symbols()).steps
    assert (found.tokens, found.unit, found.values) == ([[*"GATT"], [*"CA"]], "letter", None)

    visit = np.array([["view", 0.0], ["buy", 19.99]], dtype=object)
    encoder = mt.Symbols().fit(data_of([visit], ["event", "price"], named_channels=True))
    found = Shown(data_of([visit[:, ::-1]], ["price", "event"], named_channels=True), encoder).steps
    assert (found.tokens, found.unit, found.channels) == ([["view", "buy"]], "event", ["price"])
    assert_array_equal(found.values[0], [[0], [19.99]])


def test_a_word_has_the_shares_of_its_tokens(text_model):
    found = shown(data_of(["The  cats sat.", ""]), mt.TextTokens(text_model))
    assert found.steps.tokens == [["The", "  cats", " sat", "."], [""]]
    assert (found.steps.unit, found.lengths.tolist()) == ("word", [5, 1])
    words, _ = found.shares({(0, 1): (np.array([1.0, 2, 4, 8, 16]), np.ones(1))})[0, 1]
    assert words.tolist() == [1, 6, 8, 16]


def test_shares_stay_with_their_steps_when_others_were_dropped():
    gaps = np.array([[1, 1], [np.nan, 2], [3, np.inf], [4, 4]])
    found = Shown(data_of([gaps, gaps[:1]], "xy"), None)
    shares, _ = found.shares({(0, 1): (np.array([0.25, 0.5]), np.ones(1))})[0, 1]
    assert shares.tolist() == [0.25, 0, 0, 0.5]


def test_data_frames_bring_their_names_and_dates():
    days = pd.date_range("2024-03-01", periods=3, tz="UTC")
    frame = pd.DataFrame({"sales": [1.0, 2, 3], "visits": [4, 5, 6]}, days)
    data = as_data([frame, frame[1:]], None, mt.RNTKPCA())
    assert (data.channels, data.times[1][0]) == (["sales", "visits"], np.datetime64("2024-03-02"))
    assert Shown(data, None).steps.utc
    assert str(columns_of(data)["start"][1]) == "2024-03-02 00:00:00+00:00"
    assert not as_data([frame.tz_localize(None)], None, mt.RNTKPCA()).utc
    assert as_data([frame.sales], None, mt.RNTKPCA()).channels == ["sales"]
    # The estimators go by position, so names that disagree say nothing.
    mixed = as_data([frame, frame[["visits", "sales"]].reset_index(drop=True)], None, mt.RNTKPCA())
    assert mixed.channels == ["channel1", "channel2"] and np.isnan(mixed.times[1]).all()
