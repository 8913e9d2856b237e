"""Units, stacked headers, row names and leftover indexes; and lists in cells."""

import pytest

from tests.io.helpers import read_text, values

ROWS = "0,1.5,10\n1,2.5,20\n2,3.5,30\n"
ONE = [[[1.5, 2.5, 3.5], [10, 20, 30]]]
TWO = [[[1.5, 2.5], [10, 20]], [[3.5, 4.5], [30, 40]]]


@pytest.mark.parametrize(
    "units",
    ["s,m/s,degC", "[s],[m/s],[K]", ",mV,mV", "ms,km/h,rpm", "s,-,%", "Second,Volt,Volt"],
)
def test_a_row_of_units(tmp_path, units):
    data = read_text(tmp_path, f"Time,v,w\n{units}\n{ROWS}")
    assert (data.channels, values(data)) == (["v", "w"], ONE)


@pytest.mark.parametrize(
    ("top", "channels"),
    [
        (",hip,,knee,\nframe,x,y,x,y", "hip x|hip y|knee x|knee y"),
        ("time,acc,acc,gyr,gyr\n,x,y,x,y", "acc x|acc y|gyr x|gyr y"),
        ("part,a,a,b,b\n\ncoords,x,y,x,y", "a x|a y|b x|b y"),
        (",a,a,b,b\n,x,y,x,y\ntime,,,,", "a x|a y|b x|b y"),
        ("Trajectories\n100\n,L,,R,\nFrame,X,Y,X,Y\n,mm,mm,mm,mm", "L X|L Y|R X|R Y"),
        ("scorer,n,n,n,n\nindividuals,m1,m1,m2,m2\ncoords,x,y,x,y", "m1 x|m1 y|m2 x|m2 y"),
    ],
)
def test_a_stacked_header(tmp_path, top, channels):
    data = read_text(tmp_path, f"{top}\n0,1.5,10,4.5,40\n1,2.5,20,5.5,50\n2,3.5,30,6.5,60\n")
    assert data.channels == channels.split("|")
    assert values(data) == [[*ONE[0], [4.5, 5.5, 6.5], [40, 50, 60]]]


@pytest.mark.parametrize(
    "text",
    [
        f"scorer,n,n\nbodyparts,nose,nose\ncoords,x,y\n{ROWS}",
        '"time" "a" "b"\n"1" 0 1.5 10\n"2" 1 2.5 20\n"3" 2 3.5 30',
        '"a" "b"\n"1" 1.5 10\n"2" 2.5 20\n"3" 3.5 30',
        "Price,Close,Open\nTicker,A,A\nDate,,\n2024-01-01,1.5,10\n2024-01-02,2.5,20\n"
        "2024-01-03,3.5,30",
    ],
)
def test_row_names_are_no_channel(tmp_path, text):
    assert values(read_text(tmp_path, text)) == ONE


@pytest.mark.parametrize(
    "names", ["Unnamed: 0.1,Unnamed: 0", "level_0,index", ",index", '"","X"', "...1,X", "No,Obs"]
)
def test_leftover_indexes(tmp_path, names):
    older = [1, 2, 3, 4] if names == "No,Obs" else [3, 4, 9, 11]
    rows = ["A,0,1.5,10", "A,1,2.5,20", "B,0,3.5,30", "B,1,4.5,40"]
    lines = [f"{i},{older[i]},{row}" for i, row in enumerate(rows)]
    data = read_text(tmp_path, "\n".join([f"{names},id,time,a,b", *lines]))
    assert values(data) == TWO
    assert ["it numbers the rows" in warning for warning in data.warnings] == [True, True]


@pytest.mark.parametrize("name", ["T", "ms", "period", "target", "activity", "run", "series"])
def test_a_measurement_beside_the_time_stays_whatever_its_name(tmp_path, name):
    heat = [20.8, 19.3, 19.5, 21.9]
    lines = [f"id,time,{name},x", *(f"a,{t},{value},1" for t, value in enumerate(heat))]
    assert values(read_text(tmp_path, "\n".join(lines))) == [[heat, [1] * 4]]


def test_a_name_in_an_option_shows_the_header(tmp_path):
    text = "Source,WDI\n\nLand,Code,What,2019,2020\nA,AA,x,1.5,2.5\nA,AA,y,10,20\n"
    data = read_text(tmp_path, text + "B,BB,x,3.5,4.5\nB,BB,y,30,40", id="Land", variable="What")
    assert (values(data), data.metadata["Code"].tolist()) == (TWO, ["AA", "BB"])


@pytest.mark.parametrize(
    "form",
    [
        "[{} {}],[{} {}]",
        '"({}, {})","({}, {})"',
        '"c({}, {})","c({}, {})"',
        '"{{{},{}}}","{{{},{}}}"',
        "{};{},{};{}",
        '"[np.float64({}), np.float64({})]","[{}, {}]"',
        '"[[{0}, {2}], [{1}, {3}]]",',
        '"[({0}, {2}), ({1}, {3})]",',
        '"[array([{0}, {2}]), array([{1}, {3}], dtype=float32)]",',
        '"[[{0} {2}]\n [{1} {3}]]",',
    ],
)
def test_lists_in_cells(tmp_path, form):
    rows = [f"{name},{form.format(*x, *y)}" for name, (x, y) in zip("AB", TWO, strict=True)]
    assert values(read_text(tmp_path, "\n".join(["id,a,b", *rows]))) == TWO
