"""The Recurrent Neural Tangent Kernel, and kernel methods for sequences of unequal length."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from mask_torch.datasets import make_ode_sequences
    from mask_torch.encoders.audio import AudioFrames
    from mask_torch.encoders.symbols import Symbols
    from mask_torch.encoders.text import TextTokens
    from mask_torch.estimators.classifier import RNTKClassifier
    from mask_torch.estimators.features import RNTKFeatures
    from mask_torch.estimators.isomap import RNTKIsomap
    from mask_torch.estimators.kmeans import RNTKKMeans
    from mask_torch.estimators.neighbors import RNTKNeighbors
    from mask_torch.estimators.outliers import RNTKOutliers
    from mask_torch.estimators.pca import RNTKPCA
    from mask_torch.estimators.regressor import RNTKRegressor
    from mask_torch.estimators.segmenter import RNTKSegmenter
    from mask_torch.estimators.sequence_kernel import SequenceKernel
    from mask_torch.estimators.stepwise.classifier import RNTKStepClassifier
    from mask_torch.estimators.stepwise.regressor import RNTKStepRegressor
    from mask_torch.estimators.stepwise.stream import Stream
    from mask_torch.estimators.tsne import RNTKTSNE
    from mask_torch.io.frames import from_frame
    from mask_torch.io.read import read_sequences
    from mask_torch.kernel.discrepancy import mmd
    from mask_torch.kernel.features import StepFeatures
    from mask_torch.kernel.module import RNTK
    from mask_torch.plots.explore import explore
    from mask_torch.sequences.cut import cut
    from mask_torch.sequences.data import SequenceData
    from mask_torch.storage.gram import write_gram
    from mask_torch.storage.models import load, save
    from mask_torch.views.module import MultiViewKernel

# Names load on first use, so that `mask-torch --help` need not import torch.
_HOMES = {
    "RNTK": "kernel.module",
    "StepFeatures": "kernel.features",
    "MultiViewKernel": "views.module",
    "mmd": "kernel.discrepancy",
    "SequenceKernel": "estimators.sequence_kernel",
    "RNTKPCA": "estimators.pca",
    "RNTKTSNE": "estimators.tsne",
    "RNTKIsomap": "estimators.isomap",
    "RNTKKMeans": "estimators.kmeans",
    "RNTKNeighbors": "estimators.neighbors",
    "RNTKOutliers": "estimators.outliers",
    "RNTKClassifier": "estimators.classifier",
    "RNTKRegressor": "estimators.regressor",
    "RNTKSegmenter": "estimators.segmenter",
    "RNTKStepClassifier": "estimators.stepwise.classifier",
    "RNTKStepRegressor": "estimators.stepwise.regressor",
    "Stream": "estimators.stepwise.stream",
    "RNTKFeatures": "estimators.features",
    "AudioFrames": "encoders.audio",
    "Symbols": "encoders.symbols",
    "TextTokens": "encoders.text",
    "write_gram": "storage.gram",
    "save": "storage.models",
    "load": "storage.models",
    "SequenceData": "sequences.data",
    "cut": "sequences.cut",
    "read_sequences": "io.read",
    "from_frame": "io.frames",
    "explore": "plots.explore",
    "make_ode_sequences": "datasets",
}

__all__ = [
    "RNTK",
    "RNTKPCA",
    "RNTKTSNE",
    "AudioFrames",
    "MultiViewKernel",
    "RNTKClassifier",
    "RNTKFeatures",
    "RNTKIsomap",
    "RNTKKMeans",
    "RNTKNeighbors",
    "RNTKOutliers",
    "RNTKRegressor",
    "RNTKSegmenter",
    "RNTKStepClassifier",
    "RNTKStepRegressor",
    "SequenceData",
    "SequenceKernel",
    "StepFeatures",
    "Stream",
    "Symbols",
    "TextTokens",
    "cut",
    "explore",
    "from_frame",
    "load",
    "make_ode_sequences",
    "mmd",
    "read_sequences",
    "save",
    "write_gram",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
