"""`mask-torch gram`: the exact matrix, as a file."""

import argparse
import logging
from typing import Any

from mask_torch.cli.inputs import add_input_options, read_inputs
from mask_torch.cli.options import add_kernel_options, build_kernel
from mask_torch.cli.outputs import check_outputs

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "write the exact Gram matrix, resuming unfinished work"
    parser = commands.add_parser("gram", help=summary, description=f"W{summary[1:]}.")
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="K.npy", help="rows and columns in input order")
    add("--distance", action="store_true", help="write distances, not the kernel")
    add("--restart", action="store_true", help="discard unfinished work in K.npy.partial")
    add_input_options(parser)
    add_kernel_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    check_outputs(args)
    data = read_inputs(args)
    from mask_torch.storage.gram import write_gram

    kernel = build_kernel(args).set_params(output="distance" if args.distance else "kernel")
    matrix = write_gram(data, args.output, kernel=kernel, restart=args.restart)
    logger.info("Wrote a %s matrix of %d by %d to %s", matrix.dtype, *matrix.shape, args.output)
