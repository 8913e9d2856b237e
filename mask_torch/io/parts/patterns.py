"""Labels, groups and other facts that are written in the files' names."""

import os
import re
from pathlib import PurePath
from string import Formatter

import numpy as np

from mask_torch.io.parts.sources import uncompressed
from mask_torch.sequences.data import SequenceData, quote


class NamePattern:
    """A pattern such as "{label}/{group}_{take}", which matches the end of a path.

    A field or a "*" stands for text without a slash, "{take:d}" for digits and "{label:3}" for
    three characters. Where a name can be split in several ways, earlier fields take the most.
    """

    def __init__(self, text: str) -> None:
        self.text, self.fields = text, list[str]()
        try:
            pieces = list(Formatter().parse(text.replace("\\", "/")))
        except ValueError as error:
            raise ValueError(f"--name-pattern: {quote(text)} has a stray brace ({error})") from None
        regex = ""
        for literal, field, spec, _ in pieces:
            regex += "[^/]*".join(map(re.escape, re.split(r"\*+", literal)))
            if field is None:
                continue
            if not (form := re.fullmatch(r"([0-9]{0,3})(d?)", spec or "")):
                raise ValueError(f"--name-pattern: after a colon comes a width or d, not {spec!r}")
            if regex.endswith("[^/]+)") and not spec:
                raise ValueError(f"--name-pattern: nothing separates {{{field}}} from the last one")
            if field and field in self.fields:
                raise ValueError(f"--name-pattern: {{{field}}} is there twice")
            regex += "(" + (r"\d" if form[2] else "[^/]") + (f"{{{form[1]}}})" if form[1] else "+)")
            self.fields.append(field)
        if not any(self.fields):
            raise ValueError(f"--name-pattern: {quote(text)} has no field, such as {{label}}")
        self._regex = re.compile(regex + "$")

    def match(self, name: str) -> dict[str, str]:
        texts = self._search(PurePath(name)).groups()
        return {field: text for field, text in zip(self.fields, texts, strict=True) if field}

    def without_channel(self, path: PurePath) -> PurePath:
        """`path` with a star in place of its {channel}."""
        found = self._search(path)
        start, end = found.span(self.fields.index("channel") + 1)
        parts = (found.string[:start] + "*" + found.string[end:]).split("/")
        return path.parent.parent.joinpath(*parts[-min(len(path.parts), 2) :])

    def _search(self, path: PurePath) -> re.Match[str]:
        whole = PurePath(os.path.abspath(path))
        for form in (uncompressed(whole).with_suffix(""), uncompressed(whole), whole):
            if found := self._regex.search(form.as_posix()):
                return found
        raise ValueError(
            f"{path}: its name does not fit --name-pattern {quote(self.text)}; change the pattern, "
            "or leave this file out"
        )


def apply_pattern(data: SequenceData, text: str) -> None:
    """Set the id, label and group that each sequence's file name gives; the rest is metadata."""
    pattern = NamePattern(text)
    found = {source: pattern.match(source) for source in dict.fromkeys(data.sources)}
    for field in filter(None, pattern.fields):
        column = np.array([found[source][field] for source in data.sources], dtype=str)
        if field == "label":
            data.labels, data.label_kind = column, None
        elif field == "group":
            data.groups = column
        elif field == "id" and len(found) == len(data.ids):
            data.ids, data.named_sequences = column.tolist(), True
        elif field == "id":
            data.ids = [f"{column[i]}:{own.rpartition(':')[2]}" for i, own in enumerate(data.ids)]
        elif field != "channel":
            data.metadata[field] = column
    data.notes.insert(0, f"the file names give {', '.join(filter(None, pattern.fields))}")
