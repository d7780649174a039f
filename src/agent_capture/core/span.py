"""The view of a span that readers and assembly work on.

The SDK's spans fit it as they are, so the live front end copies nothing. The OTLP front end has plain classes that fit.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Protocol

SpanKey = tuple[int, int]
"""A trace id and a span id. A span id alone is unique only within its trace."""


class SpanIds(Protocol):
    """Where a span stands."""

    @property
    def trace_id(self) -> int: ...

    @property
    def span_id(self) -> int: ...


class StatusView(Protocol):
    """How a span ended."""

    @property
    def status_code(self) -> Enum:
        """A member named `UNSET`, `OK` or `ERROR`."""

    @property
    def description(self) -> str | None: ...

    @property
    def is_ok(self) -> bool:
        """Whether the code is anything but `ERROR`."""


class EventView(Protocol):
    """Something that happened during a span, such as an exception."""

    @property
    def name(self) -> str: ...

    @property
    def attributes(self) -> Mapping[str, Any] | None: ...

    @property
    def timestamp(self) -> int: ...


class LinkView(Protocol):
    """A span's link to another."""

    @property
    def attributes(self) -> Mapping[str, Any] | None: ...


class ResourceView(Protocol):
    """The service that made a span."""

    @property
    def attributes(self) -> Mapping[str, Any]: ...


class SpanView(Protocol):
    """A span, before the guard. Its attributes and scope are on its `Step`. Times are nanoseconds since the epoch."""

    @property
    def name(self) -> str: ...

    @property
    def context(self) -> SpanIds: ...

    @property
    def kind(self) -> Enum:
        """A member named `INTERNAL`, `SERVER`, `CLIENT`, `PRODUCER` or `CONSUMER`."""

    @property
    def status(self) -> StatusView: ...

    @property
    def events(self) -> Sequence[EventView]: ...

    @property
    def links(self) -> Sequence[LinkView]: ...

    @property
    def resource(self) -> ResourceView: ...

    @property
    def start_time(self) -> int | None: ...

    @property
    def end_time(self) -> int | None:
        """None while the span is open."""
