"""The way of most AI spans: those that start inside an open run, and end with nothing but attributes.

For them the general way, through `Positions`, `Guard` and `Tracker`, always comes to the same few assignments. This
makes those directly, at a third of the cost. The tests play each recording both ways, and compare what comes out.
"""

from __future__ import annotations

from sys import exc_info
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from agent_capture.core.json_values import memory_size
from agent_capture.guard.guard import Guard
from agent_capture.guard.keys import AI, GUARDED_KEY
from agent_capture.pipeline.budget import Budget
from agent_capture.readers.quirks import OPERATION_KEY
from agent_capture.sdk.grouping import MIN_STEPS
from agent_capture.sdk.groups import TrackedStep
from agent_capture.sdk.positions import NO_EXCEPTION, POSITIONS
from agent_capture.sdk.tracker import Tracker

_ERROR = StatusCode.ERROR
_READABLE_SPAN: Any = ReadableSpan


class FastPath:
    """Each method returns False, with nothing changed, for a span that is unusual in any way.

    It holds on to what it is given, so the engine makes a new one whenever any of that is replaced.
    """

    def __init__(self, guard: Guard, tracker: Tracker, budget: Budget) -> None:
        self._scopes, self._ai_spans = guard.scopes, guard.ai_spans
        self._tracker, self._grouping = tracker, tracker.grouping
        # Debug capture is told of every span, which only the tracker does. With no steps to find, each goes there.
        self._steps = tracker.grouping.steps if tracker.turns is None else {}
        self._budget, self._lock = budget, budget.lock

    def start(self, span: Any) -> bool:
        """Give a position and a step to an AI span that starts under another, in a run."""
        parent = span._parent and self._steps.get(span._parent[:2])
        if parent is None or parent.ai_position is None or exc_info()[1] is not None:
            return False
        scope, store = span._instrumentation_scope._name, span._attributes
        if not (OPERATION_KEY in store._dict or self._scopes[scope].is_ai):
            return False

        key, position = span._context[:2], parent.ai_position
        with self._lock:
            group = parent.group
            if group is None or not group.is_simple_run or len(self._steps) >= MIN_STEPS:
                return False
            step = self._steps[key] = TrackedStep(
                span, key[1], scope, store._dict, parent, True, store.max_value_len,
                key=key, group=group, ai_position=position, handling=NO_EXCEPTION,
            )  # fmt: skip
            parent.children[step] = None
            group.is_active = True
        # Nothing more can be learnt about either span, so they share a position.
        span._agent_capture_position = POSITIONS.open[key] = position
        return True

    def end(self, span: Any, max_attributes: int) -> bool:
        """End the step of an AI span in a run, and edit the span in place, just as the guard edited an earlier one.

        The SDK makes a `ReadableSpan` for this call alone, so the tracker and the processors can share it.
        """
        step = self._steps.get(span._context[:2])
        if step is None or not step.is_ai or type(span) is not _READABLE_SPAN:
            return False
        if span._events._dq or span._links._dq or span._status._status_code is _ERROR or exc_info()[1]:
            return False
        attributes = span._attributes._dict
        if span._attributes.dropped or len(attributes) >= max_attributes:
            return False
        precedent = self._ai_spans.precedent(step.scope, span._name, attributes)
        if precedent is None:
            return False

        kept, size = attributes.copy(), 0
        for removed in precedent.edit.attributes.removed:
            value = kept.pop(removed)
            size += value.__sizeof__() if type(value) is str else memory_size(value)
        if precedent.edit.marks_as_guarded:
            kept[GUARDED_KEY] = True

        budget = self._budget
        with self._lock:
            group = step.group
            if group is None or group.is_closed or not group.is_run:
                return False
            if step.span_bytes or step.shed or budget.held + size > budget.content_limit:
                return False
            budget.held += size
            group.size += size
            group.holding[step] = None
            step.span, step.attributes, step.span_bytes = span, attributes, size
            step.reader, step.is_plain = precedent.reader, True
            if group.is_simple_run and step is not group.root:
                step.is_open, group.is_active = False, True
            else:
                self._grouping.end(step, group)

        span._attributes = kept
        span._events = span._links = ()
        POSITIONS.ended[step.key] = AI
        POSITIONS.open.pop(step.key, None)
        if self._grouping.closed_runs:
            self._tracker.hand_over()
        return True
