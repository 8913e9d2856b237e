import pickle

import numpy as np
import pytest

from mask_torch import AudioFrames, RNTKClassifier, RNTKRegressor
from mask_torch.encoders.choice import from_record
from mask_torch.encoders.filter_bank import FilterBank
from mask_torch.sequences.recording import Recording


def chirp(rate, seconds=0.5):
    time = np.arange(round(rate * seconds)) / rate
    return np.sin(2 * np.pi * (300 * time + 2000 * time**2)) * np.sin(np.pi * time / seconds)


def test_a_tone_is_strongest_in_the_mel_band_of_its_pitch():
    pitches = np.array([300, 1000, 3000])
    tones = [(np.sin(2 * np.pi * pitch * np.arange(4000) / 8000), 8000) for pitch in pitches]
    bands = AudioFrames(n_cepstra=None).fit_transform(tones)
    low, high, mels = (np.log1p(np.array(hertz) / 700) for hertz in (20, 4000, pitches))
    expected = np.round((mels - low) / (high - low) * 27 - 1)
    assert [frames[10].argmax() for frames in bands] == expected.tolist()


def test_rate_width_channels_and_gain_do_not_matter():
    encoder = AudioFrames(n_cepstra=None).fit([(chirp(8000), 8000), (chirp(44100), 44100)])
    assert encoder.rate_ == 8000
    stereo = np.stack([chirp(22050)] * 2, axis=1)
    expected, *others = encoder.transform(
        [
            (chirp(8000), 8000),
            (chirp(48000) * 1e-20, 48000),
            ((stereo * 30000).astype(np.int16), 22050),
            Recording((chirp(16000) * 30000 + 32768).astype(np.uint16), 16000),
        ]
    )
    for frames in others:
        np.testing.assert_allclose(np.exp(frames), np.exp(expected), atol=0.01)


def test_without_normalize_gain_shifts_the_bands():
    encoder = AudioFrames(rate=8000, n_cepstra=None, normalize=False)
    loud, soft = encoder.fit_transform([chirp(8000), chirp(8000) / 10])
    np.testing.assert_allclose(loud - soft, np.log(100), atol=1e-3)


@pytest.mark.parametrize("normalize", [True, False])
def test_silence_and_clips_shorter_than_a_frame_are_finite(normalize):
    clips = [(np.zeros(800), 8000), (np.ones(1), 48000), (chirp(8000, 0.004), 8000)]
    frames = AudioFrames(normalize=normalize).fit_transform(clips)
    assert [part.shape for part in frames] == [(10, 13), (1, 13), (1, 13)]
    assert all(np.isfinite(part).all() for part in frames)


@pytest.mark.parametrize(("trim", "ends"), [(None, (0, 2)), (30, (1.49, 1.52))])
@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100])
def test_spans_say_when_a_click_sounds(rate, trim, ends):
    samples = np.zeros(2 * rate)
    samples[round(1.505 * rate)] = 1
    encoder = AudioFrames(rate=rate, trim=trim).fit([samples])
    (frames,), (spans,) = encoder.transform([samples]), encoder.spans([samples])
    loudest = frames[:, 0].argmax()
    assert len(spans.start) == len(frames)
    assert spans.start[loudest] <= 1.505 < spans.end[loudest]
    assert spans.unit == "second"
    assert (spans.start[0], spans.end[-1]) == pytest.approx(ends, abs=0.011)


def test_pauses_around_a_sound_change_nothing():
    plain, padded = AudioFrames(rate=8000).fit_transform([chirp(8000), np.pad(chirp(8000), 800)])
    # The first frame of each pause overlaps the sound, and the sound's own ends reach the pause.
    np.testing.assert_allclose(padded[2:-2], plain[1:-1], atol=1e-3)


def tone(pitch, seconds=0.5, rate=16000):
    return np.sin(2 * np.pi * pitch * np.arange(round(rate * seconds)) / rate)


def hiss(seconds, rate=16000, seed=0):
    return np.random.default_rng(seed).normal(size=round(rate * seconds))


@pytest.mark.parametrize(
    "sound",
    [
        np.r_[1, np.zeros(100), tone(440, 1) / 1000],
        np.r_[hiss(0.03), hiss(1) / 200],
        np.r_[tone(100), tone(5000)],
        np.r_[hiss(0.3), tone(700) / 100],
    ],
    ids=["click and tone", "bang and breath", "low and high", "noise and faint tone"],
)
def test_only_silence_is_trimmed(sound):
    samples = np.pad(sound, 8000)
    samples += 1e-6 * hiss(len(samples) / 16000)
    (spans,) = AudioFrames(rate=16000).fit([samples]).spans([samples])
    expected = 0.5, 0.5 + len(sound) / 16000
    assert (spans.start[0], spans.end[-1]) == pytest.approx(expected, abs=0.021)


def test_a_model_of_release_0_2_trims_as_it_did():
    fitted = {"kind": "audio", "parameters": {"normalize": True}, "fitted": {"rate": 16000.0}}
    encoder, X = from_record(fitted), [(np.r_[tone(100), tone(5000)], 16000)]
    assert len(encoder.transform(X)[0]) == len(encoder.spectrograms(X)[0]) == 51


