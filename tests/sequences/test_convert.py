"""Every form of input gives the same kernel, and bad input is refused in words."""

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from mask_torch import RNTK, mmd
from mask_torch.sequences.convert import Names, as_ragged
from mask_torch.sequences.data import SequenceData
from tests.kernel.helpers import assert_near, error, gradients, leaves, sequences

LENGTHS = [4, 1, 7, 3]
KERNEL = RNTK()


def padded(X, junk=np.nan):
    return pad_sequence(X, batch_first=True, padding_value=junk)


def jagged(X):
    return torch.nested.as_nested_tensor(X, layout=torch.jagged)


TENSOR_FORMS = {
    "tuple": lambda X: (tuple(X), {}),
    "padded with NaN": lambda X: (padded(X), {}),
    "junk beyond lengths": lambda X: (padded(X, 1e300), {"lengths": LENGTHS}),
    "NaN beyond lengths": lambda X: (padded(X), {"lengths": torch.tensor(LENGTHS)}),
    "list with lengths": lambda X: (list(padded(X, np.inf)), {"lengths": np.array(LENGTHS)}),
    "packed": lambda X: (pack_sequence(X, enforce_sorted=False), {}),
    "jagged": lambda X: (jagged(X), {}),
    "channels first": lambda X: ([x.T for x in X], {"channels_first": True}),
    "padded, channels first": lambda X: (padded(X).mT, {"channels_first": True}),
}
FORMS = TENSOR_FORMS | {
    "arrays": lambda X: ([x.numpy() for x in X], {}),
    "arrays and tensors": lambda X: ([X[0].numpy(), *X[1:]], {}),
    "nested lists": lambda X: ([x.tolist() for x in X], {}),
    "array of objects": lambda X: (np.array([x.numpy() for x in X], dtype=object), {}),
    "padded array": lambda X: (padded(X).numpy(), {}),
    "masked array": lambda X: (np.ma.masked_equal(padded(X, -99).numpy(), -99), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_to_every_method(form):
    X = sequences(LENGTHS)
    given, options = FORMS[form](X)
    Y = [x.flip(0) for x in X]
    others = [y.T for y in Y] if "channels_first" in options else Y
    for method in (KERNEL, KERNEL.diag, KERNEL.distance):
        assert torch.equal(method(given, **options), method(X))
    for method in (KERNEL, KERNEL.paired, mmd):
        assert torch.equal(method(given, others, **options), method(X, Y))
        as_y = {name.replace("lengths", "y_lengths"): value for name, value in options.items()}
        assert torch.equal(method(others, given, **as_y), method(Y, X))


@pytest.mark.parametrize("form", TENSOR_FORMS)
def test_gradients_pass_through_every_form(form):
    X = leaves(sequences(LENGTHS))
    given, options = FORMS[form](X)
    assert_near(gradients(KERNEL(given, **options), X), gradients(KERNEL(X), X), 1e-12)


@pytest.mark.parametrize("junk", [np.nan, np.inf, 7.0])
def test_padding_has_a_gradient_of_exactly_zero(junk):
    batch = padded(sequences(LENGTHS), junk).requires_grad_()
    KERNEL(batch, lengths=LENGTHS).sum().backward()
    real = torch.arange(7) < torch.tensor(LENGTHS)[:, None]
    assert (batch.grad[~real] == 0).all()
    assert (batch.grad[real].abs() > 0).all()


def test_each_entry_is_that_pair_alone():
    X = sequences(LENGTHS)
    alone = torch.tensor([[KERNEL([x], [y]).item() for y in X] for x in X], dtype=torch.float64)
    assert_near(KERNEL(X), alone, 1e-14)


def test_one_channel_needs_no_axis():
    X = sequences(LENGTHS, 1)
    assert torch.equal(KERNEL([x[:, 0] for x in X]), KERNEL(X))
    assert torch.equal(KERNEL(padded(X)[..., 0]), KERNEL(X))


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1), (1, 5), (3, 1), (1, 1, 3), (1, 4, 1)])
def test_no_axis_is_squeezed_away(shape):
    X, count = torch.arange(1.0, 1 + np.prod(shape)).view(shape), shape[0]
    assert KERNEL(X).shape == KERNEL.distance(X).shape == (count, count)
    assert KERNEL.diag(X).shape == KERNEL.paired(X, -X).shape == (count,)
    assert error(KERNEL(X), X) < 1e-5


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    **{
        name: lambda a, name=name: a.astype(name)
        for name in ["bool", "uint8", "int64", "uint64", ">f8", "longdouble", "object"]
    },
    "Fortran order": np.asfortranarray,
    "negative strides": lambda a: a[:, ::-1].copy()[:, ::-1],
    "every other": lambda a: a.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "integer tensor": lambda a: torch.tensor(a).int(),
    "strided tensor": lambda a: torch.tensor(a).mT.contiguous().mT,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_dtype_or_layout_and_the_input_is_untouched(layout):
    clean = np.random.default_rng(0).integers(0, 2, (3, 5, 2)).astype(float)
    given = LAYOUTS[layout](clean)
    assert torch.equal(KERNEL(given), KERNEL(clean))
    assert torch.equal(KERNEL(list(given)), KERNEL(clean))
    assert given.tolist() == clean.tolist()


