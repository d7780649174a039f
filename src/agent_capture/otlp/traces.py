"""Finds the runs in a whole trace.

The live tracker must decide as spans start and end. Here all of them are at hand, so one walk down the tree does it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter

from agent_capture.core.step import LogEntry, Run, Step
from agent_capture.guard.guard import Guard
from agent_capture.guard.keys import AI, GUARDED_KEY
from agent_capture.otlp.spans import Batch, Log, Span, SpanKind, Status, distinct
from agent_capture.readers.registry import Registry

# Clocks in JavaScript tick in milliseconds, so spans often start together. The ids make the order certain.
_START_ORDER = attrgetter("start_time", "end_time", "span_id")
# Spans that end together may seem a few milliseconds apart.
_CLOCK_SLACK = 5_000_000
_UNPLACED = (-1, -1)


class TraceStep(Step):
    """A step of a whole trace."""

    span: Span
    parent: TraceStep | None
    order: tuple[int, int] = _UNPLACED
    """Its start and its depth. Clocks are coarse and drift, so the start is never before its parent's."""


def step_of(span: Span) -> TraceStep:
    """Return a step that is in no tree yet."""
    is_plain = not span.events and span.status.is_ok
    return TraceStep(
        span,
        span.span_id,
        span.scope,
        span.attributes,
        None,
        False,
        is_plain=is_plain,
        content_dropped=span.content_dropped,
    )


