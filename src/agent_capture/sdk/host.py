"""What the gates need from the processor that they serve."""

from collections.abc import Callable
from typing import Any, Protocol

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from agent_capture.guard.errors import KnownErrors
from agent_capture.guard.policy import Policy
from agent_capture.model.step import LogEntry, Step


class Tracking(Protocol):
    steps: dict[int, Step]
    ordinary: dict[int, Callable[[], Any]]
    """Weak references to the open spans that have shown no sign of AI."""
    prune_at: int

    def prune_ordinary(self) -> None: ...

    def start(self, step: Step, parent_id: int, context: Context | None) -> None: ...

    def adopt(self, span_id: int) -> Step | None: ...

    def end(self, step: Step, guarded: ReadableSpan, size: int) -> None: ...

    def add_log(self, span_id: int, entry: LogEntry) -> None: ...

    def is_inside_ai(self, span_id: int) -> bool: ...


class Host(SpanProcessor):
    """The base of `CaptureSpanProcessor`."""

    policy: Policy
    tracker: Tracking
    known_errors: KnownErrors
    trusted: tuple[object, ...] = ()
    closed = False
    capturing = False
    """Whether runs are wanted, beyond guarding them."""
    turns: Any = None
    """Debug capture's turn tracker, if it is on."""

    def fault(self, reason: str, error: BaseException) -> None:
        """Count an error that was kept from the application."""
        raise NotImplementedError

    def begin_flush(self) -> Callable[[float], bool]:
        """Start to flush. The result waits for that, for at most the given number of seconds."""
        raise NotImplementedError

    def gate_opened(self, gate: object) -> None:
        raise NotImplementedError

    def gate_closed(self, gate: object) -> None:
        """A tracer provider was shut down, or now has another host."""
        raise NotImplementedError
