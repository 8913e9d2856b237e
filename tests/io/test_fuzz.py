"""Damaged files give sequences or a ValueError that names the file, and nothing else.

Set MASK_TORCH_FUZZ to the number of files a sample for a longer run.
"""

import io
import os
import random
import traceback

import numpy as np
import pandas as pd
import pytest

from tests.io.helpers import read_text

RUNS = int(os.environ.get("MASK_TORCH_FUZZ", 60))
FRAME = pd.DataFrame({"id": list("aab"), "time": [1, 2, 1], "x": [0.5, 1.5, 2.5]})


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


SAMPLES = {
    "long.csv": b"Title\nid,time,label,x,y\na,2024-01-01,u,1.5,2\na,2024-01-02,u,3,4\n"
    b"b,2024-01-01,v,5,6\n",
    "dates.csv": b"id;date;time;x\na;31.01.24;9:00;1,5\na;01.02.24;10:00 pm;2\nb;1.2.24;1:00;3\n",
    "wide.csv": b'name,class,x1,x2,y1,y2\n"a",u,1,2.5,3,4\nb,v,5,,6,\n',
    "money.csv": b"id,month,p,q\na,Dec-23,$1.50,5%\na,Jan-24,-$2,6 %\nb,Jan-24,$3,0\n",
    "years.csv": b",2019,2020,2021\na,1.5,2,3\nb,4,5\n",
    "ucr.txt": b"  1  0.5  1.5  2\n  2  3.5  NaN  NaN\n  1  4  5  6\n",
    "plain.ts": b"@univariate false\n@dimensions 2\n@classLabel true a b\n"
    b"@data\n1,2:3,?:a\n5:6:b\n",
    "stamped.ts": b"@timeStamps true\n@targetLabel true\n@data\n"
    b"(2024-01-01 10:00:00,1),(2024-01-01 11:00:00,2):(2024-01-01 10:00:00,3):0.5\n",
    "lists.jsonl": b'{"id":"a","t":[1,2],"x":[1.5,null],"y":[3,4]}\n'
    b'{"id":2,"t":[1],"x":[5],"y":[6]}',
    "steps.jsonl": b'{"id":"a","t":"day 1","x":1}\n{"id":"a","t":"day 2","x":2.5}\n',
    "a.json": b"[[[1,2],[3,4]],\n[[5,6]]]",
    "a.npy": saved(lambda file: np.save(file, np.ones((2, 3, 1)))),
    "a.npz": saved(lambda file: np.savez_compressed(file, X=np.ones((2, 3)), y=["a", "b"])),
    "a.parquet": saved(FRAME.to_parquet),
    "a.xlsx": saved(FRAME.to_excel),
}
PIECES = [
    *(bytes([byte]) for byte in b",;:\t \n\r\"'()[]{}@#?$%-./09e\0\xff"),
    *(b"", b"NaN", b"inf", b"1e999", b"9" * 30, b"null", b"true", b"id", b"time", b"label"),
    *(b"[]", b"{}", b'""', b"\n\n", b"@data\n", b"Jan", b"Z", "\u00b2\u0663".encode()),
]
OPTIONS = [
    *[{}] * 12,
    *({"layout": layout} for layout in ("long", "wide", "columns")),
    *({"repeats": "mean"}, {"header": 0}, {"header": 2}, {"decimal": ","}, {"sep": " "}),
    *({"id": "1"}, {"time": "2"}, {"label": "1"}, {"ignore": "1"}, {"channels": "2-3"}),
    *({"id": ""}, {"time": ""}, {"date_order": "ymd"}, {"channels_first": True}),
    {"na": ["1", "a"]},
]


def damage(content, rng):
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = rng.choice(PIECES) if rng.random() < 0.8 else content[other : other + 12]
        content = content[:at] + piece + content[at + rng.choice([0, 1, 1, 2, 5]) :]
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.15 else content


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_only_clean_errors(tmp_path, name):
    rng = random.Random(name)
    assert read_text(tmp_path, SAMPLES[name], name).sequences
    for _ in range(RUNS):
        content, options = damage(SAMPLES[name], rng), rng.choice(OPTIONS)
        try:
            data = read_text(tmp_path, content, name, **options)
        except ValueError as error:
            assert str(error).startswith(str(tmp_path / name)), (content, options)
            assert raised_by_us(error), (content, options, error)
        except Exception as error:
            pytest.fail(f"{error!r} from {content!r} with {options}")
        else:
            assert len(data.ids) == len(data.sequences) > 0
            assert data.labels is None or len(data.labels) == len(data.ids)
            assert all(len(s) and s.shape[1] == len(data.channels) for s in data.sequences)
            assert not any(np.isinf(s).any() for s in data.sequences)


def raised_by_us(error):
    """Whether the message is one of ours, and not that of an accident in NumPy or pandas."""
    cause = error.__context__
    if isinstance(cause, UnicodeError):
        return True
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return "mask_torch" in frame.filename and frame.line.startswith("raise")
