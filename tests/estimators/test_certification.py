"""The certificate covers the matrix that the estimators use, in `fit` and in `validate`."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import validation
from mask_torch import RNTKPCA, SequenceKernel, load, save
from mask_torch.cli import main
from mask_torch.kernel.backends import fused_cpu
from mask_torch.kernel.landmarks import Response
from mask_torch.kernel.nystrom import Whitening
from mask_torch.storage.schema import PARTS
from mask_torch.views import cleaning, fitting, loops, match, shape, survey
from mask_torch.views.batch import Batch, View
from mask_torch.views.features import FeatureKernel
from mask_torch.views.level import StepView
from mask_torch.views.mean import MeanView
from mask_torch.views.pairs import PairKernel
from mask_torch.views.patch import PatchView
from mask_torch.views.position import PlaceView
from mask_torch.views.terms import Exact, Explicit
from mask_torch.views.windows import Windowed
from tests.estimators.helpers import PATHS, TWO_FAMILIES, waves
from validation import studies
from validation.plain.views import VIEWS

pytestmark = pytest.mark.slow

X = waves(10, longest=20)[0]
FORMS = PATHS | {
    "windows": {"window": 6, "n_windows": 12},
    "one step": {"views": ("position", "outline"), "step_landmarks": None},
}
PASSED = validation.Report(
    verdict="pass", reason="skipped", settings={}, dtype="float32", device="cpu", seed=0
)


@pytest.fixture
def networks_agree(monkeypatch):
    """Skip the finite networks, which take nearly all of the time."""

    def skip(*_):
        raise studies._Skip("it takes time")

    for owner in (validation, studies):
        monkeypatch.setattr(owner, "certify", lambda *_, **__: PASSED)
    for part in ("steps", "convergence", "width_needed", "training"):
        monkeypatch.setattr(studies._Parts, part, skip)
    monkeypatch.setattr(validation, "plot_study", lambda _: {})


def test_the_default_passes_and_keeps_its_certificate(tmp_path, caplog):
    with caplog.at_level("INFO", "mask_torch"):
        model = RNTKPCA(kernel=SequenceKernel(**PATHS["features"], certify=True)).fit(X)
    kernel, report = model.kernel_, model.kernel_.certificate_
    networks = {term.network for term in kernel.state_.module.terms}
    assert [each.verdict for each in (report, *report.further)] == ["pass"] * len(networks)
    assert report.matrix_error < 1e-4 and report.recomputation.standardisation
    assert max(report.recomputation.lengths) == max(map(len, X))
    assert report.recomputation.reason in caplog.text and report.reason in caplog.text
    assert report.recomputation.reason in str(report)
    assert report.approximation_error == kernel.approximation_error_ > 0
    assert json.loads(report.to_json()) == report.to_dict()
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").kernel_.certificate_ == report


def altered(change):
    return lambda function: lambda *args, **more: change(function(*args, **more))


def replaced(part, **changes):
    return part.replace(**{name: changes[name](getattr(part, name)) for name in changes})


def fitted_with(**changes):
    def change(result):
        return replaced(result[0], **changes).freeze("auto"), result[1]

    return fitting, "weighed", altered(change)


def uneven(values):
    return values * (1 + 0.1 * torch.arange(len(values)).cos())[:, None]


def late(x):
    """Step features whose cells count 10% too much beyond the eighth step."""
    values = x.values.clone()
    values[x.positions() >= 8, :, 0] *= 1.1
    return x.with_values(values)


def late_pairs(forward):
    def wrong(x, y, *more):
        left = late(x)
        return forward(left, left if y is x else late(y), *more)

    return wrong


def summed(_):
    return property(lambda response: response.sums)


def unclipped(_):
    return lambda self, x, repair: (x, None)


STEPS = altered(lambda x: x.with_values(1.1 * x.values))
SPREAD = altered(lambda views: [replaced(view, spread=lambda s: 1.1 * s) for view in views])
WEIGHTS = fitted_with(weights=lambda weights: weights * torch.linspace(0.8, 1.2, len(weights)))
# The form of the kernel, the stage, and words of the message.
FAULTS = {
    ("exact", "clipping", "cleaning"): (cleaning.Cleaning, "bounded", unclipped),
    ("exact", "filling", "cleaning"): (cleaning.Cleaning, "filled", lambda _: lambda self, x: x),
    ("exact", "limits", "limits"): (cleaning, "_limits", altered(lambda ls: [2 * a for a in ls])),
    ("exact", "level spread", "standardisation|deviations"): (survey, "standardized", SPREAD),
    ("exact", "shape spread", "standardisation of the shape"): (shape, "standardized", SPREAD),
    ("exact", "pooling", "at scale 3"): (
        Batch,
        "resampled",
        altered(lambda result: (result[0].roll(1, 0), result[1])),
    ),
    ("exact", "amplitudes", "shape view"): (loops, "_amplitudes", lambda _: lambda *_: None),
    ("exact", "steps", "level view|deviations"): (StepView, "forward", STEPS),
    ("exact", "gain", "level view"): (
        survey,
        "level_views",
        altered(lambda views: [view.replace(gain=1.0) for view in views]),
    ),
    ("exact", "patches", "patch view"): (PatchView, "forward", STEPS),
    ("one step", "places", "position view"): (PlaceView, "forward", STEPS),
    ("one step", "means", "outline view"): (MeanView, "forward", STEPS),
    ("exact", "late cells", "level view"): (fused_cpu, "forward", late_pairs),
    ("features", "late cells", "level view"): (
        fused_cpu.LandmarkLoop,
        "sums",
        lambda sums: lambda loop, x: sums(loop, late(x)),
    ),
    ("exact", "sums for maxima", "match view"): (Response, "peaks", summed),
    ("features", "sums for maxima", "match view"): (Response, "peaks", summed),
    ("exact", "peaks' spread", "standardisation of the match"): (
        fitting,
        "matched",
        lambda _: lambda *args: replaced(match.matched(*args), spread=lambda s: 1.1 * s),
    ),
    ("features", "Nystrom", "level view"): (Whitening, "__call__", lambda _: lambda _, sums: sums),
    ("windows", "windows", "level view"): (
        Windowed,
        "_unscaled",
        altered(lambda result: (result[0][:, :3], result[1])),
    ),
    ("exact", "view", "matrix"): (Exact, "compare", altered(lambda k: k**1.1)),
    ("exact", "gaps", "matrix"): (PairKernel, "gaps", altered(lambda gs: (g**1.1 for g in gs))),
    ("exact", "weights", "matrix"): WEIGHTS,
    ("exact", "centring", "matrix"): fitted_with(offset=lambda offset: offset + 0.1),
    ("exact", "no centring", "matrix"): fitted_with(anchors=lambda _: None),
    ("features", "normalisation", "level view"): (Explicit, "features", altered(uneven)),
    ("features", "final length", "features"): (FeatureKernel, "_features", altered(uneven)),
    ("features", "weights", "matrix"): WEIGHTS,
    ("features", "centring", "matrix"): fitted_with(mean=lambda mean: 0.9 * mean),
}
OPTIONS = {
    "exact": ["--step-landmarks=none"],
    "features": ["--step-landmarks=32"],
    "windows": ["--window=6"],
    "one step": ["--views=position,outline", "--step-landmarks=none"],
}


@pytest.mark.parametrize(("form", "stage", "words"), FAULTS)
def test_a_fault_at_any_stage_stops_fit_and_fails_validate(
    form, stage, words, networks_agree, monkeypatch, tmp_path, capsys
):
    owner, name, corrupt = FAULTS[form, stage, words]
    monkeypatch.setattr(owner, name, corrupt(getattr(owner, name)))
    with pytest.raises(ValueError, match=f"failed certification: .*({words}).* differ by"):
        RNTKPCA(kernel=SequenceKernel(**FORMS[form], certify=True)).fit(X)
    rows = (json.dumps({"sequence": x.tolist()}) for x in X)
    (file := tmp_path / "waves.jsonl").write_text("\n".join(rows))
    assert main(["validate", str(file), *OPTIONS[form], "-o", str(tmp_path)]) == 1
    assert "and a plain computation differ by" in capsys.readouterr().out


def with_values(*changes):
    result = [x.copy() for x in X]
    for sequence, where, value in changes:
        result[sequence][where] = value
    return result


WILD = with_values((3, np.s_[4, 0], 1e200), (5, np.s_[2:9, 1], -1e5))
PLAIN = {"backend": "torch", "views": "level"}  # which spares compiling other loops
RIGHT = {
    "offset": ([1e12 + x[:, :1] for x in X], {"dtype": "float64"}),
    "offset in float32": ([np.float32(1e6 + x) for x in X], {}),
    "1e200": ([1e200 * x for x in X], {}),
    "1e200 as it is": ([1e200 * x for x in X], {"standardize": False}),
    "steps and copies": ([np.round(x) for x in X[:5]] * 2, {}),
    "very short": ([x[: 1 + i % 3] for i, x in enumerate(X)], {}),
    "constants": ([np.full((9 + i, 2), [i / 7, 3]) for i in range(9)], {"sigma_b": 0.0}),
    "many channels": (waves(4, channels=120)[0], {}),
    "clipped": (WILD, {}),
    "repaired": (WILD, {"wild": "repair"}),
    "kept": (WILD, {"wild": "keep"}),
    "absent channel": (with_values((0, np.s_[:, 1], np.nan)), {"missing": "mask"}),
    "symbols": (["GATTACAGATTACA", "CATCATCATCAT", "TTAGGGTTAGGG", "ACGTACGTAC"], {}),
    "one step": (X, {"views": ("position", "opening", "mean", "outline")}),
    "deep": (X[:4], {"n_layers": 2, "bidirectional": True, "kind": "nngp", **PLAIN}),
    "erf": (X[:4], {"activation": "erf", "n_layers": 2, **PLAIN}),
    "last": (X, {"readout": "last"}),
    "raw": (X, {"readout": "sum", "normalize": False, "sigma_v": 2.0}),
}


@pytest.mark.filterwarnings("ignore:.*(wild value|nearly constant)")
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("case", RIGHT)
def test_a_right_kernel_passes(case, path, networks_agree):
    data, settings = RIGHT[case]
    report = SequenceKernel(**PATHS[path], **settings, certify=True).fit(data).certificate_
    assert report.verdict == "pass" and report.matrix_error < 1e-3


def test_every_kind_of_view_that_can_be_saved_has_a_plain_form():
    kinds = [layout.kind for layout in PARTS.values()]
    plain = {*VIEWS, "GapView", "FactView"}  # `view_of` joins these two to a level view
    assert {kind.__name__ for kind in kinds if issubclass(kind, View)} == plain


def test_long_sequences_are_checked_up_to_the_cap_and_do_not_overflow(networks_agree):
    long = [np.sin(np.arange(1100) / 9), *(x[:, 0] for x in X[:2])]
    report = SequenceKernel.paper(certify=True).fit(long).certificate_
    assert max(report.recomputation.lengths) == 1024 and report.matrix_error < 1e-4
    assert "up to 1,024 steps" in report.recomputation.reason


def test_what_plain_arithmetic_cannot_resolve_is_neither_passed_nor_failed(networks_agree):
    kernel = SequenceKernel(activation="erf", standardize=False, multiscale=False, certify=True)
    with pytest.warns(UserWarning, match="inconclusive.*magnifies rounding|nearly diagonal"):
        assert kernel.fit([1e12 * x for x in X]).certificate_.verdict == "inconclusive"


def test_networks_that_disagree_stop_the_fit(monkeypatch):
    monkeypatch.setattr(validation, "certify", lambda *_, **__: replace(PASSED, verdict="fail"))
    kernel = SequenceKernel(**TWO_FAMILIES, certify=True)
    with pytest.raises(ValueError, match="failed certification"):
        kernel.fit(X)
    assert not hasattr(kernel, "certificate_")


def test_no_verdict_is_a_warning(monkeypatch):
    def undecided(kernel, sequences, seed):
        assert kernel.backend == "torch"
        return replace(PASSED, verdict="inconclusive")

    monkeypatch.setattr(validation, "certify", undecided)
    with pytest.warns(UserWarning, match="inconclusive"):
        kernel = SequenceKernel(multiscale=False, certify=True, backend="torch").fit(X[:6])
    assert kernel.certificate_.verdict == "inconclusive"


def test_only_what_is_used_is_imported():
    code = (
        "import sys, mask_torch as mt; X, y = mt.make_ode_sequences(3); "
        "mt.RNTKPCA(kernel=mt.SequenceKernel(multiscale=False, backend='torch')).fit(X); mt.load; "
        "assert not {'validation', 'sklearn.cluster', 'torch._dynamo'} & set(sys.modules); "
        "import validation; assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
