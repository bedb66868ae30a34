"""Checks of public arguments. Each error is one line that gives the bad value and the rule."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import NoReturn

import numpy as np

from whitener_edge.errors import ArgumentError, first_line

AnyPath = str | os.PathLike[str]


def checked_number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and low <= float(value) <= high):
        _refuse(name, value, f"a number from {low:g} to {high:g}")
    return float(value)


def checked_count(name: str, value: object, low: int, high: int | None = None) -> int | None:
    """Return a whole number within the limits. None is allowed, and means the default."""
    if value is None:
        return None
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    count = int(value) if is_whole and not isinstance(value, bool) else low - 1  # type: ignore[call-overload]
    if count < low or (high is not None and count > high):
        _refuse(name, value, f"a whole number, {low} " + (f"to {high}" if high else "or more"))
    return count


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    *others, last = choices
    if not (isinstance(value, str) and value in (*others, last)):
        raise ArgumentError(f"unknown {name} {_shown(value)}; use {', '.join(others)} or {last}")


def check_flags(**flags: object) -> None:
    """Accept only true or false values. Python would treat any text as true, even "no"."""
    for name, value in flags.items():
        if not is_flag(value):
            _refuse(name, value, "True or False")


def is_flag(value: object) -> bool:
    return isinstance(value, Integral | np.bool_) and value in (0, 1)


def checked_path(name: str, value: object, rule: str = "a name or a path") -> str:
    if not (isinstance(value, str | os.PathLike) and (path := os.fsdecode(value))):
        _refuse(name, value, rule)
    return path


def _refuse(name: str, value: object, rule: str) -> NoReturn:
    raise ArgumentError(f"{name} is {_shown(value)}; it must be {rule}")


def _shown(value: object) -> str:
    return first_line(f"{value!r:.80}")
