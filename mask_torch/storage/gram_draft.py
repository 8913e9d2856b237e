"""An unfinished symmetric matrix on disk.

The folder holds `plan.json` (what is being computed), `finished` (a byte for each tile) and
`values`. The last is the final file without its header, so no reader takes it for an array.
"""

import io
import json
import math
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from filelock import FileLock, Timeout

from mask_torch.resources import format_bytes
from mask_torch.storage.atomic import atomic_path

_VERSION = 2
_DAMAGE = OSError, ValueError, LookupError, TypeError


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

    def version(self) -> int | None:
        """That of the earlier work, if there is any that can be read."""
        try:
            return self._earlier()["version"] if (self.folder / "values").exists() else None
        except _DAMAGE:
            return None

    def begin(
        self, data: str, settings: dict[str, Any], edges: list[int], restart: bool
    ) -> tuple[list[int], np.ndarray]:
        """Take up the earlier work or start afresh.

        Returns where its bands of rows end, and which tiles are finished.
        """
        plan = {"version": _VERSION, "data": data, "settings": settings, "edges": edges}
        plan = json.loads(json.dumps(plan, default=lambda number: number.item()))
        values, marks = self.folder / "values", self.folder / "finished"
        if restart or not values.exists():
            self._start(plan)
        elif obstacle := self._obstacle(plan):
            raise ValueError(
                f"cannot resume from {self.folder}: {obstacle}. Write to another file, or discard "
                "that work with restart=True (--restart)"
            )
        self._values = self._open.enter_context(values.open("r+b"))
        self._marks = self._open.enter_context(marks.open("r+b"))
        return self._earlier()["edges"], np.frombuffer(self._marks.read(), np.uint8) == 1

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

    def _start(self, plan: dict[str, Any]) -> None:
        (self.folder / "values").unlink(missing_ok=True)
        if self.bytes > (free := shutil.disk_usage(self.folder).free):
            raise ValueError(
                f"the matrix needs {format_bytes(self.bytes)} of disk, and {format_bytes(free)} is "
                "free. Write it elsewhere, or give an estimator n_landmarks (--landmarks)"
            )
        with atomic_path(self.folder / "plan.json") as path:
            path.write_text(json.dumps(plan, indent=1))
        with atomic_path(self.folder / "finished") as path:
            path.write_bytes(bytes(_tiles(plan)))
        with atomic_path(self.folder / "values") as path:
            os.truncate(path, self.bytes)

    def _earlier(self) -> dict[str, Any]:
        plan = json.loads((self.folder / "plan.json").read_bytes())
        if plan["version"] == 1:
            views = ["level", "shape"] if plan["settings"]["multiscale"] else ["level"]
            plan["settings"] |= {"views": views, "step_landmarks": None, "wild": "keep"}
        return plan

    def _obstacle(self, plan: dict[str, Any]) -> str:
        try:
            earlier = self._earlier()
            if earlier["version"] > _VERSION:
                return "it was started by a newer release"
            if earlier["data"] != plan["data"]:
                return "it was started on other data"
            for name, value in plan["settings"].items():
                if (before := earlier["settings"][name]) != value:
                    return f"it was started with other settings ({name} was {before}, not {value})"
            sizes = [(self.folder / name).stat().st_size for name in ("values", "finished")]
            covered = earlier["edges"][-1] == self.size and min(np.diff([0, *earlier["edges"]])) > 0
        except _DAMAGE:
            return "its files are damaged"
        return "" if covered and sizes == [self.bytes, _tiles(earlier)] else "its files are damaged"


def _tiles(plan: dict[str, Any]) -> int:
    return math.comb(len(plan["edges"]) + 1, 2)


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
