"""Real worker processes on loopback."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mask_torch as mt
from mask_torch.cli import main
from mask_torch.compute import matrices
from mask_torch.storage.gram_draft import Draft
from tests.estimators.helpers import padded, waves

distributed = pytest.importorskip("distributed")
X, Y = waves(260)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_features_and_estimators(client):
    before = tasks_run(client)
    local = mt.RNTKFeatures(16).fit_transform(X)
    assert_allclose(mt.RNTKFeatures(16).fit_transform(X, client=client), local, atol=1e-6)
    assert tasks_run(client) > before + 8
    remote = mt.RNTKPCA(kernel=mt.SequenceKernel(scheduler=client.scheduler.address))
    assert_allclose(remote.fit_transform(X), mt.RNTKPCA().fit_transform(X), atol=1e-6)


def test_the_command(client, tmp_path):
    np.save(source := str(tmp_path / "in.npy"), padded(X))
    before, address = tasks_run(client), client.scheduler.address
    assert main(["gram", source, "-o", str(tmp_path / "K.npy"), "--scheduler", address]) == 0
    assert tasks_run(client) > before + 36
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
