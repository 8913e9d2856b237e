"""Output files that are written whole or not at all."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# These name an open descriptor. Replacing the file behind one would defeat `>> log`.
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise ValueError unless `atomic_path(path)` can succeed. Nothing is left on disk."""
    name = os.fspath(path)
    if os.path.isdir(name) or not os.path.basename(name):
        raise ValueError(f"cannot write {name!r}: that names a folder, not a file")
    try:
        target = Path(os.path.realpath(name))
        if target.is_symlink():
            raise ValueError(f"cannot write {name}: it is a link to itself")
        if os.path.exists(name) and not os.access(name, os.W_OK):
            raise ValueError(f"cannot write {name}: the file is read-only")
        if _is_stream(name):
            return
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {name}: there is no folder {target.parent}")
        _create_beside(target).unlink()
    except OSError as error:
        raise ValueError(f"cannot write {name}: {error.strerror}") from error


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    A symbolic link stays and its target is replaced. An existing file keeps its permissions.
    A device or pipe receives the finished bytes.
    """
    check_writable(path)
    suffix = Path(path).suffix
    if _is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, f"output{suffix}")
            yield draft
            with draft.open("rb") as source, open(path, "ab") as stream:
                shutil.copyfileobj(source, stream)
        return

    target = Path(os.path.realpath(path))
    draft = _create_beside(target, suffix)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: str | os.PathLike[str]) -> bool:
    special = os.path.exists(path) and not os.path.isfile(path)
    return special or _DESCRIPTOR.fullmatch(os.path.abspath(path)) is not None


def _create_beside(target: Path, suffix: str = "") -> Path:
    # Not mkstemp, whose files ignore the umask and are readable by their owner alone.
    draft = target.with_name(f".{target.stem[:32]}-{secrets.token_hex(6)}{suffix}")
    draft.touch(exist_ok=False)
    return draft
