import pytest

from mask_torch.io.formats import delimited
from mask_torch.io.read import read_sequences
from tests.io.helpers import labels, read_text, values

CLEAN = """id,time,label,x,y
007,1,walk,0.5,1200.25
007,2,walk,-1.5,3
007,10,walk,2,4
NA,1,01,7,8
NA,2,01,9,10.5
"""
VALUES = [[[0.5, -1.5, 2], [1200.25, 3, 4]], [[7, 9], [8, 10.5]]]
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(*rows):
    return "\n".join(rows) + "\n"


SAME = {
    "clean": CLEAN,
    "rows in any order": lines(HEADER, *(ROWS[i] for i in (2, 4, 0, 3, 1))),
    "letter case and units": lines("ID,Time (s),LABEL,x,y", *ROWS),
    "other names": lines("SeriesId,timestamp,Class,x,y", *ROWS),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "all quoted": lines(*('"' + row.replace(",", '","') + '"' for row in [HEADER, *ROWS])),
    "blank rows": lines("", HEADER, "", *ROWS[:2], "  ", ",,,,", *ROWS[2:], ",,,,", ""),
    "title": "Trial results, March 2024\n\n" + CLEAN,
    "padded title": "Trial results;;;;\n;;;;\n" + GERMAN,
    "export details": "Device,ABC\nDate,2024-01-01\nRate,100\n# 5 rows\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "group names": "Info,,,Values,\n" + CLEAN,
    "units row": lines(HEADER, ",s,,m/s2,kg", *ROWS),
    "final separators": CLEAN.replace("\n", ",\n"),
    "margin": lines(*("," + row for row in [HEADER, *ROWS])),
    "pandas index": lines("," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "several header lines": lines(HEADER, "Ticker,A,A,A,A", "Date,,,,", *ROWS),
    "stray spaces": CLEAN.replace("007,2,walk", "007 ,2, walk "),
    "label on one row": CLEAN.replace("2,walk", "2,").replace("1,walk", "1,"),
}


@pytest.mark.parametrize("form", SAME)
def test_reads_like_the_clean_file(tmp_path, form):
    data = read_text(tmp_path, SAME[form])
    assert (data.ids, labels(data), data.channels) == (["007", "NA"], ["walk", "01"], ["x", "y"])
    assert values(data) == VALUES
    assert data.named_channels


@pytest.mark.parametrize(
    "times",
    [
        ("-2", "9.5", "1e1"),
        ("1700000000000000001", "1700000000000000002", "1700000000000000003"),
        ("2023-12-31", "2024-01-02", "2024-01-02 00:00:01"),
        ("2024-01-01T12:00+05:30", "2024-01-01T07:00Z", "2024-01-01T03:00-0500"),
        ("31/12/2023", "02/01/2024", "01/02/2024"),
        ("30.01.24", "31.01.24", "01.02.24"),
        ("12/31/2023", "1/2/2024", "2/1/2024"),
        ("31.12.2023 23:59", "1.1.2024 9:00", "1.1.2024 10:00"),
        ("1/13/2024 12:05 AM", "1/13/2024 11:00 AM", "1/13/2024 1:00 PM"),
        ("2023/12/31", "2024/1/2", "2024/1/10"),
        ("31 Dec 2023", "2 Jan 2024", "1 Feb 2024"),
        ("31-Dec-23", "02-Jan-24", "01-Feb-24"),
        ('"December 31, 2023"', '"January 2, 2024"', '"February 1, 2024"'),
        ("Dec 2023", "Jan 2024", "Feb 2024"),
        ("2023-12", "2024-01", "2024-10"),
        ("2023Q4", "2024Q1", "2024Q2"),
        ("9:59:58", "10:00:00", "10:00:00.5"),
        ("12:30 am", "11:00 am", "1:00 pm"),
        ("20231231T235959", "20240101T090000", "20240101T100000"),
        ("2023年12月31日", "2024年1月2日 9:00", "2024年1月10日"),
        ("0 days 23:00:00", "2 days 00:00:00", "10 days 00:00:00.5"),
        ("Feb", "April", "Sept."),
        ("Dec-23", "Jan-24", "Feb-24"),
        ("31DEC2023:23:00:00", "02JAN2024:09:00:00", "01FEB2024:08:00:00"),
        (
            "Sun Oct 27 2024 02:30:00 GMT+0200 (Central European Summer Time)",
            "Sun Oct 27 2024 02:10:00 GMT+0100 (Central European Standard Time)",
            "Sun Oct 27 2024 03:00:00 GMT+0100 (Central European Standard Time)",
        ),
        ("day 2", "day 9", "day 10"),
        ("01/02/2024", "01/03/2024", "01/04/2024"),  # the same order, whichever comes first
    ],
    ids=lambda times: times[0],
)
def test_rows_are_sorted_by_parsed_time(tmp_path, times):
    text = lines("id,time,x", *(f"a,{times[i]},{i}" for i in (2, 0, 1)))
    assert values(read_text(tmp_path, text)) == [[0, 1, 2]]


DATES = "id,date,x\na,01/02/2024,1\na,02/01/2024,2\n"
TWICE = "id,time,x\na,1,1\n\na,2,2\na,1,5\n"
NOTES = "id,time,note,x\na,1,ok,1\na,2,late,2\n"
TRIALS = "subject,trial,time,x\n1,1,0,1\n1,1,1,2\n1,2,0,3\n1,2,1,4\n"


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (DATES, "line 2, column 'date'.*--date-order dmy", {"date_order": "dmy"}, [[2, 1]]),
        (DATES, "01 February 2024 or 02 January", {"date_order": "mdy"}, [[1, 2]]),
        (
            "id,t,x\na,24/02/01,2\na,24/01/30,1\n",
            "--date-order ymd",
            {"date_order": "ymd"},
            [[1, 2]],
        ),
        (TWICE, "line 5.*as on line 2.*--repeats", {"repeats": "mean"}, [[3, 2]]),
        (TWICE, "--id", {"repeats": "keep"}, [[1, 5, 2]]),
        (TWICE, "twice", {"repeats": "last"}, [[5, 2]]),
        (NOTES, "line 2, column 'note'.*--ignore 'note'", {"ignore": "note"}, [[1, 2]]),
        (NOTES, "--channels", {"channels": "X"}, [[1, 2]]),
        ("id,t,u,v,x\na,1,p,q,5\n", "--ignore 'u,v'", {"ignore": "u,v"}, [[5]]),
        ("id,t,x\na,1,5\na,2,off\na,3,6\n", "line 3.*--na", {"na": "off"}, [[5, None, 6]]),
        ("id,t,x\na,Dec-31,5\na,Jan-01,6\n", "a year or in a day", {"time": ""}, [[5, 6]]),
        (TRIALS, "'subject', 'trial'.*--id", {"id": "subject,trial"}, [[1, 2], [3, 4]]),
        ('id,t,x\na,1,"1,234"\na,2,5\n', "line 2.*--decimal", {"decimal": "."}, [[1234, 5]]),
        ("id\tt\tx\na\t1\t1,234\na\t2\t5\n", "--decimal", {"decimal": ","}, [[1.234, 5]]),
        ("id;t;x\na;1;999\na;2;1.234\n", "line 3.*--decimal", {"decimal": ","}, [[999, 1234]]),
        ("id,t,class,x\na,1,u,1\na,2,v,2\n", "line 3.*two labels", {"label": ""}, [[1, 2]]),
        ("id,t,x\n1,1,5\n2,2,6\n", "own id.*--id", {"id": ""}, [[5, 6]]),
        ("id,t,x\na,dawn,5\na,dusk,6\n", "line 2.*--time", {"time": ""}, [[5, 6]]),
        ("id,t,x,x\na,1,5,6\na,2,7,8\n", "--ignore 4", {"ignore": "4"}, [[5, 7]]),
        ("value\n1,5\n2,25\n", "two cells or one number", {"sep": ";"}, [[1.5, 2.25]]),
        (
            b"id,t,x\n\xe9,1,5\n\xe9,2,6\n",
            "not UTF-8.*--encoding",
            {"encoding": "cp1252"},
            [[5, 6]],
        ),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}, VALUES),
        (
            lines(*(f"{name},{t},{t}.5" for name in "ab" for t in range(3))),
            "no header.*--id and --time",
            {"id": "1", "time": "2"},
            [[0.5, 1.5, 2.5]] * 2,
        ),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(tmp_path, text, message, options, expected):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read_text(tmp_path, text)
    assert values(read_text(tmp_path, text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEADER + "\n", "no rows of data"),
        ("id,time\na,1\na,2\n", "no column of values"),
        (CLEAN.replace("-1.5", "#DIV/0!"), "line 3, column 'x': '#DIV/0!' is not a number"),
        (CLEAN.replace("0.5,", "oops,", 1), "line 2, column 'x': 'oops' is not a number"),
        (CLEAN.replace("-1.5", "-1,5"), "line 3: the row has more cells"),
        (CLEAN.replace("-1.5", "inf"), "infinite value in sequence '007', step 2, channel 'x'"),
        (CLEAN.replace("007,2", ",2"), "line 3, column 'id': the id is missing"),
        (CLEAN.replace("007,2", "007,"), "line 3, column 'time': the time is missing"),
        (CLEAN.replace("007,2", "007,inf"), "line 3, column 'time': the time is infinite"),
        (CLEAN.replace("007,1,", "007,#REF!,"), "line 2, column 'time': '#REF!'"),
        ("id,t,x\na,1,$5\na,2,€6\n", "line 3.*'€6' does not have the unit of '\\$5'"),
        ("id,t,x\na,1,5%\na,2,6\n", "line 3.*'6' does not have the unit of '5%'"),
        ("id,date,x\na,2024-01-01,5 kg\na,2024-01-02,6 kg\n", "line 2, column 'x'"),
        (CLEAN.replace("NA,2", '"NA,2'), "line 6: a quotation mark is never closed"),
        (CLEAN.replace("-1.5", "-1\0.5"), "NUL"),
        (CLEAN + "Total,,,17,1225.75\n", "line 7, column 'time'"),
        (CLEAN + CLEAN, "line 7: the header stands here again"),
        ('id,t,x\n"a\nb",1,1\n"a\nb",2,two\n', "line 4, column 'x'"),
        ("id,t,x\na,2024-01-01 10:00Z,1\na,2024-01-01 11:00,2\n", "line 3.*no time zone"),
        ("id,t,x\na,2024-01-01 10:00,1\na,2024-01-01 11:00Z,2\n", "line 2.*no time zone"),
        ("id,t,x\na,31/01/2024,1\na,01/30/2024,2\n", "line 3.*is not a time"),
        ("id,t,x\na,2024-01-01,1\na,2024-13-01,2\n", "line 3.*is not a time"),
    ],
)
def test_faults_are_located(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text)


