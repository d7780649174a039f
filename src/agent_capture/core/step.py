"""The raw material of a run: its spans and GenAI log records, held by reference and not yet parsed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import PurePath
from traceback import walk_tb
from typing import Any, NamedTuple

from msgspec import Struct

from agent_capture.core.span import SpanView

_MAX_CAUSES = 8
_MAX_FRAMES = 128
_START_TIME = attrgetter("span.start_time")


class LogEntry(NamedTuple):
    """An AI log record that was emitted under a step's span."""

    event_name: str
    scope: str
    body: Any
    attributes: Mapping[str, Any]


class Frame(NamedTuple):
    """One call in an exception's traceback."""

    module: str
    function: str
    path: str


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
    logs: Sequence[LogEntry] = ()
    raised: type[BaseException] | None = None
    """The class of the exception that was passing through when the span ended, recorded or not."""
    is_plain: bool = False
    """It ended with no event, error status or exception passing through."""
    content_dropped: bool = False
    """Its content was given up to stay within the memory limit."""
    error_frames: Sequence[Frame] = ()
    """From `frames_of`, for the exception that was recorded on the span or passed through it."""
    reader: Any = None
    """The `Reader` of a span that has ended, where that is known without asking the registry."""

    def ancestors(self) -> Iterator[Step]:
        """Yield the steps around this one, nearest first."""
        step = self.parent
        while step is not None:
            yield step
            step = step.parent

    def __repr__(self) -> str:
        # Error reporters print local variables, and a step holds content.
        return f"<Step {self.span_id:016x} of {self.scope}>"


class Run(Struct, eq=False):
    """One run, closed and ready to be read."""

    root: Step
    """The outermost agent or workflow span. Its `parent` chain leads to the spans that enclose the run."""
    steps: list[Step]
    """The root and all below it, each after its parent. Some may never have ended."""
    end_time: int
    """In nanoseconds since the epoch."""
    baggage: Mapping[str, object]
    size: int = 0
    """The bytes that this run counts against the memory limit."""
    abandoned: bool = False
    truncated: bool = False
    """Content was dropped or cut. Whoever reads a cut payload sets it too."""
    bare: bool = False
    """It has no agent span. Its root is the ordinary span around its model and tool calls, or a lone model call."""
    is_sorted: bool = True
    """`steps` is in start order. Sorting is left to whoever reads them, which for most runs is nobody."""

    def in_start_order(self) -> list[Step]:
        """Return the root, and then the other steps as they started."""
        if self.is_sorted:
            return self.steps
        return [self.root, *sorted(self.steps[1:], key=_START_TIME)]

    def __repr__(self) -> str:
        return f"<Run of {len(self.steps)} steps>"


def invocation_id(root: Step) -> str:
    """Return the id of the run that has this root: its trace id and its span id."""
    return f"{root.span.context.trace_id:032x}-{root.span_id:016x}"


def frames_of(exception: BaseException) -> tuple[Frame, ...]:
    """Return the calls that led to an exception, innermost last. They hold no reference to it or to its locals.

    Frameworks wrap the application's errors in their own, so the frames of the cause count as further in.
    """
    frames: list[Frame] = []
    cause: BaseException | None = exception
    for _ in range(_MAX_CAUSES):
        if cause is None:
            break
        for frame, _line in walk_tb(cause.__traceback__):
            module = frame.f_globals.get("__name__")
            # A script is `__mp_main__` in the workers that it spawns.
            if module in ("__main__", "__mp_main__") or not isinstance(module, str):
                module = PurePath(frame.f_code.co_filename).stem
            frames.append(Frame(module, frame.f_code.co_name, frame.f_code.co_filename))
        cause = _cause_of(cause)
    return tuple(frames[-_MAX_FRAMES:])


def _cause_of(exception: BaseException) -> BaseException | None:
    """Return an exception group's first member, or else the exception's explicit cause."""
    members = exception.exceptions if hasattr(type(exception), "exceptions") else None  # type: ignore[attr-defined]
    if isinstance(members, tuple) and members and isinstance(members[0], BaseException):
        return members[0]
    return exception.__cause__
