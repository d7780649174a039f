"""Where each live span stands among the AI spans of this process, which decides its row in the guard.

This is independent of capture and of the tracker, and is shared by all set-ups. It takes no lock: each change is one
assignment, and makes the guard stricter.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span
from opentelemetry.trace import get_current_span

from agent_capture.core.span import SpanKey
from agent_capture.guard.keys import AI, INSIDE_AI, OTHER, PERHAPS_AI, Row
from agent_capture.guard.run_errors import RunErrors
from agent_capture.sdk.spans import RUN_NAMES, step_of

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

RUN_ERRORS = RunErrors()
"""The errors of every set-up's runs, so that each set-up's guard follows them all."""

NO_EXCEPTION = id(None)
"""`Position.handling` of a span that started outside any handler."""

_MIN_PRUNE_AT = 4096
_ENDED_PER_GENERATION = 8192
# Spans that each start under the last would make an endless chain of positions, so it is cut at this depth.
_MAX_DEPTH = 128


class Position(Struct, eq=False):
    """What is known of one span and its surroundings. It keeps no content alive."""

    span: Callable[[], Any]
    """A weak reference to the live span."""
    engine: Engine
    parent: Position | None
    handling: int
    """The `id` of the exception that was being handled at its start."""
    judged_size: int
    """How many attributes and events it had when it was last judged."""
    depth: int = 0
    own_row: Row = OTHER
    """What the span has shown by itself so far."""
    in_ai: bool = False
    """It is known to be AI telemetry, or to be under some."""
    encloses_ai: bool = False
    final_attributes: Mapping[str, Any] | None = None
    """Those of an ordinary span that has ended, and has exported them. A task that it has started may share some."""

    def show(self, own_row: Row) -> None:
        """Take note of what the span shows. A sign of AI is never taken back."""
        if own_row >= self.own_row:
            return
        self.own_row = own_row
        if own_row < PERHAPS_AI:
            self.in_ai = True
        outer = self.parent
        while outer is not None and not outer.encloses_ai:
            outer.encloses_ai = True
            outer = outer.parent

    def refresh(self) -> None:
        """Judge the span again if it has grown, since many say what they are only after their start."""
        span = self.span()
        if span is None or self.own_row is AI:
            return
        size = len(span._attributes._dict) + len(span._events._dq) + span._events.dropped
        if size != self.judged_size:
            self.judged_size = size
            self.show(self.engine.guard.own_row(step_of(span)))

    def row(self) -> Row:
        """Return the span's row, by what it has shown and by all that the spans around it show now."""
        near_ai = self.encloses_ai
        outer = self.parent
        while outer is not None and not self.in_ai:
            outer.refresh()
            if outer.in_ai:
                self.in_ai = True
            elif outer.own_row is PERHAPS_AI:
                near_ai = True
            outer = outer.parent
        return self.engine.guard.row(self.own_row, self.in_ai, near_ai)

    def current_row(self) -> Row:
        """Return the row of a span that may still be open, and may have grown."""
        self.refresh()
        return self.row()

    def is_in_ai(self) -> bool:
        """Return whether, by now, this span is AI telemetry or is under some."""
        self.current_row()
        return self.in_ai

    def handling_before_run(self) -> int:
        """Return `handling` of the outermost AI span around this one. That exception is not the run's."""
        outermost = self
        while outermost.parent is not None and outermost.parent.in_ai:
            outermost = outermost.parent
        return outermost.handling

    def enclosing_attributes(self) -> list[Mapping[str, Any]]:
        """Return the attributes of the spans around this one that are outside all AI spans, and so keep theirs."""
        found: list[Mapping[str, Any]] = []
        outer = self.parent
        while outer is not None and not self.engine.guard.everywhere:
            outer.refresh()
            span = outer.span()
            if outer.in_ai:
                found.clear()
            elif outer.final_attributes is not None:
                found.append(outer.final_attributes)
            elif span is not None and outer.own_row is OTHER:
                found.append(span._attributes._dict)
            outer = outer.parent
        return found


