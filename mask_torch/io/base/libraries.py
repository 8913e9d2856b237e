"""Clear errors from the libraries that parse binary formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"reading it needs the extra [{extra}]: pip install {module}")


@contextmanager
def unreadable(kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise nearly anything on a damaged file."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise ValueError(f"is damaged, cut short or no {kind} file ({cause})") from error
