"""The formats in which people export traces: OTLP, Tempo's and Jaeger's JSON, and dumps of spans."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any, TypedDict, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from agent_capture.otlp.json_messages import Request, ResourceItems, convert, nanoseconds, span_kind, status_code
from agent_capture.otlp.lenient_json import cause_of, decode_leniently, limit_depth, load_leniently
from agent_capture.otlp.spans import (
    Attributes,
    Batch,
    Event,
    Link,
    Log,
    Resource,
    Skip,
    Span,
    Status,
    StatusCode,
)

T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# In nanoseconds this is March 1973, and in microseconds it is the year 5138.
_EARLIEST_NANOSECONDS = 10**17
_HEX_ID = re.compile(r"(0x)?[0-9a-fA-F]*")
# Jaeger has only tags, so its exporters put these fields of a span among them.
_JAEGER_OWN_TAGS = re.compile(
    r"otel\.(scope|library)\.\w+|otel\.status_\w+|span\.kind|error|internal\..*|w3c\.tracestate"
)


class NotTelemetryError(ValueError):
    """The object is JSON, but in none of the formats."""


class _Document(Request):
    """The outermost object, with the keys that the formats based on OTLP/JSON have."""

    resource_metrics: Raw = Raw()
    dumped_metrics: Raw = field(default=Raw(), name="resource_metrics")
    batches: list[ResourceItems] | None = None
    """Tempo's name for `resourceSpans`."""
    trace: Raw = Raw()
    """Tempo's API v2 wraps a request in this, and Jaeger's API v3 in `result`."""
    result: Raw = Raw()


class _RawParts(TypedDict, total=False):
    """Jaeger's JSON or a dump, with each span and process still unparsed."""

    data: list[_RawParts] | None
    spans: list[Raw] | None
    processes: dict[str, Raw]


_decode_document = msgspec.json.Decoder(_Document).decode


def read_json(text: bytes, skip: Skip) -> Batch:
    """Read one JSON object, whichever format it is in. A bad span or log record in it is skipped alone."""
    document = decode_leniently(_decode_document, text)
    if document.batches is not None:
        document.resource_spans = document.batches
    if document.resource_spans is not None or document.resource_logs is not None:
        return Batch.of(item for item, _ in document.read(skip))
    if document.resource_metrics or document.dumped_metrics:
        return Batch()
    if document.trace or document.result:
        return read_json(bytes(document.trace or document.result), skip)
    return _read_other_format(_load_other_format(text), skip)


def _load_other_format(text: bytes) -> Any:
    """Parse Jaeger's JSON or a dump. If that fails, as at a byte that is not UTF-8, its parts are left `Raw`."""
    try:
        return load_leniently(text)
    except ValueError:
        parts = msgspec.json.decode(text, type=_RawParts)
        if not parts:
            raise
        return parts


def _read_other_format(document: dict[str, Any], skip: Skip) -> Batch:
    """Read Jaeger's JSON or a dump. Their attributes have no declared types, so a number must still be one here."""
    if document.get("data") is not None:
        traces = convert(list[_JaegerTrace], document["data"])
        return Batch([span for trace in traces for span in trace.read(skip)])
    if "processes" in document:
        return Batch(convert(_JaegerTrace, document).read(skip))
    if document.get("spans") is not None:
        return Batch(_read_each(convert(list[Any], document["spans"]), _DumpedSpan, _DumpedSpan.read, skip))
    if "severity_number" in document:
        return Batch(logs=[convert(_DumpedLog, document).read()])
    if "context" in document or "span_id" in document:
        return Batch([convert(_DumpedSpan, document).read()])
    raise NotTelemetryError("the object is not OTLP, nor Jaeger's or Tempo's JSON, nor a span")


def read_protobuf(data: bytes) -> Batch:
    """Read one export request of any signal."""
    # Importing protobuf takes 40 ms, and most files are JSON.
    from agent_capture.otlp import protobuf_messages

    request = protobuf_messages.parse_any_signal(data)
    if request is None:
        return Batch()
    return Batch.of(item for item, _ in protobuf_messages.read(request))


class _JaegerTag(Struct):
    key: str
    value: Any = None


class _JaegerLog(Struct):
    """Jaeger's form of a span event."""

    timestamp: int = 0
    fields: list[_JaegerTag] | None = None


