"""OTLP export requests in protobuf, and the spans and log records in them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from agent_capture.otlp import spans
from agent_capture.otlp.spans import MAX_NANOSECONDS, Attributes, Resource, SpanKind, Status, StatusCode

M = TypeVar("M", bound=Message)

_KINDS = {kind.value: kind for kind in SpanKind}
_STATUS_CODES = {code.value: code for code in StatusCode}
_NO_STATUS = Status()


def parse(kind: type[M], data: bytes) -> M:
    """Parse a request, or raise `ValueError`. In its strings, bytes that are not UTF-8 become U+FFFD."""
    try:
        with suppress(DecodeError):
            return kind.FromString(data)
        message = _with_bytes_for_strings(kind.DESCRIPTOR).FromString(data)
        _mend_strings(message, kind.DESCRIPTOR)
        return kind.FromString(message.SerializeToString())
    except DecodeError:
        raise ValueError("not an OTLP protobuf message") from None


def parse_any_signal(data: bytes) -> TracesData | LogsData | None:
    """Parse a request from a file, which does not name its signal. Returns None for metrics.

    The three signals' messages differ only in their innermost items, so those decide.
    """
    with suppress(ValueError):
        traces = parse(TracesData, data)
        if _has_spans(traces):
            return traces
    with suppress(ValueError):
        if _has_metrics(parse(MetricsData, data)):
            return None
    return parse(LogsData, data)


def _has_spans(request: TracesData) -> bool:
    scopes = [scope for resource in request.resource_spans for scope in resource.scope_spans]
    return any(span.start_time_unix_nano for scope in scopes for span in scope.spans)


def _has_metrics(request: MetricsData) -> bool:
    scopes = [scope for resource in request.resource_metrics for scope in resource.scope_metrics]
    return any(metric.name and metric.WhichOneof("data") for scope in scopes for metric in scope.metrics)


def read(request: TracesData | LogsData) -> Iterator[tuple[spans.Span | spans.Log, Span | LogRecord]]:
    """Yield each span or log record with its message. The first refers to no message, so it can be kept."""
    if isinstance(request, TracesData):
        for resource_spans in request.resource_spans:
            resource = _read_resource(resource_spans.resource.SerializeToString())
            for scope_spans in resource_spans.scope_spans:
                scope = scope_spans.scope.name
                for span in scope_spans.spans:
                    yield _read_span(span, scope, resource), span
    else:
        for resource_logs in request.resource_logs:
            resource = _read_resource(resource_logs.resource.SerializeToString())
            for scope_logs in resource_logs.scope_logs:
                scope = scope_logs.scope.name
                logs = ((_read_log(log, scope, resource), log) for log in scope_logs.log_records)
                yield from spans.number_repeats(logs)


@lru_cache(maxsize=256)
def _read_resource(data: bytes) -> Resource:
    """Parse a resource."""
    # A service sends the same resource with each request, and its waiting spans can share one.
    return Resource(_attributes(resource_pb2.Resource.FromString(data).attributes))


def _read_span(message: Span, scope: str, resource: Resource) -> spans.Span:
    span = spans.Span(
        message.trace_id,
        int.from_bytes(message.span_id[:8], "big"),
        scope,
        resource,
        _attributes(message.attributes),
        int.from_bytes(message.parent_span_id[:8], "big"),
        message.name,
        _KINDS.get(message.kind, SpanKind.INTERNAL),
        message.start_time_unix_nano & MAX_NANOSECONDS,
        message.end_time_unix_nano & MAX_NANOSECONDS,
        _NO_STATUS,
        (),
        (),
        message.flags,
    )
    status = message.status
    if status.code or status.message:
        span.status = Status(_STATUS_CODES.get(status.code, StatusCode.UNSET), status.message or None)
    if message.events:
        span.events = tuple(map(_read_event, message.events))
    if message.links:
        span.links = tuple(spans.Link(_attributes(link.attributes)) for link in message.links)
    return span


def _read_event(message: Span.Event) -> spans.Event:
    return spans.Event(message.name, _attributes(message.attributes), message.time_unix_nano)


def _read_log(message: LogRecord, scope: str, resource: Resource) -> spans.Log:
    return spans.Log(
        message.trace_id if any(message.trace_id) else b"",
        int.from_bytes(message.span_id[:8], "big"),
        scope,
        resource,
        _attributes(message.attributes),
        (message.time_unix_nano or message.observed_time_unix_nano) & MAX_NANOSECONDS,
        message.event_name,
        _value(message.body),
    )


def _attributes(pairs: RepeatedCompositeFieldContainer[KeyValue]) -> Attributes:
    # This loop is a third of the gateway's time. A slice is a faster way through protobuf's lists than their
    # iterator, and trying the two common types first is faster than asking which it is: 3.5 µs a span against 4.6.
    attributes = {}
    for pair in pairs[:]:
        value = pair.value
        attributes[pair.key] = value.string_value or value.int_value or _value(value)
    return attributes


def _value(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if field is None else getattr(value, field)


@cache
def _with_bytes_for_strings(descriptor: Descriptor) -> type[Message]:
    """Return a class for the same message whose strings are bytes. The official one refuses any that is not UTF-8."""
    pool = descriptor_pool.DescriptorPool()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            add(dependency)
        copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        messages = list(copy.message_type)
        for message in messages:
            messages += message.nested_type
            for field in message.field:
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES
        pool.Add(copy)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))


def _mend_strings(message: Message, official: Any) -> None:
    """Replace what is not UTF-8 in each field that the `official` descriptor declares as a string."""
    for field, value in message.ListFields():
        declared = official.fields_by_number[field.number]
        if declared.message_type is not None:
            inner_messages = [value] if isinstance(value, Message) else value
            for inner in inner_messages:
                _mend_strings(inner, declared.message_type)
        elif declared.type == FieldDescriptor.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, value.decode(errors="replace").encode())
