"""Checks of settings, with messages that name the setting.

Compiled models trace these, and torch 2.6 cannot trace a union of types, so they use tuples.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, (str, type(None))) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_count(name: str, value: Any, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def check_auto_count(name: str, value: Any) -> int | str | None:
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    return check_count(f"{name}, unless 'auto' or None,", value)


def check_number(name: str, value: Any, *, positive: bool = False) -> float:
    number = float(value) if isinstance(value, Real) else math.nan
    if not 0 <= number < math.inf or (positive and number == 0):
        bound = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {bound}; got {value!r}")
    return number


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False; got {value!r}")
    return bool(value)
