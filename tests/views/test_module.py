"""`MultiViewKernel` and `to_module`: values, gradients, graphs, state and bad input."""

import copy
import io
import pickle
import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import gradcheck
from torch.func import functional_call

import mask_torch as mt
from mask_torch import MultiViewKernel
from mask_torch.sequences.convert import as_ragged
from mask_torch.views.batch import Batch
from mask_torch.views.families import ADDED, FAMILIES
from tests.estimators.helpers import make, padded, waves
from tests.kernel.helpers import assert_near, gradients, leaves
from tests.kernel.test_in_models import whole_graph

pytestmark = pytest.mark.slow

X, Y = waves(12, noise=0.4, shortest=16, longest=22)
NEW = waves(3, seed=1, noise=0.4, shortest=5, longest=12)[0]
BATCH, LENGTHS = torch.tensor(padded(NEW, 0)), torch.tensor([len(x) for x in NEW])
ALL = tuple(FAMILIES)
each_form = pytest.mark.parametrize("count", [8, None], ids=["features", "exact"])


def fitted(count, views="auto", learnable=False, data=X):
    return MultiViewKernel.from_sequences(data, None, views, count, learnable)


@each_form
def test_it_is_the_estimators_kernel(count):
    estimator = mt.SequenceKernel(views=ALL, step_landmarks=count, dtype="float64")
    gram, kernel = estimator.fit_transform(X), fitted(count, ALL)
    assert_allclose(kernel(X), gram, atol=1e-9)
    for module in (kernel, estimator.to_module()):
        assert isinstance(module, MultiViewKernel)
        assert_allclose(module(BATCH, X, lengths=LENGTHS), estimator.transform(NEW), atol=1e-9)
    assert_allclose(kernel.distance(X), np.sqrt(1 - gram), atol=1e-6)
    assert_allclose(kernel.paired(X[:3], X[3:6]), gram[:3, 3:6].diagonal(), atol=1e-9)
    assert kernel.diag(NEW).tolist() == [1, 1, 1]


def test_auto_gives_features_in_the_dtype_of_the_input():
    single = [torch.tensor(x, dtype=torch.float32) for x in X]
    kernel = MultiViewKernel.from_sequences(single)
    features = kernel.features(single)
    assert (features.dtype, features.shape) == (torch.float32, (12, kernel.out_features))
    assert_near(features @ features.T, kernel(single), 1e-5)
    assert_near(kernel.double()(X), kernel.float()(single), 1e-4)
    assert not list(kernel.parameters())


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ADDED])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_fused_views_match_their_torch_ops(family, channels):
    data = waves(9, channels, noise=0.4, shortest=60, longest=90)[0]
    x = as_ragged([data[0][:length] + 5 for length in (1, 2, 7, 60)])
    for term in fitted(None, family, data=data).terms:
        fused, defined = (term.view(Batch(x, backend=name)) for name in ("numba", "torch"))
        assert fused.lengths.tolist() == defined.lengths.tolist()
        assert_near(fused.values, defined.values, 1e-11)


@each_form
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ADDED])
def test_gradcheck_in_the_input_and_the_parameters(family, count):
    views = (family, "mean" if family != "mean" else "level")
    kernel = fitted(count, views, True, data=[x[:9] for x in X[:4]])
    names, values = zip(*kernel.named_parameters(), strict=True)
    # Pieces that still equal steps of the exact form's anchors would sit on the kernel's cusp.
    inputs = [BATCH, *(value + 0.05 * torch.cos(value * 1e3) for value in values)]

    def gram(flat):
        batch, *parameters = map(
            torch.Tensor.view_as, flat.split([t.numel() for t in inputs]), inputs
        )
        state = dict(zip(names, parameters, strict=True))
        return functional_call(kernel, state, (batch,), {"lengths": LENGTHS})

    assert gradcheck(gram, leaves([torch.cat([t.flatten() for t in inputs])]), fast_mode=True)


