"""OTLP/JSON export requests, as far as capture reads them."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, TypeVar

import msgspec

from agent_capture.core.record import RECORD_EVENT_NAME, RECORD_SCOPE_NAME
from agent_capture.otlp import leniency

T = TypeVar("T")
_Skip = Callable[[str, str], None]
"""Is told what kind of thing could not be read, and the cause."""

_Nanoseconds = Annotated[int, msgspec.Meta(ge=0)]
_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_STATUS_CODES = ("UNSET", "OK", "ERROR")
MAX_NANOSECONDS = 2**63 - 1
# What is deeper stays text. From Python 3.12 the decoder can go further than a function can recurse.
_MAX_DEPTH = 100


class _Message(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    bytes_value: bytes | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None

    def plain(self, depth: int = _MAX_DEPTH) -> Any:
        if self.string_value is not None:
            return self.string_value
        if self.int_value is not None:
            return self.int_value
        if not depth and (self.kvlist_value or self.array_value):
            return msgspec.json.encode(self).decode()
        if self.kvlist_value is not None:
            return plain(self.kvlist_value.values, depth - 1)
        if self.array_value is not None:
            return [value.plain(depth - 1) for value in self.array_value.values]
        if self.bool_value is not None:
            return self.bool_value
        return self.bytes_value if self.double_value is None else self.double_value


class Attribute(_Message):
    key: str = ""
    value: Value | None = None


class _Array(_Message):
    values: tuple[Value, ...] = ()


class _Map(_Message):
    values: tuple[Attribute, ...] = ()


class Event(_Message):
    name: str = ""
    time_unix_nano: _Nanoseconds = 0
    attributes: tuple[Attribute, ...] = ()


class Link(_Message):
    attributes: tuple[Attribute, ...] = ()


class Status(_Message):
    code: int | str = 0
    message: str = ""

    def __post_init__(self) -> None:
        self.code = _enum(self.code, "STATUS_CODE_", _STATUS_CODES)


class Span(_Message):
    """After decoding, ids are in lower-case hex, and `kind` and the status code are names such as `SERVER`."""

    trace_id: str
    span_id: str
    parent_span_id: str = ""
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: _Nanoseconds = 0
    end_time_unix_nano: _Nanoseconds = 0
    attributes: tuple[Attribute, ...] = ()
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    status: Status | None = None

    def __post_init__(self) -> None:
        self.trace_id, self.span_id = _hex(self.trace_id, 16), _hex(self.span_id, 8)
        self.parent_span_id = _hex(self.parent_span_id, 8)
        self.kind = _enum(self.kind, "SPAN_KIND_", _KINDS)
        if not self.trace_id or not self.span_id:
            raise ValueError("a span has no trace id or no span id")
        _check_time(max(self.start_time_unix_nano, self.end_time_unix_nano))


class Log(_Message):
    trace_id: str = ""
    span_id: str = ""
    time_unix_nano: _Nanoseconds = 0
    observed_time_unix_nano: _Nanoseconds = 0
    event_name: str = ""
    body: Value | None = None
    attributes: tuple[Attribute, ...] = ()

    def __post_init__(self) -> None:
        self.trace_id, self.span_id = _hex(self.trace_id, 16), _hex(self.span_id, 8)
        self.time_unix_nano = _check_time(self.time_unix_nano or self.observed_time_unix_nano)


class Resource(_Message):
    attributes: tuple[Attribute, ...] = ()


class _Scope(_Message):
    name: str | None = None


# What can be wrong is left raw, and decoded piece by piece: a bad span must not cost the whole batch.
class _ScopeItems(_Message):
    scope: _Scope | None = None
    spans: tuple[msgspec.Raw, ...] | None = None
    log_records: tuple[msgspec.Raw, ...] | None = None


class _ResourceItems(_Message):
    resource: msgspec.Raw = msgspec.Raw(b"{}")
    scope_spans: tuple[_ScopeItems, ...] | None = None
    scope_logs: tuple[_ScopeItems, ...] | None = None


class Group(msgspec.Struct):
    """The spans or log records of one resource and scope."""

    resource: Resource
    scope: str
    spans: list[Span]
    logs: list[Log]


class Request(_Message):
    resource_spans: tuple[_ResourceItems, ...] | None = None
    resource_logs: tuple[_ResourceItems, ...] | None = None
    resource_metrics: msgspec.Raw = msgspec.Raw()

    def groups(self, skip: _Skip) -> Iterator[Group]:
        for outer in (*(self.resource_spans or ()), *(self.resource_logs or ())):
            scopes = (*(outer.scope_spans or ()), *(outer.scope_logs or ()))
            if not scopes:
                continue
            (resource,) = _decode_each(Resource, "resource", [outer.resource], skip) or [Resource()]
            for inner in scopes:
                scope = (inner.scope and inner.scope.name) or ""
                spans = _decode_each(Span, "span", inner.spans or (), skip)
                logs = _decode_each(Log, "log record", inner.log_records or (), skip)
                for log in logs if scope == RECORD_SCOPE_NAME else ():
                    # Older Collectors drop the event name. Our own warnings have this scope too, but a text as body.
                    if not log.event_name and log.body and log.body.kvlist_value:
                        log.event_name = RECORD_EVENT_NAME
                yield Group(resource, scope, spans, logs)


_decode = msgspec.json.Decoder(Request).decode


class NotOTLPError(ValueError):
    pass


def decode_request(text: bytes) -> Request:
    request = _decode(text)
    if request.resource_spans is None and request.resource_logs is None and not request.resource_metrics:
        raise NotOTLPError("the object has no 'resourceSpans' or 'resourceLogs'")
    return request


def plain(attributes: tuple[Attribute, ...], depth: int = _MAX_DEPTH) -> dict[str, Any]:
    return {each.key: each.value.plain(depth) if each.value else None for each in attributes}


def _decode_each(kind: type[T], noun: str, texts: Iterable[msgspec.Raw], skip: _Skip) -> list[T]:
    decoded = []
    for text in texts:
        try:
            decoded.append(_decode_one(kind, text))
        except (ValueError, RecursionError) as error:
            skip(noun, leniency.cause_of(error))
    return decoded


def _decode_one(kind: type[T], text: msgspec.Raw) -> T:
    # Not strict: 64-bit integers are written as strings.
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except ValueError:
        return msgspec.convert(_in_usual_form(leniency.load(bytes(text))) or {}, kind, strict=False)


def _in_usual_form(value: Any) -> Any:
    """Protobuf's JSON also allows null for a field's default, and other kinds of base64. Few writers use them."""
    if isinstance(value, list):
        return [_in_usual_form(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("bytesValue"), str):
        return {"bytesValue": _usual_base64(value["bytesValue"])}
    return {key: _in_usual_form(item) for key, item in value.items() if item is not None}


def _usual_base64(text: str) -> str:
    return text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)


def _hex(text: str, size: int) -> str:
    """An id, or "" for none. Protobuf's own JSON printers write base64 in place of OTLP's hex."""
    try:
        raw = bytes.fromhex(text) if len(text) == 2 * size else base64.b64decode(_usual_base64(text), validate=True)
    except ValueError:
        raw = b"?"
    if raw and len(raw) != size:
        raise ValueError(f"an id is not {2 * size} hex digits")
    return raw.hex() if any(raw) else ""


def _enum(value: int | str, prefix: str, names: tuple[str, ...]) -> str:
    """A name or number from another version of the protocol counts as the default, as protobuf has it."""
    name = str(value).upper().removeprefix(prefix)
    if name.isdecimal() and int(name) < len(names):
        return names[int(name)]
    return name if name in names else names[0]


def _check_time(nanoseconds: int) -> int:
    if nanoseconds > MAX_NANOSECONDS:
        raise ValueError("a time is out of range")
    return nanoseconds