class Trace:
    """The spans of one trace, linked to their parents. Each service is read alone, as a processor in it would be."""

    def __init__(self, telemetry: Batch, registry: Registry, guard: Guard) -> None:
        self._registry = registry
        self._guard = guard
        self.steps: dict[int, TraceStep] = {}
        self.top_down: list[TraceStep] = []
        """The steps, each after its parent."""
        self.tops: list[TraceStep] = []
        """The steps with AI at or under them whose parent is missing, or in another service."""
        self._children: dict[TraceStep, list[TraceStep]] = {}
        """Of each step with AI under it, the children that lead there. Other spans are no part of a run."""
        self._add_spans(telemetry.spans)
        if telemetry.logs:
            self._add_logs(telemetry.logs)
        self._link_parents()
        self._link_children()

    @cached_property
    def entries(self) -> list[Span]:
        """The spans at which a service was entered, with AI under them or not."""
        return [step.span for step in self.top_down if step.parent is None and step.span.is_entry]

    def runs(self, bare_calls: bool, leave_out: Iterable[TraceStep] = ()) -> list[Run]:
        """Return the outermost runs. With `bare_calls`, the calls outside them under one span are a run too.

        The trees of the tops in `leave_out` are passed over.
        """
        runs: list[Run] = []
        outside: dict[int, list[TraceStep]] = {}
        left_out = set(leave_out)
        for top in self.tops:
            if top in left_out:
                continue
            steps = self._walk(top, runs)
            if bare_calls and steps:
                enclosing_id = top.span_id if top.span.is_entry else top.span.parent_id
                outside.setdefault(enclosing_id, []).extend(steps)
        for steps in outside.values():
            if any(map(self.is_model_call, steps)):
                runs.append(_bare_run(steps))
        for run in runs:
            run.steps.sort(key=attrgetter("order"))
        return sorted(runs, key=attrgetter("end_time"))

    def is_model_call(self, step: Step) -> bool:
        return step.is_ai and self._registry.kind(step) == "model"

    def _add_spans(self, spans: list[Span]) -> None:
        for span in sorted(distinct(spans), key=_START_ORDER):
            step = self.steps[span.span_id] = step_of(span)
            step.is_ai = span.is_known_ai or self._guard.own_row(step) is AI

    def _add_logs(self, logs: list[Log]) -> None:
        """Give each step the AI log records that were emitted under it, in order of time."""
        entries: dict[TraceStep, list[LogEntry]] = {}
        under_steps = [log for log in logs if log.span_id in self.steps]
        for log in sorted(distinct(under_steps), key=attrgetter("time")):
            entry = log.entry()
            if self._guard.is_ai_log(entry):
                entries.setdefault(self.steps[log.span_id], []).append(entry)
        for step, logged in entries.items():
            step.logs = logged

    def _link_parents(self) -> None:
        """Give each step its parent and its order, and list it in `top_down`."""
        # The steps that came before their parent, by its id.
        early: defaultdict[int, list[TraceStep]] = defaultdict(list)
        for step in self.steps.values():
            parent = self.steps.get(step.span.parent_id)
            if parent is None or parent.span.resource.service != step.span.resource.service:
                self._place(step, None, early)
            elif parent.order is _UNPLACED:
                early[parent.span_id].append(step)
            else:
                self._place(step, parent, early)
        # What is left has a cycle of parents above it.
        while early:
            self._place(self.steps[next(iter(early))], None, early)

    def _place(self, step: TraceStep, parent: TraceStep | None, early: dict[int, list[TraceStep]]) -> None:
        """Place a step, and those that by their clocks started before it although they are under it."""
        waiting = [(step, parent)]
        for step, parent in waiting:
            if step.order is not _UNPLACED:
                continue
            step.parent = parent
            start, depth = (0, 0) if parent is None else parent.order
            step.order = (max(start, step.span.start_time), depth + 1)
            self.top_down.append(step)
            if early:
                waiting += [(child, step) for child in early.pop(step.span_id, ())]

    def _link_children(self) -> None:
        """Fill in `tops` and `_children`, in the order of `top_down`."""
        children = self._children
        for step in reversed(self.top_down):
            if step.is_ai or step.logs or step in children:
                siblings = self.tops if step.parent is None else children.setdefault(step.parent, [])
                siblings.append(step)
        for siblings in (self.tops, *children.values()):
            siblings.reverse()

    def _below(self, root: TraceStep) -> Iterator[TraceStep]:
        """Yield the steps under this one, nearest first."""
        steps = list(self._children.get(root, ()))
        for step in steps:
            yield step
            steps += self._children.get(step, ())

    def _walk(self, top: TraceStep, runs: list[Run]) -> list[TraceStep]:
        """Add the runs at or under `top` to `runs`. Returns the steps that are in none, nor left over from one."""
        outside = []
        waiting: list[tuple[TraceStep, Run | None, bool]] = [(top, None, False)]
        for step, run, is_left_over in waiting:
            step.reader = self._registry.reader_for(step)
            if run is not None and self._comes_after(step, run):
                step.parent = self.steps[run.root.span_id].parent
                run, is_left_over = None, True
            if run is None and self._registry.is_run(step, self._below(step)):
                run = self._new_run(step)
                runs.append(run)
            if run is not None:
                run.steps.append(step)
            elif not is_left_over:
                outside.append(step)
            for child in self._children.get(step, ()):
                waiting.append((child, run, is_left_over))
        return outside

    def _new_run(self, root: TraceStep) -> Run:
        """Return a run with no steps yet. It ends with its root, unless the reader says that it goes on."""
        end_time = max(root.span.start_time, root.span.end_time)
        if not self._registry.reader_for(root).is_over(root, root, self._below(root)):
            end_time = max(step.span.end_time for step in (root, *self._below(root)))
        return Run(root, [], end_time, {})

    def _comes_after(self, step: TraceStep, run: Run) -> bool:
        """Whether a span under a run's root is no part of that run: it started after it, or outlived it."""
        parent = step.parent
        assert parent is not None
        if step.span.start_time > run.end_time:
            return step.span.start_time > parent.span.end_time
        if step.span.end_time > run.end_time + _CLOCK_SLACK and self._is_background_agent(step, run):
            return True
        if parent is run.root:
            # An abandoned generator ends its span only when it is collected, and that span is current until then.
            for reader in self._registry.readers_leaving_runs_open(step.scope):
                if reader.quirks.is_closed_early and reader.supersedes(step, run.steps):
                    return True
        return False

    def _is_background_agent(self, step: TraceStep, run: Run) -> bool:
        """Whether a span that has outlived its run is an agent, inside a tool call that had returned by then."""
        if not self._registry.has_returned_tool(step.ancestors(), run.root, by=run.end_time):
            return False
        return bool(self._registry.is_run(step, self._below(step)))


def was_guarded(run: Run) -> bool:
    """Whether a guard has already taken the run's content, so that a record of it would be empty."""
    return run.root.attributes.get(GUARDED_KEY) in (True, "true")


def _bare_run(steps: list[TraceStep]) -> Run:
    """Make a run of the calls under one span. If that span is missing, a lone call or a made-up span is the root."""
    tops = [step for step in steps if step.parent is None]
    root = tops[0]
    if len(tops) > 1:
        first = root.span
        end_time = max(top.span.end_time for top in tops)
        span = Span(
            trace=first.trace,
            span_id=first.parent_id,
            scope="",
            resource=first.resource,
            attributes={},
            parent_id=0,
            name=first.resource.service or "agent",
            kind=SpanKind.INTERNAL,
            start_time=first.start_time,
            end_time=end_time,
            status=Status(),
        )
        root = step_of(span)
        steps = [root, *steps]
        for top in tops:
            top.parent = root
    return Run(root, list(steps), max(root.span.start_time, root.span.end_time), {}, bare=True)
