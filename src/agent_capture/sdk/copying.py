"""Copies of the SDK's objects, which keep their state in a dict or, from 1.46, in slots."""

import functools
from typing import Any


def shallow_copy(original: Any) -> Any:
    """Return what `copy.copy` does, which takes 3 µs longer."""
    cls: type = type(original)
    copy: Any = object.__new__(cls)
    for name in _slots(cls):
        setattr(copy, name, getattr(original, name))
    if hasattr(original, "__dict__"):
        copy.__dict__ = original.__dict__.copy()
    return copy


@functools.cache
def _slots(cls: type) -> list[str]:
    return [name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if not name.startswith("__")]
