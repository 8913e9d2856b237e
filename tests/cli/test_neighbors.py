import numpy as np
import pytest

from tests.cli.shell import QUICK, write_long

BUMP = 4 * np.hanning(20)
PLACES = [40, 140, 260]


@pytest.fixture(autouse=True)
def files(shell):
    x = np.random.default_rng(0).normal(0, 0.1, 320)
    for size, start in enumerate(PLACES):
        x[start : start + 20] += BUMP * (1 - size / 5)
    write_long("long.csv", [x])
    write_long("bump.csv", [BUMP])


def starts(table, count):
    names = table[[f"neighbor{rank + 1}" for rank in range(count)]].to_numpy()
    return np.array([[int(name.split("@")[1]) for name in row] for row in names])


def test_a_query_finds_each_place_once(shell):
    shell(f"neighbors long.csv --cut 20 --stride 2 --query bump.csv -k 3 {QUICK}")
    assert abs(starts(shell.table(), 3)[0] - PLACES).max() <= 4
    assert "warning" not in shell.err


def test_no_piece_is_a_neighbour_of_one_that_it_overlaps(shell, monkeypatch):
    monkeypatch.setattr("mask_torch.cli.neighbors._CANDIDATES", 500)
    table = shell(f"neighbors long.csv --cut 20 --stride 4 -k 3 {QUICK}").table()
    places = np.column_stack([np.arange(0, 301, 4), starts(table, 3)])
    assert np.diff(np.sort(places)).min() >= 20
    assert (table["distance1"] <= table["distance2"]).all()


def test_too_few_places_leave_cells_empty(shell):
    table = shell(f"neighbors long.csv --cut 160 --stride 80 -k 2 {QUICK}").table()
    assert table["neighbor1"].fillna("").tolist() == ["s0@160", "", "s0@0"]
    assert table["distance2"].isna().all() and "fewer than 2 neighbours" in shell.err
