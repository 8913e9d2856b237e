"""`mask-torch neighbors`: the sequences most like each one."""

import argparse
from typing import Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, count, method_settings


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

    distances, indices = (
        RNTKNeighbors(args.k, **method_settings(args)).fit(data).kneighbors(queries)
    )
    columns: dict[str, Any] = {}
    for rank, (gaps, rows) in enumerate(zip(distances.T, indices.T, strict=True), start=1):
        columns[f"neighbor{rank}"] = [data.ids[row] for row in rows]
        if data.labels is not None:
            columns[f"label{rank}"] = data.labels[rows]
        columns[f"distance{rank}"] = gaps
    outputs.write_table(
        args.output, data if queries is None else queries, columns, outputs.asks_for_facts(args)
    )
