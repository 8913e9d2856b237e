"""The `mask-torch` command. Each command imports its numerics only when it runs."""

import argparse
import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from mask_torch import __version__

_COMMANDS = (
    *("demo", "embed", "cluster", "fit", "evaluate", "apply", "explain"),
    *("outliers", "neighbors", "segment", "gram", "validate", "info"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for bad input, 130 after Ctrl-C."""
    parser = argparse.ArgumentParser(
        prog="mask-torch",
        description="Map, cluster and classify sequences of unequal length.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        import_module(f"{__name__}.{name}").add_parser(commands)
    for command in commands.choices.values():
        command.allow_abbrev = False  # or a new option could break a script
    args = parser.parse_args(argv)
    if argv is None:
        _collect_less()
    try:
        with _notes_on_stderr():
            return args.run(args) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print(f"mask-torch: error: {_message(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("mask-torch: interrupted", file=sys.stderr)
        return 130


def _collect_less() -> None:
    """The imports make many lasting objects, which the collector would scan again and again."""
    gc.set_threshold(200_000, 100)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton, which transformers imports, reports each of its uncollected objects as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:  # a command may fit several models to one input
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    logger, handler = logging.getLogger("mask_torch"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
