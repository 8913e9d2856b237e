"""Change points in one recording."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mask_torch.checks import check_count
from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.fitted_kernel import fit_kernel
from mask_torch.estimators.core.method import KernelMethod, kernel_parameters
from mask_torch.estimators.core.reading import Raw
from mask_torch.estimators.core.settings import reading_of
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.convert import Names
from mask_torch.sequences.data import SequenceData, count
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers import change_points as search

_VIEWS = ("match", "mean")  # which patterns a window holds, and its level
_STEP_LANDMARKS = 64
_KEPT_VALUES = 2**26  # of the windows' features


class RNTKSegmenter(KernelMethod):
    """Split one recording where its behaviour changes. No labels are needed.

    docs/segments.md describes the method. It sees the order of the steps, and not their times.

    Args:
        n_segments: how many to make. By default, as many as the evidence supports.
        min_length: the steps of the shortest segment; for audio, its frames. "auto" is a fiftieth
            of the recording, or less if `n_segments` needs that.
        kernel, missing, channels_first: see docs/estimators.md. For numbers, the kernel's
            `views="auto"` means "match" and "mean" here.

    Attributes:
        change_points_: the first step of each segment but the first. For audio they are seconds,
            and for text the places of characters.
        evidence_: for each change point, how clearly its two sides differ. Without `n_segments`,
            it is at least 5.

    Examples:
        >>> x = np.sin(np.r_[np.arange(400) / 3, np.arange(600) / 7])
        >>> RNTKSegmenter().fit(x).change_points_.round(-2).tolist()
        [400]
    """

    _footprint = Footprint(0)
    uses_distance = True

    def __init__(
        self,
        n_segments: int | None = None,
        *,
        min_length: int | str = "auto",
        kernel: SequenceKernel | None = None,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, "auto", 0, missing, channels_first)
        self.n_segments, self.min_length = n_segments, min_length

    def fit(self, x: Any, y: Any = None) -> Self:
        """Find the change points of x: (T,) or (T, m), or a `SequenceData` of one sequence."""
        wanted = None if self.n_segments is None else check_count("n_segments", self.n_segments)
        X = _as_collection(x)
        raw = self._read(X, None)
        size = int(raw.x.lengths[0])
        shortest = self._shortest(size, wanted)
        # The kernel is fitted on windows that do not overlap, or a wild value would seem common.
        length = min(search.window_lengths(size)[-2:][0], size)
        starts = np.arange(0, size - length + 1, length, dtype=np.int64)
        windows = raw.x.windows(starts, np.full_like(starts, length))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # they name windows
            training = self._train_on(Raw(windows, Names(), raw.encoder))
        if not training.has_features:
            raise ValueError("RNTKSegmenter needs features: leave out window and step_landmarks")
        intake, reading = training.kernel.intake, reading_of(kernel_parameters(self))
        steps = intake.cleaned(raw, reading)
        features = _WindowFeatures(training.runner.quiet(), steps)
        cuts = search.find_change_points(features, size, shortest, wanted and wanted - 1)
        if wanted is not None and len(cuts) + 1 < wanted:
            warnings.warn(
                f"there was room for {count(len(cuts) + 1, 'segment')} of {shortest:,} steps or "
                f"more in {raw.names.sequence(0)}, not for {wanted:,}",
                stacklevel=2,
            )
        places = np.array([cut.step for cut in cuts], dtype=np.int64)
        if raw.encoder is not None:
            self.change_points_ = raw.encoder.spans(X)[0].start[places]
        else:  # steps may have been dropped
            marks = np.isin(np.arange(size), places).astype(np.float64)
            self.change_points_ = np.flatnonzero(intake.on_input(X, None, reading, steps, marks)[0])
        self.evidence_ = np.array([cut.evidence for cut in cuts])
        self._finish(training)
        return self

    def _train_on(self, windows: Raw) -> Training:
        """A kernel that leaves its views and landmarks open gets those that suit this search."""
        if self._frozen_kernel() is not None:
            return self._train(windows)
        given = kernel_parameters(self)
        if given["step_landmarks"] == "auto":
            given["step_landmarks"] = _STEP_LANDMARKS
        if given["views"] == "auto" and windows.encoder is None and given["multiscale"]:
            given["views"] = _VIEWS
        kernel, x = fit_kernel(given, windows)
        return Training(kernel, kernel.runner(given), x, "auto", 0, self._footprint)

    def _shortest(self, size: int, wanted: int | None) -> int:
        if self.min_length == "auto":
            return max(search.SHORTEST, size // max(search.SEGMENTS, 4 * (wanted or 0)))
        if check_count("min_length", self.min_length) < search.SHORTEST:
            raise ValueError(f"min_length must be at least {search.SHORTEST}, or 'auto'")
        return int(self.min_length)


def _as_collection(x: Any) -> Any:
    if not isinstance(x, SequenceData):
        return [x]
    if len(x) != 1:
        raise ValueError(f"RNTKSegmenter takes one recording at a time, and got {len(x):,}")
    return replace(x, times=None)


class _WindowFeatures:
    """The centred features of a recording's windows, of which the latest are kept."""

    def __init__(self, runner: Runner, steps: Ragged) -> None:
        self._runner, self._steps = runner, steps
        self._kept: dict[tuple[int, int], np.ndarray] = {}

    def __call__(self, length: int, starts: np.ndarray) -> np.ndarray:
        if len(self._kept) * self._runner.width > _KEPT_VALUES:
            self._kept.clear()
        keys = [(length, start) for start in starts.tolist()]
        if new := [key for key in keys if key not in self._kept]:
            lengths, firsts = np.array(new, dtype=np.int64).T.copy()
            rows = matrices.features(self._runner, self._steps.windows(firsts, lengths))
            self._kept.update(zip(new, rows, strict=True))
        features = np.stack([self._kept[key] for key in keys])
        features -= features.mean(axis=0)
        return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-4)
