"""The tracker's trees: steps, and the groups in which they wait until their outermost span ends.

This runs for every span, and reads the SDK's fields directly: its properties would add a quarter to the tracker's cost.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from opentelemetry.trace import StatusCode

from agent_capture.core.span import SpanKey
from agent_capture.core.step import Run, Step, frames_of
from agent_capture.readers.base import Reader
from agent_capture.readers.registry import Registry
from agent_capture.sdk.positions import NO_EXCEPTION, Position
from agent_capture.sdk.spans import attribute_dict


class TrackedStep(Step, eq=False):
    """A step of a live span, with the tracker's notes on it."""

    key: SpanKey = (0, 0)
    live_span: Callable[[], Any] = lambda: None
    """A weak reference to the application's own span, as `span` becomes a copy. The fast path sets it only on roots."""
    group: Group | None = None
    """None once the tracker has let go of it."""
    children: dict[TrackedStep, None] = msgspec.field(default_factory=dict)
    ai_position: Position | None = None
    """Its place in the guard, if AI spans under it can share that: it started as AI, and in no exception's handler."""
    asked_reader: Reader | None = None
    """The one that was last asked whether it is a run. Unlike `reader`, it may change as the span grows."""
    is_open: bool = True
    handling: int | None = NO_EXCEPTION
    """The id of the exception that was already being handled at its start. None if the start was not seen."""
    baggage: Mapping[str, object] | None = None
    is_ours: bool = False
    """A rule, redactor or debug sink started it, so it is not captured."""
    span_bytes: int = 0
    log_bytes: int = 0
    is_incomplete: bool = False
    """A log record or a step below it was given up at the memory limit."""

    @classmethod
    def of(cls, span: Any, is_ai: bool) -> TrackedStep:
        """Return a step for one of the SDK's open spans. It sees attributes that are set later."""
        context, attributes = span._context, span._attributes
        scope = span._instrumentation_scope._name
        step = cls(span, context[1], scope, attributes._dict, None, is_ai, attributes.max_value_len)
        step.key, step.live_span, step.handling = context[:2], weakref.ref(span), None
        return step

    @property
    def size(self) -> int:
        """The bytes that it counts against the memory limit."""
        return self.span_bytes + self.log_bytes

    def finish(self, span: Any, is_ai: bool) -> None:
        """Take in the ended span, and the exception that is passing through it, if any."""
        self.span = span
        self.attributes = attribute_dict(span._attributes)
        self.is_ai = self.is_ai or is_ai
        self.content_dropped = False
        raised = sys.exc_info()[1]
        if raised is None or id(raised) == self.handling:
            self.is_plain = span._status._status_code is not StatusCode.ERROR and not span._events
            return
        if self.handling is None and isinstance(raised, Exception) and span.status.is_ok:
            # The span may have started inside that exception's handler.
            return
        self.raised = type(raised)
        self.error_frames = frames_of(raised)

    def descendants(self) -> Iterator[TrackedStep]:
        """Yield the steps below this one, each before its children."""
        steps = list(self.children)
        for step in steps:
            yield step
            steps += step.children

    def attach(self, parent: TrackedStep) -> None:
        """Make this a child of `parent`."""
        self.parent = parent
        parent.children[self] = None

    def detach(self) -> None:
        """Leave the parent's children. `parent` stays, as a run is read together with the spans around it."""
        if isinstance(self.parent, TrackedStep):
            self.parent.children.pop(self, None)


class Group(msgspec.Struct, eq=False):
    """A span and the steps below it, which are handed over or let go of together.

    A group that is a run, or may yet be one, has every step below its root. Any other group leaves those that are
    runs to groups of their own.
    """

    root: TrackedStep
    is_run: bool | None = None
    """None while the root has not said what it is. Many frameworks say so only as a span ends."""
    is_bare: bool = False
    """It has closed as a run of model and tool calls with no agent span."""
    is_simple_run: bool = False
    """It is an open run that only the end of its root can end."""
    shared_position: Position | None = None
    """The `ai_position` of a simple run's root. Its other AI spans share that, as they can show nothing more."""
    end_detector: Reader | None = None
    """Says when the run is over, where it may go on after its root has ended."""
    is_over: bool = False
    """It has ended, and only waits for spans that are reported late."""
    is_closed: bool = False
    is_abandoned: bool = False
    size: int = 0
    """The sum of its steps' sizes."""
    holding: dict[TrackedStep, None] = msgspec.field(default_factory=dict)
    """The steps that hold content, oldest first."""
    left_early: dict[TrackedStep, None] = msgspec.field(default_factory=dict)
    """The steps below the root that have ended before a child of theirs."""
    is_active: bool = True
    """Something started or ended in it since the last sweep."""
    quiet_since: float = 0.0

    def steps(self) -> list[TrackedStep]:
        """Return this group's steps from its root down, each before its children."""
        steps = [self.root]
        if self.is_run:
            for step in steps:
                steps += step.children
            return steps
        for step in steps:
            # A copy, as the roots of other groups may leave meanwhile.
            steps += [child for child in list(step.children) if child.group is self]
        return steps

    def note_left_early(self, step: TrackedStep) -> None:
        """Remember a step that has ended before a child of its own, if this group is a run or may be one."""
        if self.is_run is not False and step is not self.root:
            self.left_early[step] = None

    def take(self, step: TrackedStep) -> None:
        """Move a step here, with its content, from the group that it is in."""
        previous = step.group
        step.group = self
        if previous is not None and step in previous.holding:
            del previous.holding[step]
            previous.size -= step.size
            self.holding[step] = None
            self.size += step.size


def key_of(context: Any) -> SpanKey:
    """Return the trace id and span id of a `SpanContext`, which is a tuple that starts with them."""
    key: SpanKey = context[:2]
    return key


def open_group_of(step: Step | None) -> Group | None:
    """Return the step's group, unless the step is no longer tracked."""
    group = step.group if isinstance(step, TrackedStep) else None
    if group is None or group.is_closed:
        return None
    return group


def split_off_later_runs(run: Run, registry: Registry) -> list[Run]:
    """Return an abandoned run, and the later runs that are among its steps.

    An agent span that never ends stays the current span, so the runs that come after it look like its children.
    """
    root = run.root
    operation = root.span.name.partition(" ")[0]
    below, run.steps = run.in_start_order()[1:], [root]
    runs = {root: run}
    for step in below:
        is_like_root = step.scope == root.scope and step.span.name.partition(" ")[0] == operation
        if step.parent is root and is_like_root and registry.is_run(step):
            end_time = step.span.end_time or run.end_time
            is_abandoned = step.span.end_time is None
            runs[step] = Run(step, [], end_time, run.baggage, abandoned=is_abandoned, truncated=run.truncated)
        else:
            runs[step] = runs.get(step.parent or root, run)
        runs[step].steps.append(step)
    return list(dict.fromkeys(runs.values()))
