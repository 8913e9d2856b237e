"""ARFF and .tsf."""

import pytest

from tests.io.helpers import labels, read_text, values

STEPS = "@attribute att1 numeric\n@attribute att2 numeric\n@attribute att3 numeric\n"
CLASS = "@attribute target {up,'go down'}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"@relation r\n{STEPS}{CLASS}@data\n1.5,0,3,up\n4,5,?,'go down'\n",
        f'% a\n@RELATION "r s"\n\n{STEPS.upper()}{CLASS}@DATA\r\n1.5, 0, 3, up % b\r\n'
        '4,5,NaN,"go down"',
        f"@relation r\n{STEPS}{CLASS}@data\n1.5\t0\t3\tup\n4\t5\t?\t'go down'\n",
        f"@relation r\n{STEPS}{CLASS}@data\n{{0 1.5, 2 3}}\n{{0 4, 1 5, 2 ?, 3 'go down'}}\n",
        f"@relation r\n{STEPS}{CLASS}@data\n1.5,0,3,up,{{2}}\n4,5,?,'go down',{{1}}\n",
        f"@relation r\n{CLASS}{STEPS}@data\nup,1.5,0,3\n'go down',4,5,?\n",
        f"@relation r\n@attribute name string\n{STEPS}@attribute mood{{up,'go down'}}\n@data\n"
        "'a, b',1.5,0,3,up\nc,4,5,?,'go down'\n",
        f"@relation r\n@attribute bag relational\n{STEPS}@end bag\n{CLASS}@data\n"
        "'1.5,0,3',up\n'4,5,?','go down'\n",
        f"@relation r\n@attribute bag_id {{a,b}}\n@attribute bag relational\n@attribute x real\n"
        f'@end bag\n{CLASS}@data\na,"1.5\\n0\\n3",up\nb,"4\\n5",\'go down\'\n',
        "@relation r\n@attribute id string\n@attribute date date 'yyyy-MM-dd'\n@attribute x real\n"
        f"{CLASS}@data\na,2024-01-02,0,up\na,2024-01-01,1.5,up\na,2024-01-03,3,up\n"
        "b,2024-01-01,4,'go down'\nb,2024-01-02,5,'go down'\n",
    ],
)
def test_forms_of_arff(tmp_path, text):
    data = read_text(tmp_path, text, "a.arff")
    assert (values(data), labels(data)) == ([[1.5, 0, 3], [4, 5]], ["up", "go down"])


def test_the_channels_of_a_relation_may_outnumber_its_steps(tmp_path):
    inner = "@attribute channel_0 numeric\n@attribute channel_1 numeric\n"
    top = f"@relation r\n@attribute input relational\n{inner}@end input\n{CLASS}@data\n"
    text = top + "'1,2\\n3,4\\n5,6',up\n'7,8\\n9,0\\n1,2',up\n"
    data = read_text(tmp_path, text, "a.arff")
    assert values(data)[0] == [[1, 3, 5], [2, 4, 6]]
    assert "--channels-first" in data.warnings[0]
    data = read_text(tmp_path, text, "a.arff", channels_first=True)
    assert values(data)[0] == [[1, 2], [3, 4], [5, 6]]


def test_a_numeric_target(tmp_path):
    text = f"@relation r\n{STEPS}@attribute target numeric\n@data\n1,2,3,0.25\n4,5,6,0.5\n"
    data = read_text(tmp_path, text, "a.arff")
    assert (values(data), labels(data)) == ([[1, 2, 3], [4, 5, 6]], ["0.25", "0.5"])


def test_tsf_keeps_its_attributes_and_its_last_missing_values(tmp_path):
    text = (
        "# a remark\n@relation r\n@attribute series_name string\n@attribute state string\n"
        "@attribute start_timestamp date\n@frequency yearly\n@data\n"
        "T1:NSW:1979-01-01 00-00-00:1,2,?\nT2:VIC:1980-01-01 00-00-00:3\n"
    )
    data = read_text(tmp_path, text, "a.tsf")
    assert (data.ids, values(data), data.labels) == (["T1", "T2"], [[1, 2, None], [3]], None)
    assert (data.metadata["state"].tolist(), data.warnings) == (["NSW", "VIC"], [])
    assert labels(read_text(tmp_path, text, "a.tsf", label="state")) == ["NSW", "VIC"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.arff", STEPS, "no @data line"),
        ("a.arff", f"{STEPS}@data\n1,2,3\n1,2\n", "line 6: expected 3 values, found 2"),
        ("a.arff", f"{STEPS}@data\n1,2,3\n1,x,3\n", "line 6, column 'att2': 'x' is not a number"),
        ("a.arff", f"{STEPS}@data\n{{3 1}}\n", "line 5: there is no attribute '3'"),
        ("a.tsf", "@attribute name string\n@data\n1,2\n", "line 3: expected 1 attribute"),
        ("a.tsf", "@attribute name string\n@data\nT1:1,x\n", "line 3: 'x' is not a number"),
    ],
)
def test_faults(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text, name)
