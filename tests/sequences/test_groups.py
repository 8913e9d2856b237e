import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

import mask_torch as mt
from mask_torch.sequences.convert import as_ragged
from mask_torch.sequences.fingerprints import fingerprints
from mask_torch.sequences.groups import ALONE, grouping_of
from mask_torch.sequences.overlaps import overlap, places_of, spans_of
from mask_torch.sequences.shared_steps import find_places


def places_in(sequences):
    x = as_ragged(sequences)
    return find_places(x, fingerprints(x))


def grouping(data, classes=None):
    return grouping_of(fingerprints(as_ragged(data)), data.groups, places_of(data), classes)


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


RECORDINGS = {
    "noise": lambda rng: rng.normal(size=(300, 2)),
    "float32": lambda rng: rng.normal(size=300).astype(np.float32),
    "two decimals": lambda rng: rng.normal(size=300).cumsum().round(2),
    "few levels": lambda rng: rng.integers(4, size=300),
    "with pauses": lambda rng: rng.normal(size=300) * (np.arange(300) % 50 > 12),
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_shuffled_windows_of_any_length_find_their_places(kind):
    rng = np.random.default_rng(0)
    recordings = [RECORDINGS[kind](rng) for _ in range(4)]
    cuts = [(i, t, rng.integers(70, 90)) for i in range(4) for t in [0, *range(0, 200, 20)]]
    cuts = np.array(cuts)[rng.permutation(len(cuts))]
    places = places_in([recordings[i][t : t + n] for i, t, n in cuts])
    assert same_partition(places[:, 0], cuts[:, 0])
    assert (places[:, 1:] == cuts[:, 1:]).all()


UNRELATED = {
    "padding": lambda rng: np.pad(rng.normal(size=20), rng.integers(20, 40, 2)),
    "bits": lambda rng: rng.integers(2, size=40),
    "slow counts": lambda rng: (rng.random(60) < 0.3).cumsum() / 10,
    "ramps": lambda rng: (rng.integers(200) + np.arange(60)) / 10,
    "one preamble": lambda rng: np.r_[np.sin(np.arange(30)), rng.normal(size=20)],
    "spikes": lambda rng: (np.arange(80) == rng.integers(80)) * 1.0,
    "single steps": lambda rng: rng.normal(size=1),
}


@pytest.mark.parametrize("kind", UNRELATED)
def test_runs_that_are_shared_by_chance_or_design_join_nothing(kind):
    rng = np.random.default_rng(0)
    assert places_in([UNRELATED[kind](rng) for _ in range(1000)]) is None


def test_copies_join_groups_unless_that_would_leave_none_to_hold_out():
    X, people = list(np.random.default_rng(0).normal(size=(24, 5))), np.arange(24) // 3
    X[3] = X[0]
    units = grouping(mt.SequenceData(X, groups=people)).units()
    assert same_partition(units, np.maximum(people, 1))
    X[::3] = [np.zeros(5)] * 8
    assert same_partition(grouping(mt.SequenceData(X, groups=people)).units(), people)


def test_a_sequence_without_a_group_stands_alone():
    X = np.random.default_rng(0).normal(size=(5, 5))
    groups = grouping(mt.SequenceData(X, groups=[1, 1.0, None, np.nan, ""])).groups
    assert groups[0] == groups[1] != ALONE == groups[2] == groups[3] == groups[4]


@pytest.mark.parametrize("classes", [None, np.arange(191) // 96, np.arange(191) % 3])
def test_no_scored_piece_of_one_recording_overlaps_another_stretch(classes):
    pieces = mt.cut([np.random.default_rng(0).normal(size=400)], 20, 2)
    stretches, spans = grouping(pieces, classes).resolved(classes), spans_of(places_of(pieces))
    units = stretches.units()
    leaks = (overlap(spans[:, None], spans) & (units[:, None] != units)).any(axis=1)
    assert (stretches.scored == ~leaks).all()
    assert stretches.scored.mean() > 0.4
    assert not stretches.confined(classes).any()


def test_scikit_learn_splits_the_data_with_all_that_belongs_to_it():
    sequences = [np.full(i + 1, i) for i in range(6)]
    times, sites = [i + np.arange(i + 1) for i in range(6)], {"site": list("abcdef")}
    data = mt.SequenceData(sequences, times=times, groups=np.arange(6) // 2, metadata=sites)
    for part, rows in zip(
        train_test_split(data, random_state=0),
        train_test_split(range(6), random_state=0),
        strict=True,
    ):
        assert [x[0, 0] for x in part] == [own[0] for own in part.times] == rows
        assert part.groups.tolist() == [str(i // 2) for i in rows]
        assert part.ids == [str(i + 1) for i in rows]
        assert part.metadata["site"].tolist() == ["abcdef"[i] for i in rows]
    assert data[2].shape == (3, 1)
    assert data[np.arange(6) > 3].ids == data[4:].ids == ["5", "6"]
    with pytest.raises(ValueError, match=r"6 sequences, and groups has shape \(2,\)"):
        mt.SequenceData(sequences, groups=[1, 2])
    with pytest.raises(ValueError, match="times must hold one value for each step"):
        mt.SequenceData(sequences, times=times[::-1])


PEOPLE = np.arange(12) // 3


@pytest.mark.parametrize(
    ("columns", "options", "grouped"),
    [
        ({"subject": PEOPLE}, {}, True),
        ({"Machine ID": PEOPLE}, {"channels": "x"}, True),
        ({"group": PEOPLE}, {}, True),
        ({"subject": PEOPLE, "id": np.arange(12) % 3}, {"id": "subject,id"}, True),
        ({"subject": PEOPLE, "label": PEOPLE + 0.5}, {}, True),
        ({"subject": PEOPLE}, {"group": ""}, False),
        ({"subject": PEOPLE}, {"ignore": "subject"}, False),
        ({"subject": PEOPLE, "label": np.array(list("abcd"))[PEOPLE]}, {}, False),
        ({"subject": np.arange(12)}, {}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_column_that_names_people_or_machines_is_the_group(columns, options, grouped):
    table = pd.DataFrame({"id": np.arange(12), "label": PEOPLE % 2} | columns).loc[
        np.arange(48) // 4
    ]
    data = mt.from_frame(table.assign(x=np.random.default_rng(0).normal(size=48)), **options)
    assert (data.groups is not None and same_partition(data.groups, PEOPLE)) == grouped
    assert any('--group ""' in note for note in data.notes) == grouped


@pytest.mark.filterwarnings("ignore:separate sequences share an id")
def test_a_person_who_is_the_id_of_several_rows_is_their_group():
    steps = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 8))).add_prefix("t")
    data = mt.from_frame(steps.assign(subject=PEOPLE, label=PEOPLE % 2), layout="wide")
    assert same_partition(data.groups, PEOPLE)
