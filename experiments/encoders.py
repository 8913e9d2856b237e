"""Score the encoders' defaults beside their peers, from the files of FOLDER.

    audio/{digit}_{speaker}_{take}.wav
    symbols/{splice,peptides}/{train,test}/{label}.fasta
    text/trec_{train,test}.csv

"scores" gives the test accuracy, "layers" cross-validates the text model's layers on training
questions, and "times" times the default on TREC beside `layers=0`.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from scipy.signal import resample
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from experiments.accuracy.peers import rocket
from experiments.timing import print_header, print_row
from mask_torch import (
    AudioFrames,
    RNTKClassifier,
    SequenceKernel,
    Symbols,
    TextTokens,
    read_sequences,
)

PENALTIES = np.logspace(-3, 4, 15)
LAYERS: dict[str, int | str] = {
    "the input table": 0,
    "the last layer": -1,
    "middle to last (default)": "auto",
}
QUESTIONS = 2000  # for the layers

Split = tuple[list[Any], np.ndarray, list[Any], np.ndarray]  # training X and y, test X and y
Method = Callable[[list[Any], np.ndarray, list[Any]], np.ndarray]  # predicts the test labels
Arrays = tuple[list[np.ndarray], list[np.ndarray]]


def splits(folder: Path, name: str) -> list[Split]:
    if name == "digits":
        data = read_sequences(folder / "audio", name_pattern="{label}_{group}_{take}")
        tested = [data.groups == speaker for speaker in np.unique(np.asarray(data.groups))]
        pairs = [(data.take(~rows), data.take(rows)) for rows in tested]
    else:
        path = "text/trec_{}.csv" if name == "trec" else f"symbols/{name}/{{}}"
        read = partial(read_sequences, encoder="text" if name == "trec" else None)
        pairs = [(read(folder / path.format("train")), read(folder / path.format("test")))]
    return [
        (a.sequences, np.asarray(a.labels), b.sequences, np.asarray(b.labels)) for a, b in pairs
    ]


def ours(X: list[Any], y: np.ndarray, new: list[Any], encoder: Any = "auto") -> np.ndarray:
    return RNTKClassifier(kernel=SequenceKernel(encoder=encoder)).fit(X, y).predict(new)


def plain_arrays(X: list[Any], new: list[Any]) -> Arrays:
    """What a user would make: cepstra less their mean, or one-hot letters."""
    if not isinstance(X[0], str):
        audio = AudioFrames(trim=None).fit(X)
        train, test = ([x - x.mean(axis=0) for x in audio.transform(part)] for part in (X, new))
        return train, test
    encoder = Symbols(alphabet=None).fit(X)
    return encoder.transform(X), encoder.transform(new)


def minirocket(X: list[Any], y: np.ndarray, new: list[Any]) -> np.ndarray:
    arrays, length = plain_arrays(X, new), 64  # it needs one length; this is above the median
    train, test = (np.array([resample(x, length).T for x in part], float) for part in arrays)
    return rocket("MiniRocketClassifier").fit(train, y).predict(test)


def dtw_neighbour(X: list[Any], y: np.ndarray, new: list[Any]) -> np.ndarray:
    from aeon.distances import dtw_pairwise_distance

    train, test = ([x.T.astype(float, "C") for x in part] for part in plain_arrays(X, new))
    return y[dtw_pairwise_distance(test, train).argmin(axis=1)]


def flat_ridge(X: list[Any], y: np.ndarray, new: list[Any]) -> np.ndarray:
    train, test = (np.reshape(part, (len(part), -1)) for part in plain_arrays(X, new))
    return RidgeClassifierCV(PENALTIES).fit(train, y).predict(test)


def kmer_ridge(X: list[Any], y: np.ndarray, new: list[Any]) -> np.ndarray:
    counts = TfidfVectorizer(analyzer="char", ngram_range=(1, 3))
    return make_pipeline(counts, RidgeClassifierCV(PENALTIES)).fit(X, y).predict(new)


def word_svm(X: list[Any], y: np.ndarray, new: list[Any]) -> np.ndarray:
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC()).fit(X, y).predict(new)


PEERS: dict[str, dict[str, Method]] = {
    "digits": {"MiniRocket": minirocket, "DTW": dtw_neighbour},
    "splice": {"ridge on one-hot": flat_ridge, "ridge on 1- to 3-mers": kmer_ridge},
    "peptides": {"ridge on 1- to 3-mers": kmer_ridge},
    "trec": {"SVM on words and pairs": word_svm},
}


def accuracy(method: Method, parts: list[Split]) -> float:
    return float(np.concatenate([method(X, y, new) == right for X, y, new, right in parts]).mean())


def print_scores(folder: Path, names: list[str], cache: Path) -> None:
    recalled = Memory(cache, verbose=0).cache(accuracy)
    print_header("Test accuracy", "set", "default", "peers")
    for name in names:
        parts = splits(folder, name)
        default = accuracy(partial(ours, encoder="text" if name == "trec" else "auto"), parts)
        peers = [f"{peer} {recalled(method, parts):.3f}" for peer, method in PEERS[name].items()]
        print_row(name, f"{default:.3f}", ", ".join(peers))


def print_layers(folder: Path) -> None:
    ((X, y, _, _),) = splits(folder, "trec")
    distinct = np.unique(X, return_index=True)[1]
    rows = np.random.default_rng(0).choice(distinct, min(QUESTIONS, len(distinct)), replace=False)
    print_header(f"Five folds of {len(rows):,} training questions", "layers", "accuracy")
    for name, layers in LAYERS.items():
        model = RNTKClassifier(kernel=SequenceKernel(encoder=TextTokens(layers=layers)))
        print_row(name, f"{cross_val_score(model, [X[i] for i in rows], y[rows]).mean():.3f}")


def print_times(folder: Path) -> None:
    methods: dict[str, Method] = {
        "default": partial(ours, encoder="text"),
        "`layers=0`": partial(ours, encoder=TextTokens(layers=0)),
    }
    parts, seconds = splits(folder, "trec"), []
    print_header("From TREC's strings to predictions", "method", "accuracy", "seconds", "ratio")
    for name, method in methods.items():
        method(["a cat", "a dog", "the cat"], np.arange(3) % 2, ["the dog"])  # imports and compiles
        start = time.perf_counter()
        score = accuracy(method, parts)
        seconds.append(time.perf_counter() - start)
        print_row(name, f"{score:.3f}", f"{seconds[-1]:.0f}", f"{seconds[-1] / seconds[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments.encoders",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("table", nargs="?", choices=("scores", "layers", "times"), default="scores")
    add("--sets", nargs="+", choices=list(PEERS), default=list(PEERS))
    add("--cache", type=Path, default=Path("results/encoders"), help="of the peers' scores")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Persisting input arguments")
    if args.table == "scores":
        print_scores(args.folder, args.sets, args.cache)
    else:
        (print_layers if args.table == "layers" else print_times)(args.folder)


if __name__ == "__main__":
    main()
