"""Log records as OTLP protobuf.

Messages are filled in place. The SDK's encoder builds each value apart and copies it into its parent, which takes over
three times as long, and was most of what a record cost.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent_capture.core.json_values import clean_text
from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.core.span import ResourceView
from agent_capture.version import __version__

if TYPE_CHECKING:
    from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

SEVERITY_DEBUG = 5
SEVERITY_INFO = 9

_INT64 = range(-(2**63), 2**63)
_MAX_COPIED_BYTES = 8192
_INVOCATION_ID = re.compile("([0-9a-fA-F]{32})-([0-9a-fA-F]{16})")


class PlainResource(Struct, frozen=True):
    """A service's attributes, where there is no resource of the SDK's."""

    attributes: Mapping[str, Any]
    schema_url: str = ""


class LogData(Struct):
    """A log record of our own scope, in no SDK's types. Ids of 0 mean that it belongs to no span."""

    event_name: str
    body: Any
    attributes: Mapping[str, Any]
    resource: ResourceView
    timestamp: int
    size: int
    """An upper estimate of its encoded bytes."""
    trace_id: int = 0
    span_id: int = 0
    trace_flags: int = 0
    severity_number: int = SEVERITY_INFO
    severity_text: str = "INFO"
    observed_timestamp: int = 0

    def __repr__(self) -> str:
        # Error reporters print local variables, and a body can hold content.
        return f"<LogData {self.event_name}>"


def span_ids(invocation_id: str) -> tuple[int, int]:
    """The trace id and span id of a run, or zeros if its id is of another form."""
    ids = _INVOCATION_ID.fullmatch(invocation_id)
    if ids is None:
        return 0, 0
    return int(ids[1], 16), int(ids[2], 16)


def encode_logs(logs: Iterable[LogData]) -> bytes:
    """The body of an OTLP request that exports these log records."""
    # Not at the top, as protobuf is slow to import. Whoever made the client has imported it.
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    request = ExportLogsServiceRequest()
    groups: dict[int, Any] = {}
    latest: dict[tuple[str, ...], tuple[LogData, Any]] = {}
    for log in logs:
        group = groups.get(id(log.resource))
        if group is None:
            group = groups[id(log.resource)] = _add_group(request, log.resource)
        message = group.add()
        _fill_content(message, log, latest)
        _fill_header(message, log)
    return request.SerializeToString()


def _add_group(request: Any, resource: ResourceView) -> Any:
    """Start the list of one resource's log records."""
    resource_logs = request.resource_logs.add(schema_url=getattr(resource, "schema_url", ""))
    fill_attributes(resource_logs.resource.attributes, resource.attributes)
    scope_logs = resource_logs.scope_logs.add()
    scope_logs.scope.name = RECORD_SCOPE_NAME
    scope_logs.scope.version = __version__
    return scope_logs.log_records


def _fill_content(message: Any, log: LogData, latest: dict[tuple[str, ...], tuple[LogData, Any]]) -> None:
    """Fill in the body and attributes, from the `latest` message with the same keys if there is one.

    Most fields of a record are as in the one before it. Copying that and changing the rest takes 22 µs, against 47.
    """
    if isinstance(log.body, dict) and log.size <= _MAX_COPIED_BYTES:
        keys = (*log.body, "", *log.attributes)
        model = latest.get(keys)
        latest[keys] = (log, message)
        if model is not None:
            earlier, earlier_message = model
            message.CopyFrom(earlier_message)
            _change_values(message.body.kvlist_value.values, earlier.body, log.body)
            _change_values(message.attributes, earlier.attributes, log.attributes)
            return
    fill_value(message.body, log.body)
    fill_attributes(message.attributes, log.attributes)


def _change_values(pairs: Any, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """`pairs` holds `before`, which has the same keys as `after`."""
    for index, (old, new) in enumerate(zip(before.values(), after.values(), strict=True)):
        # 1, 1.0 and True are equal, and so are maps that differ only in that way.
        if old is not new and (old != new or type(old) is not type(new) or isinstance(new, dict)):
            value = pairs[index].value
            value.Clear()
            fill_value(value, new)


def _fill_header(message: Any, log: LogData) -> None:
    message.event_name = log.event_name
    message.time_unix_nano = log.timestamp
    message.observed_time_unix_nano = log.observed_timestamp or log.timestamp
    message.severity_number = log.severity_number
    message.severity_text = log.severity_text
    message.flags = log.trace_flags
    message.trace_id = log.trace_id.to_bytes(16, "big") if log.trace_id else b""
    message.span_id = log.span_id.to_bytes(8, "big") if log.span_id else b""


def fill_attributes(pairs: RepeatedCompositeFieldContainer[KeyValue], attributes: Mapping[str, Any]) -> None:
    """Append `attributes` to a repeated `KeyValue` field."""
    add = pairs.add
    for key, value in attributes.items():
        pair = add()
        try:
            pair.key = key
        except (TypeError, ValueError):  # No text, or a lone surrogate.
            pair.key = clean_text(str(key))
        fill_value(pair.value, value)


def fill_value(message: AnyValue, value: Any) -> None:
    """Set an `AnyValue`. What OTLP cannot hold becomes text, so that one odd value cannot lose a batch."""
    if isinstance(value, str):
        try:
            message.string_value = value
        except ValueError:  # A lone surrogate.
            message.string_value = clean_text(value)
    elif value is None:
        message.SetInParent()
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int) and int(value) in _INT64:
        message.int_value = value
    elif isinstance(value, (list, tuple)):
        array = message.array_value
        array.SetInParent()
        for item in value:
            fill_value(array.values.add(), item)
    elif isinstance(value, float):
        message.double_value = value
    elif isinstance(value, (dict, Mapping)):
        message.kvlist_value.SetInParent()
        fill_attributes(message.kvlist_value.values, value)
    elif isinstance(value, bytes):
        message.bytes_value = value
    else:
        fill_value(message, str(value))
