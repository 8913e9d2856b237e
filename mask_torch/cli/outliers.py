"""`mask-torch outliers`: how strange each sequence is."""

from __future__ import annotations

import argparse
import logging
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, count, method_settings

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

_LISTED = 5

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "score how strange each sequence is"
    parser = commands.add_parser("outliers", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add(
        "--reference",
        action="append",
        metavar="FILE",
        help="normal sequences to compare with; may be repeated (default: the input's others)",
    )
    add("-k", type=count, default=8, metavar="K", help="neighbours to compare with (default: 8)")
    add(
        "--contamination",
        type=float,
        metavar="SHARE",
        help="add the column outlier, with a limit that this share of the reference (or else of "
        "the input) exceeds",
    )
    add("--save", metavar="MODEL", help="keep the model, for `apply` and `explain`")
    add_method_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    outputs.check_outputs(args)
    args.keep_end |= args.cut is not None  # the last steps may be the strange ones
    data = read_inputs(args)
    reference = None if args.reference is None else _read_reference(args)
    if len((reference or data).ids) < 2:
        raise ValueError(
            "one sequence has nothing to be compared with: --cut STEPS compares its stretches"
        )
    from mask_torch import RNTKOutliers

    share = "auto" if args.contamination is None else args.contamination
    model = RNTKOutliers(args.k, contamination=share, **method_settings(args))
    model.fit(reference or data)
    scores = -(model.scores_ if reference is None else model.score_samples(data))
    _summarize(data, scores, -model.offset_)
    outputs.write_model(args.save, model)
    write_scores(args.output, data, scores, model)


def write_scores(path: str | None, data: SequenceData, scores: np.ndarray, model: Any) -> None:
    columns: dict[str, Any] = {"score": scores}
    if model.contamination != "auto":
        columns["outlier"] = (scores > -model.offset_).astype(int)
    outputs.write_table(path, data, columns, all_facts=True)


def _read_reference(args: argparse.Namespace) -> SequenceData:
    """Like the input, but the table of --labels need not know it."""
    return read_inputs(argparse.Namespace(**vars(args), join_labels=False), args.reference)


def _summarize(data: SequenceData, scores: np.ndarray, limit: float) -> None:
    """Name the strangest. Pieces that overlap a stranger one tell nothing new."""
    import numpy as np

    from mask_torch.sequences.data import quote
    from mask_torch.sequences.facts import as_texts, facts
    from mask_torch.sequences.overlaps import stretches, strongest_apart

    text = "Scores above %.2f stand out (1 is typical): %s of %s. The strangest:"
    logger.info(text, limit, f"{(scores > limit).sum():,}", f"{len(scores):,}")
    rows, known = strongest_apart(scores, stretches(data), _LISTED), facts(data)
    for row in rows:
        when = ""
        if "start" in known and "end" in known:
            start, end = (as_texts(np.asarray(known[at])[[row]])[0] for at in ("start", "end"))
            when = f", from {start} to {end}"
        logger.info("  %.2f  %s%s", scores[row], quote(data.ids[row]), when)
