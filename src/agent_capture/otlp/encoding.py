"""Log records as OTLP protobuf.

Messages are filled in place. The SDK's encoder builds each value apart and copies it into its parent, which takes over
three times as long. Each record is encoded by itself, as one message for a whole request takes twice as long, mostly
to get fresh memory.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent_capture.core.json_values import clean_text
from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.core.span import ResourceView
from agent_capture.version import __version__

if TYPE_CHECKING:
    from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
    from opentelemetry.proto.logs.v1.logs_pb2 import ScopeLogs

SEVERITY_DEBUG = 5
SEVERITY_INFO = 9

_INT64 = range(-(2**63), 2**63)
_SCALARS = (int, float, bytes, type(None))
_MAX_REFILLED_BYTES = 8192
# Field 1 of a request, and field 2 of its `ResourceLogs`.
_RESOURCE_LOGS_TAG = b"\x0a"
_SCOPE_LOGS_TAG = b"\x12"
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
    """Return the trace id and span id of a run, or zeros if its id is of another form."""
    ids = _INVOCATION_ID.fullmatch(invocation_id)
    if ids is None:
        return 0, 0
    return int(ids[1], 16), int(ids[2], 16)


def encode_logs(logs: Iterable[LogData]) -> bytes:
    """Return the body of an OTLP request that exports these log records."""
    # Not at the top, as protobuf is slow to import. Whoever made the client has imported it.
    from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs, ScopeLogs

    by_resource: dict[int, list[LogData]] = {}
    for log in logs:
        by_resource.setdefault(id(log.resource), []).append(log)

    scope = ScopeLogs()
    scope.scope.name, scope.scope.version = RECORD_SCOPE_NAME, __version__
    request: list[bytes] = []
    for group in by_resource.values():
        resource = ResourceLogs(schema_url=getattr(group[0].resource, "schema_url", ""))
        fill_attributes(resource.resource.attributes, group[0].resource.attributes)
        scope_logs = _as_field(_SCOPE_LOGS_TAG, [scope.SerializeToString(), *_encode_each(group, ScopeLogs)])
        request += _as_field(_RESOURCE_LOGS_TAG, [resource.SerializeToString(), *scope_logs])
    return b"".join(request)


def _as_field(tag: bytes, parts: list[bytes]) -> list[bytes]:
    """Put a field's tag and length before the encoded parts of a message."""
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue

    # A length is written as any integer is. The first byte is that integer's own tag.
    length = AnyValue(int_value=sum(map(len, parts))).SerializeToString()[1:]
    return [tag, length, *parts]


def _encode_each(logs: list[LogData], new_list: type[ScopeLogs]) -> Iterator[bytes]:
    """Yield each log record as a list of one. To protobuf, such lists in a row are one list."""
    messages: dict[tuple[str, ...], _ReusedMessage] = {}
    for log in logs:
        # A message keeps the memory of every value that it has held, so a large record gets one of its own.
        if not isinstance(log.body, dict) or log.size > _MAX_REFILLED_BYTES:
            yield _ReusedMessage(new_list(), log).encode(log)
            continue
        keys = (*log.body, "", *log.attributes)
        message = messages.get(keys)
        if message is None:
            message = messages[keys] = _ReusedMessage(new_list(), log)
        else:
            message.refill(log)
        yield message.encode(log)


class _ReusedMessage:
    """The message of one log record, which can be filled anew for another with the same keys.

    Most values of a record are as in the one before it. Changing only the others takes 14 µs, against 47.
    """

    def __init__(self, empty_list: ScopeLogs, log: LogData) -> None:
        self._list, self._log = empty_list, log
        self._message = empty_list.log_records.add()
        fill_value(self._message.body, log.body)
        fill_attributes(self._message.attributes, log.attributes)

    @cached_property
    def _slots(self) -> list[AnyValue]:
        return [pair.value for pair in (*self._message.body.kvlist_value.values, *self._message.attributes)]

    def refill(self, log: LogData) -> None:
        """Overwrite the values in which `log` differs from the last record."""
        before = (*self._log.body.values(), *self._log.attributes.values())
        after = (*log.body.values(), *log.attributes.values())
        for slot, old, new in zip(self._slots, before, after, strict=True):
            # 1, 1.0 and True are equal, and so are maps that differ only in that way.
            if old is not new and (old != new or type(old) is not type(new) or isinstance(new, dict)):
                slot.Clear()
                fill_value(slot, new)
        self._log = log

    def encode(self, log: LogData) -> bytes:
        _fill_header(self._message, log)
        return self._list.SerializeToString()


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
    elif isinstance(value, (list, tuple)):
        array = message.array_value
        array.SetInParent()
        for item in value:
            fill_value(array.values.add(), item)
    elif isinstance(value, _SCALARS):
        _fill_scalar(message, value)
    elif isinstance(value, (dict, Mapping)):
        message.kvlist_value.SetInParent()
        fill_attributes(message.kvlist_value.values, value)
    else:
        fill_value(message, str(value))


def _fill_scalar(message: AnyValue, value: float | bytes | None) -> None:
    if isinstance(value, float):
        message.double_value = value
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int) and int(value) in _INT64:
        message.int_value = value
    elif isinstance(value, bytes):
        message.bytes_value = value
    elif value is None:
        message.SetInParent()
    else:
        fill_value(message, str(value))
