"""The input options that all commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mask_torch.io.options import CHOICES, ReadOptions

if TYPE_CHECKING:
    from mask_torch.sequences.data import SequenceData

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def add_input_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """Add FILE... and the options that say how to read it."""
    parser.add_argument(
        "files",
        nargs="+" if required else "*",
        metavar="FILE",
        help="a table (.csv, .txt, .xlsx, .parquet, .feather, .arff), .ts, .tsf, .jsonl, arrays "
        "(.npy, .npz, .mat, .h5), FASTA or audio, or a folder or archive of such files",
    )
    add = parser.add_argument_group(
        "input", 'Columns go by name or by number from 1, several with commas; "" means none.'
    ).add_argument
    add("--id", metavar="COLUMNS", help="what tells sequences apart (default: by its name)")
    add("--time", metavar="COLUMNS", help="what orders the steps (default: by its name)")
    add("--label", metavar="COLUMN", help="the class or target (default: by its name)")
    add("--channels", metavar="COLUMNS", help="the values (default: all other columns)")
    add("--ignore", metavar="COLUMNS", help="columns to leave out")
    add("--group", metavar="COLUMN", help="whose sequence it is, such as a person or a machine")
    add("--metadata", metavar="COLUMNS", help="facts about whole sequences, to keep beside them")
    add(
        "--facts",
        type=lambda text: tuple(name.strip() for name in text.split(",") if name.strip()),
        metavar="COLUMNS",
        help="facts about whole sequences that the model may use, by name (default: none)",
    )
    add("--ignore-time", action="store_true", help="use the steps' order, and not their times")
    add("--step-labels", metavar="COLUMN", help="a label for each step of a long recording")
    add("--variable", metavar="COLUMN", help="which channel a row holds, if it holds only one")
    add("--value", metavar="COLUMN", help="with --variable: the column of values")
    add("--labels", metavar="FILE", help="a table of labels and other facts, joined by id")
    add(
        "--name-pattern",
        metavar="PATTERN",
        help="what the end of each file's path says, as in '{label}/{group}_{take}'",
    )
    add(
        "--files",
        dest="files_hold",
        choices=CHOICES["files"],
        help="what each file of a folder, or each sheet, holds (default: sequences)",
    )
    add(
        "--na",
        action="append",
        metavar="TEXT",
        help="what else stands for a missing value in a table, such as -9999; may be repeated",
    )
    add(
        "--missing",
        choices=("error", "drop", "interpolate", "mask"),
        default="error",
        help="refuse missing values (default), drop their steps, or interpolate them; mask "
        "interpolates too, and allows for channels that a sequence lacks altogether",
    )
    add(
        "--encoder",
        choices=CHOICES["encoder"],
        help="read the input as audio, as letters or events, or as text (default: by its format; "
        "never text, which downloads a model)",
    )
    add("--text-model", metavar="NAME", help="the Hugging Face model for text, or its folder")

    add = parser.add_argument_group("long recordings").add_argument
    add("--cut", type=int, metavar="STEPS", help="cut each sequence into pieces of this length")
    add("--stride", type=int, metavar="STEPS", help="from piece to piece (default: no overlap)")
    add(
        "--label-rule",
        choices=("majority", "last", "pure"),
        help="a piece takes its steps' commonest label (default) or the last one; pure leaves "
        "out the pieces that have several",
    )
    add("--keep-end", action="store_true", help="add a piece that ends at the last step")

    add = parser.add_argument_group(
        "ambiguous input", "An error names the one to use."
    ).add_argument
    add(
        "--layout",
        choices=CHOICES["layout"],
        help="a row is a step (long), a row is a sequence (wide), or a column is one (columns)",
    )
    add("--header", type=int, metavar="LINE", help="the line of the column names; 0 for none")
    add(
        "--sep",
        type=lambda text: _SEPARATOR_NAMES.get(text, text),
        metavar="CHAR",
        help="what separates cells: a character, tab or space",
    )
    add("--decimal", choices=CHOICES["decimal"], metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=CHOICES["date_order"], help="how to read 01/02/03")
    add(
        "--time-format", metavar="FORMAT", help="how times are spelled, as in '%%d.%%m.%%y %%Hh%%M'"
    )
    add(
        "--falls",
        choices=CHOICES["falls"],
        help="where the time falls: keep the row order, or sort",
    )
    add("--repeats", choices=CHOICES["repeats"], help="for rows with the same id and time")
    add("--sheet", metavar="NAME", help="sheets of a workbook, or one of several named arrays")
    add(
        "--channels-first",
        action=argparse.BooleanOptionalAction,
        help="arrays are (channels, time), not (time, channels)",
    )
    add("--encoding", default=ReadOptions.encoding, metavar="NAME", help="of text (default: UTF-8)")


def encoder_of(args: argparse.Namespace) -> Any:
    """The estimators' `encoder=` for --encoder and --text-model."""
    if args.text_model is None:
        return args.encoder or "auto"
    if args.encoder not in (None, "text"):
        raise ValueError(f"--text-model does not go with --encoder {args.encoder}")
    from mask_torch.encoders.text import TextTokens

    return TextTokens(args.text_model)


def read_quietly(args: argparse.Namespace, files: Sequence[str] | None = None) -> SequenceData:
    """Read `files` (by default `args.files`) under the options in `args`."""
    from mask_torch.io.read import read_paths
    from mask_torch.sequences.cut import cut_quietly

    if args.cut is None and (args.stride is not None or args.label_rule or args.keep_end):
        raise ValueError("--stride, --label-rule and --keep-end need --cut, the length of a piece")
    encoder = args.encoder or (args.text_model and "text")
    options = ReadOptions.among(vars(args) | {"files": args.files_hold, "encoder": encoder})
    data = read_paths(args.files if files is None else files, options)
    if args.cut is None:
        return data
    return cut_quietly(data, args.cut, args.stride, args.label_rule or "majority", args.keep_end)


def read_inputs(args: argparse.Namespace, files: Sequence[str] | None = None) -> SequenceData:
    """Read the input, say how on standard error, and refuse missing values unless --missing."""
    import numpy as np

    from mask_torch.io.base.assemble import absent_channel, locate
    from mask_torch.sequences.data import count, describe, is_numeric

    data = read_quietly(args, files)
    print(f"Read {describe(data)}", *data.notes[:3], sep="\n  ", file=sys.stderr)
    if len(data.notes) > 3:
        print(f"  and {count(len(data.notes) - 3, 'more input')}", file=sys.stderr)
    for warning in data.warnings[:5]:
        print(f"warning: {warning}", file=sys.stderr)
    if len(data.warnings) > 5:
        print(f"`mask-torch info` lists all {len(data.warnings)} warnings", file=sys.stderr)
    if data.sparse and args.missing == "error":
        return data
    if args.missing != "mask" and (absent := absent_channel(data)):
        raise ValueError(f"{absent}; use --missing mask, or leave the channel out with --ignore")
    if args.missing == "error" and (place := locate(data, np.isnan)):
        total = sum(int(np.isnan(s).sum()) for s in data.sequences if is_numeric(s))
        raise ValueError(
            f"{place[0]}: missing value in {place[1]} ({total:,} in all); "
            "use --missing drop or --missing interpolate"
        )
    return data
