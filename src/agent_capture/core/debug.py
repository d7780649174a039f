"""What a debug sink sees: the raw request and response of each model turn."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

Source = Literal["wire", "span"]


class DebugEvent:
    """A `DebugEvent.Request` or a `DebugEvent.Response`. Later releases may add kinds: ignore those you do not know."""

    Request: ClassVar[type[DebugRequest]]
    Response: ClassVar[type[DebugResponse]]

    @staticmethod
    def request(body: Any, source: Source = "span") -> DebugRequest:
        return DebugRequest(body, source)

    @staticmethod
    def response(
        body: Any, finish_reason: str | None = None, reasoning_content: str | None = None, source: Source = "span"
    ) -> DebugResponse:
        return DebugResponse(body, finish_reason, reasoning_content, source)


@dataclass(frozen=True)
class DebugRequest(DebugEvent):
    """What went to the model."""

    body: Any = field(repr=False)
    source: Source = "span"
    """`"wire"`: `body` is the JSON that was sent. `"span"`: it is what the instrumentation recorded."""


@dataclass(frozen=True)
class DebugResponse(DebugEvent):
    """What came back. The wire body of a stream is the list of its events."""

    body: Any = field(repr=False)
    finish_reason: str | None = None
    reasoning_content: str | None = field(default=None, repr=False)
    source: Source = "span"


DebugEvent.Request = DebugRequest
DebugEvent.Response = DebugResponse


@runtime_checkable
class DebugCapture(Protocol):
    """Receives raw model turns on the run's own thread or task, so it should be quick."""

    def on_event(self, execution: str, section: str, turn_index: int, event: DebugEvent) -> None:
        """`execution` is the run's `invocation_id`, `section` the agent's name, and turns count from 1."""
