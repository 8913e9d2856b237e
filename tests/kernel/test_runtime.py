"""Memory, threads, forks, interrupts and folders that cannot be written."""

import _thread
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mask_torch
from mask_torch import RNTK, resources
from mask_torch.kernel import steps
from mask_torch.kernel.backends import torch_ops
from mask_torch.kernel.backends.fused_cpu import primal, schedule
from tests.kernel.helpers import assert_near, sequences

X = sequences([5 + number % 20 for number in range(60)], dtype=torch.float32)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def calls(monkeypatch):
    """The thread and the two sides of each task of the fused back end."""
    seen, function = [], primal.rows_against_panel

    def spy(x, y, *rest):
        seen.append((threading.get_ident(), x, y))
        function(x, y, *rest)

    monkeypatch.setattr(primal, "rows_against_panel", spy)
    return seen


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(schedule, "TASK_COST", 20_000)


@pytest.mark.parametrize("settings", [{}, {"readout": "last", "n_layers": 2}], ids=str)
def test_a_few_pairs_get_the_same_bits_without_their_own_loop(calls, monkeypatch, settings):
    x, y = sequences(range(1, 21), 2, torch.float32), sequences([9, 30] * 10, 2, torch.float32)
    few = RNTK(**settings).paired(x, y)
    assert len(calls) == 2
    monkeypatch.setattr("mask_torch.kernel.backends.fused_cpu._TINY_CELLS", 0)
    assert torch.equal(RNTK(**settings).paired(x, y), few) and len(calls) == 2


def test_the_fused_back_end_pads_nothing_to_the_longest(calls):
    mixed = sequences([5000] + [4] * 2000, 1, torch.float32)
    gram = RNTK()(mixed)
    cells = sum(x.lengths.sum() * y.lengths.max() * len(y.lengths) for _, x, y in calls)
    assert cells < (5000 + 4 * 2000) ** 2
    assert_near(gram[0, 1:4], RNTK()(mixed[:1], mixed[1:4])[0], 1e-6)


def test_a_long_sequence_takes_no_lane_beside_short_ones(calls):
    """Sharing lanes would make 16 sequences cost as much as the longest."""
    mixed = sequences([3000] + [4] * 15, 1, torch.float32)
    RNTK()(sequences([4] * 500, 1, torch.float32), mixed)
    assert sum(x.lengths.sum() * y.lengths.max() * 16 for _, x, y in calls) < 2 * 2000 * 3060


def test_the_torch_back_end_pads_nothing_to_the_longest(monkeypatch):
    monkeypatch.setattr(torch_ops, "CPU_TILE", (32, 512))
    largest = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            largest.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    with Watch():
        RNTK(backend="torch")(X[:1], sequences([5000] + [2] * 1000, dtype=torch.float32))
    assert max(largest) < 5000 * 1000 / 50


def test_a_matrix_that_cannot_fit_is_refused_before_any_work(backend, monkeypatch):
    monkeypatch.setattr(steps, "run_layers", None)
    with pytest.raises(MemoryError, match=r"16,000\.0 GB.*n_landmarks") as caught:
        RNTK(backend=backend)(torch.ones(2_000_000, 1))
    assert isinstance(caught.value, ValueError)


def test_a_containers_limit_counts(monkeypatch, tmp_path):
    (tmp_path / "limit").write_text("1000\n")
    monkeypatch.setattr(resources, "_CONTAINER_LIMITS", [tmp_path / "limit"])
    assert resources.available_memory() <= 1000


def test_ctrl_c_stops_the_caller_and_the_workers(ctrl_c):
    """One pair is one task, of 2.5e9 cells: only the flag inside the loop can end it."""
    kernel, long, interrupted = RNTK(), torch.ones(1, 50_000), []
    kernel(X)
    others = set(threading.enumerate())

    def interrupt():
        while not set(threading.enumerate()) - others - {watcher}:
            time.sleep(0.01)
        time.sleep(0.2)
        interrupted.append(time.process_time())
        _thread.interrupt_main()

    watcher = threading.Thread(target=interrupt, daemon=True)
    watcher.start()
    with pytest.raises(KeyboardInterrupt):
        kernel(long)
    for thread in set(threading.enumerate()) - others:
        thread.join(20)
        assert not thread.is_alive()
    assert time.process_time() - interrupted[0] < 2


@pytest.mark.parametrize("threads", [1, 2])
def test_torchs_thread_setting_is_followed_and_kept(threads, set_threads, calls, small_tasks):
    set_threads(threads)
    RNTK()(X)
    assert len(calls) > 10
    assert len({thread for thread, _, _ in calls}) <= threads
    assert torch.get_num_threads() == threads


def test_two_threads_at_once(backend, small_tasks):
    kernel = RNTK(backend=backend)
    parts = [X[:20], X[20:40]] * 2
    with ThreadPoolExecutor(2) as pool:
        for part, gram in zip(parts, pool.map(kernel, parts), strict=True):
            assert_near(gram, kernel(part), 1e-6)


def gram_in_child(backend):
    return RNTK(backend=backend)(torch.ones(20_000, 2), X[0][None, :, 0]).numpy()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_after_the_parent_has_computed(set_threads):
    set_threads(2)
    expected = gram_in_child("auto")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(gram_in_child, ["auto"]).get(60) == expected).all()


@pytest.mark.slow
def test_no_folder_can_be_written(tmp_path):
    """Files stand where the cache folders would go, since permissions do not stop root."""
    package = Path(mask_torch.__file__).parent
    copy = shutil.copytree(package, tmp_path / "mask_torch", ignore=lambda *_: ["__pycache__"])
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        (folder / "__pycache__").touch()
    blocked = str(copy / "__pycache__" / "home")
    code = (
        "import torch, mask_torch\n"
        "print(mask_torch.__file__, mask_torch.RNTK()(torch.ones(1, 3)).item(), sep='\\n')"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | homes, text=True, timeout=300
    )
    place, value = output.splitlines()
    assert Path(place).parent.samefile(copy)
    assert float(value) == RNTK()(torch.ones(1, 3)).item()
