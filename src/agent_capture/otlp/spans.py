"""Spans and log records as plain values, whichever file format or encoding they came in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agent_capture.core.feedback import FEEDBACK_EVENT_NAME, Feedback, read_feedback
from agent_capture.core.record import RECORD_EVENT_NAME, RECORD_SCOPE_NAME
from agent_capture.core.step import LogEntry

MAX_NANOSECONDS = 2**63 - 1

_PARENT_IS_REMOTE = 0x200
_encoder = msgspec.msgpack.Encoder(enc_hook=lambda resource: None)
_sorting_encoder = msgspec.msgpack.Encoder(order="deterministic")
_serial_numbers = count(1)

Attributes = dict[str, Any]
Skip = Callable[[str, str], None]
"""Is told what kind of thing could not be read, and the cause, in words that quote no content."""


class SpanKind(Enum):
    """A span's kind, numbered as in OTLP."""

    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class StatusCode(Enum):
    """A span's status code, numbered as in OTLP."""

    UNSET = 0
    OK = 1
    ERROR = 2


class Resource:
    """The service that made some telemetry."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes
        self.service = str(attributes.get("service.name", ""))


class _Value(Struct, array_like=True, gc=False):
    """The base of the values here, which are packed as arrays."""

    def __repr__(self) -> str:
        # Error reporters print local variables, and these hold content.
        return f"<{type(self).__name__}>"


class Status(_Value):
    """How a span ended."""

    status_code: StatusCode = StatusCode.UNSET
    description: str | None = None

    @property
    def is_ok(self) -> bool:
        return self.status_code is not StatusCode.ERROR


class Event(_Value):
    """Something that happened during a span."""

    name: str
    attributes: Attributes
    timestamp: int


class Link(_Value):
    """What is written on a link to another span. Where it leads plays no part in capture."""

    attributes: Attributes


class _InTrace(_Value):
    """The fields that spans and log records share."""

    trace: bytes
    """The trace id's 16 bytes. Empty for a log record outside any trace."""
    span_id: int
    scope: str
    """The name of the instrumentation scope."""
    resource: Resource
    attributes: Attributes

    @property
    def trace_id(self) -> int:
        return int.from_bytes(self.trace, "big")


class Span(_InTrace, tag=0):
    """A span that has ended. It fits `SpanView`."""

    parent_id: int
    """0 for a trace's root."""
    name: str
    kind: SpanKind
    start_time: int
    end_time: int
    status: Status
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    flags: int = 0
    """OTLP's span flags."""
    is_known_ai: bool = False
    """The guard has already found it to be an AI span."""
    content_dropped: bool = False
    """Its content was given up to stay within the memory limit."""

    @property
    def context(self) -> Span:
        return self

    @property
    def identity(self) -> int:
        """What all copies of it share within their trace."""
        return self.span_id

    @property
    def has_only_attributes(self) -> bool:
        """Whether it has no event, link, error or status text, so that its name and attributes are all to guard."""
        return self.status.is_ok and not (self.events or self.links or self.status.description)

    @property
    def is_entry(self) -> bool:
        """Whether it shows by itself that it is the outermost span of its service."""
        takes_request = self.kind is SpanKind.SERVER or self.kind is SpanKind.CONSUMER
        return not self.parent_id or takes_request or bool(self.flags & _PARENT_IS_REMOTE)


class Log(_InTrace, tag=1):
    """A log record. Its `span_id` is that of the span under which it was emitted, or 0."""

    time: int
    event_name: str
    body: Any
    identity: int = 0
    """What all copies of it share within their trace, in this process. One in no trace has no known copies."""

    def __post_init__(self) -> None:
        if self.identity:
            return  # It is being unpacked.
        if self.trace:
            origin = [self.resource.service, self.scope, self.trace, self.span_id, self.time]
            self.identity = hash(pack([origin, self.event_name, self.body, self.attributes], _sorting_encoder))
        else:
            self.identity = next(_serial_numbers)

    @property
    def is_record(self) -> bool:
        """Whether it is a capture record. Older Collectors drop the event name, and our own warnings are text."""
        is_nameless_record = not self.event_name and isinstance(self.body, dict)
        return self.scope == RECORD_SCOPE_NAME and (self.event_name == RECORD_EVENT_NAME or is_nameless_record)

    @property
    def is_redacted(self) -> bool:
        """Whether it is a record or a comment of ours, whose content has passed a redactor. The guard leaves those."""
        return self.is_record or (self.scope == RECORD_SCOPE_NAME and self.event_name == FEEDBACK_EVENT_NAME)

    def feedback(self) -> Feedback | None:
        """Return the user's verdict on a run, if it is one."""
        return read_feedback(
            scope=self.scope,
            event_name=self.event_name,
            attributes=self.attributes,
            trace_id=self.trace.hex(),
            span_id=f"{self.span_id:016x}",
            time_ns=self.time,
            body=self.body,
        )

    def entry(self) -> LogEntry:
        """Return it as the guard and the readers take it."""
        name = self.event_name or str(self.attributes.get("event.name", ""))
        return LogEntry(name, self.scope, self.body, self.attributes)


