"""A folder or an archive with one file a sequence, or one a channel."""

import os
import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from mask_torch.io.base.assemble import finish
from mask_torch.io.base.source import Source
from mask_torch.io.formats import READERS
from mask_torch.io.formats.arrow import read_parquet_parts
from mask_torch.io.options import ReadOptions
from mask_torch.io.parts.alike import read_each
from mask_torch.io.parts.channels import side_by_side
from mask_torch.io.parts.files import blamed_on, read_file
from mask_torch.io.parts.join import join, said_once
from mask_torch.io.parts.patterns import NamePattern
from mask_torch.io.parts.sources import is_archive, uncompressed
from mask_torch.io.tables.read import read_table
from mask_torch.sequences.data import SequenceData, count, listing, quote

_NOT_DATA = ("readme", "license", "licence", "description", "citation", "changelog")
_SPLIT = re.compile(r"(?i)(train|test|val|valid|validation|dev|eval)(ing)?([ _-]?(set|data))?")
_HALF = re.compile(r"(?i)_(train|test)$")
_PART = re.compile(r"part[-.]\d|[0-9a-f]{32}-\d|.*-\d{5}-of-\d{5}")
_AXIS = re.compile(r"(?i)(.*[ _-]|acc|gyro?|mag)?[xyz]|(ch|channel|dim)[ _-]?\d+")
_LABELS = re.compile(r"(?i)^y($|_)|^ref|label|target|class|outcome|annotation|meta|info|subjects")
# What a note says of one file only; with --variable, each file lists other channels too.
_COUNTS = r"; [\d,]+ repeated times merged \(\w+\)|; empty final steps of .*"
_PARTICULARS = re.compile(_COUNTS), re.compile(_COUNTS + "|; channels .*")
_PERSON = re.compile(
    r"(?i)(subject|subj|sub|participant|patient|person|user|speaker|[sp])[ _-]?\d+"
)


def data_files(sources: list[Source]) -> list[Source]:
    """Those in a known format. A compressed file yields to its unpacked copy."""
    paths = {source.path for source in sources}
    return [
        source
        for source in sources
        if (path := uncompressed(source.path)).suffix.lower() in READERS
        and path.stem.lower() not in _NOT_DATA
        and (path == source.path or path not in paths)
    ]


def read_folder(root: PurePath, sources: list[Source], options: ReadOptions) -> SequenceData:
    """Read the files below `root`. A file's id is its path there, and its label its own folder."""
    try:
        return _read_files(root, sources, options)
    except ValueError as error:
        paths = [source.path.relative_to(root) for source in data_files(sources)]
        tables = [p for p in paths if _LABELS.search(uncompressed(p).stem)]
        if options.labels or len(tables) != 1 or len(paths) < 2:
            raise
        name = quote(tables[0].as_posix())
        raise ValueError(f"{error}. If {name} holds the labels, use --labels {name}") from None


def _read_files(root: PurePath, sources: list[Source], options: ReadOptions) -> SequenceData:
    files = data_files(sources)
    if not files:
        raise ValueError(f"{root}: holds no file that ends in {', '.join(READERS)}")
    if _is_one_table(root, files) and options.files is None:
        with blamed_on(str(root), options):
            table = read_parquet_parts(root, files, options)
            return finish(read_table(table, options), str(root), root.stem)
    if has_channel_files(options):
        parts = read_channel_files(files, options)
    elif halves := _train_and_test(files):
        options = replace(options, files="sequences")
        files, parts = halves, {source.path: read_file(source, options) for source in halves}
    else:
        parts = read_each(files, replace(options, layout=options.layout or "long"))
    paths = [path.relative_to(root) for path in parts]
    strings = all(isinstance(part.sequences[0], str) for part in parts.values())
    if strings and all(_is_own_label(path, part) for path, part in parts.items()):
        for part in parts.values():
            part.labels = None
    if not _keep_ids(parts, options):
        for path, part in zip(paths, parts.values(), strict=True):
            _name_after(path, part)
    # An archive's one top folder is the data set, and no class.
    tops = {path.parts[0] for path in paths}
    wrapped = is_archive(root) and len(tops) == 1 and all(path.parent.name for path in paths)
    below = [PurePath(*path.parts[1:]) for path in paths] if wrapped else paths
    remarks = _label_by_folder(below, list(parts.values()), options)

    data = join(list(parts.values()), options)
    names = [source.name for source in files]
    labels = "" if remarks is None else ", labels from the subfolders where a file has none"
    notes = [_PARTICULARS[bool(options.variable)].sub("", note) for note in data.notes]
    data.notes = [f"{root}: {count(len(files), 'file')}{labels}", *said_once(notes, names)]
    data.warnings = said_once(data.warnings, names)
    remarks = remarks or []
    several = [part.sources[0] for part in parts.values() if len(part.ids) > 1]
    if several and len(parts) > 1 and options.files is None and not strings:
        remarks.append(
            f"files with several sequences: {listing(several, 3)}; if each file holds one channel "
            "of them, use --files channels"
        )
    elif len(paths) > 1 and options.files is None and not remarks and all(map(_is_axis, paths)):
        remarks.append("the files are named like axes; if each is a channel, use --files channels")
    if others := sorted({s.path for s in sources} - {s.path for s in files}):
        left = [str(path.relative_to(root)) for path in others]
        remarks.append(f"files that are left out: {listing(left)}")
    data.warnings += [f"{root}: {remark}" for remark in remarks]
    return data


