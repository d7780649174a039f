"""The parts of a record that hold content. Names, ids and status are structure, and no redactor here changes them."""

from collections.abc import Iterable
from typing import Any

from agent_capture.core.fields import map_content
from agent_capture.core.record import CaptureRecord


def content_of(record: CaptureRecord) -> list[Any]:
    """A copy of each piece of content, in JSON's types."""
    content: list[Any] = []
    map_content(record, content.append)
    return content


def with_content(record: CaptureRecord, content: list[Any]) -> CaptureRecord:
    """The reverse of `content_of`."""
    pieces = iter(content)
    return map_content(record, lambda _: next(pieces))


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
