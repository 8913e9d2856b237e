import argparse
import io

import pytest

from mask_torch.cli import main
from mask_torch.cli.inputs import add_input_options, read_inputs

TABLE = "Title\nwho;time;label;x\n007;2;walk;1,5\n007;1;walk;\n007;3;walk;4\nb;1;run;-2\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    return str(tmp_path / "a.csv")


def test_info_says_how_the_file_was_read(table, capsys):
    assert main(["info", table, "--id", "who"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "2 sequences of 1 to 3 steps, 1 channel, 2 labels"
    assert "semicolons, decimal comma, header on line 2; id 'who'; time 'time'" in lines[1]
    assert "sequence '007', step 1, channel 'x'" in lines[2]
    assert {"'x' -2 1.5 4 1", "'walk' 1", "'007' 'walk' 3 nan 4"} <= set(lines)


def test_a_terminal_that_cannot_show_a_name(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("id,t,x\né,1,2\n", encoding="utf-8")
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", stream)
    assert main(["info", str(tmp_path / "a.csv")]) == 0
    assert rb"'\xe9'" in stream.buffer.getvalue()


def test_bad_input_gets_one_message(table, capsys):
    assert main(["info", table]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "line 6, column 'who'" in err
    assert "--id" in err


def test_other_commands_report_on_standard_error_and_refuse_missing_values(table, capsys):
    parser = argparse.ArgumentParser()
    add_input_options(parser)
    with pytest.raises(ValueError, match=r"sequence '007', step 1, channel 'x'.*--missing drop"):
        read_inputs(parser.parse_args([table, "--id", "who"]))
    data = read_inputs(parser.parse_args([table, "--id", "who", "--missing", "drop"]))
    out, err = capsys.readouterr()
    assert (data.ids, out) == (["007", "b"], "")
    assert "Read 2 sequences" in err
    assert "long table" in err
