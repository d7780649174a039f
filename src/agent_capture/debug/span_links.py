"""Which AI span the running code belongs to, and which turns that span and its run have had.

It also works where an instrumentation never makes its spans current.
"""

from __future__ import annotations

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, NamedTuple

from agent_capture.core.span import SpanKey
from agent_capture.core.step import Step
from agent_capture.debug.exchange import Exchange
from agent_capture.interrupts import reraise_interrupt
from agent_capture.readers.parts import Message
from agent_capture.readers.registry import registered
from agent_capture.sdk.groups import TrackedStep, key_of, open_group_of

# Its spans are current wherever their code runs, so they cannot be behind a call that is made elsewhere.
_MANUAL_SCOPE = "agent_capture.manual"
_REMEMBERED_TURNS = 16
_STEP_ATTRIBUTE = "agent_capture_step"


class TurnKey(NamedTuple):
    """Recognises a turn that is reported twice: on the wire and by a span, or by two instrumentations.

    It holds none of the turn's content.
    """

    scopes: set[str]
    """The instrumentations that have reported it."""
    started: int
    ended: int
    on_wire: bool
    model: str
    answer: int
    """A hash, or 0 if the answer is not known."""

    @classmethod
    def of(cls, step: Step, request: Any, reply: Message, exchange: Exchange | None = None) -> TurnKey:
        """Return the key of a turn from the wire if there is an `exchange`, and else of one from a span."""
        if exchange is None:
            started, ended = step.span.start_time or 0, step.span.end_time or 0
        else:
            started, ended = exchange.started, exchange.ended or time.time_ns()
        model = str(request.get("model", "")) if isinstance(request, dict) else ""
        call_ids = tuple(call.id or call.name for call in reply.calls)
        # The empty text's hash is 0.
        answer = hash(call_ids or reply.text.strip())
        return cls({step.scope}, started, ended, exchange is not None, model, answer)

    def is_described_by(self, span_turn: TurnKey) -> bool:
        """Return whether a model span, below the span that this wire turn was made under, reports the same call.

        Some instrumentations make their span only after the call, so times alone cannot tell.
        """
        return self._overlaps(span_turn) or self._has_answer_of(span_turn)

    def is_twin_of(self, other: TurnKey) -> bool:
        """Return whether another instrumentation, anywhere in the run, reports the same call."""
        if (self.on_wire and other.on_wire) or not self.scopes.isdisjoint(other.scopes):
            return False
        # A router puts the provider before the model's name, and Gemini's body has none.
        same_model = self.model.endswith(other.model) or other.model.endswith(self.model)
        return same_model and self._overlaps(other) and self._has_answer_of(other)

    def _overlaps(self, other: TurnKey) -> bool:
        return max(self.started, other.started) <= min(self.ended, other.ended)

    def _has_answer_of(self, other: TurnKey) -> bool:
        return self.answer != 0 and self.answer == other.answer


class Notes:
    """What debug capture knows about one span."""

    def __init__(self) -> None:
        self.runs_in: Step | None = None
        """Another instrumentation's span in which this one runs, without being its child."""
        self.started_in_model_call = False
        """Another instrumentation's model span was open in its context, and may report the same call."""
        self.has_open_sibling = False
        """It started while another span of its instrumentation was open in the same context."""
        self.open_children: set[SpanKey] = set()
        self.is_served = False
        """If it is a model span, its turn has been dealt with."""
        self.wire_turns: deque[TurnKey] = deque(maxlen=_REMEMBERED_TURNS)
        """Turns from the wire that a span below it may yet describe."""
        self.run_turns: deque[TurnKey] = deque(maxlen=_REMEMBERED_TURNS)
        """If it is a run, its latest turns."""
        self.turn_count = 0
        self.lock = threading.RLock()
        """Held while the sink is given one of the run's turns."""


class Place(NamedTuple):
    """The run that a turn belongs to, and the agent that made it."""

    root: Step
    section: str


