"""Find the rule or redactor that a text names: built-in names and `package.module:name`, with commas between."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from agent_capture.config import values

if TYPE_CHECKING:
    from agent_capture.settings import Redactor, Rule


def load_rule(text: object) -> Rule:
    """The rule that keeps a run when any of the named rules does. Raises `ValueError` with the cause."""
    from agent_capture.rules import BUILT_IN, any_of

    rules = _load_all(text, BUILT_IN)
    return cast("Rule", rules[0] if len(rules) == 1 else any_of(*rules))


def load_redactor(text: object) -> Redactor:
    """The redactor that applies the named ones in order. Raises `ValueError` with the cause."""
    from agent_capture.redactors import BUILT_IN, chain

    redactors = _load_all(text, BUILT_IN)
    return cast("Redactor", redactors[0] if len(redactors) == 1 else chain(*redactors))


def _load_all(text: object, built_in: Mapping[str, Any]) -> list[Any]:
    return [_load(name, built_in) for name in values.names(text) or ("",)]


def _load(name: str, built_in: Mapping[str, Any]) -> Any:
    if ":" not in name:
        try:
            return built_in[name.lower().replace("-", "_")]
        except KeyError:
            known = ", ".join(built_in)
            raise ValueError(f"{name!r} is neither a built-in name ({known}) nor package.module:name") from None
    found = _import(name)
    if isinstance(found, type) or not callable(found):
        raise ValueError(f"{name!r} is not a function or a callable instance")
    return found


def _import(name: str) -> Any:
    module_name, _, path = (part.strip() for part in name.partition(":"))
    try:
        with _working_directory_on_path():
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ValueError(f"{name!r} cannot be imported: there is no module {error.name!r}") from error
    except (Exception, SystemExit) as error:
        raise ValueError(f"{name!r} cannot be imported: it raised {type(error).__name__}") from error
    try:
        return functools.reduce(getattr, path.split("."), module)
    except Exception as error:
        raise ValueError(f"{name!r} cannot be found: {module_name} has no {path!r}") from error


@contextmanager
def _working_directory_on_path() -> Iterator[None]:
    """A console script, unlike `python -m`, starts without it. It goes last, so that it shadows nothing."""
    here = os.getcwd()
    missing = here not in sys.path
    if missing:
        sys.path.append(here)
    try:
        yield
    finally:
        if missing and here in sys.path:
            sys.path.remove(here)
