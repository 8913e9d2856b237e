import numpy as np
from sklearn.base import is_classifier, is_regressor

import mask_torch as mt

METHODS = {
    "pca": lambda **more: mt.RNTKPCA(**more),
    "tsne": lambda **more: mt.RNTKTSNE(max_iter=100, random_state=0, **more),
    "isomap": lambda **more: mt.RNTKIsomap(**more),
    "kmeans": lambda **more: mt.RNTKKMeans(3, random_state=0, **more),
    "neighbors": lambda **more: mt.RNTKNeighbors(3, **more),
    "classifier": lambda **more: mt.RNTKClassifier(**more),
    "regressor": lambda **more: mt.RNTKRegressor(**more),
    "features": lambda **more: mt.RNTKFeatures(**more),
}
ESTIMATORS = {"kernel": mt.SequenceKernel, **METHODS}
TWO_FAMILIES = {"views": ("level", "shape"), "step_landmarks": None}
PATHS = {"exact": {"step_landmarks": None}, "features": {"step_landmarks": 32}}
CASES = [(name, path) for name in ESTIMATORS for path in PATHS]
CASES += [(name, "landmarks") for name in METHODS]


def make(name, path, **settings):
    """An estimator on the exact kernel, on "features" of steps, or on "landmarks" among sequences.

    `settings` are the kernel's.
    """
    kernel = mt.SequenceKernel(**PATHS.get(path, TWO_FAMILIES) | settings)
    if name == "kernel":
        return kernel
    return METHODS[name](kernel=kernel, n_landmarks=12 if path == "landmarks" else "auto")


def waves(count=30, channels=2, seed=0, shortest=12, longest=24, noise=0.15):
    """Sine waves of three frequencies, of unequal length, and which frequency each has."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    sequences = []
    for label in labels:
        time = np.linspace(0, 1, rng.integers(shortest, longest + 1))[:, None]
        wave = np.sin(2 * np.pi * (label + 1) * time + np.arange(channels))
        sequences.append(wave + noise * rng.normal(size=wave.shape))
    return sequences, labels


def answer(model, X, **options):
    """The numbers that a fitted estimator gives for sequences, a row for each."""
    if is_classifier(model):
        return model.predict_proba(X, **options)
    if is_regressor(model):
        return np.column_stack(model.predict(X, return_std=True, **options))
    if isinstance(model, mt.RNTKNeighbors):
        return model.kneighbors(X, **options)[0]
    return model.transform(X, **options)


def padded(sequences, fill=np.nan, extra=0):
    width = max(map(len, sequences)) + extra
    rows = [np.pad(x, ((0, width - len(x)), (0, 0)), constant_values=fill) for x in sequences]
    return np.array(rows)
