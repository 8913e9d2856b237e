"""The saved format's names, and the classes that they stand for. docs/models.md describes them.

Only these types are ever built from a file. The names on the left belong to the format: to change
one, raise its version in `models.py`, and migrate older files. A field is written `name`, or
`name=attribute` where the class calls it something else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from mask_torch.compute.linear import Linear
from mask_torch.estimators import classifier, features, isomap, neighbors, outliers, regressor
from mask_torch.estimators.core.fitted_kernel import FittedKernel
from mask_torch.estimators.core.novelty import Novelty, Ranges
from mask_torch.estimators.core.reading import Intake
from mask_torch.estimators.core.ridge import Memory
from mask_torch.estimators.core.space import Basis, Index
from mask_torch.estimators.kmeans import RNTKKMeans
from mask_torch.estimators.pca import RNTKPCA
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.stepwise.classifier import RNTKStepClassifier
from mask_torch.estimators.stepwise.method import StepModel
from mask_torch.estimators.stepwise.regressor import Deviation, RNTKStepRegressor
from mask_torch.estimators.stepwise.stream import Stream
from mask_torch.estimators.tsne import RNTKTSNE
from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.module import RNTK, settings_of
from mask_torch.sequences.padding import Padding
from mask_torch.solvers.isomap import Scaling
from mask_torch.solvers.moments import Moments
from mask_torch.solvers.rows import Rows
from mask_torch.solvers.streaming import History
from mask_torch.views.cleaning import Cleaning
from mask_torch.views.context import FactView, GapView
from mask_torch.views.fact_encoder import FactEncoder
from mask_torch.views.features import FeatureKernel
from mask_torch.views.level import StepView
from mask_torch.views.match import Matched
from mask_torch.views.mean import MeanView
from mask_torch.views.pairs import PairKernel
from mask_torch.views.patch import PatchView
from mask_torch.views.position import PlaceView
from mask_torch.views.profile import Constants, Profile
from mask_torch.views.scores import NormalScores
from mask_torch.views.stepwise.module import StepHead, StepKernel
from mask_torch.views.stepwise.terms import Patches, Summary
from mask_torch.views.terms import Exact, Landmarked
from mask_torch.views.timing import Timing
from mask_torch.views.windows import Windowed


class Layout(NamedTuple):
    kind: type
    fields: dict[str, str | Callable[[Any], Any]]  # from the format's names to attributes
    make: Callable[..., Any] | None = None  # takes the format's names, if the class cannot

    def of(self, value: Any) -> dict[str, Any]:
        """The fields of an object, by the format's names."""
        pairs = self.fields.items()
        return {name: own(value) if callable(own) else getattr(value, own) for name, own in pairs}

    def attributes(self, values: dict[str, Any]) -> dict[str, Any]:
        return {str(own): values[name] for name, own in self.fields.items()}

    def built(self, values: dict[str, Any]) -> Any:
        return self.kind(**self.attributes(values)) if self.make is None else self.make(**values)


def _part(kind: type, fields: str) -> Layout:
    pairs = (field.split("=") for field in fields.split())
    return Layout(kind, {pair[0]: pair[-1] for pair in pairs})


def _method(kind: type, fields: str, shared: str = "kernel n_landmarks solution") -> Layout:
    return Layout(kind, {name: f"{name}_" for name in f"{shared} {fields}".split()})


ESTIMATORS = {
    "kernel": _part(SequenceKernel, "state=state_"),
    "pca": _method(RNTKPCA, "eigenvalues explained_variance explained_variance_ratio"),
    "tsne": _method(RNTKTSNE, "embedding perplexity kl_divergence n_iter"),
    "isomap": _method(isomap.RNTKIsomap, "embedding n_neighbors"),
    "kmeans": _method(
        RNTKKMeans, "labels n_clusters medoid_indices inertia silhouette_scores n_iter"
    ),
    "neighbors": _method(neighbors.RNTKNeighbors, "n_samples_fit"),
    "outliers": _method(outliers.RNTKOutliers, "scores offset"),
    "classifier": _method(classifier.RNTKClassifier, "classes alpha loo_score loo_balanced_score"),
    "regressor": _method(regressor.RNTKRegressor, "alpha loo_score"),
    "features": _method(features.RNTKFeatures, ""),
    "step classifier": _method(RNTKStepClassifier, "classes", "model alpha spans loo_score"),
    "step regressor": _method(RNTKStepRegressor, "deviation", "model alpha spans loo_score"),
}

