"""`mask-torch apply MODEL -`: a row out for each row that arrives on standard input."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from sklearn.base import is_classifier

from mask_torch.cli import outputs
from mask_torch.cli.stepwise import adopt
from mask_torch.estimators.stepwise.stream import Stream
from mask_torch.io.feed import Feed
from mask_torch.io.options import ReadOptions
from mask_torch.io.results import write_rows
from mask_torch.sequences.data import quote

_MOST_IDS = 10_000  # each has a stream of its own

logger = logging.getLogger("mask_torch")


def run(args: argparse.Namespace, loaded: Any) -> None:
    """`loaded` is a model of steps, or a stream that was saved with one."""
    if args.files != ["-"]:
        raise ValueError("a stream reads standard input alone: give - in place of the files")
    if args.output is not None or args.plot is not None or args.cut is not None:
        raise ValueError("a stream answers on standard output: leave out -o, --plot and --cut")
    resumed = loaded if isinstance(loaded, Stream) else None
    model = loaded if resumed is None else resumed.model
    if args.save and not resumed and os.path.realpath(args.save) == os.path.realpath(args.model):
        raise ValueError(f"cannot write --save to {args.save}: that file is also the model")
    adopt(model, args)
    Stream.check(model)
    fitted, streams = model.model_, dict[str, Stream]()
    options = ReadOptions.among(vars(args) | {"files": None})
    facts = () if resumed else args.facts or ()
    channels = fitted.channel_names or len(fitted.head.kernel.unit)
    feed = Feed(sys.stdin.buffer, options, channels, facts, timed=not args.ignore_time)
    logger.info("Reading standard input: %s", feed.note)

    def answers() -> Iterator[list[Any]]:
        sure = ["probability" if is_classifier(model) else "std"] * args.uncertainty
        yield ["id", "step", "time", "prediction", *sure]
        for row in feed:
            try:
                if row.id not in streams:
                    _check_room(len(streams), row.id, alone=bool(args.save or resumed))
                    streams[row.id] = resumed or model.stream(row.facts or None)
                step = streams[row.id].count
                predicted, sure = streams[row.id].update([row.values], row.time, uncertainty=True)
            except ValueError as error:
                raise ValueError(f"{feed.place}: {error}") from None
            yield [row.id, step, row.stamp or step, predicted[0], *[sure.max()] * args.uncertainty]

    try:
        write_rows(answers())
    finally:  # so that the steps which were answered are not lost to a bad row or to Ctrl-C
        if last := next(iter(streams.values()), resumed):
            outputs.write_model(args.save, last)


def _check_room(streams: int, name: str, alone: bool) -> None:
    if alone and streams:
        raise ValueError(f"a saved stream follows one recording, and {quote(name)} is a second")
    if streams == _MOST_IDS:
        raise ValueError(f"there are over {_MOST_IDS:,} ids; if they number the rows, use --id ''")
