"""Copies of the SDK's objects, which keep their state in a dict or, from 1.46, in slots."""

import functools
from typing import Any


def shallow_copy(original: Any) -> Any:
    """What `copy.copy` gives, several times as fast."""
    cls: type = type(original)
    clone: Any = object.__new__(cls)
    for name in _slots(cls):
        setattr(clone, name, getattr(original, name))
    if hasattr(original, "__dict__"):
        clone.__dict__.update(original.__dict__)
    return clone


@functools.cache
def _slots(cls: type) -> list[str]:
    return [name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if not name.startswith("__")]
