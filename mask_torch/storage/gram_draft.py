"""An unfinished symmetric matrix on disk.

The folder holds `plan.json` (what is being computed), `kernel` (a saved model, so that no later
default changes the remaining tiles), `finished` (a byte for each tile) and `values`.
The last is the final file without its header, so no reader takes it for an array.
"""

import io
import json
import math
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout

from mask_torch.estimators.core.fitted_kernel import FittedKernel
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.resources import format_bytes
from mask_torch.storage.atomic import atomic_path
from mask_torch.storage.models import load, save

_VERSION = 3
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError


class Job(NamedTuple):
    data: str  # a digest
    settings: dict[str, Any]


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
        if not self.exists:
            for name in ("plan.json", "kernel", "finished", "lock"):
                (self.folder / name).unlink(missing_ok=True)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()

    @property
    def exists(self) -> bool:
        return (self.folder / "values").exists()

    def plan(self) -> dict[str, Any]:
        """The version and the settings of the earlier work, if they can be read."""
        try:
            earlier = self._earlier()
            return {"version": earlier["version"], "wild": earlier["settings"]["wild"]}
        except _DAMAGE:
            return {}

    def earlier_kernel(self, job: Job) -> FittedKernel | None:
        """Raises unless the earlier work is this job's. Version 1 kept no kernel."""
        try:
            earlier = self._earlier()
            if not (obstacle := self._obstacle(earlier, _plain(job))):
                return None if earlier["version"] == 1 else load(self.folder / "kernel").state_
        except _DAMAGE:
            obstacle = "its files are damaged"
        raise ValueError(
            f"cannot resume from {self.folder}: {obstacle}. Write to another file, or discard that "
            "work with restart=True (--restart)"
        )

    def start(self, job: Job, fitted: FittedKernel, edges: list[int]) -> None:
        """Discard any earlier work. The bands of rows end at `edges`."""
        (self.folder / "values").unlink(missing_ok=True)
        if self.bytes > (free := shutil.disk_usage(self.folder).free):
            raise ValueError(
                f"the matrix needs {format_bytes(self.bytes)} of disk, and {format_bytes(free)} is "
                "free. Write it elsewhere, or give an estimator n_landmarks (--landmarks)"
            )
        plan, kernel = {"version": _VERSION, **_plain(job), "edges": edges}, SequenceKernel()
        kernel.state_ = FittedKernel(replace(fitted.intake, encoder=None), fitted.module)
        save(kernel, self.folder / "kernel")
        with atomic_path(self.folder / "plan.json") as path:
            path.write_text(json.dumps(plan, indent=1))
        with atomic_path(self.folder / "finished") as path:
            path.write_bytes(bytes(_tiles(plan)))
        with atomic_path(self.folder / "values") as path:
            os.truncate(path, self.bytes)

    def open(self) -> tuple[list[int], np.ndarray]:
        """Where the bands of rows end, and which tiles are finished."""
        self._values = self._open.enter_context((self.folder / "values").open("r+b"))
        self._marks = self._open.enter_context((self.folder / "finished").open("r+b"))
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

    def _earlier(self) -> dict[str, Any]:
        plan = json.loads((self.folder / "plan.json").read_bytes())
        if plan["version"] == 1:
            views = ["level", "shape"] if plan["settings"]["multiscale"] else ["level"]
            plan["settings"] |= {"views": views, "step_landmarks": None, "wild": "keep"}
        if plan["version"] < 3:
            plan["settings"] |= {"time": "ignore", "facts": []}
        return plan

    def _obstacle(self, earlier: dict[str, Any], job: dict[str, Any]) -> str:
        if earlier["version"] > _VERSION:
            return "it was started by a newer release"
        if earlier["data"] != job["data"]:
            return "it was started on other data"
        for name, value in job["settings"].items():
            if (before := earlier["settings"][name]) != value:
                return f"it was started with other settings ({name} was {before}, not {value})"
        sizes = [(self.folder / name).stat().st_size for name in ("values", "finished")]
        covered = earlier["edges"][-1] == self.size and min(np.diff([0, *earlier["edges"]])) > 0
        return "" if covered and sizes == [self.bytes, _tiles(earlier)] else "its files are damaged"


def _plain(job: Job) -> dict[str, Any]:
    return json.loads(json.dumps(job._asdict(), default=lambda number: number.item()))


def _tiles(plan: dict[str, Any]) -> int:
    return math.comb(len(plan["edges"]) + 1, 2)


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
