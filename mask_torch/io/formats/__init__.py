"""One file format a module. `READERS` is where a format is registered.

A reader takes its bytes from a `Source`, so it serves compressed files and archives too. It gives
a `Table` if its format has columns, or several by name, and otherwise sequences (see `assemble`).
It reports bad input as a ValueError, to which the caller adds the file's name.
"""

from collections.abc import Callable

from mask_torch.io.base.source import Source
from mask_torch.io.formats.arff import read_arff, read_tsf
from mask_torch.io.formats.arrow import read_arrow, read_parquet
from mask_torch.io.formats.audio import read_audio
from mask_torch.io.formats.excel import read_excel
from mask_torch.io.formats.fasta import SUFFIXES, read_fasta
from mask_torch.io.formats.hdf5 import read_hdf5
from mask_torch.io.formats.jsonl import read_jsonl
from mask_torch.io.formats.matlab import read_mat
from mask_torch.io.formats.npy import read_npy, read_npz
from mask_torch.io.formats.prose import read_words_or_numbers
from mask_torch.io.formats.ts import read_ts
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData

Content = Table | dict[str, Table] | SequenceData
Reader = Callable[[Source, ReadOptions], Content]

DELIMITED = (".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".data")
TEXT_READERS: dict[str, Reader] = {
    **dict.fromkeys(DELIMITED, read_words_or_numbers),
    ".arff": read_arff,
    ".tsf": read_tsf,
    ".ts": read_ts,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_jsonl),
    **dict.fromkeys(SUFFIXES, read_fasta),
}
READERS: dict[str, Reader] = TEXT_READERS | {
    ".xlsx": read_excel,
    ".xlsm": read_excel,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_arrow),
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
    **dict.fromkeys((".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"), read_audio),
    **dict.fromkeys((".m4a", ".aac", ".oga", ".webm", ".caf", ".amr"), read_audio),
}
