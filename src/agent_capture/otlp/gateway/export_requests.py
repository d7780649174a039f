"""An export request that can be edited, in the encoding that it came in, and the limits on its items."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import msgspec
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agent_capture.otlp import json_messages, protobuf_messages
from agent_capture.otlp.encoding import fill_value
from agent_capture.otlp.lenient_json import load_leniently, strict_json
from agent_capture.otlp.spans import Log, Span

Signal = Literal["traces", "logs", "metrics"]
Message = Any
"""A span, log record, event or link in either encoding. Their fields have the same names."""

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_PROTOBUF_CLASSES: dict[Signal, Any] = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}

MAX_ITEMS = 50_000
"""For each of a request's three levels. SDKs send 512 items at a time, and the Collector about 8,192."""
MAX_PARTS = 500_000
"""For the attributes, events and links of all items together. At 34 bytes each, that many fill 16 MiB."""

# Up to this size, parsing first takes under 100 MB, and spares each span the 0.7 µs of `_check_unparsed`.
_SAFE_TO_PARSE_BYTES = 1 << 20
# The fields that hold a request's resources, a resource's scopes and a scope's items. Each signal numbers them alike.
_LEVEL_NUMBERS = (1, 2, 2)
_LEVEL_NAMES = (
    ("resource_spans", "resource_logs", "resource_metrics"),
    ("scope_spans", "scope_logs", "scope_metrics"),
    ("spans", "log_records", "metrics"),
)
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class TooManyItemsError(Exception):
    """A request is past `MAX_ITEMS` or `MAX_PARTS`. An empty span is two bytes, so bytes do not bound the work."""


class ProtobufRequest:
    """A request in protobuf. Making one raises `ValueError` if the body is not OTLP."""

    def __init__(self, signal: Signal, body: bytes) -> None:
        _check_unparsed(body)
        self._request = protobuf_messages.parse(_PROTOBUF_CLASSES[signal], body)
        # No part or item is smaller than two bytes, so a small request needs no counting.
        if len(body) > 2 * MAX_ITEMS:
            _check_items(self._request)
        if len(body) > 2 * MAX_PARTS:
            _check_parts(_check_items(self._request))

    def read(self) -> Iterable[tuple[Span | Log, Message]]:
        """Return each span or log record as it came, with the message that is forwarded for it."""
        return () if isinstance(self._request, MetricsData) else protobuf_messages.read(self._request)

    def set_value(self, message: Message, field: str, value: Any) -> None:
        """Replace the value of an attribute, or the body of a log record."""
        message.ClearField(field)
        if value is not None:
            fill_value(getattr(message, field), value)

    def add_attribute(self, message: Message, key: str, value: Any) -> None:
        fill_value(message.attributes.add(key=key).value, value)

    def encode(self) -> bytes:
        """Return it as it is now, without any field that the protocol does not have. Nothing has guarded those."""
        self._request.DiscardUnknownFields()
        return bytes(self._request.SerializeToString())


class _JsonExport(json_messages.Request):
    """An export request of any signal. Metrics are forwarded unread."""

    resource_metrics: list[msgspec.Raw] | None = None


class JsonRequest:
    """A request in OTLP/JSON, with the methods of `ProtobufRequest`."""

    def __init__(self, signal: Signal, body: bytes) -> None:
        try:
            self._parse(body)
        except (ValueError, RecursionError):
            # One bad string must not cost its batch.
            self._parse(strict_json(body.decode("utf-8-sig", "replace")))
        field = {"traces": "resource_spans", "logs": "resource_logs", "metrics": "resource_metrics"}[signal]
        if getattr(self._request, field) is None and load_leniently(body):
            raise ValueError(f"the object is no OTLP request of {signal}")

    def read(self) -> Iterable[tuple[Span | Log, Message]]:
        return self._items

    def set_value(self, message: Message, field: str, value: Any) -> None:
        setattr(message, field, json_messages.any_value(value))

    def add_attribute(self, message: Message, key: str, value: Any) -> None:
        message.attributes.append(json_messages.KeyValue(key, json_messages.any_value(value)))

    def encode(self) -> bytes:
        return msgspec.json.encode(self._request)

    def _parse(self, body: bytes) -> None:
        def refuse(noun: str, cause: str) -> None:
            raise ValueError(f"a bad {noun}: {cause}")

        self._request = msgspec.json.decode(body, type=_JsonExport)
        _check_items(self._request)
        self._items = list(self._request.read(refuse))
        _check_parts(message for _, message in self._items)


Request = ProtobufRequest | JsonRequest


def _check_items(request: Any) -> Iterable[Any]:
    """Check `MAX_ITEMS` at each level of a request in either encoding. Return its spans, log records or metrics."""
    messages: Iterable[Any] = [request]
    for names in _LEVEL_NAMES:
        lists = [getattr(message, name, None) or () for message in messages for name in names]
        if sum(map(len, lists)) > MAX_ITEMS:
            raise TooManyItemsError
        messages = chain.from_iterable(lists)
    return messages


def _check_unparsed(body: bytes) -> None:
    """Check `MAX_ITEMS` before a large protobuf request is parsed, which can take nearly a hundred times its size."""
    if len(body) <= _SAFE_TO_PARSE_BYTES:
        return
    messages = [(0, len(body))]
    for wanted in _LEVEL_NUMBERS:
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


def _check_parts(items: Iterable[Any]) -> None:
    """Check `MAX_PARTS` for parsed spans or log records, in either encoding."""
    parts = 0
    for item in items:
        parts += len(getattr(item, "attributes", ()))
        parts += len(getattr(item, "events", ()))
        parts += len(getattr(item, "links", ()))
    if parts > MAX_PARTS:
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
