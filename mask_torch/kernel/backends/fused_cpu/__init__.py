"""The fused back end for the CPU, in Numba."""

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends import is_one_layer_relu
from mask_torch.kernel.backends.fused_cpu import adjoint, columns, primal, slopes, steps
from mask_torch.kernel.backends.fused_cpu.bands import new_band
from mask_torch.kernel.backends.fused_cpu.diagonals import new_tape
from mask_torch.kernel.backends.fused_cpu.landmarks import LandmarkLoop
from mask_torch.kernel.backends.fused_cpu.memory import MOST_ROWS, tile_workspace, workspace
from mask_torch.kernel.backends.fused_cpu.plan import RUN, STRIP, Plan, Side, Work
from mask_torch.kernel.backends.fused_cpu.schedule import Task, prefers_swap, run, tasks
from mask_torch.kernel.backends.fused_cpu.simd import LANES
from mask_torch.kernel.backends.fused_cpu.triangular import TriangularProduct
from mask_torch.kernel.settings import Cell, Pairing
from mask_torch.sequences.ragged import Ragged

__all__ = ["LandmarkLoop", "TriangularProduct", "backward", "forward", "steps"]

WIDE = 32  # from this many features on, products of channels beat their differences
_TINY_CELLS = 2**20
_CHAIN = 128  # steps of short sequences that share a lane