def test_spans_do_not_filter_again(monkeypatch):
    X = [(chirp(8000), 8000)]
    (steps,) = (encoder := AudioFrames()).fit_transform(X)
    monkeypatch.setattr(FilterBank, "_power", None)
    assert len(encoder.spans(X)[0].start) == len(steps)


def clips(pitch, rates):
    return [(tone(pitch, 0.3, r) + hiss(0.3, r, seed) / 100, r) for seed, r in enumerate(rates)]


@pytest.mark.parametrize(
    ("X", "rate", "lacking"),
    [
        (clips(1000, [44100] * 3), 16000, 0),
        (clips(12000, [48000] * 3), 32000, 0),
        (clips(1000, [48000] * 6) + clips(20000, [48000] * 2), 48000, 0),
        (clips(6000, [44100] * 7) + clips(1000, [8000]), 16000, 1),
        (clips(9000, [44100] * 5) + clips(1000, [8000] * 3), 24000, 3),
        (clips(1000, [44100] * 5 + [8000] * 3), 8000, 0),
        (clips(6000, [44100] * 4) + clips(1000, [8000] * 4), 8000, 0),
    ],
)
def test_the_rate_holds_the_sound_of_most_recordings(X, rate, lacking, recwarn):
    assert AudioFrames().fit(X).rate_ == rate
    said = [f"rate of {lacking} recording" in str(warning.message) for warning in recwarn]
    assert said == [True] * bool(lacking)


def test_mixed_rates_do_not_become_a_class():
    sounds = [np.fft.rfft(tone(500, 0.2, 40000) + hiss(0.2, 40000, seed) / 9) for seed in range(2)]
    wide, narrow = ([(np.fft.irfft(s, r // 5), r) for s in sounds] for r in (40000, 8000))
    encoder = AudioFrames(n_cepstra=None).fit(wide + narrow)
    gaps = np.subtract(encoder.transform(wide), encoder.transform(narrow))
    assert np.abs(gaps.mean(axis=(0, 1))).max() < 0.03


def test_opposite_channels_are_heard():
    sound = chirp(8000)
    for signs in ([1, -1], [1, -1, -1, 1], [1, 1]):
        mixed = Recording(sound[:, None] * signs + 0.5, 8000).ravel()
        np.testing.assert_allclose(mixed - mixed.mean(), sound - sound.mean(), atol=1e-6)
    unrelated = np.column_stack([hiss(1), hiss(1, seed=1)])
    np.testing.assert_allclose(Recording(unrelated, 8000).ravel(), unrelated.mean(1), atol=1e-6)


def test_loudness_counts_only_where_it_predicts_the_target():
    rng = np.random.default_rng(0)
    decibels, pitches = rng.uniform(-30, 0, 48), rng.uniform(200, 3000, 48)
    X = [
        (10 ** (gain / 20) * (tone(pitch, 0.1, 8000) + rng.normal(0, 0.1, 800)), 8000)
        for gain, pitch in zip(decibels, pitches, strict=True)
    ]
    loud = np.where(decibels > -15, "loud", "soft")
    assert RNTKClassifier().fit(X[:32], loud[:32]).score(X[32:], loud[32:]) > 0.85
    assert RNTKRegressor().fit(X[:32], decibels[:32]).score(X[32:], decibels[32:]) > 0.85
    for y in (None, pitches, pitches > 1500):
        encoder = AudioFrames().fit(X, y)
        steps = encoder.transform([X[0], (X[0][0] / 100, 8000)])
        np.testing.assert_allclose(*steps, atol=1e-2)


def test_many_bands_work_with_a_longer_frame():
    (steps,) = AudioFrames(n_mels=128, frame=0.05).fit_transform([(chirp(16000), 16000)])
    assert np.isfinite(steps).all()


def test_a_recording_keeps_its_rate_when_sliced_or_pickled():
    piece = pickle.loads(pickle.dumps(Recording(np.arange(9.0), 11025)[2:5]))
    assert (piece.rate, piece.ravel().tolist()) == (11025, [2, 3, 4])


@pytest.mark.parametrize(
    ("options", "item", "message"),
    [
        ({}, np.zeros(99), "sequence 0: has no sample rate"),
        ({}, (np.r_[np.zeros(4000), np.nan], 8000), "sequence 0: has NaN .* at 0.500 seconds"),
        ({}, (np.zeros((2, 8000)), 8000), "transpose"),
        ({}, (np.zeros(0), 8000), r"shape \(0,\)"),
        ({}, (np.zeros(9), 0), "sample rate must be"),
        ({}, (np.zeros(9), 200), "too few for 26 mel bands"),
        ({"frame": 25, "hop": 10}, (np.zeros(9), 8000), "are seconds"),
        ({"n_mels": 128}, (np.zeros(9), 16000), "too few for 128 mel bands. Raise frame"),
        ({"normalize": "yes"}, (np.zeros(9), 8000), "normalize, unless it is 'auto', must"),
        ({"trim": 0}, (np.zeros(9), 8000), "trim must be"),
        ({"n_cepstra": 40}, (np.zeros(9), 8000), "exceeds n_mels"),
    ],
)
def test_bad_input_is_named(options, item, message):
    with pytest.raises(ValueError, match=message):
        AudioFrames(**options).fit([item])
