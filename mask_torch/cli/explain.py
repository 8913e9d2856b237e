"""`mask-torch explain`: each step's share of what a saved model gives."""

from __future__ import annotations

import argparse
import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mask_torch.cli import outputs
from mask_torch.cli.apply import adopt
from mask_torch.cli.inputs import add_input_options, read_inputs
from mask_torch.cli.options import add_device_option, add_output_option, add_running_options

if TYPE_CHECKING:
    import numpy as np

    from mask_torch.plots.shares import Panel
    from mask_torch.sequences.data import SequenceData

_PICTURES = (".png", ".svg", ".pdf")
_PANELS, _MOST_PANELS = 12, 60

logger = logging.getLogger("mask_torch")


class Target(NamedTuple):
    """What is explained."""

    argument: Any  # of the model's `explain`
    name: str | None  # None where each sequence has its own: its prediction
    result: str  # in words


def add_parser(commands: Any) -> None:
    summary = "give each step's share of a saved model's result"
    parser = commands.add_parser("explain", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("model", metavar="MODEL", help="from fit, cluster, outliers or embed --method pca")
    add(
        "--target",
        help="a class, a cluster, or a column such as dim2 (default: the one predicted, or dim1)",
    )
    add("--only", action="append", metavar="ID", help="just this sequence; may be repeated")
    add("--baseline", action="store_true", help="add the target, and the constant of its sum")
    add("--plot", metavar="FILE", help=f"draw the sequences in colour: {', '.join(_PICTURES)}")
    add_output_option(parser)
    add_input_options(parser)
    add_device_option(add)
    add_running_options(add)
    parser.set_defaults(run=run, missing=None)


def run(args: argparse.Namespace) -> None:
    if args.plot is not None and Path(args.plot).suffix.lower() not in _PICTURES:
        endings = ", ".join(_PICTURES)
        raise ValueError(f"cannot draw {args.plot}: its name must end in one of {endings}")
    outputs.check_outputs(args)
    import numpy as np

    from mask_torch.cli.steps import steps_of, write_steps
    from mask_torch.sequences.data import count
    from mask_torch.storage.models import load

    model = load(args.model)
    if not hasattr(model, "explain"):
        raise ValueError(
            f"{args.model} holds a {type(model).__name__}, whose result is no sum over steps: "
            "explain takes a model from fit, cluster, outliers or embed --method pca"
        )
    target = _target(model, args.target)
    adopt(model, args)
    data = _chosen(read_inputs(args), args.only)
    logger.info("Explaining %s", target.result)
    wanted = {"return_baseline": True, "return_facts": True}
    shares, baselines, facts = model.explain(data, target.argument, **wanted)
    steps = steps_of(model, data)

    names = np.full(len(shares), target.name or "")
    if target.name is None and (args.baseline or args.plot):
        names = model.predict(data).astype(str)
    if args.plot is not None:
        from mask_torch.plots.shares import save_shares

        totals = baselines + sum(facts.values()) + [part.sum() for part in shares]
        panels: list[Panel] = [
            steps[i].panel(_title(model, data, i, names[i], totals[i]), shares[i], data.channels)
            for i in _drawn(model, data, names, totals, args.only is not None)
        ]
        save_shares(args.plot, panels, f"share of {target.result}")
        some = "" if len(panels) == len(shares) else "; --only chooses others"
        logger.info("Drew %s in %s%s", count(len(panels), "sequence"), args.plot, some)
    more = {"target": names, "baseline": baselines} if args.baseline else {}
    more |= {f"share_of_{name}": own for name, own in facts.items()}
    write_steps(args.output, data, steps, shares, more)


def _target(model: Any, text: str | None) -> Target:
    from sklearn.base import is_classifier, is_clusterer, is_outlier_detector, is_regressor

    from mask_torch.sequences.data import listing, quote

    if is_classifier(model):
        if text is None:
            return Target(None, None, "the score of each sequence's predicted class")
        choices = dict(zip(map(str, model.classes_), model.classes_.tolist(), strict=True))
        result = f"the score of the class {quote(text)}"
    elif is_clusterer(model):
        if text is None:
            return Target(None, None, "the pull of each sequence's own cluster")
        choices = {str(number): number for number in range(model.n_clusters_)}
        result = f"the pull of cluster {text}"
    elif is_outlier_detector(model):
        text, choices, result = text or "score", {"score": None}, "the outlier score"
    else:
        # The columns of `apply`; or their positions, which count from 0 as in Python.
        if not is_regressor(model):
            names = [f"dim{n + 1}" for n in range(len(model.get_feature_names_out()))]
        elif model.solution_.scaling.flat:
            names = ["prediction"]
        else:
            names = [f"prediction{n + 1}" for n in range(len(model.solution_.scaling.unit))]
        positions = {str(number): name for number, name in enumerate(names)}
        text = names[0] if text is None else positions.get(text, text)
        choices = {name: number for number, name in enumerate(names)}
        result = "the prediction" if text == "prediction" else text
    if text not in choices:
        raise ValueError(f"--target must be one of {listing(list(choices))}; got {quote(text)}")
    return Target(choices[text], text, result)


def _chosen(data: SequenceData, ids: list[str] | None) -> SequenceData:
    from mask_torch.sequences.data import listing

    if ids is None:
        return data
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(ids))}
    rows = [i for i, name in enumerate(data.ids) if name in ranks]
    if absent := sorted(ranks.keys() - {data.ids[i] for i in rows}):
        raise ValueError(
            f"--only: no sequence is called {listing(absent)}; the ids are {listing(data.ids, 3)}"
        )
    return data.take(sorted(rows, key=lambda i: ranks[data.ids[i]]))


def _drawn(
    model: Any, data: SequenceData, names: np.ndarray, totals: np.ndarray, named: bool
) -> list[int]:
    """The strangest; the first of each prediction or label in turn; or a range of the results."""
    import numpy as np
    from sklearn.base import is_classifier, is_clusterer, is_outlier_detector

    from mask_torch.sequences.data import natural
    from mask_torch.sequences.overlaps import stretches, strongest_apart

    if named:
        return list(range(min(len(totals), _MOST_PANELS)))
    if is_outlier_detector(model):
        return strongest_apart(totals, stretches(data), _PANELS)
    kinds = names if len(set(names)) > 1 or data.labels is None else data.labels
    if (is_classifier(model) or is_clusterer(model)) and len(set(kinds)) > 1:
        seen, turns = Counter[str](), []
        for kind in kinds:
            seen[kind] += 1
            turns.append(seen[kind])
        return sorted(np.argsort(turns, kind="stable")[:_PANELS], key=lambda i: natural(kinds[i]))
    ranks = np.linspace(0, len(totals) - 1, min(len(totals), _PANELS)).round().astype(int)
    return np.argsort(-totals, kind="stable")[ranks].tolist()


def _title(model: Any, data: SequenceData, row: int, name: str, total: float) -> str:
    from sklearn.base import is_classifier, is_clusterer

    from mask_torch.plots.scatter import printable

    label = "" if data.labels is None else str(data.labels[row])
    own = printable(data.ids[row], 32) + (label and f" (label {printable(label, 16)})")
    name = printable(name, 16)
    if is_classifier(model):
        name = f"score of class {name}"
    elif is_clusterer(model):
        name = f"pull of cluster {name}"
    return f"{own}: {name} = {total:.3g}"
