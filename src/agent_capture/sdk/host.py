"""What the gates need from the processor that they serve."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import SpanContext

from agent_capture.core.step import LogEntry, Step
from agent_capture.guard.known_errors import KnownErrors
from agent_capture.guard.policy import Policy
from agent_capture.sdk.ordinary import OrdinarySpans

GRACE_SECONDS = 5.0
"""How long shutdown and exit wait for queued runs."""

Wait = Callable[[float], bool]
"""Waits at most this many seconds for work that has begun. Returns whether it is done."""


def wait_for_all(waits: list[Wait], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    outcomes = [wait(deadline - time.monotonic()) for wait in waits]
    return all(outcomes)


class Tracking(Protocol):
    steps: dict[int, Step]
    ordinary: OrdinarySpans

    def start(self, step: Step, parent: SpanContext | None, context: Context | None) -> None: ...

    def adopt(self, span_id: int) -> Step | None: ...

    def end(self, step: Step, guarded: ReadableSpan, size: int) -> None: ...

    def add_log(self, span_id: int, entry: LogEntry, size: int) -> None: ...

    def is_inside_ai(self, span_id: int, policy: Policy) -> bool: ...


class Host(SpanProcessor):
    """The base of `CaptureSpanProcessor`."""

    policy: Policy
    tracker: Tracking
    known_errors: KnownErrors
    trusted: tuple[object, ...] = ()
    closed = False
    turns: Any = None
    """Debug capture's turn tracker, if it is on."""

    def fault(self, reason: str, error: BaseException) -> None:
        """Count an error that was kept from the application."""
        raise NotImplementedError

    def begin_flush(self) -> Wait:
        raise NotImplementedError

    def gate_opened(self, gate: object) -> None:
        """It now guards another tracer provider."""

    def gate_left(self, gate: object) -> None:
        """One of its tracer providers now has another host."""

    def gate_closed(self, gate: object) -> None:
        """One of its tracer providers is shutting down."""