@each_form
def test_a_learnable_kernel_starts_as_the_fixed_one_and_stays_a_kernel(count):
    kernel = fitted(count, learnable=True)
    assert_near(kernel(NEW), fitted(count)(NEW), 1e-7)
    assert {name.split(".")[-1] for name, _ in kernel.named_parameters()} == {
        *("log_gains", "pieces", "log_sigma_w", "log_sigma_u", "log_sigma_b")
    }
    optimizer, same = torch.optim.Adam(kernel.parameters(), 0.1), torch.tensor(Y[:, None] == Y)
    losses = []
    for _ in range(4):
        optimizer.zero_grad()
        losses.append((kernel(X) - same.double()).square().mean())
        losses[-1].backward()
        assert all(parameter.grad.abs().sum() > 0 for parameter in kernel.parameters())
        optimizer.step()
    assert losses[-1] < losses[0]
    with torch.no_grad():
        assert torch.linalg.eigvalsh(kernel([*X, *NEW])).min() > -1e-9


def test_junk_in_the_padding_has_no_effect_and_no_gradient():
    kernel, (batch,) = fitted(8, ALL), leaves([torch.tensor(padded(NEW, extra=2))])
    features = kernel.features(batch, lengths=LENGTHS)
    assert_near(features, kernel.features(NEW), 1e-9)
    features[:, ::3].sum().backward()
    assert ((batch.grad != 0) == batch.isfinite()).all()


