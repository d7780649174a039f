"""A shortcut for the usual AI span: one that starts a run or is inside one, and ends with nothing but attributes.

For such a span the general way, through `Positions`, `Guard` and `Tracker`, always comes to the same few assignments.
Making them directly takes 16 µs a span, against 37. Nothing is decided here that is not decided there: the tests play
the recordings both ways, and compare what comes out.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import ItemsView
from typing import TYPE_CHECKING, Any

from msgspec import structs
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from agent_capture.background import inside_capture
from agent_capture.core.json_values import memory_size
from agent_capture.guard.ai_spans import WatchedAttributes
from agent_capture.guard.keys import AI, GUARDED_KEY, MAX_CACHED_KEYS
from agent_capture.interrupts import reraise_interrupt
from agent_capture.readers.quirks import OPERATION_KEY
from agent_capture.readers.registry import BUILT_IN_READERS
from agent_capture.sdk.grouping import MIN_STEPS
from agent_capture.sdk.groups import Group, TrackedStep
from agent_capture.sdk.positions import NO_EXCEPTION, POSITIONS, Position
from agent_capture.sdk.spans import baggage_of

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

_Shape = tuple[str, str, int, tuple[str, ...]]
"""A span's scope, name, kind and keys."""

_MAX_KNOWN_ROOTS = 1024
_ERROR = StatusCode.ERROR
# As `Any`, so that a type checker lets the span's private fields be read after a comparison with this.
_READABLE_SPAN: Any = ReadableSpan
# Returns the exception that is being handled. `sys.exception`, from Python 3.11, saves a run 2 µs.
_handled_exception = getattr(sys, "exception", lambda: sys.exc_info()[1])


class NoFastPath:
    """Leaves every span to the general way. Debug capture needs that, as only the tracker tells it of spans."""

    def start(self, span: Any, context: Context | None) -> bool:
        return False

    def end(self, span: Any, max_attributes: int) -> bool:
        return False