def test_mixed_precision_gives_the_wider():
    X = sequences(LENGTHS)
    assert KERNEL([X[0].float(), X[1]]).dtype == torch.float64
    assert KERNEL([x.float() for x in X], X).dtype == torch.float64


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "an infinity")])
@pytest.mark.parametrize("step", [2, 6])
def test_a_bad_value_is_located(value, word, step):
    X = sequences(LENGTHS)
    X[2][step, 1] = value
    message = f"sequence 2 has {word} at step {step}, channel 1"
    for given in (X, padded(X), jagged(X)):
        with pytest.raises(ValueError, match=message):
            KERNEL(given)
    with pytest.raises(ValueError, match=f"in Y, {message}"):
        KERNEL(X[:1], X)


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([np.ones((10, 1))], {"Y": [np.ones((10, 2))]}, r"\(10, 1\).*\(10, 2\).*channels_first"),
        ([np.ones((2, 5)), np.ones((2, 8))], {}, r"\(2, 5\).*\(2, 8\).*channels_first"),
        ([], {}, "list of sequences is empty"),
        ([[1.0], []], {}, "sequence 1 is empty"),
        (np.array([[1.0, 2.0], [np.nan, np.nan]]), {}, "sequence 1 is empty, or all NaN"),
        ([[1.0], [np.nan, np.nan]], {}, "sequence 1 has NaN"),
        (np.array([[1.0, np.nan, 2.0]]), {}, "sequence 0 has NaN at step 1"),
        (np.ones((0, 3)), {}, "empty"),
        (np.ones(3), {}, "single sequence in a list"),
        ([1.0, 2.0], {}, "single sequence in a list"),
        (np.ones((1, 2, 3, 4)), {}, r"got shape \(1, 2, 3, 4\)"),
        ([["a", "b"]], {}, "sequence 0 is not an array of numbers"),
        (ONES * 1j, {}, "Complex"),
        (scipy.sparse.csr_array(ONES), {}, "sparse"),
        ("data.ts", {}, "got str"),
        (None, {}, "got NoneType"),
        (ONES, {"lengths": [3]}, "each of the 2 sequences"),
        (ONES, {"lengths": [3, 4]}, "4 for sequence 1"),
        (ONES, {"lengths": [0, 3]}, "0 for sequence 0"),
        (ONES, {"lengths": [1.5, 3]}, "whole number"),
        (ONES, {"y_lengths": [3, 3]}, "without Y"),
        (pack_sequence([torch.ones(3)]), {"lengths": [3]}, "its own lengths"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises(ValueError, match=message):
        KERNEL(given, **options)


def test_missing_values_are_dropped_or_interpolated():
    x = np.array([[np.nan, 5], [1, 6], [np.nan, 7], [3, np.inf]])
    before = x.copy()
    assert as_ragged([x], missing="drop").values.tolist() == [[1, 6]]
    assert as_ragged([x], missing="interpolate").values.tolist() == [[1, 5], [1, 6], [2, 7], [3, 7]]
    np.testing.assert_array_equal(x, before)
    with pytest.raises(ValueError, match="sequence 1 is empty without"):
        as_ragged([x, x[:1]], missing="drop")
    with pytest.raises(ValueError, match="sequence 1 has no value in channel 0"):
        as_ragged([x, x[:1]], missing="interpolate")


def test_mask_keeps_only_the_channels_that_a_sequence_lacks():
    x = np.array([[1, np.nan], [np.nan, np.inf], [3, np.nan]])
    found = as_ragged([x, np.ones((1, 2))], missing="mask").values.numpy()
    np.testing.assert_array_equal(found, [[1, np.nan], [2, np.nan], [3, np.nan], [1, 1]])
    for missing in ("error", "interpolate"):
        with pytest.raises(ValueError, match="missing='mask'"):
            as_ragged([x], missing=missing)
    with pytest.raises(ValueError, match="sequence 1 is empty"):
        as_ragged([x, x[1:2]], missing="mask")


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("error", "sequence 'b' has NaN at step 0, channel 'y'.*missing='mask'"),
        ("drop", "sequence 'b' is empty without.*missing='mask'"),
        ("interpolate", "sequence 'b' has no value in channel 'y'"),
    ],
)
def test_errors_give_ids_and_channel_names(missing, message):
    arrays = [np.ones((2, 2)), np.array([[1, np.nan]])]
    data = SequenceData(arrays, ["a", "b"], None, ["x", "y"], named_channels=True)
    with pytest.raises(ValueError, match=message):
        as_ragged(data, missing=missing)
    with pytest.raises(ValueError, match=message):
        as_ragged(arrays, missing=missing, names=Names.of(data))
