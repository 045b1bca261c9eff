"""Finds the argument that is to blame when a call fails on a value of the wrong type."""

import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

NUMBERS = {int: Integral, float: Real}


def misfit(arguments: Mapping[str, Any], annotations: Mapping[str, Any]) -> str | None:
    """A sentence on the first argument that does not fit its annotation."""
    for name, value in arguments.items():
        if not _fits(value, kind := annotations.get(name, Any)):
            expected = str(getattr(kind, "__name__", kind) if type(kind) is type else kind)
            return f"{name} must be {expected.replace('collections.abc.', '')}, got {reprlib.repr(value)}"
    return None


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Any or not isinstance(origin, type):
        return True
    if parts and issubclass(origin, Iterable) and not issubclass(origin, Mapping):
        return isinstance(value, list | tuple | np.ndarray) and all(_fits(one, parts[0]) for one in value)
    return isinstance(value, NUMBERS.get(origin, origin))
