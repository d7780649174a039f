"""The raw material of a run: its spans and GenAI log records, held by reference and not yet parsed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from agent_capture.core.span import SpanView


class LogEntry(NamedTuple):
    """An AI log record that was emitted under a step's span."""

    event_name: str
    scope: str
    body: Any
    attributes: Mapping[str, Any]


# These are structs because one is made for each span, on the application's thread.
class Step(Struct, eq=False, weakref=True):
    """An AI span, or an ordinary span that encloses one."""

    span: SpanView
    """For the unguarded name, kind, status, events and times. `end_time` is None while it is open."""
    span_id: int
    scope: str
    """The name of the instrumentation scope."""
    attributes: Mapping[str, Any]
    """The unguarded attributes, as a plain dict. It still grows while the span is open."""
    parent: Step | None
    is_ai: bool
    length_limit: int | None = None
    """The SDK's limit on an attribute's length. A text of exactly this length was probably cut."""
    handling: int | None = None
    """The id of the exception that was already being handled at its start. None if we did not see it start."""
    logs: Sequence[LogEntry] = ()
    raised: type[BaseException] | None = None
    """The class of the exception that was passing through when the span ended, recorded or not."""
    is_plain: bool = False
    """It ended with no event, error status or exception passing through."""
    shed: bool = False
    """Its content was given up to stay within the memory limit."""
    # The tracker's own notes: where the step is kept, its content's bytes, and whether its end is still to come.
    group: Any = None
    size: int = 0
    log_size: int = 0
    is_open: bool = True

    def __repr__(self) -> str:
        # Error reporters print local variables, and a step holds content.
        return f"<Step {self.span_id:016x} of {self.scope}>"


class Run(Struct, eq=False):
    """One run, closed and ready to be read."""

    root: Step
    """The outermost agent or workflow span. Its `parent` chain leads to the spans that enclose the run."""
    steps: list[Step]
    """The root and all below it, in start order. Some may never have ended."""
    end_time: int
    """In nanoseconds since the epoch."""
    baggage: Mapping[str, object]
    size: int = 0
    """The bytes that this run counts against the memory limit."""
    abandoned: bool = False
    truncated: bool = False
    """Content was shed or cut. Whoever reads a cut payload sets it too."""

    def __repr__(self) -> str:
        return f"<Run of {len(self.steps)} steps>"
