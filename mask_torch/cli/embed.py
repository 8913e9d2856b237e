"""`mask-torch embed`: a map of the sequences."""

import argparse
from typing import Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import read_inputs
from mask_torch.cli.options import add_method_options, count, given, method_settings

_METHODS = {"tsne": "RNTKTSNE", "pca": "RNTKPCA", "isomap": "RNTKIsomap"}
_OWN_OPTIONS = {"perplexity": "tsne", "n_neighbors": "isomap"}


def add_parser(commands: Any) -> None:
    summary = "give each sequence a place on a map"
    parser = commands.add_parser("embed", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("--method", choices=tuple(_METHODS), default="tsne", help="(default: tsne)")
    add("--n-components", type=count, default=2, metavar="D", help="dimensions (default: 2)")
    add("--perplexity", type=float, metavar="X", help="of t-SNE (default: 30, or less if few)")
    add("--n-neighbors", type=count, metavar="K", help="of Isomap (default: 10)")
    outputs.add_plot_option(parser)
    add("--save", metavar="MODEL", help="keep the map, to place new sequences with `apply`")
    add_method_options(parser, certify=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import mask_torch

    own = given(args, tuple(_OWN_OPTIONS))
    for name in own:
        if _OWN_OPTIONS[name] != args.method:
            raise ValueError(f"--{name.replace('_', '-')} needs --method {_OWN_OPTIONS[name]}")
    outputs.check_outputs(args)
    data = read_inputs(args)
    method = getattr(mask_torch, _METHODS[args.method])
    model = method(args.n_components, **own, **method_settings(args))
    points = model.fit_transform(data)
    outputs.write_model(args.save, model)
    if args.plot is not None:
        outputs.write_map(args, data, points, model)
    outputs.write_table(
        args.output, data, outputs.numbered("dim", points), outputs.asks_for_facts(args)
    )
