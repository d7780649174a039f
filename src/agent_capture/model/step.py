"""The raw material of a run: its spans and GenAI log records, held by reference and not yet parsed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


class LogEntry(NamedTuple):
    """An AI log record that was emitted under a step's span."""

    event_name: str
    scope: str
    body: Any
    attributes: Mapping[str, Any]


class Step:
    """An AI span, or an ordinary span that encloses one."""

    __slots__ = (
        "__weakref__",
        "attributes",
        "group",
        "handling",
        "is_ai",
        "length_limit",
        "logs",
        "parent",
        "raised",
        "scope",
        "shed",
        "size",
        "span",
        "span_id",
    )

    def __init__(
        self,
        span: ReadableSpan,
        span_id: int,
        scope: str,
        attributes: Mapping[str, Any],
        parent: Step | None,
        is_ai: bool,
        length_limit: int | None = None,
    ) -> None:
        self.span = span
        """For the unguarded name, kind, status, events and times. `end_time` is None while it is open."""
        self.span_id = span_id
        self.scope = scope
        """The name of the instrumentation scope."""
        self.attributes = attributes
        """The unguarded attributes, as a plain dict. It still grows while the span is open."""
        self.parent = parent
        self.is_ai = is_ai
        self.length_limit = length_limit
        """The SDK's limit on an attribute's length. A text of exactly this length was probably cut."""
        self.logs: Sequence[LogEntry] = ()
        self.raised: type[BaseException] | None = None
        """The class of the exception that was passing through when the span ended, recorded or not."""
        self.shed = False
        """Its content was given up to stay within the memory limit."""
        # The tracker's own notes: where the step is kept, its content's bytes, and the id of the exception that
        # was already being handled at its start.
        self.group: Any = None
        self.size = 0
        self.handling = 0


class Run:
    """One run, closed and ready to be read."""

    __slots__ = ("abandoned", "baggage", "end_time", "root", "size", "steps", "truncated")

    def __init__(
        self,
        root: Step,
        steps: list[Step],
        end_time: int,
        baggage: Mapping[str, object],
        size: int = 0,
        abandoned: bool = False,
        truncated: bool = False,
    ) -> None:
        self.root = root
        """The outermost agent or workflow span. Its `parent` chain leads to the spans that enclose the run."""
        self.steps = steps
        """The root and all below it, in start order. Some may never have ended."""
        self.end_time = end_time
        """In nanoseconds since the epoch."""
        self.baggage = baggage
        self.size = size
        """The bytes that this run counts against the memory limit."""
        self.abandoned = abandoned
        self.truncated = truncated
        """Content was shed or cut. Whoever reads a cut payload sets it too."""
