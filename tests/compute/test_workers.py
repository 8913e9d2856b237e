"""Real worker processes on loopback."""

import os
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mask_torch as mt
from mask_torch.cli import main
from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.compute.workers import identity, workers_for
from mask_torch.storage.gram_draft import Draft
from tests.estimators.helpers import ESTIMATORS, PATHS, answer, make, padded, waves

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")
LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
X, Y = waves(260, shortest=6, longest=12)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_features_through_a_client(client):
    before, model = tasks_run(client), make("features", "landmarks")
    assert_allclose(model.fit_transform(X, client=client), model.fit_transform(X), atol=1e-6)
    assert tasks_run(client) > before + 8


@pytest.mark.filterwarnings("ignore:the neighbour graph falls")
@pytest.mark.parametrize(
    ("name", "path"), [(name, "features") for name in ESTIMATORS] + [("pca", "exact")]
)
def test_estimators(client, name, path):
    before, local = tasks_run(client), make(name, path).fit(X[:70], Y[:70])
    remote = make(name, path, scheduler=client.scheduler.address).fit(X[:70], Y[:70])
    expected = answer(local, X[-5:])
    assert_allclose(answer(remote, X[-5:]), expected, atol=1e-5 * abs(expected).max())
    assert tasks_run(client) >= before + 3
    if hasattr(local, "explain"):
        assert_allclose(remote.explain(X[:2])[1], local.explain(X[:2])[1], atol=1e-5)


def test_a_worker_of_another_release_is_refused(client):
    def claim(version):
        import mask_torch

        mask_torch.__version__ = version

    client.run(claim, "0.0.1")
    try:
        with pytest.raises(ValueError, match=r"worker .*has mask-torch 0\.0\.1.*the same release"):
            make("features", "features").fit_transform(X[:9], client=client)
    finally:
        client.run(claim, mt.__version__)


def test_a_scheduler_without_the_package_is_refused_before_any_work(client, monkeypatch):
    versions = client.get_versions(packages=["mask_torch"])
    versions["client"]["packages"]["mask_torch"] = "1.0"
    versions["scheduler"]["packages"]["mask_torch"] = None
    monkeypatch.setattr(client, "get_versions", lambda packages: versions)
    before = tasks_run(client)
    with pytest.raises(ValueError, match="scheduler has no mask-torch"):
        make("features", "features").fit_transform(X[:9], client=client)
    assert tasks_run(client) == before


def test_cancelled_work_is_named(client):
    runner = Runner(make("kernel", "features").fit(X[:9]).state_.module).with_client(client)
    with pytest.raises(ConnectionError, match="cancelled"), workers_for(runner) as workers:
        client.cancel(workers.runner)
        list(workers.map(identity, [(workers.runner,)]))


@contextmanager
def cluster_of_threads(threads=1):
    settings = LOOPBACK | {"protocol": "tcp", "threads_per_worker": threads}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster,
        distributed.Client(cluster, timeout=1, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("path", PATHS)
def test_a_worker_with_several_threads(path):
    with cluster_of_threads(3) as client:
        remote = make("kernel", path, scheduler=client.scheduler.address).fit(X[:9]).transform(X)
    assert_allclose(remote, make("kernel", path).fit(X[:9]).transform(X), atol=1e-6)


def test_an_error_on_a_worker_arrives_as_itself(client):
    kernel = mt.SequenceKernel.paper(normalize=False).fit(X[:3])
    with pytest.raises(ValueError, match="normalize"):
        kernel.set_params(scheduler=client.scheduler.address).transform([np.ones((300, 2))])


def test_ctrl_c_leaves_nothing_on_the_cluster(client, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Draft, "write", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the traceback
        mt.write_gram(X, tmp_path / "K.npy", client=client)
    deadline = time.monotonic() + 20
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        assert time.monotonic() < deadline, kept
        time.sleep(0.05)


def test_a_lost_scheduler_is_named_and_the_work_is_kept(tmp_path, monkeypatch):
    write, lost = Draft.write, r"scheduler was lost"
    with cluster_of_threads() as client, monkeypatch.context() as patch:

        def write_and_stop(draft, number, *tile):
            write(draft, number, *tile)
            if number == 2:
                client.cluster.close()

        patch.setattr(Draft, "write", write_and_stop)
        with pytest.raises(ConnectionError, match=lost):
            mt.write_gram(X, tmp_path / "K.npy", client=client)
    with pytest.raises(ConnectionError, match=lost):
        mt.write_gram(X, tmp_path / "K.npy", client=client)
    assert_array_equal(mt.write_gram(X, tmp_path / "K.npy"), mt.write_gram(X, tmp_path / "L.npy"))


def test_work_that_kills_its_workers_is_named():
    def close_the_worker():
        worker = distributed.get_worker()
        worker.loop.add_callback(worker.close, executor_wait=False)
        time.sleep(1)

    settings = {"distributed.scheduler.allowed-failures": 0}
    with pytest.importorskip("dask").config.set(settings), cluster_of_threads() as client:
        runner = Runner(make("kernel", "features").fit(X[:9]).state_.module).with_client(client)
        with pytest.raises(ConnectionError, match="died"), workers_for(runner) as workers:
            list(workers.map(close_the_worker, [()]))


def test_the_command(client, tmp_path):
    np.save(source := str(tmp_path / "in.npy"), padded(X))
    before, address = tasks_run(client), client.scheduler.address
    assert main(["gram", source, "-o", str(tmp_path / "K.npy"), "--scheduler", address]) == 0
    assert tasks_run(client) >= before + 36
    assert_array_equal(np.load(tmp_path / "K.npy"), mt.write_gram(X, tmp_path / "local.npy"))


def test_a_worker_is_killed_midway(client, tmp_path, monkeypatch):
    local, write, killed = mt.write_gram(X, tmp_path / "local.npy"), Draft.write, []

    def write_and_kill(draft, number, *tile):
        if number == 5:
            holdings = client.run(lambda dask_worker: (len(dask_worker.data), os.getpid()))
            killed.append(max(holdings.values())[1])
            os.kill(killed[0], signal.SIGKILL)
        write(draft, number, *tile)

    monkeypatch.setattr(Draft, "write", write_and_kill)
    assert_array_equal(mt.write_gram(X, tmp_path / "K.npy", client=client), local)
    assert killed[0] not in client.run(os.getpid).values()
