"""Find the sequences that are overlapping windows of one recording, from their values alone.

Two sequences overlap if one begins inside the other and they agree from there until either ends.
The shared run must be too varied to be chance, so runs of padding, plateaus and ramps do not count.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.fingerprints import bits_of, folded, mixed, scrambled
from mask_torch.sequences.ragged import Ragged, to_host

_EVIDENCE = 56  # bits of surprise in a shared run
_CANDIDATES = 4  # earlier windows that are tried for each sequence
_CHUNK_VALUES = 2**19
_BUCKETS = 2**16
_LONGEST_RUN = 2**12  # steps of a shared run that are weighed


def find_places(
    x: Ragged, prints: np.ndarray, known: np.ndarray | None = None
) -> np.ndarray | None:
    """(N, 3): each sequence's recording, its first step there and its length; None if none overlap.

    `prints` (N,) are equal for copies, which get one place. The `known` places, of pieces from
    `cut`, are returned as they are if they put two pieces in one recording.
    """
    if known is not None and len(np.unique(known[:, 0])) < len(known):
        return known
    _, distinct, back = np.unique(prints, return_index=True, return_inverse=True)
    height = -(-_CHUNK_VALUES // x.values.shape[1]) * (1 if x.values.is_cpu else 64)
    steps = np.concatenate([_step_hashes(part) for part in x.values.split(height)])
    surprise = _Surprise(x, distinct)
    starts, lengths = x.starts[distinct], x.lengths[distinct]
    parents, offsets = list(range(len(distinct))), [0] * len(distinct)

    def root(row: int) -> int:
        """Union-find with path compression. A row begins `offsets[row]` steps after its parent."""
        path = []
        while parents[row] != row:
            path.append(row)
            row = parents[row]
        for below in reversed(path[:-1]):
            offsets[below] += offsets[parents[below]]
            parents[below] = row
        return row

    linked = set()
    for later, earlier, shift in _candidates(x, steps, distinct, surprise.width):
        size = min(lengths[later], lengths[earlier] - shift)
        own, other = starts[later], starts[earlier] + shift
        if later in linked or not np.array_equal(steps[own:][:size], steps[other:][:size]):
            continue
        if surprise(to_host(x.values[own : own + min(size, _LONGEST_RUN)])) >= _EVIDENCE:
            linked.update([later] if shift else [])
            if (top := root(later)) != (other_top := root(earlier)):
                parents[top], offsets[top] = other_top, offsets[earlier] + shift - offsets[later]
    recordings = np.array([root(row) for row in range(len(distinct))], np.int64)
    if len(np.unique(recordings)) == len(distinct):
        return known
    firsts, least = np.array(offsets, np.int64), np.zeros(len(distinct), np.int64)
    np.minimum.at(least, recordings, firsts)
    return np.column_stack([recordings, firsts - least[recordings], lengths])[back]


class _Surprise:
    """Measures a run by how rare its changes from step to step are in the data, in bits.

    Attributes:
        width: steps in a run that seldom occurs twice by chance; a power of two.
    """

    def __init__(self, x: Ragged, rows: np.ndarray) -> None:
        most = max(2**10, min(2**15, _CHUNK_VALUES // x.values.shape[1]))
        lengths = x.lengths[rows].clip(max=most)
        some = slice(1 + np.searchsorted(np.cumsum(lengths), most))
        changes = self._changes(to_host(x.windows(x.starts[rows][some], lengths[some]).values))
        self.bits = np.log2((len(changes) + 2) / (np.bincount(changes, minlength=_BUCKETS) + 1))
        rate = self._total(changes) / max(len(changes), 1)
        self.width = next((width for width in (8, 16) if width * rate >= 40), 32)

    def __call__(self, values: np.ndarray) -> float:
        return self._total(self._changes(values))

    def _total(self, changes: np.ndarray) -> float:
        """A change that repeats the one before is no news."""
        return float(self.bits[changes[1:][changes[1:] != changes[:-1]]].sum())

    @staticmethod
    def _changes(values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            words = np.diff(values, axis=0).astype(np.float32).view(np.uint32)
        # Two or three digits are kept, so that rounding does not make equal changes differ.
        rounded = ((words + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)
        return (_step_hashes(torch.from_numpy(rounded)) % np.uint64(_BUCKETS)).astype(np.int64)


def _step_hashes(values: Tensor) -> np.ndarray:
    words = folded(bits_of(values), 29)  # the product below carries bits only upwards
    factors = mixed(torch.arange(1, words.shape[1] + 1, device=words.device)) | 1
    return to_host(mixed((words * factors).sum(dim=1))).view(np.uint64)


def _window_hashes(steps: np.ndarray, width: int) -> np.ndarray:
    """Of every run of `width` steps along the last axis."""
    span = 1
    while span < width:
        factor = scrambled(np.array([span], np.uint64))
        steps, span = steps[..., :-span] * factor + steps[..., span:], 2 * span
    return steps


def _candidates(
    x: Ragged, steps: np.ndarray, rows: np.ndarray, width: int
) -> Iterator[tuple[int, int, int]]:
    """(later, earlier, shift), where `later` may begin `shift` steps into `earlier`.

    Both count within `rows`. A sequence's *head* is the run that begins at its first change, and
    the candidates are the sequences that hold that run the least far in.
    """
    starts, lengths = x.starts[rows], x.lengths[rows]
    changes, firsts = np.append(steps[1:] != steps[:-1], True), np.zeros(len(rows), np.int64)
    for row in np.flatnonzero(~changes[starts]).tolist():
        firsts[row] = changes[starts[row] :].argmax()
    if not len(able := np.flatnonzero(firsts + width <= lengths)):
        return
    runs = (starts + firsts)[able, None] + np.arange(width)
    heads = np.unique(_window_hashes(steps[runs], width))
    table = np.zeros(2**22, bool)  # which rules out nearly every run with one look
    table[heads >> np.uint64(42)] = True
    matches = []
    for top in range(0, len(steps), _CHUNK_VALUES):
        hashes = _window_hashes(steps[top : top + _CHUNK_VALUES + width - 1], width)
        places = np.flatnonzero(table[hashes >> np.uint64(42)])
        which = np.searchsorted(heads, hashes[places]).clip(max=len(heads) - 1)
        matches.append(np.stack([top + places, which])[:, heads[which] == hashes[places]])
    places, which = np.concatenate(matches, axis=1)
    numbers = np.full(len(x), -1, np.int64)
    numbers[rows] = np.arange(len(rows))
    holders = numbers[np.searchsorted(x.starts, places, side="right") - 1]
    depths = places - starts[holders]
    inside = (holders >= 0) & (depths + width <= lengths[holders])
    order = np.flatnonzero(inside)[
        np.lexsort([c[inside] for c in (lengths[holders], depths, which)])
    ]
    holders, depths, which = holders[order], depths[order], which[order]

    own = np.flatnonzero(places[order] == (starts + firsts)[holders])
    keys = which * (lengths.max() + 1) + depths
    # The next entry may be a longer sequence with the same start. The others lie further in.
    deeper = np.searchsorted(keys, keys[own], side="right")
    for others in [
        np.where(own + 1 < deeper, own + 1, len(keys)),
        *(deeper + np.arange(_CANDIDATES)[:, None]),
    ]:
        mine, theirs = own[others < len(keys)], others[others < len(keys)]
        fits = (which[theirs] == which[mine]) & (holders[theirs] != holders[mine])
        triples = holders[mine], holders[theirs], depths[theirs] - depths[mine]
        yield from zip(*(column[fits].tolist() for column in triples), strict=True)
