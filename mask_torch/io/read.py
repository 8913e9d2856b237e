"""`read_sequences`: pick each file's reader, and join what they return."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mask_torch.io.assemble import finish, join, with_cautions
from mask_torch.io.data import SequenceData
from mask_torch.io.options import ReadOptions
from mask_torch.io.ts import read_ts

PathLike = str | os.PathLike[str]


def read_sequences(paths: PathLike | Iterable[PathLike], **options: Any) -> SequenceData:
    """Read sequences from one file or several."""
    return read_paths(paths, ReadOptions(**options))


def read_paths(paths: PathLike | Iterable[PathLike], options: ReadOptions) -> SequenceData:
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]
    return with_cautions(join([finish(read_ts(p, options), str(p), p.stem) for p in files]))
