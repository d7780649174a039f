"""Finds the runs in a whole trace.

The live tracker must decide as spans start and end. Here all of them are at hand, so one walk down the tree does it.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from msgspec import field

from agent_capture.core.step import LogEntry, Run, Step
from agent_capture.guard.guard import Guard
from agent_capture.guard.keys import GUARDED_KEY, Row
from agent_capture.otlp.spans import Batch, Log, Span, SpanKind, Status, distinct, packed_size
from agent_capture.readers.registry import Registry

# Clocks in JavaScript tick in milliseconds, so spans often start together. The ids make the order certain.
_START_ORDER = attrgetter("start_time", "end_time", "span_id")


class TraceStep(Step):
    """A step that also knows what is below it."""

    span: Span
    parent: TraceStep | None
    children: list[TraceStep] = field(default_factory=list)
    """Those that `has_ai`."""
    has_ai: bool = False
    """It is an AI span, or has an AI span or an AI log record under it. Only such steps are part of a run."""
    order: tuple[int, int] = (0, 0)
    """Its start and its depth. Clocks are coarse and drift, so the start is never before its parent's."""

    def below(self) -> Iterator[TraceStep]:
        """Yield the steps under this one, nearest first."""
        steps = list(self.children)
        for step in steps:
            yield step
            steps += step.children


def step_of(span: Span) -> TraceStep:
    """Return a step that is in no tree yet."""
    is_plain = not span.events and span.status.is_ok
    return TraceStep(span, span.span_id, span.scope, span.attributes, None, False, is_plain=is_plain, shed=span.shed)


class Trace:
    """The spans of one trace, linked to their parents. Each service is read alone, as a processor in it would be."""

    def __init__(self, telemetry: Batch, registry: Registry, guard: Guard) -> None:
        self._registry = registry
        self._guard = guard
        self.steps: dict[int, TraceStep] = {}
        for span in sorted(telemetry.spans, key=_START_ORDER):
            self._add_span(span)
        if telemetry.logs:
            self._add_logs(telemetry.logs)
        self.top_down = self._link_parents()
        """The steps, each after its parent."""
        for step in reversed(self.top_down):
            step.has_ai = step.has_ai or step.is_ai or bool(step.logs)
            if step.has_ai and step.parent is not None:
                step.parent.has_ai = True
        for step in self.steps.values():
            if step.has_ai and step.parent is not None:
                step.parent.children.append(step)
        self.tops = [step for step in self.top_down if step.has_ai and step.parent is None]
        """The steps with AI whose parent is missing, or in another service."""

    def runs(self, bare_calls: bool) -> list[Run]:
        """Return the outermost runs. With `bare_calls`, the calls outside them under one span are a run too."""
        runs: list[Run] = []
        outside: dict[int, list[TraceStep]] = {}
        for top in self.tops:
            steps = self._walk(top, runs)
            if bare_calls and steps:
                outside.setdefault(top.span_id if top.span.is_entry else top.span.parent_id, []).extend(steps)
        for steps in outside.values():
            if any(map(self.is_model_call, steps)):
                runs.append(_bare_run(steps))
        for run in runs:
            run.steps.sort(key=attrgetter("order"))
        return sorted(runs, key=attrgetter("end_time"))

    def is_model_call(self, step: Step) -> bool:
        return step.is_ai and self._registry.reader_for(step).kind(step) == "model"

    def _add_span(self, span: Span) -> None:
        """What was exported twice counts once. Where the copies differ, the longest has the most to tell."""
        earlier = self.steps.get(span.span_id)
        if earlier is not None and packed_size(earlier.span) >= packed_size(span):
            return
        step = self.steps[span.span_id] = step_of(span)
        step.is_ai = self._guard.own_row(step) is Row.AI

    def _add_logs(self, logs: list[Log]) -> None:
        entries: dict[TraceStep, list[LogEntry]] = {}
        for log in sorted(distinct(logs), key=attrgetter("time")):
            step, entry = self.steps.get(log.span_id), log.entry()
            if step is not None and self._guard.is_ai_log(entry):
                entries.setdefault(step, []).append(entry)
        for step, logged in entries.items():
            step.logs = logged

    def _link_parents(self) -> list[TraceStep]:
        linked: dict[TraceStep, None] = {}
        for step in self.steps.values():
            chain: dict[TraceStep, None] = {}
            while step not in linked:
                chain[step] = None
                parent = self.steps.get(step.span.parent_id)
                # A parent in the chain would close a circle.
                if parent is None or parent in chain or parent.span.resource.service != step.span.resource.service:
                    break
                step.parent = parent
                step = parent
            for each in reversed(chain):
                linked[each] = None
        return list(linked)

    def _walk(self, top: TraceStep, runs: list[Run]) -> list[TraceStep]:
        """Add the runs at or under `top` to `runs`. Returns the steps that are in none, nor left over from one."""
        outside = []
        top.order = (top.span.start_time, 0)
        waiting: list[tuple[TraceStep, Run | None, bool]] = [(top, None, False)]
        for step, run, is_left_over in waiting:
            if run is not None and self._comes_after(step, run):
                step.parent, run, is_left_over = self.steps[run.root.span_id].parent, None, True
            if run is None and self._registry.is_run(step, step.below()):
                run = self._new_run(step)
                runs.append(run)
            if run is not None:
                run.steps.append(step)
            elif not is_left_over:
                outside.append(step)
            start, depth = step.order
            for child in step.children:
                child.order = (max(start, child.span.start_time), depth + 1)
                waiting.append((child, run, is_left_over))
        return outside

    def _new_run(self, root: TraceStep) -> Run:
        end_time = max(root.span.start_time, root.span.end_time)
        if not self._registry.reader_for(root).is_over(root, root, root.below()):
            end_time = max(step.span.end_time for step in (root, *root.below()))
        return Run(root, [], end_time, {})

    def _comes_after(self, step: TraceStep, run: Run) -> bool:
        """Whether a span under a run's root is no part of that run, because the run was over when it started."""
        parent = step.parent
        assert parent is not None
        if step.span.start_time > run.end_time:
            return step.span.start_time > parent.span.end_time
        if parent is run.root:
            # A generator that was left ends its span only when it is collected, and that span is current until then.
            for reader in self._registry.readers_leaving_runs_open(step.scope):
                if reader.quirks.is_closed_early and reader.supersedes(step, run.steps):
                    return True
        return False


def was_guarded(run: Run) -> bool:
    """Whether a guard has already taken the run's content, so that a record of it would be empty."""
    return run.root.attributes.get(GUARDED_KEY) in (True, "true")


def _bare_run(steps: list[TraceStep]) -> Run:
    """Make a run of calls under one span. A file may have the calls alone, and then a nameless span stands in."""
    tops = [step for step in steps if step.parent is None]
    root = tops[0]
    if len(tops) > 1:
        first = root.span
        end_time = max(top.span.end_time for top in tops)
        span = Span(
            first.trace,
            first.parent_id,
            "",
            first.resource,
            {},
            0,
            "",
            SpanKind.INTERNAL,
            first.start_time,
            end_time,
            Status(),
        )
        root = step_of(span)
        steps = [root, *steps]
        for top in tops:
            top.parent = root
    return Run(root, list(steps), max(root.span.start_time, root.span.end_time), {}, bare=True)
