"""`mask-torch segment`: where each recording's behaviour changes."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import add_input_options, read_inputs
from mask_torch.cli.options import add_kernel_options, add_output_option, build_kernel, count

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.sequences.data import SequenceData

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "split each recording where its behaviour changes"
    parser = commands.add_parser("segment", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("-k", type=count, metavar="N", help="segments in each (default: by the evidence)")
    add(
        "--min-length",
        type=count,
        metavar="STEPS",
        help="of a segment; frames, for audio (default: a fiftieth of the recording)",
    )
    add("--plot", metavar="FILE", help="draw the segments: .png, .svg or .pdf")
    add_output_option(parser)
    add_input_options(parser)
    add_kernel_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.plot is not None and Path(args.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"cannot draw {args.plot}: its name must end in .png, .svg or .pdf")
    outputs.check_outputs(args)
    data = read_inputs(args)
    from mask_torch import RNTKSegmenter
    from mask_torch.io.results import write_results

    model = RNTKSegmenter(args.k, min_length=args.min_length or "auto", kernel=build_kernel(args))
    points, table = [], dict[str, list[Any]]()
    for row in range(len(data)):
        own = model.fit(data[[row]]).change_points_
        points.append((own * getattr(data[row], "rate", 1)).round().astype(int))
        for name, column in _segments(data, row, points[-1]).items():
            table.setdefault(name, []).extend(column)
    write_results(args.output, table)
    if args.plot is not None:
        from mask_torch.plots.recordings import save_recordings

        save_recordings(args.plot, data, change_points=points)
        logger.info("Drew the segments in %s", args.plot)


def _segments(data: SequenceData, row: int, points: np.ndarray) -> dict[str, Any]:
    """`start` and `end` are the times of the first and the last step, or else their numbers."""
    import numpy as np

    from mask_torch.sequences.facts import as_texts, on_one_clock

    edges = np.r_[0, points, len(data[row])]
    ends = np.r_[edges[:-1], edges[1:] - 1]
    if data.times is not None and on_one_clock(data.times[row : row + 1]):
        ends = data.times[row][ends]
        ends = ends / np.timedelta64(1, "s") if ends.dtype.kind == "m" else ends
    elif rate := getattr(data[row], "rate", None):
        ends = ends / rate
    texts, size = as_texts(ends), len(edges) - 1
    return {
        "id": [data.ids[row]] * size,
        "segment": range(size),
        "start": texts[:size],
        "end": texts[size:],
        "first_step": edges[:-1],
        "steps": np.diff(edges),
    }
