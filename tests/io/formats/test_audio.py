from pathlib import Path

import numpy as np
import pytest
import soundfile

from mask_torch.io.base import limits
from mask_torch.io.formats import audio
from tests.io.helpers import labels, read


def tone(rate, seconds=0.25):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def test_a_folder_may_mix_formats_rates_widths_and_channels(tmp_path):
    files = {
        "a_ann_0.wav": (8000, "PCM_U8", 1),
        "a_bob_0.WAV": (44100, "PCM_24", 2),
        "b_ann_0.flac": (16000, "PCM_16", 6),
        "b_bob_0.ogg": (22050, "VORBIS", 1),
        "b_bob_1.wav": (48000, "FLOAT", 1),
    }
    for name, (rate, subtype, channels) in files.items():
        soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    data = read(tmp_path, name_pattern="{label}_{group}_{take}")
    assert labels(data) == list("aabbb")
    assert data.groups.tolist() == ["ann", "bob", "ann", "bob", "bob"]
    assert "5 sequences of 0.25 to 0.25 seconds" in repr(data)
    assert not data.warnings
    for recording, (rate, _, _) in zip(data.sequences, files.values(), strict=True):
        assert recording.rate == rate
        assert np.abs(recording[:, 0] - tone(rate)).mean() < 0.01


def seconds_and_cut(path):
    data = read(path)
    recording = data.sequences[0]
    return len(recording) / recording.rate, any("cut short" in text for text in data.warnings)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("call.mp3", 4.5),
        ("piped.mp3", 10),
        ("chained.ogg", 4),
        ("streamed.flac", 2),
        ("unfinished.wav", 2),
        ("memo.m4a", 1.5),
        ("piped.wav", 2),
    ],
)
def test_a_file_without_a_true_length_is_read_whole(name, seconds):
    path = Path(__file__).parent / "audio" / name
    assert seconds_and_cut(path) == (pytest.approx(seconds, abs=0.08), False)


@pytest.mark.parametrize("kind", ["WAV", "RF64", "AIFF", "FLAC", "OGG", "MP3"])
def test_a_file_that_is_cut_short_is_read_with_a_warning(kind, tmp_path):
    path = tmp_path / f"a.{kind.replace('RF64', 'WAV').lower()}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 64000), 16000, format=kind)
    assert seconds_and_cut(path) == (4, False)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert seconds_and_cut(path) == (pytest.approx(2.6, abs=0.7), True)


def test_a_wav_file_is_read_past_a_stale_header_but_not_into_a_tag(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000, 1), 8000)
    first = path.read_bytes()
    for rest, seconds in [(first[44:], 2), (b"ID3" + bytes(2000), 1)]:
        path.write_bytes(first + rest)
        assert seconds_and_cut(path) == (seconds, False)


def test_joined_files_of_different_rates_are_one_recording(tmp_path):
    for rate in (32000, 16000):
        soundfile.write(tmp_path / f"{rate}.mp3", tone(rate, 1), rate)
    joined = b"".join((tmp_path / f"{rate}.mp3").read_bytes() for rate in (32000, 16000))
    (tmp_path / "both.mp3").write_bytes(joined)
    assert seconds_and_cut(tmp_path / "both.mp3")[0] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kept", [100, 2**24])
def test_opposite_channels_do_not_cancel(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_KEPT_VALUES", kept)
    soundfile.write(tmp_path / "a.wav", tone(8000, 10)[:, None] * [1, -1], 8000)
    data = read(tmp_path / "a.wav")
    np.testing.assert_allclose(data.sequences[0][:, 0], tone(8000, 10), atol=1e-4)
    assert "1 inverted" in data.notes[0]


def test_a_broken_file_is_named(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "good.wav", tone(8000), 8000)
    bad = tmp_path / "bad.wav"
    for write, cause in [
        (lambda: bad.write_text("not sound"), "is damaged, cut short or no audio file"),
        (lambda: bad.write_text("ffconcat version 1.0\nfile good.wav\n"), "is damaged"),
        (lambda: soundfile.write(bad, [], 8000), "holds no sound"),
        (lambda: soundfile.write(bad, [0, np.nan], 1000, "FLOAT"), "is damaged.*0.001 seconds"),
    ]:
        write()
        with pytest.raises(ValueError, match=f"bad.wav: {cause}"):
            read(tmp_path)
    monkeypatch.setattr(limits, "MAX_SAMPLES", 1000)
    with pytest.raises(ValueError, match="exceeds the limit of 1,000 samples"):
        read(tmp_path / "good.wav")


def test_a_table_among_recordings_must_be_the_labels(tmp_path):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", tone(8000), 8000)
    (tmp_path / "z.csv").write_text("id,label\na.wav,1\nb.wav,2\n")
    assert labels(read(tmp_path, labels="z.csv")) == ["1", "2"]
    (tmp_path / "z.csv").write_text("1\n2\n")
    with pytest.raises(ValueError, match=r"z.csv holds numbers but .*a.wav holds audio.*--labels"):
        read(tmp_path)