PARTS = {
    "fitted kernel": _part(FittedKernel, "intake module error certificate columns landmarks"),
    "intake": _part(Intake, "encoder channel_names cleaning padding"),
    "padding": _part(Padding, "step width"),
    "cleaning": _part(Cleaning, "fill low high constant facts constants profile timing"),
    "timing": _part(Timing, "clock step unevenness course"),
    "constants": _part(Constants, "channels encoder"),
    "profile": _part(Profile, "scores offset gain observations"),
    "normal scores": _part(NormalScores, "knots scores"),
    "fact encoder": _part(FactEncoder, "names categories scores owners levels offset gain"),
    "exact kernel": _part(PairKernel, "cleaning terms weights precision anchors offset"),
    "feature kernel": _part(FeatureKernel, "cleaning terms weights precision mean softening"),
    "network": Layout(RNTK, {"settings": settings_of}, lambda settings: RNTK(**settings)),
    "pieces": Layout(
        StepFeatures,
        {"network": "kernel", "steps": "cut_pieces"},
        lambda network, steps: StepFeatures(network, steps),
    ),
    "step view": _part(StepView, "scale relative difference time gain unit offset spread"),
    "patch view": _part(PatchView, "pooling dilation stride width unit floor whitening"),
    "place view": _part(PlaceView, "start width offset spread most_landmarks"),
    "mean view": _part(MeanView, "offset spread"),
    "gap view": _part(GapView, "gaps steps"),
    "fact view": _part(FactView, "count gain steps first"),
    "exact term": _part(Exact, "family view network"),
    "window term": _part(Windowed, "family view network pieces projection"),
    "landmark term": _part(Landmarked, "family view pieces=layer"),
    "match term": _part(Matched, "family view pieces=layer offset spread"),
    "step model": _part(StepModel, "head channel_names padding"),
    "step head": _part(StepHead, "kernel weights offset flat"),
    "step kernel": _part(StepKernel, "causal cleaning unit clock gap_unit facts terms"),
    "summary term": _part(Summary, "pieces=layer rung rough oldest facts fact_columns offset gain"),
    "patches term": _part(Patches, "pieces=layer size dilations spans gains axes"),
    "step deviation": _part(Deviation, "least most lows highs spread"),
    "stream": _part(Stream, "model facts count age time last state"),
    "linear": _part(Linear, "references weights offset"),
    "basis": _part(Basis, "references projection"),
    "index": _part(Index, "basis coordinates"),
    "projection": _part(features.Projection, "basis error"),
    "search": _part(neighbors.Search, "index=searched distinct"),
    "neighbourhoods": _part(
        outliers.Neighborhoods, "references within unit prints distances indices"
    ),
    "geodesics": _part(isomap.Geodesics, "index=searched scaling"),
    "scaling": _part(Scaling, "paths weights offset"),
    "class scores": _part(classifier.ClassScores, "scores sharpness memory corrects_drift"),
    "process": _part(
        regressor.Process, "mean spread noise scale units=scaling memory gains novelty"
    ),
    "novelty": _part(Novelty, "ranges familiar strange deviation"),
    "ranges": _part(Ranges, "lows highs count"),
    "units": _part(regressor.Scaling, "origin unit flat"),
    "memory": _part(Memory, "history"),
    "history": _part(History, "waiting moments sample dealt"),
    "rows": _part(Rows, "features targets weights keys groups parts scored"),
    "moments": _part(Moments, "origin total features targets products squares"),
}
