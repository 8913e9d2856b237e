"""`mask-torch neighbors`: the sequences, or the places in recordings, most like each one."""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, count, method_settings

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.estimators.neighbors import RNTKNeighbors
    from mask_torch.sequences.data import SequenceData

_CANDIDATES = 2**22  # that are held at a time


def add_parser(commands: Any) -> None:
    summary = "list each sequence's nearest neighbours"
    parser = commands.add_parser("neighbors", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("-k", type=count, default=5, metavar="K", help="how many (default: 5)")
    add("--query", action="append", metavar="FILE", help="list those of these sequences instead")
    add_method_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    outputs.check_outputs(args)
    data = read_inputs(args)
    queries = None if args.query is None else read_inputs(args, args.query)
    from mask_torch import RNTKNeighbors

    model = RNTKNeighbors(args.k, **method_settings(args)).fit(data)
    distances, indices = _distinct_neighbors(model, data, queries)
    columns: dict[str, Any] = {}
    for rank, (gaps, rows) in enumerate(zip(distances.T, indices.T, strict=True), start=1):
        columns[f"neighbor{rank}"] = [data.ids[row] if row >= 0 else None for row in rows]
        if data.labels is not None:
            columns[f"label{rank}"] = [data.labels[row] if row >= 0 else None for row in rows]
        columns[f"distance{rank}"] = [
            gap if row >= 0 else None for gap, row in zip(gaps, rows, strict=True)
        ]
    outputs.write_table(
        args.output, data if queries is None else queries, columns, outputs.asks_for_facts(args)
    )


def _distinct_neighbors(
    model: RNTKNeighbors, data: SequenceData, queries: SequenceData | None
) -> tuple[np.ndarray, np.ndarray]:
    """`kneighbors`, without the pieces that overlap a nearer one or the piece that is asked about.

    Where there are too few such places, the index is -1.
    """
    import numpy as np

    from mask_torch.sequences.overlaps import count_overlaps, first_apart, stretches

    spans = stretches(data)
    if spans is None or (crowd := int(count_overlaps(spans, spans).max())) == 1:
        distances, indices = model.kneighbors(queries)
        return distances, indices
    wanted, asking = min(model.n_neighbors, len(data)), queries or data
    candidates = min((wanted + 1) * crowd, len(data))  # each choice rules out at most a crowd
    size, parts = max(1, _CANDIDATES // candidates), []
    for top in range(0, len(asking), size):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*distinct sequence")  # for so many candidates
            gaps, rows = model.kneighbors(asking[top : top + size], candidates)
        own = spans[top : top + size] if queries is None else None
        chosen = first_apart(rows, spans, wanted, own)
        gaps, rows = (np.take_along_axis(part, chosen, axis=1) for part in (gaps, rows))
        parts.append((gaps, np.where(chosen < 0, -1, rows)))
    distances, indices = map(np.concatenate, zip(*parts, strict=True))
    if (indices < 0).any() or wanted < model.n_neighbors:
        warnings.warn(
            f"some pieces have fewer than {model.n_neighbors} neighbours that do not overlap",
            stacklevel=2,
        )
    return distances, indices
