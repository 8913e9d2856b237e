"""`mask-torch apply`: use a saved model on new sequences."""

import argparse
import logging
from typing import Any

from mask_torch.cli import outputs
from mask_torch.cli.inputs import add_input_options, read_inputs
from mask_torch.cli.options import add_device_option, add_output_option, add_running_options
from mask_torch.cli.outliers import write_scores

logger = logging.getLogger("mask_torch")


def add_parser(commands: Any) -> None:
    summary = "embed, assign or predict new sequences with a saved model"
    parser = commands.add_parser("apply", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from --save")
    add_output_option(parser)
    outputs.add_plot_option(parser)
    add("--uncertainty", action="store_true", help="add a prediction's probability or std")
    add("--save", metavar="STREAM", help="with - for FILE: keep the stream, to go on from as MODEL")
    add_input_options(parser)
    add_device_option(add)
    add_running_options(add)
    parser.set_defaults(run=run, missing=None)


def run(args: argparse.Namespace) -> None:
    is_feed = "-" in args.files  # whose saved stream may replace the one that it went on from
    outputs.check_outputs(argparse.Namespace(**vars(args) | ({"model": None} if is_feed else {})))
    if args.save is not None and not is_feed:
        raise ValueError("--save keeps the state of a stream: give - in place of the files")
    from sklearn.base import is_classifier, is_clusterer, is_outlier_detector, is_regressor

    from mask_torch.estimators.stepwise.method import StepMethod
    from mask_torch.estimators.stepwise.stream import Stream
    from mask_torch.storage.models import load

    model = load(args.model)
    kind = type(model).__name__
    if isinstance(model, StepMethod | Stream):
        from mask_torch.cli import feed, stepwise

        (feed.run if is_feed or isinstance(model, Stream) else stepwise.apply)(args, model)
        return
    if is_feed:
        raise ValueError(
            f"- needs a model from `fit --step-labels COLUMN --causal`; {args.model} holds a {kind}"
        )
    if kind in ("SequenceKernel", "RNTKNeighbors"):
        raise ValueError(f"{args.model} holds a {kind}, which is used from Python: mask_torch.load")
    if args.plot is not None and hasattr(model, "predict"):
        raise ValueError(f"--plot needs a model from `embed`; {args.model} holds a {kind}")
    if args.uncertainty and not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"--uncertainty needs a model from `fit`; {args.model} holds a {kind}")
    adopt(model, args)
    data = read_inputs(args)

    if is_outlier_detector(model):
        write_scores(args.output, data, -model.score_samples(data), model)
        return
    if is_clusterer(model):
        columns = {"cluster": model.predict(data)}
    elif is_classifier(model):
        probabilities = model.predict_proba(data)
        columns = {"prediction": model.classes_[probabilities.argmax(axis=1)]}
        if args.uncertainty:
            columns["probability"] = probabilities.max(axis=1)
    elif is_regressor(model):
        found = model.predict(data, return_std=True) if args.uncertainty else [model.predict(data)]
        columns = {}
        for name, values in zip(("prediction", "std"), found, strict=False):
            columns |= outputs.numbered(name, values) if values.ndim == 2 else {name: values}
    else:
        points = model.set_output(transform="default").transform(data)
        columns = outputs.numbered("dim", points)
        if args.plot is not None:
            outputs.write_map(args, data, points, model)
    outputs.write_table(args.output, data, columns, outputs.asks_for_facts(args))


def adopt(model: Any, args: argparse.Namespace) -> None:
    """Read the input as the saved model's was read, and run the model as the options say."""
    from sklearn.base import is_outlier_detector

    from mask_torch.encoders.choice import to_record
    from mask_torch.sequences.data import listing
    from mask_torch.views.fact_encoder import checked_facts

    args.missing, encoder = args.missing or model.kernel_.missing, model.kernel_.encoder_
    args.encoder = args.encoder or (encoder and to_record(encoder)["kind"])
    if args.text_model is not None and args.encoder == "text" and encoder is not None:
        encoder.set_params(model=args.text_model)  # it has moved; its hash is still checked
    args.keep_end |= is_outlier_detector(model) and args.cut is not None  # as `outliers` does
    running = {"device": args.device, "n_jobs": args.jobs, "progress": args.progress}
    running |= {"backend": "auto", "missing": args.missing, "scheduler": args.scheduler}
    facts = checked_facts(model.kernel_.facts)
    if args.facts is not None and set(args.facts) != set(facts):
        raise ValueError(
            f"a model keeps its facts, {listing(list(facts)) or 'none'}: leave out --facts"
        )
    args.facts = facts
    running |= {"time": "ignore"} if args.ignore_time else {}
    model.set_params(missing="error", **{f"kernel__{name}": v for name, v in running.items()})