Item = TypeVar("Item", Span, Log)
M = TypeVar("M")


class Batch(Struct):
    """The telemetry in one request, in one object of a file, or of one trace."""

    spans: list[Span] = []
    logs: list[Log] = []

    @classmethod
    def of(cls, items: Iterable[Span | Log]) -> Batch:
        batch = cls()
        for item in items:
            if isinstance(item, Span):
                batch.spans.append(item)
            else:
                batch.logs.append(item)
        return batch

    def items(self) -> list[Span | Log]:
        return [*self.spans, *self.logs]


class Part(Struct, gc=False):
    """What one resource sent of one trace, packed. That takes less memory, and its size is known."""

    resource: Resource
    data: bytes

    @classmethod
    def of(cls, items: list[Span | Log]) -> Part:
        """Pack items of one resource."""
        # The bytes from `pack` keep the room that they grew into, up to half as much again. A copy does not.
        return cls(items[0].resource, bytes(memoryview(pack(items))))


def by_trace(items: Iterable[Span | Log]) -> Iterable[list[Span | Log]]:
    """Group items by trace and resource, as a `Part` holds them."""
    groups: defaultdict[tuple[bytes, Resource], list[Span | Log]] = defaultdict(list)
    for item in items:
        groups[item.trace, item.resource].append(item)
    return groups.values()


def unpack(parts: Iterable[Part]) -> Batch:
    items = []
    for part in parts:
        for item in _decoder.decode(part.data):
            item.resource = part.resource
            items.append(item)
    return Batch.of(items)


def number_repeats(batch: Iterable[tuple[Log, M]]) -> Iterator[tuple[Log, M]]:
    """Give equal log records of one batch different identities, and yield each with its message.

    An exporter sends whole batches again. So equal records in one batch are no copies, but come of a coarse clock.
    """
    seen: Counter[int] = Counter()
    for log, message in batch:
        repeats = seen[log.identity]
        seen[log.identity] += 1
        log.identity += repeats
        yield log, message


def group_copies(items: Iterable[Item]) -> Iterable[list[Item]]:
    """Group the copies of each span or log record of a trace."""
    groups: defaultdict[int, list[Item]] = defaultdict(list)
    for item in items:
        groups[item.identity].append(item)
    return groups.values()


def distinct(items: Iterable[Item]) -> Iterable[Item]:
    """Return one copy of each span or log record. Where the copies differ, it is the longest."""
    longest: dict[int, Item] = {}
    for item in items:
        earlier = longest.setdefault(item.identity, item)
        if earlier is not item and len(pack(earlier)) < len(pack(item)):
            longest[item.identity] = item
    return longest.values()


def pack(value: Any, encoder: msgspec.msgpack.Encoder = _encoder) -> bytes:
    """Encode spans, log records or attributes as MessagePack. An item's resource is left out."""
    try:
        return encoder.encode(value)
    except OverflowError:
        plain = msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=encoder.enc_hook)
        return encoder.encode(_with_large_integers_wrapped(plain))


def unpack_attributes(data: bytes) -> Attributes:
    return msgspec.msgpack.decode(data, type=Attributes, ext_hook=_unwrap_integer)


def _with_large_integers_wrapped(value: Any) -> Any:
    """Return a copy that has an extension value for each integer beyond 64 bits, which MessagePack lacks."""
    if isinstance(value, dict):
        return {key: _with_large_integers_wrapped(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_large_integers_wrapped(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return msgspec.msgpack.Ext(0, b"%x" % value)
    return value


def _unwrap_integer(code: int, digits: memoryview) -> int:
    return int(bytes(digits), 16)


# A part has its resource once, and not with each item.
_NO_RESOURCE = Resource({})
_decoder = msgspec.msgpack.Decoder(
    list[Span | Log], dec_hook=lambda kind, nothing: _NO_RESOURCE, ext_hook=_unwrap_integer
)
