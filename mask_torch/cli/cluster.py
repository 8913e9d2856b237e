"""`mask-torch cluster`: groups of similar sequences."""

import argparse
import logging
from typing import Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, count, method_settings

_LISTED = 20

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "sort the sequences into groups"
    parser = commands.add_parser("cluster", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("-k", type=count, metavar="K", help="groups (default: 2 to 10, by silhouette)")
    outputs.add_plot_option(parser)
    add("--save", metavar="MODEL", help="keep the groups, to assign new sequences with `apply`")
    add_method_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    outputs.check_outputs(args)
    data = read_inputs(args)
    from mask_torch import RNTKTSNE, RNTKKMeans
    from mask_torch.sequences.data import count as counted
    from mask_torch.sequences.data import quote

    model = RNTKKMeans(args.k or "auto", **method_settings(args)).fit(data)
    score = model.silhouette_scores_.get(model.n_clusters_)
    reason = "" if score is None else f", which gave the best silhouette ({score:.2f})"
    logger.info("Made %s%s", counted(model.n_clusters_, "cluster"), reason)
    for number, medoid in enumerate(model.medoid_indices_[:_LISTED]):
        size = counted(int((model.labels_ == number).sum()), "sequence")
        logger.info(
            "  cluster %d: %s, of which %s is typical", number, size, quote(data.ids[medoid])
        )
    outputs.write_model(args.save, model)
    if args.plot is not None:
        tsne = RNTKTSNE(**method_settings(args)).set_params(kernel__certify=False)
        outputs.write_map(args, data, tsne.fit_transform(data), tsne, model.labels_)
    outputs.write_table(args.output, data, {"cluster": model.labels_}, outputs.asks_for_facts(args))