class Positions:
    """The positions of the open spans, and the rows of the latest that ended in AI, whose children may come later."""

    def __init__(self) -> None:
        self.open: dict[SpanKey, Position] = {}
        self._prune_at = _MIN_PRUNE_AT
        self.ended: dict[int, Row] = {}
        """By the hash of a span's key. Keeping the keys themselves alive would cost each span 1 µs more."""
        self._ended_earlier: dict[int, Row] = {}

    def start(self, span: Any, context: Context | None, engine: Engine) -> Position:
        """Give a live span its position."""
        guard, handling = engine.guard, id(sys.exc_info()[1])
        signs = guard.keys.signs[tuple(span._attributes._dict)]
        is_ai = signs.is_ai or guard.scopes[span._instrumentation_scope._name].is_ai
        parent = None
        if span._parent is not None:
            key = span._parent[:2]
            parent = self.open.get(key) or self.find(key, context, engine)
        position = _new_position(span, engine, parent, handling)
        if is_ai:
            position.show(AI)
        elif signs.content_like or span._links._dq:
            position.show(guard.own_row(step_of(span)))
        if not position.in_ai and span._name.startswith(RUN_NAMES):
            position.show(INSIDE_AI)
        self.add(span, span._context[:2], position)
        return position

    def add(self, span: Any, key: SpanKey, position: Position) -> None:
        """Remember a live span's position, and keep what is remembered within bounds."""
        # A context keeps its span alive, and so this position, for however long a task outlives that span.
        span._agent_capture_position = self.open[key] = position
        if len(self.open) > self._prune_at:
            self._prune()
        if len(self.ended) > _ENDED_PER_GENERATION:
            self._ended_earlier, self.ended = self.ended, {}

    def of(self, span: Any, engine: Engine) -> Position:
        """Return a live span's position. One that started before the guard did gets it now."""
        return getattr(span, "_agent_capture_position", None) or self._start_late(span, engine)

    def find(self, key: SpanKey, context: Context | None, engine: Engine) -> Position | None:
        """Return the position of a span of this process, which may be the current one in `context`."""
        position = self.open.get(key)
        if position is not None:
            return position
        # Wrappers, such as Logfire's, forward attribute reads.
        span: Any = get_current_span(context)
        is_current = getattr(span, "_context", ())[:2] == key
        if is_current and (isinstance(span, Span) or hasattr(span, "_agent_capture_position")):
            return self.of(span, engine)
        row = self.ended.get(hash(key)) or self._ended_earlier.get(hash(key))
        if row is None:
            return None
        return Position(lambda: None, engine, None, 0, 0, own_row=row, in_ai=row < PERHAPS_AI)

    def end(self, span: Any, engine: Engine) -> tuple[Position, Row]:
        """Return the position and the row of a span that has ended, given its `ReadableSpan`."""
        key = span._context[:2]
        position = self.open.get(key) or self._start_late(span, engine)
        row = position.own_row
        if row is not AI:
            attributes = span._attributes._dict
            if span._events._dq or span._links._dq or not engine.guard.keys.signs[tuple(attributes)].is_ordinary:
                position.show(engine.guard.own_row(step_of(span)))
            row = position.row()
        if position.in_ai or position.own_row is PERHAPS_AI:
            # A job that it has queued may know its parent only by these ids.
            self.ended[hash(key)] = row
        elif row > PERHAPS_AI:
            position.final_attributes = span._attributes._dict
        self.open.pop(key, None)
        return position, row

    def _start_late(self, span: Any, engine: Engine) -> Position:
        """Give a position to a span whose start was not seen."""
        position = self.start(span, Context(), engine)
        # Nobody has seen what ran inside it so far.
        position.encloses_ai = True
        return position

    def _prune(self) -> None:
        """Forget the spans that were never ended and are gone. Of those that share a position, keep only the row."""
        for key, position in self.open.copy().items():
            span = position.span()
            if span is None or span._context[:2] != key:
                if position.own_row is AI:
                    self.ended[hash(key)] = AI
                self.open.pop(key, None)
        self._prune_at = max(_MIN_PRUNE_AT, 2 * len(self.open))


def _new_position(span: Any, engine: Engine, parent: Position | None, handling: int) -> Position:
    """Return the position of a span that has shown nothing yet, and cut a chain of parents that is too long."""
    position = Position(weakref.ref(span), engine, parent, handling, len(span._attributes._dict))
    if parent is not None:
        if parent.depth >= _MAX_DEPTH:
            parent.row()
            parent.parent, parent.depth = None, 0
        position.depth, position.in_ai = parent.depth + 1, parent.in_ai
    return position


POSITIONS = Positions()
