import gzip

import pytest

from tests.io.helpers import labels, read, read_text, write_all


def test_lines_are_joined_in_capitals_and_labelled_by_the_file(tmp_path):
    write_all(tmp_path, {"toxic.fasta": ">p1 a venom\nGLFd\n\nkk*\n>p2\n1 acdef ghik\n"})
    (tmp_path / "safe.fa.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf;note\r\n>q\r\nMK-V\r\n"))
    data = read(tmp_path)
    assert data.sequences == ["MK-V", "GLFDKK", "ACDEFGHIK"]
    assert labels(data) == ["safe", "toxic", "toxic"]
    assert data.ids == ["q", "p1", "p2"]
    assert data.metadata["description"].tolist() == ["", "a venom", ""]
    assert not data.warnings


def test_subfolders_label_files_of_one_sequence_each(tmp_path):
    write_all(tmp_path, {f"{name}.fa": ">x\nACGT\n" for name in ("a/1", "a/2", "b/3")})
    assert labels(read(tmp_path)) == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ACGT\n", "line 1: expected '>'"),
        (">a\nAC\n>b\n>c\nGT\n", "sequence 'b' has no letters"),
        (">a\nAC\nGT>b\n", "line 3: '>' is no letter"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"a.fasta: {message}"):
        read_text(tmp_path, text, "a.fasta")