def test_options_override_the_names(tmp_path):
    text = "who,id,when,kind,a,b\nu,1,2,p,1,2\nu,2,1,p,3,4\n"
    data = read_text(tmp_path, text, id="WHO", time="3", label="kind", channels=["b", "a"])
    assert (data.ids, labels(data), data.channels) == (["u"], ["p"], ["b", "a"])
    assert values(data) == [[[4, 2], [3, 1]]]
    with pytest.raises(ValueError, match=r"--time: there is no 'z' among 'who', 'id'"):
        read_text(tmp_path, text, time="z")


def test_missing_values_stay_nan_even_at_the_end(tmp_path):
    data = read_text(tmp_path, "id,t,x\na,1,n/a\na,2,1\na,3,?\na,4,\n")
    assert values(data) == [[None, 1, None, None]]


def test_declared_markers_of_missing_values(tmp_path):
    text = "id,t,x,y\n-99,1,-99.0,..\n-99,2,1, :\n-99,3,2,3\n"
    data = read_text(tmp_path, text, na=[-99, "..", ":"])
    assert (data.ids, values(data)) == (["-99"], [[[None, 1, 2], [None, None, 3]]])


@pytest.mark.parametrize(
    "text",
    [
        'id,date,p,q\na,2024-01-01,"$1,200.50",12.5%\na,2024-01-02,-$3.00,0\n',
        "id;date;p;q\na;2024-01-01;1.200,50 €;12,5 %\na;2024-01-02;-3,00 €;0\n",
    ],
)
def test_currencies_and_percentages_read_as_a_spreadsheet_holds_them(tmp_path, text):
    assert values(read_text(tmp_path, text)) == [[[1200.5, -3], [0.125, 0]]]


