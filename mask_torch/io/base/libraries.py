"""Clear errors from the libraries that parse binary formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class RefusalError(ValueError):
    """A refusal of ours, which passes through `unreadable` as it is."""


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"reading it needs the extra [{extra}]: pip install {module}")


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file, sheet or line before the message of a refusal."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


@contextmanager
def unreadable(kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise nearly anything on a damaged file."""
    try:
        yield
    except (MemoryError, PermissionError, RefusalError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise ValueError(f"is damaged, cut short or no {kind} file ({cause})") from error
