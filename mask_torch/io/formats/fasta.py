"""FASTA: a line that starts with ">" names a sequence, and the lines after it hold its letters."""

import re

import numpy as np

from mask_torch.io.base.assemble import select
from mask_torch.io.base.limits import check_shape
from mask_torch.io.base.source import Source
from mask_torch.io.formats.text import read_lines
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, quote

_LAYOUT = re.compile(r"[\s\d]+")  # databases print blocks of ten, and number their lines
_NO_LETTER = re.compile(r"[^A-Za-z*.\-?]")


def read_fasta(source: Source, options: ReadOptions) -> SequenceData:
    """Strings in capitals, labelled with the file's name."""
    titles: list[list[str]] = []
    records: list[list[str]] = []
    for number, line in enumerate(read_lines(source, options.encoding), 1):
        line = line.strip()
        if line.startswith(">"):
            titles.append(line[1:].split(maxsplit=1) or [f"{source.path.stem}:{len(titles) + 1}"])
            records.append([])
        elif line and not line.startswith((";", "#")):
            if not records:
                raise ValueError(f"line {number}: expected '>' and a name, not {quote(line)}")
            letters = line if line.isalpha() else _LAYOUT.sub("", line)
            if stray := _NO_LETTER.search(letters):
                raise ValueError(f"line {number}: {quote(stray[0])} is no letter, gap or stop")
            records[-1].append(letters)
    if not records:
        raise ValueError("holds no sequences")
    sequences = ["".join(lines).upper().removesuffix("*") for lines in records]
    if "" in sequences:
        raise ValueError(f"sequence {quote(titles[sequences.index('')][0])} has no letters")
    check_shape(max(map(len, sequences)), 1)

    data = SequenceData(sequences, [title[0] for title in titles], None, ["symbol"])
    data.notes.append("FASTA")
    if options.labels is None:
        data.labels = np.full(len(sequences), source.path.stem)
    if any(title[1:] for title in titles):
        data.metadata["description"] = np.array(["".join(title[1:]) for title in titles])
    return select(data, options)
