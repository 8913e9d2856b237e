"""Arrays that were costly to make, kept for a while."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock

import numpy as np


class Recent:
    """Holds copies of the arrays last used, up to `capacity` bytes. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._room, self._lock = capacity, Lock()
        self._arrays: OrderedDict[Hashable, np.ndarray] = OrderedDict()

    def get(self, key: Hashable) -> np.ndarray | None:
        """A read-only array, or None."""
        with self._lock:
            if key in self._arrays:
                self._arrays.move_to_end(key)
            return self._arrays.get(key)

    def add(self, key: Hashable, array: np.ndarray) -> None:
        with self._lock:
            if key not in self._arrays:
                self._arrays[key] = kept = array.copy()
                kept.flags.writeable = False
                self._room -= kept.nbytes
            while self._room < 0:
                self._room += self._arrays.popitem(last=False)[1].nbytes