@each_form
def test_a_state_dict_a_copy_and_a_pickle(count):
    other = [np.cos(3 * x) + 2 for x in X]
    trained, fresh, file = fitted(count), fitted(count, data=other), io.BytesIO()
    expected = trained(NEW)
    assert not torch.allclose(fresh(NEW), expected)
    if count is None:  # the anchors stand in another order, but have as many steps
        assert fresh.anchors.lengths.tolist() != trained.anchors.lengths.tolist()
    torch.save(trained.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for kernel in (fresh, copy.deepcopy(fresh), pickle.loads(pickle.dumps(fresh))):
        assert_near(kernel(NEW), expected, 1e-9)


class Model(torch.nn.Module):
    def __init__(self, kernel):
        super().__init__()
        self.encoder, self.kernel = torch.nn.Linear(2, 2).double(), kernel

    def forward(self, batch, lengths):
        steps = self.encoder(batch)
        result = self.kernel(steps, lengths=lengths).sum(1) + self.kernel.diag(
            steps, lengths=lengths
        )
        if self.kernel.has_features:
            result = result + self.kernel.features(steps, lengths=lengths)[:, ::2].sum(1)
        return result + mt.mmd(steps, steps[:2] + 1, self.kernel, lengths=lengths)


@pytest.mark.parametrize(("count", "inductor"), [(8, True), (None, False)])
def test_it_compiles_as_one_graph_for_all_lengths(count, inductor):
    if inductor and not shutil.which("g++"):
        pytest.skip("needs C++")
    torch.compiler.reset()
    model = Model(fitted(count, ("level", "dilated", "match"), learnable=True))
    compiled = torch.compile(model, fullgraph=True) if inductor else whole_graph(model)
    compiled(BATCH, LENGTHS)
    with torch.compiler.set_stance("fail_on_recompile"):
        results = [run(BATCH, LENGTHS - 1) for run in (compiled, model)]
    assert_near(*results, 1e-9)
    assert_near(*(gradients(result, model.parameters()) for result in results), 1e-7)


def test_compiled_kernels_of_one_shape_keep_their_own_settings():
    torch.compiler.reset()
    for sigma_w in (1.3, 1.29):
        kernel = mt.SequenceKernel(sigma_w, views="level", step_landmarks=8).fit(X).to_module()
        assert_near(whole_graph(kernel)(BATCH), kernel(BATCH), 1e-9)


def test_an_exported_classifier_is_saved_and_takes_new_lengths():
    module, file = make("classifier", "features").fit(X, Y).to_module(), io.BytesIO()
    torch.export.save(torch.export.export(module, (BATCH,), {"lengths": LENGTHS}), file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert_near(loaded(BATCH, lengths=LENGTHS - 2), module(BATCH, lengths=LENGTHS - 2), 1e-9)


def test_torch_func_and_autocast():
    kernel, (batch,) = fitted(8), leaves([BATCH])
    expected = torch.autograd.grad(kernel(batch)[0, 1], batch)[0]
    assert_near(torch.func.grad(lambda x: kernel(x)[0, 1])(BATCH), expected, 1e-7)
    with torch.autocast("cpu", torch.bfloat16):
        inside = kernel.features(BATCH.float())
    assert torch.equal(inside, kernel.features(BATCH.float()))


@pytest.mark.parametrize("path", ["exact", "features", "landmarks"])
@pytest.mark.parametrize("name", ["classifier", "regressor", "pca", "features"])
@pytest.mark.filterwarnings("ignore:.*(wild value|unlike the training)")
def test_a_models_module_gives_its_results(name, path):
    model, new = make(name, path).fit(X, Y), [*NEW[:2], NEW[2] * 1e4]
    inputs = leaves(map(torch.tensor, new))
    result = model.to_module()(inputs)
    method = {"classifier": "predict_proba", "regressor": "predict"}.get(name, "transform")
    expected = getattr(model, method)(new)
    assert_allclose(
        (result.softmax(1) if name == "classifier" else result).detach(), expected, atol=2e-3
    )
    assert gradients(result, inputs).abs().sum() > 0


def test_changing_a_module_leaves_its_model_alone():
    model = make("classifier", "features").set_params(channels_first=True)
    before = model.fit([x.T for x in X], Y).predict_proba(BATCH.mT)
    module = model.to_module()
    assert_allclose(module(BATCH.mT).softmax(1), before, atol=1e-3)
    for buffer in module.buffers():
        buffer.zero_()
    assert_allclose(model.predict_proba(BATCH.mT), before, atol=0)


@each_form
def test_a_gaussian_process_takes_it(count):
    gp = pytest.importorskip("mask_torch.gpytorch")
    kernel, rows = fitted(count, learnable=True), gp.pack(NEW)
    gram = gp.RNTKKernel(kernel)(rows).to_dense()
    assert_near(gram, kernel(NEW), 1e-9)
    assert gradients(gram, [kernel.log_gains]).abs().sum() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(8)(torch.ones(2, 5, 3)), "expected 2 channels"),
        (lambda: fitted(8)(NEW, [np.full((3, 2), np.inf)]), "in Y.*infinity"),
        (lambda: fitted(8).paired(NEW, NEW[:2]), "as many"),
        (lambda: fitted(None).features(NEW), "step_landmarks"),
        (lambda: fitted(0), "step_landmarks"),
        (lambda: fitted(8, "colour"), "views"),
        (lambda: fitted(8, learnable="yes"), "learnable"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("path", ["exact", "features", "landmarks"])
@pytest.mark.parametrize("name", ["classifier", "tsne", "outliers"])
def test_a_models_kernel_has_a_column_for_each_training_sequence(name, path, tmp_path):
    data, labels = waves(20)
    model = make("pca" if name == "outliers" else name, path)
    if name == "outliers":
        model = mt.RNTKOutliers(kernel=model.kernel, n_landmarks=model.n_landmarks)
    kernel = model.fit(data, labels).kernel_
    assert_allclose(kernel.transform(NEW), kernel.to_module()(NEW, data), atol=1e-4)
    mt.save(model, tmp_path / "model")
    if path != "exact":
        with pytest.raises(ValueError, match="does not keep its training sequences"):
            mt.load(tmp_path / "model").kernel_.transform(NEW)
