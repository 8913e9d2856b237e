"""The tutorial runs as printed, and shows what its text says."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.shell import read_table

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
FAULT = range(4187, 4199)


@pytest.mark.usefixtures("aeon_data")
@pytest.mark.filterwarnings("ignore:.*is one sequence")
def test_the_tutorial(shell):
    text, names, said = PAGE.read_text(encoding="utf-8"), {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                program, *words = shlex.split(line)
                assert program == "mask-torch"
                said = shell(shlex.join(words)).out + shell.err
        else:  # the figures may move with the default kernel, and the words may not
            for line in block.splitlines():
                assert words_of(line) in words_of(said)

    for picture in re.findall(r"images/tutorial-(\S+\.png)", text):
        assert Path(picture).stat().st_size
    for name in ("held-out.csv", "predicted.csv"):
        table = read_table(name)
        assert (table.prediction.astype(str) == table.label).mean() > 0.7
    assert (read_table("strange.csv").nlargest(5, "score").label == "10").sum() >= 3
    worst = read_table("pieces.csv").nlargest(1, "score").iloc[0]
    assert worst.start < FAULT[-1] and FAULT[0] < worst.end
    assert read_table("fault.csv").nlargest(1, "contribution").time.item() in FAULT
    assert names["moment"] in FAULT


def words_of(text):
    return " ".join(re.findall(r"[a-zA-Z]+", text))