def _is_one_table(root: PurePath, files: list[Source]) -> bool:
    """Whether these are the parts of a Parquet data set, as Spark, Dask or pyarrow write one."""
    paths = [source.path.relative_to(root) for source in files]
    return all(path.suffix == ".parquet" for path in paths) and (
        all(path.parent.parts and all("=" in part for part in path.parent.parts) for path in paths)
        or all(not path.parent.parts and _PART.match(path.name) for path in paths)
    )


def _train_and_test(files: list[Source]) -> list[Source]:
    """A data set as the UCR and UEA archives publish it: two halves, in several formats."""
    for suffix in (".ts", ".tsv", ".txt", ".arff"):
        halves = [s for s in files if s.path.name.endswith((f"_TRAIN{suffix}", f"_TEST{suffix}"))]
        names = {s.path.with_name(s.path.name.rpartition("_")[0]) for s in halves}
        if len(halves) == 2 and len(names) == 1:
            name = names.pop()
            beside = all(source.path.parent == name.parent for source in files)
            if beside and all(source.path.name.startswith(name.name) for source in files):
                return halves
    return []


def has_channel_files(options: ReadOptions) -> bool:
    fields = NamePattern(options.name_pattern).fields if options.name_pattern else []
    return options.files == "channels" or "channel" in fields


def read_channel_files(files: list[Source], options: ReadOptions) -> dict[PurePath, SequenceData]:
    """Put side by side the files of each folder, or those that differ only in their {channel}."""
    pattern = NamePattern(options.name_pattern) if options.name_pattern else None
    sets: dict[PurePath, dict[str, SequenceData]] = {}
    for source in files:
        path = uncompressed(source.path)
        if pattern and "channel" in pattern.fields:
            channel, place = pattern.match(source.name)["channel"], pattern.without_channel(path)
        else:
            channel, place = path.stem, path.parent / "*"
        if channel in sets.setdefault(place, {}):
            raise ValueError(f"{source.name}: another file holds the channel {channel!r} too")
        sets[place][channel] = read_file(source, options)
    return {place: side_by_side(channels) for place, channels in sets.items()}


def _keep_ids(parts: dict[PurePath, SequenceData], options: ReadOptions) -> bool:
    """Whether the ids in the files serve as they are: other files must refer to them."""
    ids = [name for part in parts.values() for name in part.ids]
    own = all(part.named_sequences for part in parts.values()) and len(set(ids)) == len(ids)
    strings = all(isinstance(part.sequences[0], str) for part in parts.values())
    return own and (options.labels is not None or has_channel_files(options) or strings)


def _is_own_label(path: PurePath, part: SequenceData) -> bool:
    """A FASTA file's name is a label, unless every file holds just one sequence."""
    return part.labels is not None and part.labels.tolist() == [uncompressed(path).stem]


def _name_after(path: PurePath, part: SequenceData) -> None:
    name = _printable(path.as_posix()).removesuffix("/*")
    if len(part.ids) == 1:
        part.ids = [name]
    else:
        own = part.ids if part.named_sequences else range(1, len(part.ids) + 1)
        part.ids = [f"{name}:{each}".removeprefix("*:") for each in own]


def _label_by_folder(
    paths: list[PurePath], parts: list[SequenceData], options: ReadOptions
) -> list[str] | None:
    """Give each part without labels the name of its folder, and return what speaks against it."""
    pattern = options.name_pattern or ""
    elsewhere = options.labels is not None or "{label" in pattern or "/" in pattern
    if options.label is not None or elsewhere:
        return None
    # The folder of a single sequence's channels is named after that sequence.
    folders = [
        path.parent.parent if path.name == "*" and len(part.ids) == 1 else path.parent
        for path, part in zip(paths, parts, strict=True)
    ]
    bare = [k for k, part in enumerate(parts) if part.labels is None]
    if not any(folders[k].name for k in bare):
        return None
    for k in bare:
        parts[k].labels = np.full(len(parts[k].ids), _printable(folders[k].name))

    names = list(dict.fromkeys(folders[k].name for k in bare))
    taken = f"the labels are the folders {listing(names, 3)}"
    for level in range(2, max(len(folder.parts) for folder in folders) + 1):
        above = list(dict.fromkeys(f.parts[-level] for f in folders if len(f.parts) >= level))
        if len(above) > 1 and not all(map(_SPLIT.fullmatch, above)):
            between = "*/" * (level - 2)
            tail = "/*" * (len(paths[0].parts) - len(folders[0].parts))
            return [
                f"{taken}, not {listing(above, 3)} above them; choose with --name-pattern "
                f"'{{label}}/{between}{{group}}{tail}' or '{{group}}/{between}{{label}}{tail}'"
            ]
    if all(map(_is_axis, paths)):
        return [f"{taken}; if each folder holds the channels of one sequence, use --files channels"]
    if len(names) > 1 and all(map(_AXIS.fullmatch, names)):
        return [f"{taken}; if each holds one channel, use --name-pattern '{{channel}}/{{id}}'"]
    if all(map(_SPLIT.fullmatch, names)) or all(map(_PERSON.fullmatch, names)):
        return [f"{taken}; if these are no classes, use --name-pattern '{{group}}/*'"]
    return []


def _is_axis(path: PurePath) -> bool:
    return _AXIS.fullmatch(_HALF.sub("", uncompressed(path).stem)) is not None


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
