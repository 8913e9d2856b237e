"""The peers' scores, kept between runs."""

import hashlib
import json
from pathlib import Path

import numpy as np

from experiments.accuracy.peers import PEERS, Sequences


def peer_scores(
    folder: Path, name: str, X: Sequences, y: np.ndarray, n_train: int
) -> dict[str, float]:
    """Score a peer, or recall its scores on these very data."""
    classes = np.unique(y, return_inverse=True)[1]
    digest = hashlib.sha256(str((n_train, [x.shape for x in X], classes.tolist())).encode())
    digest.update(np.concatenate(X).tobytes())
    path = folder / f"{name}-{digest.hexdigest()[:16]}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(PEERS[name].evaluate(X, y, n_train)))
    return json.loads(path.read_text())
