"""Redactors that look for nothing: they keep, drop or hand on what they are told to."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from agent_capture.composing import Plan, composed, handles_conversation, text_set
from agent_capture.core.conversation import Conversation, ToolCall
from agent_capture.core.event import ToolActivity
from agent_capture.core.fields import copy_with, map_content, table, without_content
from agent_capture.core.json_values import json_safe
from agent_capture.core.record import CaptureRecord, default_redactor

if TYPE_CHECKING:
    from agent_capture.settings import Redactor

_Path = list[str]
"""The keys that lead into a JSON value. An empty path is the whole value."""
_PathsByField = dict[str, list[_Path]]
_Call = TypeVar("_Call", ToolActivity, ToolCall)

_RECORD_FIELDS = [field.name for field in table(CaptureRecord) if field.is_content]
_CALL_FIELDS = [field.name for field in table(ToolActivity) if field.is_content]
_WHOLE_CALL: _PathsByField = {name: [[]] for name in _CALL_FIELDS}


@handles_conversation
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
    """Apply `function` to every string in a record's content, the keys of tool arguments and results included."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")

    def checked(value: str) -> str:
        result = function(value)
        if not isinstance(result, str):
            raise TypeError(f"the function must return a str, not {type(result).__name__}")
        return result

    def mapped(value: Any) -> Any:
        if isinstance(value, str):
            return checked(value)
        if isinstance(value, dict):
            return distinct_keys((checked(key), mapped(item)) for key, item in value.items())
        if isinstance(value, list):
            return [mapped(item) for item in value]
        return value

    return handles_conversation(lambda record: map_content(record, mapped))


def distinct_keys(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return a dict that loses no value when redaction makes keys equal: a repeated key gets `#2`, `#3` and so on."""
    result: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for key, value in items:
        name = key
        while name in result:
            repeats[key] = repeats.get(key, 1) + 1
            name = f"{key}#{repeats[key]}"
        result[name] = value
    return result


def keep_only(*fields: str, tools: Iterable[str] | None = None) -> Callable[[CaptureRecord], CaptureRecord]:
    """Keep the named content and drop the rest.

    A field is `input_text`, `output_text`, `conversation`, `arguments`, `result`, or a path such as `result.items.sku`.
    `tools` limits arguments and results to those tools. If no field names either, they keep both. Paths and `tools`
    also limit the calls inside a conversation.
    """
    tool_names = None if tools is None else text_set("tools", tools)
    paths = _paths_by_field(text_set("fields", fields))
    if tool_names is not None and not paths.keys() & _CALL_FIELDS:
        paths |= _WHOLE_CALL
    if not paths:
        raise ValueError("name at least one field or tool to keep")

    def keep(record: CaptureRecord) -> CaptureRecord:
        changes = {
            field.name: field.default for field in table(type(record)) if field.is_content and field.name not in paths
        }
        changes["tool_calls"] = _kept_calls(record.tool_calls, paths, tool_names)
        if "conversation" in paths and record.conversation is not None:
            changes["conversation"] = _kept_conversation(record.conversation, _WHOLE_CALL | paths, tool_names)
        return copy_with(record, changes)

    keep.__name__ = "keep_only"
    return handles_conversation(keep)


def _paths_by_field(fields: Iterable[str]) -> _PathsByField:
    """Group names such as `result.items.sku` by their first part. Raise ValueError for one that is no content."""
    paths: _PathsByField = {}
    for field in fields:
        name, *path = field.split(".")
        is_in_call = name in _CALL_FIELDS and "" not in path
        if field not in _RECORD_FIELDS and not is_in_call:
            known = ", ".join(_RECORD_FIELDS + _CALL_FIELDS)
            raise ValueError(f"{field!r} is not one of {known}, or a path in the last two")
        paths.setdefault(name, []).append(path)
    return paths


def _kept_conversation(conversation: Conversation, paths: _PathsByField, tools: Container[str] | None) -> Conversation:
    changes = {}
    for name in ("history", "turns"):
        changes[name] = tuple(
            copy_with(each, {"tool_calls": _kept_calls(each.tool_calls, paths, tools)})
            for each in getattr(conversation, name)
        )
    return copy_with(conversation, changes)


def _kept_calls(calls: Iterable[_Call], paths: _PathsByField, tools: Container[str] | None) -> tuple[_Call, ...]:
    """Return the calls with only the content at `paths`, and with none if `tools` leaves their tool out."""
    kept = []
    for call in calls:
        is_wanted = tools is None or call.name in tools
        kept.append(_kept_call(call, paths if is_wanted else {}))
    return tuple(kept)


def _kept_call(call: _Call, paths: _PathsByField) -> _Call:
    kept = {name: _selected(json_safe(getattr(call, name)), paths[name]) for name in _CALL_FIELDS if name in paths}
    return copy_with(without_content(call), kept)


def _selected(value: Any, paths: list[_Path]) -> Any:
    """Return what the paths lead to in a JSON value, with the objects and lists around it."""
    if [] in paths:
        return value
    if isinstance(value, list):
        return [_selected(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    selected = {}
    for key, item in value.items():
        inner = [rest for first, *rest in paths if first == key]
        if inner:
            selected[key] = _selected(item, inner)
    return selected
