"""Biological sequences in FASTA, FASTQ or PIR form. The first line shows which."""

import re

import numpy as np

from mask_torch.io.base.assemble import select
from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_shape
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, quote

SUFFIXES = ".fasta .fa .faa .fna .fas .ffn .frn .fsa .mpfa .afa .pep .cds .pir .fastq .fq".split()  # noqa: SIM905
_LAYOUT = re.compile(r"[\s\d]+")  # databases print blocks of ten, and number their lines
_NO_LETTER = re.compile(r"[^A-Za-z*.\-?]")


def read_fasta(source: Source, options: ReadOptions) -> SequenceData:
    """Strings in capitals, labelled with the file's name. FASTQ's qualities are left out."""
    from Bio import SeqIO
    from Bio.SeqIO.QualityIO import FastqGeneralIterator

    first = next(source.statements(options.encoding, ";#"), (0, ""))[1]
    kind = "PIR" if re.match(r">(P1|F1|[DR][LC1]|N[13]|XX);", first) else "FASTA"
    if (kind := "FASTQ" if first.startswith("@") else kind) == "FASTA":
        records = _fasta(source, options.encoding)
    else:
        with unreadable(kind), source.text(options.encoding) as stream:
            if kind == "FASTQ":
                records = [record[:2] for record in FastqGeneralIterator(stream)]
            else:
                parsed = SeqIO.parse(stream, "pir")
                records = [(f"{r.id} {r.description}", str(r.seq)) for r in parsed]
    if not records:
        raise ValueError("holds no sequences")
    stem = source.path.stem
    titles = [own.split(maxsplit=1) or [f"{stem}:{k}"] for k, (own, _) in enumerate(records, 1)]
    sequences = [letters.upper().removesuffix("*") for _, letters in records]
    for title, sequence in zip(titles, sequences, strict=True):
        check_shape(len(sequence), 1)
        if not sequence or _NO_LETTER.search(sequence):
            fault = "holds a sign that is no letter" if sequence else "has no letters"
            raise ValueError(f"sequence {quote(title[0])} {fault}")

    data = SequenceData(sequences, [title[0] for title in titles], None, ["symbol"], notes=[kind])
    if options.labels is None:
        data.labels = np.full(len(sequences), stem)
    if any(title[1:] for title in titles):
        data.metadata["description"] = np.array(["".join(title[1:]) for title in titles])
    return select(data, options)


def _fasta(source: Source, encoding: str) -> list[tuple[str, str]]:
    """Biopython would take the line numbers that databases print as letters."""
    records: list[tuple[str, list[str]]] = []
    for number, line in source.statements(encoding, ";#"):
        if line.startswith(">"):
            records.append((line[1:], []))
            length = 0
        elif not records:
            raise ValueError(f"line {number}: expected '>' and a name, not {quote(line)}")
        else:
            letters = line if line.isalpha() else _LAYOUT.sub("", line)
            if stray := _NO_LETTER.search(letters):
                raise ValueError(f"line {number}: {quote(stray[0])} is no letter, gap or stop")
            check_shape(length := length + len(letters), 1)
            records[-1][1].append(letters)
    return [(title, "".join(lines)) for title, lines in records]
