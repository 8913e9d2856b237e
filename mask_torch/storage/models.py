"""Saved models: one zip file of JSON and arrays, which runs no code when it is loaded."""

import json
import os
import re
import zlib
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mask_torch import __version__
from mask_torch.estimators.stepwise.method import StepMethod
from mask_torch.estimators.stepwise.stream import Stream
from mask_torch.storage.atomic import atomic_path
from mask_torch.storage.consistency import check_sizes, check_steps
from mask_torch.storage.model_records import Reader, Writer
from mask_torch.storage.schema import ESTIMATORS
from mask_torch.storage.version_1 import Migration
from mask_torch.storage.version_2 import migrated

FORMAT = "mask-torch model"
VERSION = 3
_KINDS = [layout.kind for layout in ESTIMATORS.values()]
_MANIFEST = "model.json"
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def save(estimator: BaseEstimator | Stream, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator of this library, or a `Stream`, to `path`, whole or not at all.

    Examples:
        >>> save(RNTKPCA().fit(make_ode_sequences(random_state=0)[0][:9]), "axes.model")
        >>> load("axes.model").n_components
        2
    """
    if type(_estimator_of(estimator)) not in _KINDS:
        names = ", ".join(kind.__name__ for kind in _KINDS)
        raise ValueError(f"cannot save a {type(estimator).__name__}: save takes one of {names}")
    check_is_fitted(_estimator_of(estimator))
    writer = Writer()
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    manifest = header | {"model": writer.value(estimator), "parts": writer.parts}
    with atomic_path(path) as draft, ZipFile(draft, "w") as archive:
        for number, array in enumerate(writer.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest | {"checksum": _checksum(manifest, archive)}).encode())


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one.

    Examples:
        >>> save(SequenceKernel().fit([[0, 1, 2], [2, 0]]), "kernel.model")
        >>> load("kernel.model").transform([[1, 2]]).shape
        (1, 2)
    """
    with open(path, "rb") as stream:
        try:
            return _read(stream)
        except _NewerFormatError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except _DAMAGE as error:
            reason = f"{error.args[0]!r} is missing" if isinstance(error, KeyError) else error
            raise ValueError(
                f"cannot load {path}: it is not a mask-torch model, or it is truncated or "
                f"damaged ({reason})"
            ) from error


class _NewerFormatError(Exception):
    pass


def _estimator_of(saved: Any) -> Any:
    return saved.model if isinstance(saved, Stream) else saved


def _read(stream: IO[bytes]) -> BaseEstimator | Stream:
    with ZipFile(stream) as archive:
        if _MANIFEST not in archive.namelist():
            raise KeyError(_MANIFEST)
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != FORMAT or manifest["version"] < 1:
            raise ValueError(f"its format is {manifest['format']!r} {manifest['version']!r}")
        if manifest["version"] > VERSION:
            raise _NewerFormatError(
                f"it has format version {manifest['version']}, from a newer mask-torch; this "
                f"release reads up to version {VERSION}. Upgrade mask-torch"
            )

        def array(number: int) -> np.ndarray:
            with archive.open(f"{number}.npy") as member:
                values = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # reaching the end is also what verifies the checksum
                    raise ValueError(f"array {number} is longer than its header says")
                return values

        made: dict[int, np.ndarray] = {}
        if manifest["version"] == 1:
            migration = Migration(array)
            record, parts, made = (
                migration.value(manifest["model"]),
                migration.parts,
                migration.arrays,
            )
        else:
            record, parts = manifest["model"], manifest["parts"]
        if manifest["version"] <= 2:
            record, parts = migrated(record, parts)
        reader = Reader(parts, lambda n: made[n] if n in made else array(n))
        model = reader.value(record)
        if manifest["version"] > 1 and manifest["checksum"] != _checksum(manifest, archive):
            raise ValueError("its contents were changed after it was saved")
    if type(estimator := _estimator_of(model)) not in _KINDS:
        raise ValueError("it holds no estimator")
    check_is_fitted(estimator)
    if isinstance(estimator, StepMethod):
        check_steps(estimator.model_.head)
    else:
        check_sizes(getattr(model, "kernel_", model).state_, reader.made)
    return model


def _checksum(manifest: dict[str, Any], archive: ZipFile) -> int:
    """Of all members together. Zip checks each alone, and a tool that edits one renews that."""
    arrays = {
        m.filename: m.CRC for m in archive.infolist() if re.fullmatch(r"\d+\.npy", m.filename)
    }
    contents = [manifest["model"], manifest["parts"], arrays]
    return zlib.crc32(json.dumps(contents, sort_keys=True).encode())
