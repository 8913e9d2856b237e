"""MATLAB and HDF5 files, in the arrangements that people save."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from mask_torch.io.base import limits
from tests.io.helpers import labels, read, values

X = np.arange(24).reshape(3, 4, 2) + 0.5
RAGGED = [X[0], X[1, :3], X[2]]
WORDS = ["up", "down", "up"]


def as_lists(sequences):
    return [sequence.T.tolist() for sequence in sequences]


def cells(items):
    return np.fromiter(items, dtype=object)


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def matlab_hdf5(path, arrays):
    """Version 7.3: a text header, axes reversed, and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if array.dtype == object:
                refs = [
                    file.create_dataset(f"#refs#/{name}{i}", data=item.T).ref
                    for i, item in enumerate(array)
                ]
                file[name] = np.array([refs], dtype=h5py.ref_dtype)
            else:
                file[name] = array.T
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "old.mat": savemat,
    "new.mat": matlab_hdf5,
    "a.h5": hdf5,
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"X": X, "y": np.array([1, 2, 1])}, {}),
        ({"data": X, "labels": np.array([[1], [2], [1]], dtype=np.uint8)}, {}),
        ({"X_train": X, "y_train": np.array([1, 2, 1])}, {}),
        ({"eeg": X, "Y": np.array([1, 2, 1]), "fs": np.array(250)}, {}),
        ({"X": X, "y": np.eye(3)[[1, 2, 1]]}, {}),
        ({"X": X.transpose(0, 2, 1), "y": np.array([1, 2, 1])}, {"channels_first": True}),
        ({"X": X.transpose(1, 2, 0), "y": np.array([1, 2, 1])}, {"layout": "columns"}),
        ({"a": X, "b": -X, "c": np.array([1, 2, 1])}, {"sheet": "a", "label": "c"}),
    ],
)
def test_values_beside_labels(tmp_path, name, arrays, options):
    WRITERS[name](tmp_path / name, arrays)
    data = read(tmp_path / name, **options)
    assert (values(data), labels(data)) == (as_lists(X), ["1", "2", "1"])
    for option in options:
        try:
            said = read(tmp_path / name).warnings[0]
        except ValueError as error:
            said = str(error)
        assert f"--{option.replace('_', '-')}" in said


@pytest.mark.parametrize(
    "variables",
    [
        {"X": cells(RAGGED), "y": cells(WORDS)},
        {"X": cells(s.T for s in RAGGED), "y": np.array(WORDS)},
        {"mts": {"train": cells(RAGGED), "trainlabels": cells(WORDS)}},
        {"trials": np.rec.fromarrays([cells(RAGGED), cells(WORDS)], names="signal,label")},
    ],
)
def test_cell_arrays_and_structs(tmp_path, variables):
    savemat(tmp_path / "a.mat", variables)
    data = read(tmp_path / "a.mat")
    assert (values(data), labels(data)) == (as_lists(RAGGED), WORDS)


def test_cell_arrays_of_version_7_3(tmp_path):
    matlab_hdf5(tmp_path / "a.mat", {"X": cells(RAGGED), "y": np.array([[1.0], [2], [1]])})
    data = read(tmp_path / "a.mat")
    assert (values(data), labels(data)) == (as_lists(RAGGED), ["1", "2", "1"])


@pytest.mark.parametrize("form", ["groups", "attributes", "classes"])
def test_a_sequence_a_dataset(tmp_path, form):
    words = ["down", "up", "up"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number, sequence, word in zip((1, 2, 10), RAGGED, words, strict=True):
            if form == "groups":
                file.update({f"s{number}/acc": sequence, f"s{number}/label": word})
            elif form == "attributes":
                file.create_dataset(f"s{number}", data=sequence).attrs["label"] = word
            else:
                file[f"{word}/{number}"] = sequence
    data = read(tmp_path / "a.h5")
    assert (values(data), labels(data)) == (as_lists(RAGGED), words)


def test_the_halves_of_a_data_set_are_not_taken_for_sequences(tmp_path):
    for train, test in (("X_train", "X_test"), ("train/X", "test/X")):
        arrays = {train: X[..., 0], test: X[..., 1]}
        hdf5(tmp_path / "a.h5", arrays | {name.replace("X", "y"): [4, 5, 6] for name in arrays})
        with pytest.raises(ValueError, match="--sheet"):
            read(tmp_path / "a.h5")
        data = read(tmp_path / "a.h5", sheet=test)
        assert (values(data), labels(data)) == (X[..., 1].tolist(), ["4", "5", "6"])


def test_a_table_as_vectors_or_records(tmp_path):
    frame = pd.DataFrame({"id": [7, 8, 7], "time": [1, 0, 0], "x": [2.5, 3.5, 1.5]})
    savemat(tmp_path / "a.mat", {name: column.to_numpy(float) for name, column in frame.items()})
    hdf5(tmp_path / "a.h5", {"table": frame.to_records(index=False)})
    for name in ("a.mat", "a.h5"):
        data = read(tmp_path / name)
        assert (data.ids, values(data)) == (["7", "8"], [[1.5, 2.5], [3.5]])


def test_rows_of_varying_length(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("X", (2,), h5py.vlen_dtype(float))
        rows[0], rows[1] = [1, 2, 3], [4, 5]
    assert values(read(tmp_path / "a.h5")) == [[1, 2, 3], [4, 5]]


def test_only_the_file_itself_is_read_and_only_within_the_limit(tmp_path, monkeypatch):
    (tmp_path / "raw").write_bytes(bytes(64))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("X", (2, 4), float, external=[(str(tmp_path / "raw"), 0, 64)])
    with pytest.raises(ValueError, match="lie in another file"):
        read(tmp_path / "a.h5")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("X", (1000, 1000), float)
    savemat(tmp_path / "b.mat", {"X": np.zeros((200, 200))}, do_compression=True)
    for name in ("b.h5", "b.mat"):
        with pytest.raises(ValueError, match="the limit for one file"):
            read(tmp_path / name)


def test_arrays_that_all_lie_in_one_group(tmp_path):
    hdf5(tmp_path / "a.h5", {"set/X": X, "set/y": [1, 2, 1]})
    data = read(tmp_path / "a.h5")
    assert (values(data), labels(data)) == (as_lists(X), ["1", "2", "1"])


def test_a_coordinate_called_y_is_no_label(tmp_path):
    hdf5(tmp_path / "a.h5", dict(zip("xyz", X[..., 0], strict=True)))
    assert values(read(tmp_path / "a.h5")) == [X[..., 0].tolist()]


def test_an_array_a_channel(tmp_path):
    np.savez(tmp_path / "a.npz", acc=[[1, 2, 3], [4, 5, 6]], gyro=np.zeros((2, 3)), y=["u", "v"])
    data = read(tmp_path / "a.npz", files="channels")
    assert values(data) == [[[1, 2, 3], [0, 0, 0]], [[4, 5, 6], [0, 0, 0]]]
    assert (data.channels, labels(data)) == (["acc", "gyro"], ["u", "v"])


def test_groups_with_several_sensors(tmp_path):
    members = {"time": [1.0, 0.0], "acc": [[2, 20], [1, 10]], "heat": [6, 5]}
    hdf5(tmp_path / "a.h5", {f"{own}/{k}": a for own in "ab" for k, a in members.items()})
    data = read(tmp_path / "a.h5")
    assert (data.ids, values(data)) == (["a", "b"], [[[1, 2], [10, 20], [5, 6]]] * 2)
