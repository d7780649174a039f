"""The limit on a request's items. An empty span is two bytes, so a limit on bytes does not bound the work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

MAX_ITEMS = 50_000
"""For each of a request's three levels. SDKs send 512 items at a time, and the Collector about 8,192."""
MAX_PARTS = 500_000
"""For the attributes, events and links of all items together. At 34 bytes each, that many fill 16 MiB."""

# Up to this size, parsing first takes under 100 MB, and spares each span the 0.7 µs of `check_unparsed`.
_SAFE_TO_PARSE_BYTES = 1 << 20
# In each signal: the field numbers of the resources, of a resource's scopes, and of a scope's items.
_LEVELS = (1, 2, 2)
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class TooManyItemsError(Exception):
    """A request is past one of these limits."""


def check_items(request: Any) -> None:
    """Count a parsed request in either encoding, before its spans or log records are read."""
    resources = _children([request], "resource_spans", "resource_logs", "resource_metrics")
    scopes = _children(resources, "scope_spans", "scope_logs", "scope_metrics")
    _check(sum(len(items) for items in _lists(scopes, "spans", "log_records", "metrics")))


def check_unparsed(body: bytes) -> None:
    """Count a large protobuf request, because parsing takes nearly a hundred times the size of an empty span."""
    if len(body) <= _SAFE_TO_PARSE_BYTES:
        return
    messages = [(0, len(body))]
    for wanted in _LEVELS:
        inner = []
        others = 0
        for number, start, end in _fields(body, messages):
            if number == wanted:
                inner.append((start, end))
            else:
                others += 1
            # A resource or scope has two other fields: its description and its schema URL.
            if len(inner) > MAX_ITEMS or others > 2 * MAX_ITEMS:
                raise TooManyItemsError
        messages = inner


def check_parts(items: Iterable[Any]) -> None:
    """Count the parts of parsed spans or log records, in either encoding."""
    parts = 0
    for item in items:
        parts += len(item.attributes) + len(getattr(item, "events", ())) + len(getattr(item, "links", ()))
    if parts > MAX_PARTS:
        raise TooManyItemsError


def _lists(messages: list[Any], *fields: str) -> list[Any]:
    return [getattr(message, field, None) or () for message in messages for field in fields]


def _children(messages: list[Any], *fields: str) -> list[Any]:
    lists = _lists(messages, *fields)
    _check(sum(map(len, lists)))
    return [child for children in lists for child in children]


def _check(count: int) -> None:
    if count > MAX_ITEMS:
        raise TooManyItemsError


def _fields(body: bytes, messages: list[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Yield the number, start and end of each field of the messages. Damage is left for the parser to find."""
    with suppress(IndexError):
        for position, end in messages:
            while position < end:
                tag, start = _varint(body, position)
                wire_type = tag & 7
                if wire_type == _LENGTH_DELIMITED:
                    size, start = _varint(body, start)
                    position = start + size
                elif wire_type == _VARINT:
                    _, position = _varint(body, start)
                else:
                    position = start + _FIXED_SIZES.get(wire_type, 0)
                yield tag >> 3, start, position


def _varint(body: bytes, position: int) -> tuple[int, int]:
    """Return the number at `position`, and the position after it. It has at most ten bytes."""
    value = shift = 0
    while body[position] >= 0x80 and shift < 63:
        value |= (body[position] & 0x7F) << shift
        position += 1
        shift += 7
    return value | body[position] << shift, position + 1