class _JaegerReference(Struct):
    kind: str = field(name="refType")
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")


class _JaegerProcess(Struct, rename="camel"):
    """Jaeger's form of a resource."""

    service_name: str = ""
    tags: list[_JaegerTag] | None = None

    def read(self) -> Resource:
        return Resource({**_jaeger_tags(self.tags), "service.name": self.service_name})


class _JaegerSpan(Struct, rename="camel"):
    """A span in Jaeger's JSON. Its times are in microseconds."""

    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    start_time: int
    duration: int = 0
    operation_name: str = ""
    process_id: str = field(default="", name="processID")
    references: list[_JaegerReference] | None = None
    tags: list[_JaegerTag] | None = None
    logs: list[_JaegerLog] | None = None

    def read(self, resources: dict[str, Resource]) -> Span:
        tags = _jaeger_tags(self.tags)
        code = status_code(str(tags.get("otel.status_code")))
        if tags.get("error") in (True, "true"):
            code = StatusCode.ERROR
        description = str(tags.get("otel.status_description") or "")
        scope = str(tags.get("otel.scope.name") or tags.get("otel.library.name") or "")
        attributes = {key: value for key, value in tags.items() if not _JAEGER_OWN_TAGS.fullmatch(key)}
        parents = [each.span_id for each in self.references or () if each.kind == "CHILD_OF"]
        return Span(
            _trace_id(self.trace_id),
            _id_number(self.span_id, 8),
            scope,
            resources.get(self.process_id) or Resource({}),
            attributes,
            _id_number(parents[0], 8) if parents else 0,
            self.operation_name,
            span_kind(str(tags.get("span.kind"))),
            nanoseconds(self.start_time * 1000),
            nanoseconds((self.start_time + self.duration) * 1000),
            Status(code, description or None),
            tuple(map(_jaeger_event, self.logs or ())),
        )


class _JaegerTrace(Struct):
    spans: list[Any]
    processes: dict[str, Any] = {}

    def read(self, skip: Skip) -> list[Span]:
        resources = {}
        for key, process in self.processes.items():
            try:
                resources[key] = _convert_part(_JaegerProcess, process).read()
            except (ValueError, RecursionError) as error:
                skip("resource", cause_of(error))
        return _read_each(self.spans, _JaegerSpan, lambda span: span.read(resources), skip)


def _jaeger_event(log: _JaegerLog) -> Event:
    fields = _jaeger_tags(log.fields)
    name = str(fields.pop("event", ""))
    return Event(name, fields, nanoseconds(log.timestamp * 1000))


def _jaeger_tags(tags: list[_JaegerTag] | None) -> Attributes:
    values = {tag.key: limit_depth(tag.value) for tag in tags or ()}
    # Jaeger writes a list as JSON text. Readers parse content anyway, and this is the one other list that they read.
    with suppress(KeyError, TypeError, ValueError):
        key = "gen_ai.response.finish_reasons"
        values[key] = msgspec.json.decode(values[key], type=list[str])
    return values


class _DumpedIds(Struct):
    trace_id: int | str | None = None
    span_id: int | str | None = None


class _DumpedPart(Struct):
    """A scope, an event or a link."""

    name: str | None = None
    event_name: str | None = None
    timestamp: int | float | str | None = None
    attributes: Attributes | None = None

    def event(self) -> Event:
        return Event(self.name or self.event_name or "", _attributes(self.attributes), _time(self.timestamp or 0))


class _DumpedStatus(Struct):
    status_code: int | str | None = None
    code: int | str | None = None
    description: str | None = None
    message: str | None = None


class _Dumped(_DumpedIds, kw_only=True):
    """The fields that dumped spans and log records share. Tools differ in their names for them."""

    attributes: Attributes | None = None
    resource: Attributes | None = None
    scope: _DumpedPart | None = None
    instrumentation_scope: _DumpedPart | None = None

    def scope_name(self) -> str:
        scope = self.scope or self.instrumentation_scope or _DumpedPart()
        return scope.name or ""

    def read_resource(self) -> Resource:
        resource = self.resource or {}
        attributes = resource.get("attributes")
        return Resource(_attributes(attributes if isinstance(attributes, dict) else resource))


