"""The parts of a record that hold content. Names, ids and status are structure, and no redactor here changes them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import json_safe
from agent_capture.core.record import CaptureRecord


def content_of(record: CaptureRecord) -> list[Any]:
    """A copy of the input, each call's arguments and result, and the output, in the order in which they arose.

    It holds JSON's types only, so that no object can turn into unredacted text when the record is written.
    """
    content = [json_safe(record.input_text)]
    for call in record.tool_calls:
        content += (json_safe(call.arguments), json_safe(call.result))
    content.append(json_safe(record.output_text))
    return content


def with_content(record: CaptureRecord, content: list[Any]) -> CaptureRecord:
    """The reverse of `content_of`."""
    parts = iter(content)
    input_text = next(parts)
    calls = [ToolActivity(call.name, next(parts), next(parts), call.error) for call in record.tool_calls]
    return replace(record, input_text=input_text, output_text=next(parts), tool_calls=tuple(calls))


def distinct_keys(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A dict that loses no value when redaction makes keys equal: a repeated key gets `#2`, `#3` and so on."""
    result: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for key, value in items:
        name = key
        while name in result:
            repeats[key] = repeats.get(key, 1) + 1
            name = f"{key}#{repeats[key]}"
        result[name] = value
    return result
