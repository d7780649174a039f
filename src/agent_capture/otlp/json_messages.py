"""OTLP/JSON export requests: their messages, and the spans and log records in them.

The messages declare every field of the protocol, under the names that its protobuf classes have. So the gateway can
edit a request in either encoding with the same code, and what is not declared is not forwarded.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import lru_cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, field

from agent_capture.otlp import spans
from agent_capture.otlp.lenient_json import cause_of, limit_depth, load_leniently
from agent_capture.otlp.spans import MAX_NANOSECONDS, Attributes, Item, Resource, Skip, SpanKind, StatusCode

M = TypeVar("M")
E = TypeVar("E", bound=Enum)

_Int64 = int | str
"""OTLP/JSON writes these as strings, and readers take either."""

_SCALAR_FIELDS = {
    str: "string_value",
    int: "int_value",
    bool: "bool_value",
    float: "double_value",
    bytes: "bytes_value",
}


class Message(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """The base of all OTLP/JSON messages."""


class AnyValue(Message):
    """An attribute's value or a log record's body. At most one field is set."""

    string_value: str | None = None
    int_value: _Int64 | None = None
    bool_value: bool | None = None
    double_value: float | str | None = None
    bytes_value: bytes | None = None
    array_value: ArrayValue | None = None
    kvlist_value: KeyValueList | None = None


class KeyValue(Message):
    key: str = ""
    value: AnyValue = field(default_factory=AnyValue)


class ArrayValue(Message):
    values: list[AnyValue] = []


class KeyValueList(Message):
    values: list[KeyValue] = []


class _WithAttributes(Message):
    attributes: list[KeyValue] = []
    dropped_attributes_count: int = 0


class Event(_WithAttributes):
    name: str = ""
    time_unix_nano: _Int64 = 0


class Link(_WithAttributes):
    trace_id: str = ""
    span_id: str = ""
    trace_state: str = ""
    flags: int = 0


class Status(Message):
    code: int | str = 0
    message: str = ""


class Span(_WithAttributes):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    trace_state: str = ""
    flags: int = 0
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: _Int64 = 0
    end_time_unix_nano: _Int64 = 0
    events: list[Event] = []
    dropped_events_count: int = 0
    links: list[Link] = []
    dropped_links_count: int = 0
    status: Status = field(default_factory=Status)


class LogRecord(_WithAttributes):
    trace_id: str = ""
    span_id: str = ""
    flags: int = 0
    time_unix_nano: _Int64 = 0
    observed_time_unix_nano: _Int64 = 0
    severity_number: int | str = 0
    severity_text: str = ""
    event_name: str = ""
    body: AnyValue | None = None


class ResourceMessage(_WithAttributes):
    """The protocol's `Resource`."""

    entity_refs: list[Any] = []


class Scope(_WithAttributes):
    name: str | None = None
    version: str | None = None


class ScopeItems(Message):
    """The spans or log records of one scope. Each stays `Raw` until it is read, so that a bad one costs only itself."""

    scope: Scope | None = None
    schema_url: str | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None
    instrumentation_library: Scope | None = None

    def __post_init__(self) -> None:
        if self.instrumentation_library is not None:
            self.scope = self.scope or self.instrumentation_library
            self.instrumentation_library = None


class ResourceItems(Message):
    """The spans or log records of one resource. Before 2022 a scope was called an instrumentation library."""

    resource: Raw = Raw(b"{}")
    schema_url: str | None = None
    scope_spans: list[ScopeItems] | None = None
    scope_logs: list[ScopeItems] | None = None
    instrumentation_library_spans: list[ScopeItems] | None = None
    instrumentation_library_logs: list[ScopeItems] | None = None

    def __post_init__(self) -> None:
        """Move what is under the old names to the new ones."""
        if self.instrumentation_library_spans is None and self.instrumentation_library_logs is None:
            return
        self.scope_spans = self.scope_spans or self.instrumentation_library_spans
        self.scope_logs = self.scope_logs or self.instrumentation_library_logs
        self.instrumentation_library_spans = self.instrumentation_library_logs = None


class Request(Message):
    """An export request of traces or of logs."""

    resource_spans: list[ResourceItems] | None = None
    resource_logs: list[ResourceItems] | None = None

    def read(self, skip: Skip) -> Iterator[tuple[spans.Span | spans.Log, Span | LogRecord]]:
        """Yield each span and log record with its message, which takes the place of its raw text in the request."""
        for resource_items in (*(self.resource_spans or ()), *(self.resource_logs or ())):
            try:
                resource = _read_resource(bytes(resource_items.resource))
            except (ValueError, RecursionError) as error:
                skip("resource", cause_of(error))
                resource = Resource({})
            scopes = (*(resource_items.scope_spans or ()), *(resource_items.scope_logs or ()))
            for scope_items in scopes:
                scope = (scope_items.scope and scope_items.scope.name) or ""
                if scope_items.spans:
                    yield from _read_each(scope_items.spans, Span, _read_span, scope, resource, skip)
                if scope_items.log_records:
                    logs = _read_each(scope_items.log_records, LogRecord, _read_log, scope, resource, skip)
                    yield from spans.number_repeats(logs)


def _enum_member(value: int | str, default: E) -> E:
    """Return the member for a number, or a name as in `SPAN_KIND_SERVER`, `SpanKind.SERVER` and `server`.

    One from another version of the protocol counts as the default, as protobuf has it.
    """
    last_word = str(value).replace(".", "_").rpartition("_")[2].upper()
    return next((member for member in type(default) if last_word in (member.name, str(member.value))), default)


