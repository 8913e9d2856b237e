"""An unfinished symmetric matrix on disk.

The folder holds `plan.json` (what is being computed), `finished` (a byte for each tile) and
`values`. The last is the final file without its header, so no reader takes it for an array.
"""

import io
import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from filelock import FileLock, Timeout

from mask_torch.resources import format_bytes
from mask_torch.storage.atomic import atomic_path

_VERSION = 1


class Draft:
    def __init__(self, path: str | os.PathLike[str], size: int, dtype: str) -> None:
        self.target, self.size, self.dtype = Path(os.path.realpath(path)), size, np.dtype(dtype)
        self.folder = self.target.with_name(self.target.name + ".partial")
        header = io.BytesIO()
        layout = {"descr": self.dtype.str, "fortran_order": False, "shape": (size, size)}
        np.lib.format.write_array_header_1_0(header, layout)
        self.header = header.getvalue()
        self.bytes = len(self.header) + size**2 * self.dtype.itemsize
        self._open = ExitStack()

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        try:
            self._open.enter_context(FileLock(self.folder / "lock", timeout=0))
        except Timeout:
            raise ValueError(f"another process is writing {self.target}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
        if not (self.folder / "values").exists():
            for name in ("plan.json", "finished", "lock"):
                (self.folder / name).unlink(missing_ok=True)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()

    def begin(
        self, data: str, settings: dict[str, Any], edges: list[int], restart: bool
    ) -> np.ndarray:
        """Take up the earlier work or start afresh, and return which tiles are finished."""
        plan = {"version": _VERSION, "data": data, "settings": settings, "edges": edges}
        tiles = len(edges) * (len(edges) + 1) // 2
        plan = json.loads(json.dumps(plan, default=lambda number: number.item()))
        values, marks = self.folder / "values", self.folder / "finished"
        if restart or not values.exists():
            self._start(plan, tiles)
        elif obstacle := self._obstacle(plan, tiles):
            raise ValueError(
                f"cannot resume from {self.folder}: {obstacle}. Write to another file, or discard "
                "that work with restart=True (--restart)"
            )
        self._values = self._open.enter_context(values.open("r+b"))
        self._marks = self._open.enter_context(marks.open("r+b"))
        return np.frombuffer(self._marks.read(), np.uint8) == 1

    def write(self, number: int, top: int, left: int, block: np.ndarray) -> None:
        """Store a tile and its mirror image. It counts as finished once both are on the disk."""
        self._put(top, left, block)
        if top != left:
            self._put(left, top, block.T)
        _sync(self._values)
        self._marks.seek(number)
        self._marks.write(b"\1")
        self._marks.flush()

    def publish(self) -> None:
        self._values.seek(0)
        self._values.write(self.header)
        _sync(self._values)
        self._values.close()
        if self.target.exists():
            shutil.copymode(self.target, self.folder / "values")
        os.replace(self.folder / "values", self.target)

    def _put(self, top: int, left: int, block: np.ndarray) -> None:
        for row, values in enumerate(np.ascontiguousarray(block, self.dtype), start=top):
            self._values.seek(len(self.header) + (row * self.size + left) * self.dtype.itemsize)
            self._values.write(values.data)

    def _start(self, plan: dict[str, Any], tiles: int) -> None:
        (self.folder / "values").unlink(missing_ok=True)
        if self.bytes > (free := shutil.disk_usage(self.folder).free):
            raise ValueError(
                f"the matrix needs {format_bytes(self.bytes)} of disk, and {format_bytes(free)} is "
                "free. Write it elsewhere, or give an estimator n_landmarks (--landmarks)"
            )
        with atomic_path(self.folder / "plan.json") as path:
            path.write_text(json.dumps(plan, indent=1))
        with atomic_path(self.folder / "finished") as path:
            path.write_bytes(bytes(tiles))
        with atomic_path(self.folder / "values") as path:
            os.truncate(path, self.bytes)

    def _obstacle(self, plan: dict[str, Any], tiles: int) -> str:
        try:
            earlier = json.loads((self.folder / "plan.json").read_bytes())
            if earlier["data"] != plan["data"]:
                return "it was started on other data"
            for name, value in plan["settings"].items():
                if (before := earlier["settings"][name]) != value:
                    return f"it was started with other settings ({name} was {before}, not {value})"
            if (earlier["version"], earlier["edges"]) != (_VERSION, plan["edges"]):
                return "its tiles were cut for another kind of device, or by another release"
            sizes = [(self.folder / name).stat().st_size for name in ("values", "finished")]
        except (OSError, ValueError, LookupError, TypeError):
            return "its files are damaged"
        return "" if sizes == [self.bytes, tiles] else "its files are damaged"


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
