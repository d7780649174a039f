"""The readers of single frameworks. To add one, add a file here: each class whose name ends in `Reader` is found."""

import importlib
import pkgutil

from agent_capture.readers.base import Reader


def framework_readers() -> list[type[Reader]]:
    """Return the readers that the modules of this package define, sorted by name."""
    found = []
    for entry in pkgutil.iter_modules(__path__, prefix=f"{__name__}."):
        for name, value in vars(importlib.import_module(entry.name)).items():
            if name.endswith("Reader") and value.__module__ == entry.name:
                found.append(value)
    return sorted(found, key=lambda reader: reader.__name__)
