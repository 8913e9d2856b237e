"""Sound files, through libsndfile."""

import re

import numpy as np

from mask_torch.io.base import limits
from mask_torch.io.base.assemble import select
from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count
from mask_torch.sequences.recording import Recording

_BLOCK_VALUES = 2**20
# libsndfile reads what there is of a file that is cut short, and says so only in its log.
_CUT_SHORT = re.compile(r"(data|SSND) : \d+ \(should be|lacks an end-of-stream")


def read_audio(source: Source, options: ReadOptions) -> SequenceData:
    """One recording, with its channels averaged."""
    import soundfile

    blocks, size = [], 0
    with unreadable("audio"), source.open() as stream:
        try:
            with soundfile.SoundFile(stream) as sound:
                # By blocks, since the length in a header may be wrong or unknown.
                step = max(1, _BLOCK_VALUES // sound.channels)
                while size <= limits.MAX_SAMPLES and len(block := sound.read(step, "float32")):
                    blocks.append(block.reshape(len(block), -1).mean(axis=1))
                    size += len(block)
                cut_short = size < sound.frames or _CUT_SHORT.search(sound.extra_info)
                rate, channels = sound.samplerate, sound.channels
        except soundfile.LibsndfileError as error:  # its own text shows the stream, not the file
            raise ValueError(error.error_string) from None
    if not size:
        raise ValueError("holds no sound")
    if size > limits.MAX_SAMPLES:
        raise ValueError(f"exceeds the limit of {limits.MAX_SAMPLES:,} samples; split it")
    recording = Recording(np.concatenate(blocks), rate)
    if not (finite := np.isfinite(recording)).all():
        raise ValueError(f"is damaged: no finite sample at {finite.argmin() / rate:.3f} seconds")

    mixed = f", the mean of {count(channels, 'channel')}" if channels > 1 else ""
    data = SequenceData([recording], [], None, ["audio"], notes=[f"audio at {rate:,} Hz{mixed}"])
    if cut_short:
        data.warnings.append(f"seems to be cut short; its first {size / rate:.2f} seconds are read")
    return select(data, options)