class SpanLinks:
    """Follows the open AI spans, and the context in which each was started."""

    def __init__(self, nearest_step: Callable[[SpanKey], Step | None]) -> None:
        self.open_steps: weakref.WeakValueDictionary[SpanKey, TrackedStep] = weakref.WeakValueDictionary()
        self._nearest_step = nearest_step
        self._notes: weakref.WeakKeyDictionary[Step, Notes] = weakref.WeakKeyDictionary()
        self._last_started: ContextVar[weakref.ref[Step] | None] = ContextVar("agent_capture.last_step", default=None)

    def notes(self, step: Step) -> Notes:
        return self._notes.get(step) or self._notes.setdefault(step, Notes())

    def started(self, step: TrackedStep) -> None:
        """Note an AI span's start, and how it stands to the span that was open in this context."""
        previous = self.latest()
        if previous is not None and previous not in step.ancestors():
            if previous.scope == step.scope:
                self.notes(step).has_open_sibling = True
            elif registered().is_run(previous) is None:  # It has not said yet what it is.
                self.notes(step).runs_in = previous
            else:
                self.notes(step).started_in_model_call = is_model_call(previous)
        parent = _nearest_ai(step.parent)
        if parent is not None and step.scope != _MANUAL_SCOPE:
            self.notes(parent).open_children.add(step.key)
        self._last_started.set(weakref.ref(step))
        self.open_steps[step.key] = step
        # The tracker lets go of a step when its run ends. It has to last as long as its span can still be ended.
        vars(step.live_span())[_STEP_ATTRIBUTE] = step

    def ended(self, step: TrackedStep) -> None:
        self.open_steps.pop(step.key, None)
        span = step.live_span()
        if span is not None:
            vars(span).pop(_STEP_ATTRIBUTE, None)
        parent = _nearest_ai(step.parent)
        if parent is not None:
            self.notes(parent).open_children.discard(step.key)

    def latest(self) -> Step | None:
        """Return the innermost open AI span among those that were started in this context, current or not."""
        reference = self._last_started.get()
        step = None if reference is None else reference()
        while step is not None and not (step.is_ai and step.span.end_time is None):
            step = self.notes(step).runs_in or step.parent
        candidates = [each for each in (step, self._running_in_langchain()) if each is not None]
        return max(candidates, key=_start_time, default=None)

    def around(self, span: Any) -> Step | None:
        """Return the AI span that a live span is, or runs in."""
        context, parent = span.get_span_context(), getattr(span, "parent", None)
        key = key_of(context)
        step = self._nearest_step(key) or self.open_steps.get(key)
        if step is None and parent is not None:
            step = self._nearest_step(key_of(parent))
        if step is not None:
            return _nearest_ai(step)
        latest = self.latest()
        if latest is None or parent is None or latest.span.context.trace_id != context.trace_id:
            return None
        return latest if _start_time(latest) <= span.start_time else None

    def mark_served(self, step: Step) -> None:
        """Mark a model span and those of other instrumentations around it, which report the same call."""
        for start in (step, self.notes(step).runs_in):
            for each in _and_ancestors(start):
                if _is_tool_or_agent(each):
                    break
                self.notes(each).is_served = True

    def place(self, step: Step) -> Place:
        """Return the place of a turn that was made under `step`."""
        root = self._root(step)
        if root is step and not is_agent(step):
            runs_in = self.notes(step).runs_in
            if runs_in is None:
                return Place(step, "")
            step, root = runs_in, self._root(runs_in)
        return Place(root, _agent_name(step, root))

    def _running_in_langchain(self) -> Step | None:
        """Return the running node's span, or its one child. OpenInference may have started them on other threads."""
        module = sys.modules.get("openinference.instrumentation.langchain")
        try:
            # Asked while it is not instrumenting, it prints a complaint.
            if module is None or not module.LangChainInstrumentor().is_instrumented_by_opentelemetry:
                return None
            node = self.open_steps[key_of(module.get_current_span().get_span_context())]
        except Exception as error:
            reraise_interrupt(error)
            return None
        children = list(self.notes(node).open_children)
        return self.open_steps.get(children[0]) if len(children) == 1 else node

    def _root(self, step: Step) -> Step:
        """Return the root of the step's run, or of the outermost span that may yet be one, or else the step."""
        group = open_group_of(step)
        if group is not None:
            return step if group.is_run is False else group.root
        # It has outlived its run.
        roots = [each for each in _and_ancestors(step) if is_agent(each) or self.notes(each).turn_count]
        return roots[-1] if roots else step


def is_agent(step: Step) -> bool:
    return bool(registered().is_run(step))


def is_model_call(step: Step) -> bool:
    """Return whether `step` is a request to a model. An open span may not have said yet."""
    return registered().kind(step) == "model"


def _agent_name(step: Step, root: Step) -> str:
    """Return the nearest agent's name from `step` up to `root`. If no span gives one, a span's own name stands in."""
    steps = [*takewhile(lambda each: each is not root, _and_ancestors(step)), root]
    for each in steps:
        name = registered().reader_for(each).agent_name(each)
        if name:
            return name
    agents = [each for each in steps if is_agent(each)]
    ai_ancestors = [each for each in steps[1:] if each.is_ai]
    return [*agents, *ai_ancestors, root][0].span.name


def _and_ancestors(step: Step | None) -> list[Step]:
    return [] if step is None else [step, *step.ancestors()]


def _nearest_ai(step: Step | None) -> Step | None:
    """Return the nearest AI span at or above `step`."""
    for each in _and_ancestors(step):
        # `is_ai` alone would miss a span that has said what it is since its start.
        if each.is_ai or is_model_call(each) or _is_tool_or_agent(each):
            return each
    return None


def _is_tool_or_agent(step: Step) -> bool:
    is_tool = registered().kind(step) == "tool" or step.span.name.startswith("execute_tool")
    return is_tool or is_agent(step)


def _start_time(step: Step) -> int:
    return step.span.start_time or 0
