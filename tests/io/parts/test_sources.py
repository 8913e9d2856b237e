"""Compressed files and archives."""

import bz2
import gzip
import lzma
import shutil
import zipfile
from pathlib import Path

import pytest

from mask_torch.io.base import limits
from tests.io.helpers import labels, read, read_text, values, write_all

CASES = Path(__file__).parents[1] / "cases"
FILES = {"set/walk/1.csv": "x\n3\n", "set/run/10.csv": "x\n2\n", "set/run/2.csv": "x\n1\n"}


@pytest.mark.parametrize(("suffix", "module"), [(".GZ", gzip), (".bz2", bz2), (".xz", lzma)])
@pytest.mark.parametrize(
    "name",
    ["date_and_hour.csv", "relational.arff", "arrays.mat", "arrays.h5", "sheet_per_series.xlsx"],
)
def test_any_format_may_be_compressed(tmp_path, name, suffix, module):
    data = read_text(tmp_path, module.compress((CASES / name).read_bytes()), name + suffix)
    plain = read(CASES / name)
    assert (data.ids, values(data), labels(data)) == (plain.ids, values(plain), labels(plain))


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_reads_as_its_folder_and_leaves_nothing_on_disk(tmp_path, form):
    litter = {"__MACOSX/set/run/._2.csv": "junk", "set/.DS_Store": "", "set/README.txt": "Hello"}
    write_all(tmp_path / "in", FILES | litter)
    archive = shutil.make_archive(str(tmp_path / "a"), form, tmp_path / "in")
    before = set(tmp_path.rglob("*"))
    data = read(archive)
    assert (values(data), labels(data)) == ([[1], [2], [3]], ["run", "run", "walk"])
    assert set(tmp_path.rglob("*")) == before


def zipped(folder, members):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "a.zip"


def test_options_reach_into_an_archive(tmp_path):
    members = {"set/x.txt": "1 2\n3 4\n", "set/z.txt": "5 6\n7 8\n", "set/y.txt": "a\nb\n"}
    for name in ("set/y.txt", "y.txt"):
        data = read(zipped(tmp_path, members), files="channels", labels=name)
        assert (values(data), labels(data)) == ([[[1, 2], [5, 6]], [[3, 4], [7, 8]]], ["a", "b"])
    data = read(zipped(tmp_path, FILES), name_pattern="{group}/{label}")
    assert (labels(data), data.groups.tolist()) == (["2", "10", "1"], ["run", "run", "walk"])


def test_a_published_set_is_read_in_one_of_its_formats(tmp_path):
    members = {f"Toy_{half}.ts": "@classLabel true a\n@data\n1,2:a\n" for half in ("TRAIN", "TEST")}
    members |= {"Toy_TRAIN.txt": "1 1 2\n", "Toy_TEST.txt": "1 1 2\n", "Toy.txt": "About it"}
    data = read(zipped(tmp_path, members))
    assert (values(data), labels(data)) == ([[1, 2], [1, 2]], ["a", "a"])
    assert "'Toy_TEST.txt'" in data.warnings[0]


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED", 1000)
    text = b"1\n" * 300
    packed = {f"{i}.csv.gz": gzip.compress(text) for i in range(2)}
    for members in ({"a.csv": text, "b.csv": text}, packed):
        with pytest.raises(ValueError, match="unpacks to more than the limit"):
            read(zipped(tmp_path, members))
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        read_text(tmp_path, gzip.compress(2 * text), "a.csv.gz")
    monkeypatch.setattr(limits, "MAX_MEMBERS", 2)
    with pytest.raises(ValueError, match="holds 3 files, and the limit is 2"):
        read(zipped(tmp_path, FILES))


@pytest.mark.parametrize("name", ["long_table.csv.gz", "class_folders.zip"])
def test_a_download_that_was_cut_short(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name}: is damaged, cut short"):
        read_text(tmp_path, (CASES / name).read_bytes()[:-12], name)


@pytest.mark.parametrize("members", [{"data": ""}, {"a.csv": "", "description.txt": "2 runs"}])
def test_one_table_in_an_archive_keeps_its_ids(tmp_path, members):
    table = "id,time,x\na,0,1\nb,0,3\na,1,2\n"
    data = read(zipped(tmp_path, {name: text or table for name, text in members.items()}))
    assert (data.ids, values(data)) == (["a", "b"], [[1, 2], [3]])
