"""A store for what can be computed again."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Cache(dict[Hashable, Any]):
    """A copy or a pickle of its owner starts without its contents."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def built(self, key: Hashable, build: Callable[[], Result]) -> Result:
        if key not in self:
            self[key] = build()
        return self[key]
