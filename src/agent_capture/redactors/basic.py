"""Redactors that look for nothing: they keep, drop or hand on what they are told to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_capture.composing import Plan, composed, text_set
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import json_safe
from agent_capture.core.record import CaptureRecord, default_redactor
from agent_capture.redactors.content import content_of, distinct_keys, with_content

if TYPE_CHECKING:
    from agent_capture.settings import Redactor

_FIELDS = ("input_text", "output_text", "arguments", "result")


def keep_all(record: CaptureRecord) -> CaptureRecord:
    """Keep all content as it is. For local work and test data."""
    return record


def chain(*redactors: Redactor) -> Redactor:
    """Apply redactors in order. What one omits or marks as truncated, a later one cannot bring back."""

    def plan(record: CaptureRecord) -> Plan[CaptureRecord]:
        for redactor in redactors:
            result = yield redactor(record)
            if not isinstance(result, CaptureRecord):
                raise TypeError(f"a redactor must return a CaptureRecord, not {type(result).__name__}")
            if record.truncated and not result.truncated:
                result = replace(result, truncated=True)
            if result.content != "redacted":
                return default_redactor(result)
            record = result
        return record

    return composed(redactors, plan)


def map_strings(function: Callable[[str], str]) -> Callable[[CaptureRecord], CaptureRecord]:
    """Apply `function` to both texts and to every string in tool arguments and results, keys included."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")

    def text(value: str) -> str:
        result = function(value)
        if not isinstance(result, str):
            raise TypeError(f"the function must return a str, not {type(result).__name__}")
        return result

    def mapped(value: Any) -> Any:
        if isinstance(value, str):
            return text(value)
        if isinstance(value, dict):
            return distinct_keys((text(key), mapped(item)) for key, item in value.items())
        return [mapped(item) for item in value] if isinstance(value, list) else value

    return lambda record: with_content(record, mapped(content_of(record)))


def keep_only(*fields: str, tools: Iterable[str] | None = None) -> Callable[[CaptureRecord], CaptureRecord]:
    """Keep the named content and drop the rest.

    A field is `input_text`, `output_text`, `arguments`, `result`, or a path such as `result.items.sku`.
    `tools` limits arguments and results to those tools. If no field names either, they keep both.
    """
    names = None if tools is None else text_set("tools", tools)
    paths = [field.split(".") for field in text_set("fields", fields)]
    for first, *rest in paths:
        if first not in _FIELDS or (rest and first.endswith("_text")) or "" in rest:
            raise ValueError(
                f"{'.'.join([first, *rest])!r} is not one of {', '.join(_FIELDS)}, or a path in the last two"
            )
    if names is not None and all(path[0].endswith("_text") for path in paths):
        paths += (["arguments"], ["result"])
    if not paths:
        raise ValueError("name at least one field or tool to keep")

    def kept(call: ToolActivity) -> ToolActivity:
        parts = {}
        if names is None or call.name in names:
            parts = _selected({"arguments": json_safe(call.arguments), "result": json_safe(call.result)}, paths)
        return ToolActivity(call.name, parts.get("arguments"), parts.get("result"), call.error)

    return lambda record: replace(
        record,
        input_text=record.input_text if "input_text" in fields else "",
        output_text=record.output_text if "output_text" in fields else "",
        tool_calls=tuple(map(kept, record.tool_calls)),
        conversation=None,
    )


def _selected(value: Any, paths: list[list[str]]) -> Any:
    if [] in paths:
        return value
    if isinstance(value, list):
        return [_selected(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    return {
        key: _selected(item, rests)
        for key, item in value.items()
        if (rests := [path[1:] for path in paths if path[0] == key])
    }
