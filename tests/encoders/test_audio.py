import pickle

import numpy as np
import pytest

from mask_torch import AudioFrames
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
    np.testing.assert_allclose(padded[1:-1], plain[1:-1], atol=1e-3)  # the ends reach the pause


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
        ({"trim": 0}, (np.zeros(9), 8000), "trim must be"),
        ({"n_cepstra": 40}, (np.zeros(9), 8000), "exceeds n_mels"),
    ],
)
def test_bad_input_is_named(options, item, message):
    with pytest.raises(ValueError, match=message):
        AudioFrames(**options).fit([item])