def test_channels_named_like_percentages(tmp_path):
    assert read_text(tmp_path, "id,t,5%,50%\na,1,1,2\na,2,3,4\n").channels == ["5%", "50%"]


def test_dates_are_the_time_whatever_their_column_is_called(tmp_path):
    text = "id;Datum;Uhrzeit;x\na;14.01.2024;9:00;3\na;13.01.2024;10:00;2\na;13.01.2024;9:00;1\n"
    assert values(read_text(tmp_path, text)) == [[1, 2, 3]]
    with pytest.raises(ValueError, match=r"columns 'from', 'to' a role with --id, --time"):
        read_text(tmp_path, "id,from,to,x\n" + "a,2024-01-01,2024-01-02,1\n" * 2)


def test_date_and_time_columns_combine(tmp_path):
    text = "id,time,date,x\na,09:00,2024-01-02,3\na,10:00,2024-01-01,2\na,9:00,2024-01-01,1\n"
    assert values(read_text(tmp_path, text)) == [[1, 2, 3]]


def test_columns_named_like_a_role_are_judged_by_their_content(tmp_path):
    text = "id,subject,frame,time,T,y\na,5,1,0.1,20,1\na,5,2,0.2,19,2\n"
    data = read_text(tmp_path, text)
    assert data.channels == ["T", "y"]
    assert "'subject' is left out" in data.warnings[0]
    assert "'frame' is left out" in data.warnings[1]


