"""Check the settings that were given in code. A bad one raises, and names itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from agent_capture.config import values
from agent_capture.config.loading import load_redactor, load_rule
from agent_capture.core.limits import Limits
from agent_capture.core.store import CaptureStore


def check_arguments(code: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments in the form that `Settings` holds, without those that are None."""
    checked = {}
    for name, value in code.items():
        if name not in _CHECKS:
            raise TypeError(f"{name} is not a setting")
        try:
            if value is not None:
                checked[name] = _CHECKS[name](value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name} {error}") from error.__cause__
    return checked


def _require(holds: bool, value: Any, expected: str) -> Any:
    if not holds:
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"must be {expected}, not {given}")
    return value


def _has_method(value: object, name: str) -> bool:
    return not isinstance(value, type) and callable(getattr(value, name, None))


def _function(load: Callable[[str], Any], value: object) -> Any:
    if isinstance(value, str):
        return load(value)
    return _require(_has_method(value, "__call__"), value, "a function, a built-in name or 'package.module:name'")


def _sample_rate(value: object) -> float:
    return values.rate(_require(isinstance(value, (int, float)) and not isinstance(value, bool), value, "a number"))


def _store(value: object) -> Any:
    return _require(isinstance(value, CaptureStore) and _has_method(value, "append"), value, "a CaptureStore")


def _is_log_exporter(value: object) -> bool:
    from opentelemetry.sdk.trace.export import SpanExporter

    return _has_method(value, "export") and not isinstance(value, SpanExporter)


def _debug(value: object) -> Any:
    usable = _has_method(value, "on_event") or _is_log_exporter(value)
    return _require(usable, value, "a DebugCapture or a log record exporter")


def _list(accepts: Callable[[object], bool], expected: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str):
        return values.names(value)
    _require(isinstance(value, Collection), value, expected)
    return tuple(_require(accepts(item), item, expected) for item in value)


def _names_a_processor(item: object) -> bool:
    return isinstance(item, str) or hasattr(item, "on_end") or hasattr(item, "on_emit")


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "rule": partial(_function, load_rule),
    "redactor": partial(_function, load_redactor),
    "sample_rate": _sample_rate,
    "store": _store,
    "record_exporter": lambda value: _require(_is_log_exporter(value), value, "a log record exporter"),
    "debug": _debug,
    "error_text": lambda value: _require(isinstance(value, bool), value, "True or False"),
    "keep_attributes": partial(_list, lambda item: isinstance(item, str), "a list of globs"),
    "trusted_processors": partial(_list, _names_a_processor, "a list of processors, their classes or class names"),
    "limits": lambda value: _require(isinstance(value, Limits), value, "a Limits"),
}
