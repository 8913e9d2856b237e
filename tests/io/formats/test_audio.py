import numpy as np
import pytest
import soundfile

from mask_torch.io.base import limits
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


def test_a_file_that_is_cut_short_is_read_with_a_warning(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000, 1), 8000)
    path.write_bytes(path.read_bytes()[:8044])
    assert "cut short; its first 0.50 seconds" in read(path).warnings[0]


def test_a_broken_file_is_named(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "good.wav", tone(8000), 8000)
    bad = tmp_path / "bad.wav"
    for write, cause in [
        (lambda: bad.write_text("not sound"), "is damaged, cut short or no audio file"),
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
