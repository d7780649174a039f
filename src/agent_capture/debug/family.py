"""How AI spans hang together, also where an instrumentation never makes its spans current."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, NamedTuple

from agent_capture.assembly.turns import agent_name, is_model_turn
from agent_capture.core.span import SpanKey
from agent_capture.core.step import Step
from agent_capture.debug.matching import Delivered, Told
from agent_capture.readers import registry
from agent_capture.sdk.groups import open_group_of

# Its spans are current wherever their code runs, so they cannot be behind a call that is made elsewhere.
_MANUAL_SCOPE = "agent_capture.manual"
_REMEMBERED_TURNS = 16
_STEP_ATTRIBUTE = "agent_capture_step"


class Notes:
    """What debug capture knows about one span."""

    def __init__(self) -> None:
        self.live_span: Callable[[], object] = lambda: None
        self.host: Step | None = None
        """Another instrumentation's span in which this one runs, without being its child."""
        self.crowded = False
        """It started beside an open sibling, in the same context."""
        self.open_children: set[int] = set()
        self.served = False
        """If it is a model span, its turn has been dealt with."""
        self.delivered: deque[Delivered] = deque(maxlen=_REMEMBERED_TURNS)
        """Turns from the wire that a span below it may yet describe."""
        self.told: deque[Told] = deque(maxlen=_REMEMBERED_TURNS)
        """If it is a run, its latest turns."""
        self.turns = 0
        self.lock = threading.RLock()


class Place(NamedTuple):
    root: Step
    section: str


class Family:
    def __init__(self, find_step: Callable[[SpanKey], Step | None]) -> None:
        self._find_step = find_step
        self._notes: weakref.WeakKeyDictionary[Step, Notes] = weakref.WeakKeyDictionary()
        self.open_steps: weakref.WeakValueDictionary[int, Step] = weakref.WeakValueDictionary()
        self._last_started: ContextVar[weakref.ref[Step] | None] = ContextVar("agent_capture.last_step", default=None)

    def notes(self, step: Step) -> Notes:
        return self._notes.get(step) or self._notes.setdefault(step, Notes())

    def started(self, step: Step) -> None:
        previous = self.latest()
        if previous is not None and previous not in lineage(step):
            if previous.scope == step.scope:
                self.notes(step).crowded = True
            elif registry.is_run(previous, ()) is None:
                self.notes(step).host = previous
        if step.scope != _MANUAL_SCOPE and (parent := nearest_ai(step.parent)):
            self.notes(parent).open_children.add(step.span_id)
        self._last_started.set(weakref.ref(step))
        self.open_steps[step.span_id] = step
        # The tracker lets go of a step when its run ends. It has to last as long as its span can still be ended.
        vars(step.span)[_STEP_ATTRIBUTE] = step
        self.notes(step).live_span = weakref.ref(step.span)

    def ended(self, step: Step) -> None:
        self.open_steps.pop(step.span_id, None)
        if (span := self.notes(step).live_span()) is not None:
            vars(span).pop(_STEP_ATTRIBUTE, None)
        if parent := nearest_ai(step.parent):
            self.notes(parent).open_children.discard(step.span_id)

    def latest(self) -> Step | None:
        """The innermost open AI span among those that were started in this context, current or not."""
        reference = self._last_started.get()
        step = reference() if reference else None
        while step is not None and not (step.is_ai and step.span.end_time is None):
            step = self.notes(step).host or step.parent
        candidates = [each for each in (step, self._running_in_langchain()) if each is not None]
        return max(candidates, key=lambda each: each.span.start_time or 0, default=None)

    def around(self, span: Any) -> Step | None:
        """The AI span that a live span is, or runs in."""
        context, parent = span.get_span_context(), getattr(span, "parent", None)
        step = self._find_step(context[:2]) or self.open_steps.get(context.span_id)
        step = step or (parent and self._find_step(parent[:2]))
        if step:
            return nearest_ai(step)
        latest = self.latest()
        encloses = latest and parent and (latest.span.start_time or 0) <= span.start_time
        return latest if latest and encloses and trace_id(latest) == context.trace_id else None

    def mark_served(self, step: Step) -> None:
        """One call that two instrumentations trace is one turn."""
        for start in (step, self.notes(step).host):
            for each in takewhile(lambda each: not _begins_other_work(each), lineage(start)):
                self.notes(each).served = True

    def place(self, step: Step) -> Place:
        """The run that a turn made under `step` belongs to, and the agent that made it."""
        root = self._root(step)
        if root is step and not is_agent(step):
            host = self.notes(step).host
            if host is None:
                return Place(step, "")
            step, root = host, self._root(host)
        steps = [*takewhile(lambda each: each is not root, lineage(step)), root]
        for each in steps:
            if name := agent_name(each):
                return Place(root, name)
        named = [each for each in steps if is_agent(each)] or [each for each in steps[1:] if each.is_ai]
        return Place(root, named[0].span.name if named else "")

    def _running_in_langchain(self) -> Step | None:
        """In async code OpenInference starts LangChain's spans on other threads, but can name the running node's."""
        module = sys.modules.get("openinference.instrumentation.langchain")
        try:
            # Asked while it is not instrumenting, it prints a complaint.
            span = (
                module and module.LangChainInstrumentor().is_instrumented_by_opentelemetry and module.get_current_span()
            )
        except Exception:
            return None
        node = self.open_steps.get(span.get_span_context().span_id) if span else None
        children = list(self.notes(node).open_children) if node else []
        return self.open_steps.get(children[0]) if len(children) == 1 else node

    def _root(self, step: Step) -> Step:
        group = open_group_of(step)
        if group is not None:
            return step if group.is_run is False else group.root
        # It has outlived its run.
        roots = [each for each in lineage(step) if is_agent(each) or self.notes(each).turns]
        return roots[-1] if roots else step


def lineage(step: Step | None) -> Iterator[Step]:
    """The step and its ancestors."""
    while step is not None:
        yield step
        step = step.parent


def nearest_ai(step: Step | None) -> Step | None:
    return next((each for each in lineage(step) if each.is_ai or is_model_turn(each) or _begins_other_work(each)), None)


def is_agent(step: Step) -> bool:
    return bool(registry.is_run(step, ()))


def trace_id(step: Step) -> int:
    return step.span.context.trace_id if step.span.context else 0


def _begins_other_work(step: Step) -> bool:
    return registry.reader_for(step).kind(step) == "tool" or step.span.name.startswith("execute_tool") or is_agent(step)
