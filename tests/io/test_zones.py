import json

import pytest

from mask_torch import read_sequences


def layouts(first, second):
    return {
        "long.csv": f"id,time,x\na,{first},1\na,{second},2\nb,{first},3\nb,{second},5\n",
        "wide.csv": f"id,{first},{second}\na,1,2\nb,3,5\n",
        "records.json": json.dumps([{"id": i, "time": [first, second], "x": [1, 2]} for i in "ab"]),
    }


@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_the_data_says_whether_its_times_became_utc(tmp_path, zone):
    for name, text in layouts(f"2024-03-01T10:00{zone}", f"2024-03-01T11:00{zone}").items():
        (tmp_path / name).write_text(text)
        data = read_sequences(tmp_path / name)
        assert (data.utc, data.take([0]).utc) == (bool(zone), bool(zone)), name