@pytest.mark.parametrize("header", ["unique_id,ds,y", "item_id,timestamp,target"])
def test_tables_of_forecasting_tools(tmp_path, header):
    data = read_text(tmp_path, header + "\na,2024-01-01,1\na,2024-01-02,2\nb,2024-01-01,3\n")
    assert (values(data), data.labels) == ([[1, 2], [3]], None)


def test_an_unrecognised_time_column_draws_a_warning(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(lines("id,Zeit,x", *(f"{n},{t},{t % 2}" for n in "ab" for t in range(4))))
    with pytest.warns(UserWarning, match="always rises.*--time 'Zeit'") as caught:
        read_sequences(path)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "times",
    [
        "22:00 22:30 23:00 23:30 00:00 00:30",
        "2024.6 2024.7 2024.8 2024.9 2024.10 2024.11",
    ],
)
def test_a_time_that_starts_again_draws_a_warning(tmp_path, times):
    text = lines("id,time,x", *(f"a,{time},{i}" for i, time in enumerate(times.split())))
    assert "line 6: the time falls" in read_text(tmp_path, text).warnings[0]
    assert values(read_text(tmp_path, text, time="")) == [[0, 1, 2, 3, 4, 5]]


def test_an_unrecognised_label_column_draws_a_warning(tmp_path):
    text = lines("id,t,x,y", *(f"s{n},{t},{t},{n}" for n in range(2) for t in range(3)))
    assert "--label 'y'" in read_text(tmp_path, text).warnings[0]
    assert read_text(tmp_path, text, label="y").warnings == []


@pytest.mark.parametrize("exact_below", [0, 2**25])
def test_what_only_late_rows_show(tmp_path, monkeypatch, exact_below):
    monkeypatch.setattr(delimited, "_EXACT_BELOW", exact_below)
    text = lines("id;t;x;y", *(f"a;{t};1.000;1" for t in range(300)))
    data = read_text(tmp_path, text + "a;300;2.000;0,5;\n")
    assert data.sequences[0][[0, -1]].tolist() == [[1000, 1], [2000, 0.5]]
    with pytest.raises(ValueError, match="line 302: the row has more cells"):
        read_text(tmp_path, text + "a;300;2;5;7\n", decimal=",")


def test_a_file_that_pandas_parses_in_several_chunks(tmp_path):
    rows = (f"{t // 1000:03},{t},{'u' if t < 10 else ''},{t % 7}" for t in range(300_000))
    data = read_text(tmp_path, lines("id,t,label,x", *rows, "299,300000,,\u22121"))
    assert (data.ids[1], labels(data)[:2], data.sequences[-1][-1, 0]) == ("001", ["u", ""], -1)