class _Job:
    """One call, with x and y swapped if that fills the lanes better."""

    def __init__(self, x: Ragged, y: Ragged, pairing: Pairing, cell: Cell) -> None:
        self.swapped = pairing == "cross" and prefers_swap(x.lengths, y.lengths)
        self.by_step, self.cell = pairing == "steps", cell
        if self.by_step:
            y, cell = _chained(y), cell._replace(last=False)
        self.x, self.y = (y, x) if self.swapped else (x, y)
        self.x_values, self.y_values = (side.values.detach().numpy() for side in (self.x, self.y))
        self.dtype, self.features = self.x_values.dtype, self.x_values.shape[2]
        self.paired = pairing == "paired"
        upper, first = cell.z_columns(1).start, cell.z_columns(0).start
        wide = self.features - first >= WIDE and not cell.last
        self.plan = Plan(cell.n_layers, upper, first, float(cell.ntk), cell.last, wide)
        self.tasks = tasks(self.x.lengths, self.y.lengths, pairing, cell.last, self.features)

    def sides(self, task: Task) -> tuple[Side, Side]:
        return (
            Side(self.x_values, self.x.starts[task.rows], self.x.lengths[task.rows]),
            Side(self.y_values, self.y.starts[task.columns], self.y.lengths[task.columns]),
        )

    def panels(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for x and y, and for the tiles that reach past their ends."""
        panel = workspace(width + 2 * MOST_ROWS, self.features, self.dtype)
        if self.paired:
            return workspace(height + 2 * MOST_ROWS, self.features, self.dtype), panel
        return np.zeros((height, self.features), self.dtype), panel

    def vectors(self, task: Task, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Zeros with a lane for each pair of the task, and the view of them that has a pair."""
        count = len(task.rows)
        zeros = workspace(-(-count // LANES) if self.paired else count, 1, dtype)
        return zeros, zeros.ravel()[:count] if self.paired else zeros[:, 0, : len(task.columns)]

    def tape(self, height: int, width: int) -> np.ndarray:
        return new_tape(height, width + MOST_ROWS, self.cell.n_layers, self.cell.erf, self.dtype)

    def step_vectors(self, task: Task, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Zeros for each row, direction and step of the panel, and the places of y's steps.

        The places count along the last axis of the zeros viewed as (rows, directions, -1).
        """
        lengths = self.y.lengths[task.columns]
        width = lengths.max() + MOST_ROWS
        lanes, steps = np.nonzero(np.arange(width, dtype=np.int64) >= width - lengths[:, None])
        zeros = workspace(len(task.rows), self.x_values.shape[1] * width, dtype)
        return zeros, steps * LANES + lanes


def _chained(y: Ragged) -> Ragged:
    """Join short sequences, to fill the lanes evenly. The a = 0 of a first step parts them."""
    steps = len(y.values)
    lanes = LANES * -(-steps // (LANES * _CHAIN))
    firsts = np.unique(y.starts * lanes // steps, return_index=True)[1]
    return Ragged(y.values, np.add.reduceat(y.lengths, firsts))


def forward(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell) -> Tensor:
    if pairing == "steps":
        return _step_sums(x, y, cell)
    job = _Job(x, y, pairing, cell)
    if job.paired and _is_tiny(job):  # the same bits, without a second loop to compile
        groups = [slice(first, first + LANES) for first in range(0, len(x), LANES)]
        return torch.cat([forward(x[g], y[g], "cross", cell).diagonal() for g in groups])
    general = job.plan.wide or cell.n_layers > 1 or None
    result = np.empty(len(x) if job.paired else (len(x), len(y)), job.dtype)
    orientations = not job.swapped, job.swapped or pairing == "symmetric"
    function = primal.pairs if job.paired else primal.rows_against_panel

    def compute(task: Task, stop: np.ndarray) -> None:
        left, right = job.sides(task)
        width = right.lengths.max()
        panels = job.panels(left.lengths.max() if job.paired else STRIP, width)
        work = Work(
            workspace(width, 2 * cell.n_layers, job.dtype),
            tile_workspace(cell.n_layers, 2, job.dtype),
            tile_workspace(2, RUN, job.dtype),
            workspace(STRIP * job.plan.wide, width + 1, job.dtype),
            np.zeros(STRIP, np.int64),
            workspace(MOST_ROWS, 1, np.dtype(np.float64)),
            stop,
        )
        sums, block = job.vectors(task, np.dtype(np.float64))
        function(left, right, job.plan, cell.erf or None, general, *panels, work, sums)
        if job.paired:
            result[task.rows] = block
        else:
            primal.scatter(sums, task.rows, task.columns, task.skew, *orientations, result)

    for _ in run(compute, job.tasks):
        pass
    return torch.from_numpy(result)


def _is_tiny(job: _Job) -> bool:
    """Whether it takes next to no time to compute all pairs within groups, for their diagonal."""
    cells = LANES * len(job.x.values) * int(job.y.lengths.max())
    return not job.plan.wide and len(job.x) <= 4 * LANES and cells <= _TINY_CELLS


def _step_sums(x: Ragged, y: Ragged, cell: Cell) -> Tensor:
    """The sums along x alone, (N, directions, S')."""
    if is_one_layer_relu(cell):
        return LandmarkLoop(y.values, cell.ntk).sums(x)[0]
    job, directions = _Job(x, y, "steps", cell), x.values.shape[1]
    result = np.empty((len(x), directions, len(y.values)), job.dtype)

    def compute(task: Task, stop: np.ndarray) -> None:
        sides = job.sides(task)
        height, width = (side.lengths.max() for side in sides)
        sums, places = job.step_vectors(task, np.dtype(np.float64))
        running = workspace(width + 2 * MOST_ROWS, 1, job.dtype)
        room = *job.panels(height, width), job.tape(height, width), running
        columns.rows_against_panel(*sides, job.plan, cell.erf or None, *room, stop, sums)
        block = np.ix_(
            task.rows, np.arange(directions, dtype=np.int64), job.y.rows_of(task.columns)
        )
        result[block] = sums.reshape(len(sums), directions, -1).take(places, axis=2)

    for _ in run(compute, job.tasks):
        pass
    return torch.from_numpy(result)


def backward(
    weights: Tensor, x: Ragged, y: Ragged, pairing: Pairing, cell: Cell
) -> tuple[Tensor, Tensor]:
    job = _Job(x, y, pairing, cell)
    oriented = (weights.T if job.swapped else weights).detach().numpy()
    function = adjoint.pairs if job.paired else adjoint.rows_against_panel

    def lane_weights(task: Task) -> np.ndarray:
        if job.by_step:
            lanes, places = job.step_vectors(task, job.dtype)
            some = oriented[task.rows].take(job.y.rows_of(task.columns), axis=2)
            lanes.reshape(*some.shape[:2], -1)[:, :, places] = some
            return lanes
        lanes, block = job.vectors(task, job.dtype)
        block[:] = oriented[task.rows] if job.paired else oriented[task.rows[:, None], task.columns]
        if pairing == "symmetric":
            mirrored = oriented[task.columns, task.rows[:, None]]
            block[:] = np.tril(block, task.skew) + np.tril(mirrored, task.skew - 1)
        return lanes

    def compute(task: Task, stop: np.ndarray) -> list[np.ndarray]:
        sides = job.sides(task)
        height, width = (side.lengths.max() for side in sides)
        work = slopes.Work(
            workspace(height, job.features, job.dtype),
            workspace(width + 2 * MOST_ROWS, job.features, job.dtype),
            workspace(width + 2 * MOST_ROWS, 1, job.dtype),
            job.tape(height, width),
            new_band(height * job.plan.wide, job.dtype),
            stop,
        )
        found = [
            np.empty((side.lengths.sum(), *side.values.shape[1:]), job.dtype) for side in sides
        ]
        panels = job.panels(height, width)
        function(*sides, job.plan, cell.erf or None, *panels, lane_weights(task), work, *found)
        return found

    totals = [np.zeros_like(job.x_values), np.zeros_like(job.y_values)]
    for task, found in run(compute, job.tasks):
        totals[0][job.x.rows_of(task.rows)] += found[0]
        totals[1][job.y.rows_of(task.columns)] += found[1]
    if cell.erf:
        # The loops gave the gradients of log kappa and log gamma.
        logs = [1 + 3 * layer + k for layer in range(cell.n_layers) for k in (0, 2)]
        for total, values in zip(totals, (job.x_values, job.y_values), strict=True):
            total[..., logs] /= values[..., logs]
    first, second = map(torch.from_numpy, totals)
    return (second, first) if job.swapped else (first, second)
