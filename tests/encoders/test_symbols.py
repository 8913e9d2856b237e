import numpy as np
import pandas as pd
import pytest

from mask_torch import SequenceData, Symbols
from mask_torch.encoders.amino_acids import LETTERS
from mask_torch.sequences.convert import as_ragged


def test_every_form_of_the_same_symbols_gives_the_same_steps():
    strings = ["1213", "31"]
    expected = Symbols().fit_transform(strings)
    np.testing.assert_allclose(expected[1], 3**0.5 * np.array([[0, 1, 0], [1, 0, 0]]), rtol=1e-6)
    for X in (
        [list(text) for text in strings],
        [[int(letter) for letter in text] for text in strings],
        [np.array(list(text), dtype=float)[:, None] for text in strings],
        [text.encode() for text in strings],
        np.array(strings),
        pd.Series(strings, index=[7, 3]),
    ):
        for steps, wanted in zip(Symbols().fit_transform(X), expected, strict=True):
            np.testing.assert_array_equal(steps, wanted)


def test_unseen_symbols_are_blank_and_counted():
    encoder = Symbols().fit(["ACGT"])
    with pytest.warns(UserWarning, match="3 of 5 symbols were not seen.*'N', 'x'"):
        (steps,) = encoder.transform(["ANNxT"])
    assert steps.any(axis=1).tolist() == [True, False, False, False, True]


@pytest.mark.filterwarnings("error")
def test_missing_symbols_are_blank_without_a_warning():
    (steps,) = Symbols().fit_transform([["a", None, "", np.nan, "b"]])
    assert steps.any(axis=1).tolist() == [True, False, False, False, True]


def test_50000_event_types_take_128_channels_and_stay_distinct():
    events = [f"event {number}" for number in range(50_000)]
    encoder = Symbols().fit([events, events[-64:]])
    (steps,) = encoder.transform([events])
    assert steps.shape == (50_000, 128)
    assert len({step.tobytes() for step in steps}) == 50_000
    cosines = steps[-500:] @ steps[-500:].T / 128
    np.testing.assert_allclose(cosines[-64:], np.eye(500)[-64:], atol=1e-6)
    assert np.abs(cosines - np.eye(500)).mean() < 0.1


def test_amino_acids_that_replace_each_other_are_close():
    encoder = Symbols().fit([LETTERS[:18]])
    assert encoder.alphabets_ == ["protein"]
    (codes,) = encoder.transform(["IVDEK"])
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    cosines = codes @ codes.T
    assert min(cosines[0, 1], cosines[2, 3]) > 0.6 > 0 > max(cosines[0, 2], cosines[2, 4])


@pytest.mark.parametrize("text", ["ACGT" * 99 + "NRYKMSWDHV", "THEQUICKBROWNFOXJUMPSOVERALAZYDOG"])
def test_other_capitals_are_not_taken_as_protein(text):
    assert Symbols().fit([text * 2 + "ACGT" * 9]).alphabets_ != ["protein"]


def test_the_views_follow_how_the_sequences_line_up():
    rows = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (60, 12))]

    def views(X):
        encoder = Symbols().fit(X)
        return {"match", "position"} & set(encoder.preferred_views(as_ragged(encoder.transform(X))))

    assert views([row[: 5 + i % 7] for i, row in enumerate(rows)]) == {"match"}
    assert views([*rows, "AC"]) == {"match", "position"}
    assert views([f"{row[:6]}GT{row[6:]}" for row in rows]) == {"position"}


def test_events_beside_numbers_are_balanced_and_matched_by_name():
    rows = np.array([["open", 10.0], ["shut", 30.0], ["jam", np.nan]], dtype=object)

    def data(rows, names):
        return SequenceData([rows], ["a"], None, names, named_channels=True)

    encoder = Symbols().fit(data(rows, ["event", "load"]))
    (steps,) = encoder.transform(data(rows[:, ::-1], ["load", "event"]))
    expected = 2**0.5 * np.array([[0, 1, 0, -1], [0, 0, 1, 1], [1, 0, 0, np.nan]])
    np.testing.assert_allclose(steps, expected, rtol=1e-6)
    (spans,) = encoder.spans([rows])
    assert (spans.unit, spans.names) == ("event", ["open", "shut", "jam"])
    with pytest.raises(ValueError, match="'weight'"):
        encoder.transform(data(rows, ["event", "weight"]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("ACGT", "Put a single sequence in a list"),
        ([], "is empty"),
        (["AC", ""], "sequence 1 is empty"),
        (["AC", None], "sequence 1 is no string"),
        (SequenceData(["AC", ""], ["a", "b"], None, ["x"]), "sequence 'b' is empty"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        Symbols().fit(X)


def test_u_and_t_are_one_base():
    dna, rna = ["GATTACA", "CAT-GN"], ["GAUUACA", "CAU-GN"]
    for training in (dna, rna, dna + rna):
        encoder = Symbols().fit(training)
        np.testing.assert_array_equal(*(np.vstack(encoder.transform(X)) for X in (dna, rna)))
    assert encoder.spans(rna)[1].names == list(rna[1])
    for encoder in (Symbols(alphabet=None).fit(dna + rna), Symbols().fit(["GAUTACA", "CUT"])):
        assert {"U", "T"} <= set(encoder.vocabularies_[0])


@pytest.mark.parametrize("filler", ["-", "." * 30, "XX*"])
def test_an_alignment_with_gaps_is_protein(filler):
    assert Symbols().fit(["ARNDCQEGHILKMFPSTWYV" + filler]).alphabets_ == ["protein"]


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT, None, np.nan])
def test_every_kind_of_missing_value_is_missing(missing):
    events = np.array([["open", 1.0], [missing, missing], ["shut", 3.0]], object)
    (steps,) = (encoder := Symbols()).fit_transform([events])
    assert encoder.vocabularies_ == [["open", "shut"], None]
    np.testing.assert_array_equal(steps[1], [0, 0, np.nan])