class _DumpedSpan(_Dumped, kw_only=True):
    """A span as the Python SDK's console exporter prints it, or as a tool has saved the fields of the SDK's span."""

    name: str
    start_time: int | float | str
    end_time: int | float | str
    context: _DumpedIds | None = None
    parent: _DumpedIds | None = None
    parent_id: int | str | None = None
    parent_span_id: int | str | None = None
    kind: int | str | None = None
    status: _DumpedStatus | str | None = None
    status_code: str | None = None
    status_message: str | None = None
    events: list[_DumpedPart] | None = None
    span_events: list[_DumpedPart] | None = None
    links: list[_DumpedPart] | None = None

    def read(self) -> Span:
        ids = self.context or self
        parent_id = self.parent_id or self.parent_span_id
        if self.parent:
            parent_id = self.parent.span_id
        # The SDK numbers the kinds from 0 and OTLP from 1, so a number does not say which it is.
        kind = self.kind if isinstance(self.kind, str) else ""
        events = self.events or self.span_events or ()
        span = Span(
            _trace_id(ids.trace_id),
            _id_number(ids.span_id, 8),
            self.scope_name(),
            self.read_resource(),
            _attributes(self.attributes),
            _id_number(parent_id, 8),
            self.name,
            span_kind(kind),
            _time(self.start_time),
            _time(self.end_time),
            self._read_status(),
            tuple(event.event() for event in events),
            tuple(Link(_attributes(link.attributes)) for link in self.links or ()),
        )
        if not span.trace or not span.span_id:
            raise ValueError("a span has no trace id or no span id")
        return span

    def _read_status(self) -> Status:
        """Read the status from an object, or from the span's own fields."""
        status = self.status
        if not isinstance(status, _DumpedStatus):
            status = _DumpedStatus(status or self.status_code, description=self.status_message)
        code = status_code(status.status_code or status.code or 0)
        return Status(code, status.description or status.message or None)


class _DumpedLog(_Dumped):
    """A log record as the Python SDK's console exporter prints it."""

    body: Any = None
    event_name: str | None = None
    timestamp: int | float | str | None = None
    observed_timestamp: int | float | str | None = None

    def read(self) -> Log:
        return Log(
            _trace_id(self.trace_id),
            _id_number(self.span_id, 8),
            self.scope_name(),
            self.read_resource(),
            _attributes(self.attributes),
            _time(self.timestamp or self.observed_timestamp or 0),
            self.event_name or "",
            limit_depth(self.body),
        )


def _read_each(values: list[Any], kind: type[T], read: Callable[[T], Span], skip: Skip) -> list[Span]:
    spans = []
    for value in values:
        try:
            spans.append(read(_convert_part(kind, value)))
        except (ValueError, RecursionError) as error:
            skip("span", cause_of(error))
    return spans


def _convert_part(kind: type[T], value: Any) -> T:
    if isinstance(value, Raw):
        value = load_leniently(bytes(value))
    return convert(kind, value)


def _attributes(dumped: Attributes | None) -> Attributes:
    return {key: limit_depth(value) for key, value in (dumped or {}).items()}


def _trace_id(value: int | str | None) -> bytes:
    number = _id_number(value, 16)
    return number.to_bytes(16, "big") if number else b""


def _id_number(value: int | str | None, size: int) -> int:
    """Return an id that is written as a number, or in hex with or without its leading zeros. 0 is none."""
    if isinstance(value, str) and _HEX_ID.fullmatch(value):
        value = int(value.removeprefix("0x") or "0", 16)
    if isinstance(value, str) or not 0 <= (value or 0) < 256**size:
        raise ValueError(f"an id is not {2 * size} hex digits")
    return value or 0


def _time(value: int | float | str) -> int:
    """Return the nanoseconds of a time that is written in those, or in ISO 8601."""
    if isinstance(value, str) and not value.isdecimal():
        moment = msgspec.convert(value, datetime)
        since_epoch = moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH
        return nanoseconds(since_epoch // timedelta(microseconds=1) * 1000)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a time is out of range")
    time = nanoseconds(int(value))
    if 0 < time < _EARLIEST_NANOSECONDS:
        raise ValueError("a time is neither in nanoseconds nor in ISO 8601")
    return time