# Each cache saves 2.3 µs a span.
span_kind = lru_cache(maxsize=64)(partial(_enum_member, default=SpanKind.INTERNAL))
status_code = lru_cache(maxsize=64)(partial(_enum_member, default=StatusCode.UNSET))


def nanoseconds(value: _Int64) -> int:
    """Return a time as a number that OTLP can hold."""
    time = _integer(value)
    if not 0 <= time <= MAX_NANOSECONDS:
        raise ValueError("a time is out of range")
    return time


def any_value(value: Any) -> AnyValue:
    """Return the message for a value that was read from one, or cut from such a value."""
    if isinstance(value, dict):
        return AnyValue(kvlist_value=KeyValueList([KeyValue(key, any_value(item)) for key, item in value.items()]))
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue([any_value(item) for item in value]))
    if value is None:
        return AnyValue()
    return AnyValue(**{_SCALAR_FIELDS[type(value)]: value})


def _read_each(
    items: list[Any],
    kind: type[M],
    read: Callable[[M, str, Resource], Item],
    scope: str,
    resource: Resource,
    skip: Skip,
) -> Iterator[tuple[Item, M]]:
    """Decode each raw item in its place in the list, and yield what `read` makes of it. Bad ones are skipped."""
    for index, text in enumerate(items):
        try:
            message = items[index] = _decode(kind, text)
            item = read(message, scope, resource)
        except (ValueError, RecursionError) as error:
            skip("span" if kind is Span else "log record", cause_of(error))
        else:
            yield item, message


@lru_cache(maxsize=256)
def _read_resource(text: bytes) -> Resource:
    """Parse a resource. The cache makes equal ones one object, by which their spans are grouped."""
    return Resource(_attributes(_decode(ResourceMessage, text).attributes))


def _read_span(message: Span, scope: str, resource: Resource) -> spans.Span:
    span = spans.Span(
        _trace_id(message.trace_id),
        _span_id(message.span_id),
        scope,
        resource,
        _attributes(message.attributes),
        _span_id(message.parent_span_id),
        message.name,
        span_kind(message.kind),
        nanoseconds(message.start_time_unix_nano),
        nanoseconds(message.end_time_unix_nano),
        spans.Status(status_code(message.status.code), message.status.message or None),
        flags=message.flags & 0xFFFFFFFF,
    )
    if not span.trace or not span.span_id:
        raise ValueError("a span has no trace id or no span id")
    if message.events:
        span.events = tuple(map(_read_event, message.events))
    if message.links:
        span.links = tuple(spans.Link(_attributes(link.attributes)) for link in message.links)
    return span


def _read_event(message: Event) -> spans.Event:
    return spans.Event(message.name, _attributes(message.attributes), nanoseconds(message.time_unix_nano))


def _read_log(message: LogRecord, scope: str, resource: Resource) -> spans.Log:
    return spans.Log(
        _trace_id(message.trace_id),
        _span_id(message.span_id),
        scope,
        resource,
        _attributes(message.attributes),
        nanoseconds(message.time_unix_nano) or nanoseconds(message.observed_time_unix_nano),
        message.event_name,
        message.body and limit_depth(_value(message.body)),
    )


def _attributes(pairs: Sequence[KeyValue]) -> Attributes:
    return {pair.key: pair.value.string_value or limit_depth(_value(pair.value)) for pair in pairs}


def _value(value: AnyValue) -> Any:
    """Return a message's plain value. If that is an integer beyond 64 bits, the message is changed too."""
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        number = _integer(value.int_value)
        if not -(2**63) <= number < 2**63:
            # The gateway forwards this message, and OTLP has only a double for such a number.
            value.int_value, value.double_value = None, str(number)
        return number
    if value.kvlist_value is not None:
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values]
    if value.double_value is not None:
        return msgspec.convert(value.double_value, float, strict=False)
    if value.bool_value is not None:
        return value.bool_value
    return value.bytes_value


def _integer(value: _Int64) -> int:
    try:
        return int(value)
    except ValueError:
        # This also reads 1e3, and its error does not quote the value.
        return msgspec.convert(value, int, strict=False)


@lru_cache(maxsize=256)  # It saves 0.3 µs a span.
def _trace_id(text: str) -> bytes:
    raw = _id_bytes(text, 16)
    return raw if any(raw) else b""


def _span_id(text: str) -> int:
    return int.from_bytes(_id_bytes(text, 8), "big") if text else 0


def _id_bytes(text: str, size: int) -> bytes:
    """Decode an id of `size` bytes from OTLP's hex, or from the base64 of protobuf's own JSON."""
    is_hex = len(text) == 2 * size
    try:
        raw = bytes.fromhex(text) if is_hex else base64.b64decode(_usual_base64(text), validate=True)
    except ValueError:
        raw = b""
    if text and len(raw) != size:
        raise ValueError(f"an id is not {2 * size} hex digits")
    return raw


def _decode(kind: type[M], text: Raw | bytes) -> M:
    """Decode one message, by the fast way unless it is spelt unusually. Raises `ValueError`."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except ValueError:
        return convert(kind, load_leniently(bytes(text)))


def convert(kind: type[M], value: Any) -> M:
    """Make a message of a JSON value. Raises `ValueError`."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError:
        return msgspec.convert(_in_usual_form(value) or {}, kind, strict=False)


def _in_usual_form(value: Any) -> Any:
    """Return a copy without nulls, and with standard base64. Protobuf's JSON allows null and other kinds of base64."""
    if isinstance(value, list):
        return [_in_usual_form(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("bytesValue"), str):
        return {"bytesValue": _usual_base64(value["bytesValue"])}
    return {key: _in_usual_form(item) for key, item in value.items() if item is not None}


def _usual_base64(text: str) -> str:
    return text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)