class FastPath:
    """Guards and tracks usual spans. For any other, a method changes nothing and returns False.

    It keeps the engine's guard and grouping at hand, so the engine makes a new one whenever it replaces either.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._tracker, self._grouping = engine, engine.tracker, engine.tracker.grouping
        self._scopes, self._precedent = engine.guard.scopes, engine.guard.ai_spans.precedent
        self._budget, self._lock = engine.budget, engine.budget.lock
        self._steps = self._grouping.steps
        self._known_roots: dict[_Shape, ItemsView[str, Any]] = {}
        """The spans that have started a simple run, with the values by which their reader knew that."""

    def start(self, span: Any, context: Context | None) -> bool:
        """Give a position and a step to an AI span that starts a trace as a run, or starts in a simple run."""
        scope, store = span._instrumentation_scope._name, span._attributes
        if not (OPERATION_KEY in store._dict or self._scopes[scope].is_ai) or _handled_exception() is not None:
            return False
        key = span._context[:2]
        step = TrackedStep(span, key[1], scope, store._dict, None, True, store.max_value_len, key=key)
        if span._parent is None:
            return self._start_run(step, span, context)

        with self._lock:
            parent = self._steps.get(span._parent[:2])
            if parent is None or not parent.is_open or len(self._steps) >= MIN_STEPS:
                return False
            group = parent.group
            if group is None or group.shared_position is None:
                return False
            span._agent_capture_position = POSITIONS.open[key] = group.shared_position
            step.parent, step.group = parent, group
            self._steps[key] = step
            parent.children[step] = None
            group.is_active = True
        return True

    def _start_run(self, step: TrackedStep, span: Any, context: Context | None) -> bool:
        """Open a simple run, if a span with no parent says at once that it is one."""
        shape = (step.scope, span._name, id(span._kind), tuple(step.attributes))
        deciding = self._known_roots.get(shape)
        is_known = deciding is not None and deciding <= step.attributes.items()
        if not is_known and not self._ask_about_root(step, shape):
            return False
        step.live_span, step.baggage, step.is_ours = weakref.ref(span), baggage_of(context), inside_capture.get()
        position = Position(step.live_span, self._engine, None, NO_EXCEPTION, judged_size=0, own_row=AI, in_ai=True)
        with self._lock:
            if len(self._steps) >= self._budget.limits.max_open_runs:
                return False
            step.group = Group(step, is_run=True, is_simple_run=True, shared_position=position)
            self._steps[step.key] = step
            self._grouping.runs[step.group] = None
        POSITIONS.add(span, step.key, position)
        return True

    def _ask_about_root(self, step: TrackedStep, shape: _Shape) -> bool:
        """Return whether a span is a simple run. If it is, remember why, as asking takes 5 µs."""
        if not self._tracker.has_started:
            return False
        registry, attributes = self._grouping.registry, WatchedAttributes(step.attributes)
        view = structs.replace(step, attributes=attributes)
        try:
            reader = registry.reader_for(view)
            is_run = reader.is_run(view, ())
        except Exception as error:
            reraise_interrupt(error)
            return False  # The general way counts a team's broken reader.
        if not is_run or reader.ends_runs_early or registry.readers_leaving_runs_open(step.scope):
            return False
        # A team's reader may have looked at more than the attributes.
        is_repeatable = reader in BUILT_IN_READERS
        has_safe_name = step.span.name in self._scopes[step.scope].safe_names
        holds_no_content = has_safe_name and attributes.read.keys() <= registry.safe_keys
        fits = len(self._known_roots) < _MAX_KNOWN_ROOTS and len(step.attributes) <= MAX_CACHED_KEYS
        if is_repeatable and holds_no_content and fits:
            self._known_roots[shape] = attributes.read.items()
        return True

    def end(self, span: Any, max_attributes: int) -> bool:
        """End the step of an AI span, and edit the span in place, just as the guard edited an earlier one.

        The SDK makes a `ReadableSpan` for this call alone, so the tracker and the processors can share it.
        """
        key = span._context[:2]
        step = self._steps.get(key)
        if step is None or not step.is_ai or type(span) is not _READABLE_SPAN:
            return False
        has_error = span._status._status_code is _ERROR or _handled_exception() is not None
        if has_error or span._events._dq or span._links._dq:
            return False
        attributes = span._attributes._dict
        precedent = self._precedent(step.scope, span._name, attributes)
        if precedent is None or span._attributes.dropped or len(attributes) >= max_attributes:
            return False

        edit, kept, size = precedent.edit, attributes.copy(), 0
        for removed in edit.attributes.removed:
            value = kept.pop(removed)
            size += value.__sizeof__() if type(value) is str else memory_size(value)
        if edit.marks_as_guarded:
            kept[GUARDED_KEY] = True

        budget = self._budget
        with self._lock:
            group, growth = step.group, size - step.span_bytes
            if group is None or not (group.is_simple_run or self._takes_steps_of(group)):
                return False
            if step.content_dropped or budget.held + growth > budget.content_limit:
                return False
            budget.held += growth
            group.size += growth
            group.holding[step] = None
            step.span, step.attributes, step.span_bytes = span, attributes, size
            step.reader, step.is_plain = precedent.reader, True
            if group.is_simple_run and not step.children and step is not group.root:
                # That is all that `Grouping.end` would do.
                step.is_open, group.is_active = False, True
            else:
                self._end_in_group(step, group)
        if self._grouping.closed_runs:
            self._tracker.hand_over()

        # Last, as the general way needs the span as it was if anything above has raised.
        span._attributes = kept
        span._events = span._links = ()
        POSITIONS.ended[hash(key)] = AI
        POSITIONS.open.pop(key, None)
        return True

    def _end_in_group(self, step: TrackedStep, group: Group) -> None:
        """Do as `Grouping.end` does. For the root of a simple run with no parent, that is only to close the run."""
        if group.is_simple_run and step.parent is None and not self._grouping.awaits_late_spans:
            step.is_open = False
            self._grouping.close(group)
        else:
            self._grouping.end(step, group)

    def _takes_steps_of(self, group: Group) -> bool:
        """Return whether the group is open, and its AI spans need not be counted for the warning of no runs."""
        return not group.is_closed and bool(group.is_run or not self._tracker.counts_ai_spans)
