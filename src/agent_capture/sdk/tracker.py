"""Follows the SDK's spans on the application's threads, and hands over each run as it ends. It parses nothing."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Protocol

from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from agent_capture.background import inside_capture, sleep
from agent_capture.core.span import SpanKey
from agent_capture.core.step import LogEntry, Run, frames_of, invocation_id
from agent_capture.guard.keys import AI
from agent_capture.interrupts import reraise_interrupt
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.readers.registry import Registry, follow_registrations, registered
from agent_capture.sdk.grouping import Grouping
from agent_capture.sdk.groups import Group, TrackedStep, key_of, open_group_of, split_off_later_runs
from agent_capture.sdk.held_content import log_size, span_size
from agent_capture.sdk.no_runs import NoRunsWarning
from agent_capture.sdk.ordinary import OrdinarySpans
from agent_capture.sdk.positions import NO_EXCEPTION, Position
from agent_capture.sdk.spans import RUN_NAMES, baggage_of
from agent_capture.settings import Settings

_LATE_SPAN_SECONDS = 0.5
_MAX_HAND_OVER_SECONDS = 1.0
_POLL_SECONDS = 0.001


class StepObserver(Protocol):
    """Is told of each AI span, outside the lock. Debug capture is one."""

    def step_started(self, step: TrackedStep) -> None: ...

    def step_ended(self, step: TrackedStep) -> None: ...

    def open_step(self, key: SpanKey) -> TrackedStep | None:
        """Return the step of a span that is still open, although its run has been handed over."""

    def force_flush(self, timeout: float, /) -> bool: ...

    def close(self) -> None: ...


class Tracker:
    """Makes steps of AI spans and the spans around them, and calls `on_run` with each run, outside its lock."""

    def __init__(
        self, budget: Budget, counters: Counters, on_first_step: Callable[[], None], on_run: Callable[[Run], None]
    ) -> None:
        self.observer: StepObserver | None = None
        self._settings = Settings(enabled=False)
        self._budget = budget
        self._counters = counters
        self._on_first_step = on_first_step
        self._on_run = on_run
        self._ordinary = OrdinarySpans()
        self._lock = budget.lock
        self.has_started = False
        """`on_first_step` has been called."""
        self._no_runs = NoRunsWarning()
        self.grouping = Grouping(registered(), budget, counters, self._ordinary)
        follow_registrations(self._use_registry)

    def reset(self) -> None:
        """Forget every run. After a fork they are the parent's to record."""
        self.has_started = False
        self._no_runs = NoRunsWarning()
        parents = self.grouping
        self.grouping = Grouping(parents.registry, self._budget, self._counters, self._ordinary)
        self.grouping.bare_calls = parents.bare_calls
        self.grouping.awaits_late_spans = parents.awaits_late_spans

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings = settings
        self.grouping.bare_calls = settings.bare_calls

    @property
    def has_steps(self) -> bool:
        return bool(self.grouping.steps)

    @property
    def counts_ai_spans(self) -> bool:
        """Whether it may yet have to warn that there are AI spans and no run."""
        return not self._no_runs.is_settled

    @property
    def open_runs(self) -> int:
        return len(self.grouping.runs)

    def note_tracer(self, scope: str) -> None:
        """Learn of an instrumentation before its first span, which may come after the first run has ended."""
        reader = self.grouping.registry.scope_reader(scope)
        if reader is not None and reader.quirks.reports_late:
            self.grouping.awaits_late_spans = True

    def start(self, span: Any, parent_context: Context | None, position: Position) -> None:
        """Follow a span that has started."""
        is_ai = position.own_row is AI
        if not is_ai and not span._name.startswith(RUN_NAMES):
            self._ordinary.add(span)
            return
        if not self.has_started:
            self._begin()
        grouping = self.grouping
        with self._lock:
            step = TrackedStep.of(span, is_ai)
            step.handling = position.handling
            if is_ai and position.handling == NO_EXCEPTION:
                step.ai_position = position
            parent = None if span._parent is None else self._parent_of(span, parent_context)
            self._add(step, parent, parent_context)
        if grouping.closed_runs:
            self.hand_over()
        if is_ai and self.observer is not None:
            self._tell(self.observer.step_started, step)

    def end(self, span: Any, is_ai: bool) -> None:
        """Keep the unguarded `ReadableSpan` of a span that has ended."""
        key = span._context[:2]
        if is_ai or not self._ordinary.end(key, span._parent):
            self._end_step(span, key, is_ai)
        if self.grouping.closed_runs:
            self.hand_over()

    def _end_step(self, span: Any, key: SpanKey, is_ai: bool) -> None:
        """Finish an ended span's step, charge its content to the budget, and close what ends with it."""
        grouping = self.grouping
        if is_ai and not self.has_started:
            self._begin()
        step = grouping.find(key)
        if step is None and is_ai:
            step = self._step_of(key)
        if step is None:
            self._end_untracked(span, key, is_ai)
            return
        step.finish(span, is_ai)
        size = 0
        if step.is_ai:
            size = span_size(step)
            if not self._no_runs.is_settled:
                self._no_runs.count(step, grouping.registry)
            if self.observer is not None:
                self._tell(self.observer.step_ended, step)
        with self._lock:
            group = step.group
            if group is not None and not group.is_closed:
                grouping.content.charge_span(step, group, size)
                grouping.end(step, group)

    def add_log(self, key: SpanKey, entry: LogEntry) -> None:
        """Keep an unguarded AI log record with the span that it was emitted under."""
        step, size = self._step_of(key), log_size(entry)
        with self._lock:
            group = open_group_of(step)
            if step is not None and group is not None:
                group.is_active = True
                self.grouping.content.add_log(step, group, entry, size)

    def note_exception(self, span: Any, exception: BaseException) -> None:
        """Keep the frames of an exception that a span records. In async code they are gone by the span's end."""
        step = self.grouping.find(key_of(span.context))
        if step is not None:
            step.error_frames = frames_of(exception)

    def nearest_step(self, key: SpanKey) -> TrackedStep | None:
        """Return this span's step, or that of the nearest span around it. None if no span there has to do with AI."""
        with self._lock:
            for each, span in self._ordinary.upwards(key):
                if span is not None and self._says_its_kind(span):
                    return self._adopt(each)
                step = self.grouping.find(each)
                if step is not None:
                    return step
        return None

    def run_id(self, key: SpanKey) -> str | None:
        """Return the invocation id of the run that this span is in. None outside one, or while that is uncertain."""
        group = open_group_of(self.nearest_step(key))
        if group is None or not group.is_run:
            return None
        return invocation_id(group.root)

    def sweep(self) -> None:
        """Count what open spans hold, and close the runs that are silent. The lock is taken for one at a time."""
        grouping, now = self.grouping, time.monotonic()
        with self._lock:
            groups = list(grouping.groups())
        active = {group for group in groups if group.is_active}
        for group in active:
            group.is_active = False
            for step in (group.root, *group.root.ancestors()):
                enclosing = open_group_of(step)
                if enclosing is not None:
                    enclosing.quiet_since = now
        for step in list(grouping.steps.values()):
            if step.is_open and step.group in active:
                self._charge_open(step)
        for group in groups:
            self._close_if_silent(group, now)
        self.hand_over()
        self.warn_if_no_runs()

    def flush(self) -> None:
        """See that every run that has ended is handed over, without waiting longer for spans that come late."""
        grouping = self.grouping
        if grouping.awaits_late_spans:
            with self._lock:
                for group in list(grouping.groups()):
                    if group.is_over and not group.is_closed:
                        grouping.close(group)
        self.hand_over()
        # Another thread may be in the middle of handing one over, even one that ended on this thread.
        with self._lock:
            leaving = set(grouping.runs_leaving)
        deadline = time.monotonic() + _MAX_HAND_OVER_SECONDS
        while not leaving.isdisjoint(grouping.runs_leaving) and time.monotonic() < deadline:
            sleep(_POLL_SECONDS)
        # One that a signal handler has interrupted may never finish, and must not hold up every later flush.
        grouping.runs_leaving.difference_update(leaving)

    def abandon_all(self) -> None:
        """Hand over every open run, as abandoned."""
        self.flush()
        while True:
            with self._lock:
                group = next(self.grouping.groups(), None)
                if group is None:
                    return
                self.grouping.abandon(group, "open_at_shutdown")
            self.hand_over()

    def warn_if_no_runs(self, at_exit: bool = False) -> None:
        """Say why there are no records, if there have been AI spans, but no run and none is open."""
        if self._no_runs.is_settled or not self._settings.enabled:
            return
        with self._lock:
            may_have_run = any(group.is_run is not False for group in self.grouping.groups())
        if not may_have_run and not (self.grouping.bare_calls and self.has_steps):
            self._no_runs.warn_if_due(at_exit)

    def _begin(self) -> None:
        """Tell of the first step. That may import an exporter, so the caller must not hold the lock."""
        self._on_first_step()
        self.has_started = True

    def _use_registry(self, registry: Registry) -> None:
        self.grouping.use_registry(registry)

    def _step_of(self, key: SpanKey) -> TrackedStep | None:
        """Return this span's own step. An ordinary span that now shows a sign of AI becomes one."""
        if key not in self._ordinary:
            return self.grouping.find(key)
        if not self.has_started:
            self._begin()
        with self._lock:
            return self._adopt(key)

    def _says_its_kind(self, span: Any) -> bool:
        """Return whether a span that was ordinary at its start has since become an agent, a model call or the like."""
        step = TrackedStep.of(span, is_ai=False)
        return self.grouping.registry.kind(step) is not None

    def _parent_of(self, span: Any, context: Context | None) -> TrackedStep | None:
        """Return the nearest step around a span that has a parent."""
        key = key_of(span.parent)
        parent = self.grouping.find(key) or self._adopt(key)
        if parent is not None:
            return parent
        # The parent may have ended too long ago to be remembered, but the context still holds it.
        grandparent = getattr(get_current_span(context), "parent", None)
        return grandparent and self._adopt(key_of(grandparent))

    def _adopt(self, start: SpanKey) -> TrackedStep | None:
        """Make steps of the ordinary open spans from this one up, and return the nearest step."""
        spans, parent = [], None
        for key, span in self._ordinary.upwards(start):
            if span is not None:
                spans.append(span)
                continue
            parent = self.grouping.find(key)
            if parent is not None:
                break
        for span in reversed(spans):
            step = TrackedStep.of(span, is_ai=False)
            self._ordinary.remove(step.key)
            self._add(step, parent, None)
            parent = step
        return parent

    def _add(self, step: TrackedStep, parent: TrackedStep | None, context: Context | None) -> None:
        """Add a step to the grouping. One that may be a run's root also keeps its context's baggage."""
        self.grouping.add(step, parent)
        group = step.group
        if group is not None and (step is group.root or not group.is_run):
            # It is the root of a run, or may turn out to be.
            step.baggage = baggage_of(context)
            step.is_ours = inside_capture.get()

    def _end_untracked(self, span: Any, key: SpanKey, is_ai: bool) -> None:
        """End a span that has outlived its run."""
        abandoned = self.grouping.abandoned_roots
        if abandoned and abandoned.pop(key, None) is not None:
            self._counters.problem("ended_after_abandoned")
        elif is_ai and not span.status.is_ok:
            self._counters.problem("failed_after_run")
        observer = self.observer
        if is_ai and observer is not None:
            step = observer.open_step(key)
            if step is not None:
                step.finish(span, is_ai)
                self._tell(observer.step_ended, step)

    def _charge_open(self, step: TrackedStep) -> None:
        """Charge what an open span holds by now to the budget."""
        if not step.is_ai or step.content_dropped:
            return
        size = span_size(step)
        with self._lock:
            if step.is_open and step.group is not None:
                self.grouping.content.charge_span(step, step.group, size)

    def _close_if_silent(self, group: Group, now: float) -> None:
        """Close a group in which nothing has happened for the run time-out, or that has waited for late spans."""
        patience = _LATE_SPAN_SECONDS if group.is_over else self._budget.limits.run_timeout_seconds
        if now - group.quiet_since < patience:
            return
        with self._lock:
            if not group.is_closed and not group.is_active:
                self.grouping.abandon(group, "run_timeout")

    def hand_over(self) -> None:
        """Pass on the closed runs. Nothing else touches a closed group, so a long one holds up no other thread."""
        grouping = self.grouping
        with self._lock:
            groups, grouping.closed_runs = grouping.closed_runs, []
        for group in groups:
            try:
                self._submit(group)
            finally:
                grouping.runs_leaving.discard(group)

    def _submit(self, group: Group) -> None:
        """Call `on_run` with a closed group's run, unless one of our own threads has made that."""
        run = self._take_run(group)
        if group.root.is_ours:
            self._budget.release(run.size)
            return
        self._no_runs.is_settled = True
        if run.truncated:
            self._counters.problem("content_shed")
        if not run.abandoned:
            self._on_run(run)
            return
        for part in split_off_later_runs(run, self.grouping.registry):
            self._on_run(part)

    def _take_run(self, group: Group) -> Run:
        """Take a closed group's steps out of the tracker."""
        root: Any = group.root
        steps: list[Any] = group.steps()
        has_baggage, is_truncated, tracked = False, False, self.grouping.steps
        for step in steps:
            if step.is_open:
                self._charge_open(step)
                # The application may still write to it while the worker reads.
                step.attributes = dict(step.attributes)
            if step.content_dropped or step.is_incomplete:
                is_truncated = True
            if step.baggage:
                has_baggage = True
            tracked.pop(step.key, None)
            step.group = None
            step.children.clear()
        end_time = root.span._end_time
        if group.end_detector is not None:
            end_time = max(step.span.end_time or 0 for step in steps)
        end_time = end_time or time.time_ns()
        run = Run(root, steps, end_time, {}, group.size, group.is_abandoned, is_truncated, group.is_bare)
        run.is_sorted = False
        if has_baggage:
            in_order: list[Any] = run.in_start_order()
            run.baggage = next(step.baggage for step in in_order if step.baggage)
        return run

    def _tell(self, notify: Callable[[TrackedStep], None], step: TrackedStep) -> None:
        """Call the observer, and count its error."""
        try:
            notify(step)
        except Exception as error:
            reraise_interrupt(error)
            self._counters.problem("debug_error", type(error).__name__)
