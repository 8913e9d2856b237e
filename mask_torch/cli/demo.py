"""`mask-torch demo`: the paper's Figure 1."""

import argparse
import logging
from pathlib import Path
from typing import Any

from mask_torch.cli.options import add_certify_option, add_device_option, seed

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "draw the paper's Figure 1, and score its four maps"
    parser = commands.add_parser("demo", help=summary, description=f"D{summary[1:]}.")
    add = parser.add_argument
    add("-o", "--output", default=".", metavar="DIR", help="for figure1.png (default: here)")
    add("--seed", type=seed, default=0, metavar="N", help="of the data and t-SNE (default: 0)")
    add_certify_option(add, True)
    add_device_option(add)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mask_torch.storage.atomic import check_writable

    path = Path(args.output, "figure1.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    from mask_torch import SequenceKernel, make_ode_sequences
    from mask_torch.plots.figure1 import four_maps, save_figure

    X, y = make_ode_sequences(random_state=args.seed)
    kernel = SequenceKernel.paper(certify=args.certify, device=args.device)
    maps = four_maps(X, y, kernel, args.seed)
    save_figure(path, maps, y)
    print(f"{'five-fold accuracy':<20}{'linear':>8}{'5 neighbours':>14}")
    for found in maps:
        print(f"{found.name:<20}{found.linear:>8.3f}{found.neighbours:>14.3f}")
    logger.info("Drew the figure in %s", path)
