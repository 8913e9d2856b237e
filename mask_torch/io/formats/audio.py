"""Sound files, through PyAV and the FFmpeg that it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from mask_torch.io.base import limits
from mask_torch.io.base.assemble import select
from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count
from mask_torch.sequences.recording import Mixer, Recording

# FFmpeg goes by a file's content, and would also follow playlists to other files and hosts.
_CONTAINERS = "wav,w64,nistsphere,aiff,caf,au,flac,ogg,mp3,aac,mov,matroska,amr"
_KEPT_VALUES = 2**24  # a longer file is decoded twice: to measure it, and then to mix it
_CODEC_PADDING = 2048  # samples by which a lossy codec may miss the declared length
_NO_SIZE = 0x7F00_0000  # programs that write to a pipe declare at least this many bytes


def read_audio(source: Source, options: ReadOptions) -> SequenceData:
    """One recording, with its channels mixed."""
    mixer, kept = Mixer(), []
    with _opened(source) as track:
        rate, declared = track.rate, _declared_samples(track)
        padding = 0 if track.codec.lossless else _CODEC_PADDING
        for block in _blocks(track) if declared <= limits.MAX_SAMPLES else ():
            mixer.add(block)
            if is_kept := mixer.size * block.shape[1] <= _KEPT_VALUES:
                kept.append(block)
            if mixer.size > limits.MAX_SAMPLES:
                break
    if max(mixer.size, declared) > limits.MAX_SAMPLES:
        raise ValueError(f"exceeds the limit of {limits.MAX_SAMPLES:,} samples; split it")
    if not mixer.size:
        raise ValueError("holds no sound")
    if is_kept:
        samples = mixer.mixed(kept)
    else:
        kept.clear()
        with _opened(source) as track:
            samples = mixer.mixed(_blocks(track))
    is_padded = 0 < declared < mixer.size <= declared + padding
    recording = Recording(samples[:declared] if is_padded else samples, rate)
    if (second := recording.first_damage()) is not None:
        raise ValueError(f"is damaged: no finite sample at {second:.3f} seconds")

    note, signs = f"audio at {rate:,} Hz", mixer.signs()
    if len(signs) > 1:
        note += f", the mean of {count(len(signs), 'channel')}"
    if inverted := int((signs < 0).sum()):
        note += f", with {inverted} inverted so that they do not cancel"
    data = SequenceData([recording], [], None, ["audio"], notes=[note])
    if mixer.size + padding < declared or _lacks_its_last_page(source):
        data.warnings.append(
            f"seems to be cut short; its first {mixer.size / rate:.2f} seconds are read"
        )
    return select(data, options)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    """The file's first sound track."""
    import av

    settings = {"format_whitelist": _CONTAINERS}
    with unreadable("audio"), source.open() as file:
        kind, size = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"RIFF" and size + 1024 < source.size:
            # A recorder that was stopped leaves more sound than it declared. Tags have names.
            file.seek(8 + size + size % 2)
            if not file.read(4).upper().startswith((b"ID3", b"LIST", b"APET", b"RIFF")):
                settings["ignore_length"] = "1"
        file.seek(0)
        stream = _endless(file) if kind in (b"RIFF", b"RF64") else file
        with av.open(
            stream, "r", container_options=settings, metadata_errors="ignore"
        ) as container:
            if not container.streams.audio or container.streams.audio[0].channels > 64:
                raise ValueError("it has no sound track of 1 to 64 channels")
            yield container.streams.audio[0]


def _endless(file: IO[bytes]) -> Any:
    """A file that seems huge, since FFmpeg drops a WAV header's length if the file is shorter."""

    def seek(offset: int, whence: int) -> int:
        return 2**40 if whence == os.SEEK_END else file.seek(offset, whence)

    return SimpleNamespace(read=file.read, seek=seek, tell=file.tell, name="sound")


def _declared_samples(track: Any) -> int:
    """The length that the file states, or 0. FFmpeg's estimates from a bit rate do not count."""
    seconds, container = (track.duration or 0) * track.time_base, track.container.format.name
    # Only the header that gives an MP3 its length also gives it a start time.
    is_estimate = container in ("aac", "amr") or (container == "mp3" and not track.start_time)
    is_unknown = seconds * (track.bit_rate or 0) / 8 >= _NO_SIZE
    return 0 if is_estimate or is_unknown else round(seconds * track.rate)


def _lacks_its_last_page(source: Source) -> bool:
    """Whether this is an Ogg file without the closing page, which declares its length."""
    with source.open() as file:
        if file.read(4) != b"OggS":
            return False
        file.seek(max(0, source.size - 2**16))
        page = file.read().rpartition(b"OggS\0")[2]
    # After that mark come the flags, and at byte 21 the count of segments and then their sizes.
    is_whole = len(page) > 21 and len(page) >= 22 + page[21] + sum(page[22 : 22 + page[21]])
    return not (is_whole and page[0] & 4)


def _blocks(track: Any) -> Iterator[np.ndarray]:
    """Samples (T, channels) at the first rate and layout, which change where files were joined."""
    import av

    rate, layout = track.rate, track.layout
    frames = chain.from_iterable(map(_frames, track.container.demux(track)))
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout, frame.rate)):
        converter = av.AudioResampler("flt", layout, rate, frame_size=2**16, threads=1)
        for frame in chain.from_iterable(map(converter.resample, chain(alike, [None]))):
            yield frame.to_ndarray().reshape(frame.samples, -1)


def _frames(packet: Any) -> list[Any]:
    """A packet's sound. Tags between joined files have none, nor has a packet that is cut off."""
    import av

    with suppress(av.InvalidDataError):
        return packet.decode()
    return []
