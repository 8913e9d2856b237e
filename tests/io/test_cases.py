"""Small files in the layouts of public data sets, each with its right reading."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.io.helpers import labels, read

FOLDER = Path(__file__).with_name("cases")
CASES = json.loads((FOLDER / "expected.json").read_text())


def is_right(data, case):
    first = np.array(case["first"], dtype=float)
    return (
        [len(sequence) for sequence in data.sequences] == case["lengths"]
        and np.array_equal(data.sequences[0], first, equal_nan=True)
        and data.ids == case.get("ids", data.ids)
        and labels(data) == case.get("labels", labels(data))
    )


@pytest.mark.parametrize("name", CASES)
def test_the_right_reading(name):
    data = read(FOLDER / name, **CASES[name]["options"])
    assert is_right(data, CASES[name]), (data.ids, data.labels, data.sequences, data.notes)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["options"]])
def test_without_its_options_a_file_is_not_misread_in_silence(name):
    try:
        data = read(FOLDER / name)
    except ValueError as error:
        message = str(error)
    else:
        if is_right(data, CASES[name]):
            return
        message = " ".join(data.warnings)
    assert any(f"--{option.replace('_', '-')}" in message for option in CASES[name]["options"])
