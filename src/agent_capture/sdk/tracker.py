"""Sorts spans into runs, on the application's thread. It keeps references and parses nothing."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable
from weakref import ref

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, get_current_span

from agent_capture.background import inside_capture
from agent_capture.core.step import LogEntry, Run, Step
from agent_capture.guard.policy import Policy
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.readers import registry
from agent_capture.sdk import spans, unended
from agent_capture.sdk.group import Group
from agent_capture.sdk.ordinary import OrdinarySpans

# For each open run that the limit allows: how many spans of unknown kind, and how many steps in all.
_UNKNOWN_PER_RUN = 4
_STEPS_PER_RUN = 16
_MIN_STEPS = 100_000
_LOG_BYTES = 400


class Tracker:
    def __init__(
        self,
        budget: Budget,
        ledger: Counters,
        on_first_step: Callable[[], None],
        on_run: Callable[[Run], None],
        guarded_copy: Callable[[Step], ReadableSpan],
    ) -> None:
        self._budget = budget
        self._ledger = ledger
        self._on_first_step = on_first_step
        self._on_run = on_run
        self._guarded_copy = guarded_copy
        self.ordinary = OrdinarySpans()
        self.reset()

    def reset(self) -> None:
        """Forget every run. After a fork they are the parent's to record."""
        self._lock = self._budget.lock
        self.steps: dict[int, Step] = {}
        self.started = False
        self._runs: OrderedDict[Group, None] = OrderedDict()
        self._unknown: OrderedDict[Group, None] = OrderedDict()
        # Finished model and tool calls outside any run, kept in case a span around them turns out to be an agent.
        self._spare: OrderedDict[Group, int] = OrderedDict()
        self._spare_bytes = 0

    @property
    def open_runs(self) -> int:
        return len(self._runs)

    def start(self, step: Step, parent_context: SpanContext | None, context: Context | None) -> None:
        with self._lock:
            if parent_context is None:
                self._place(step, None, context)
                return
            steps = self.steps
            # Its span id. The property costs a call.
            parent = steps.get(parent_context[1])
            if parent is not None and (group := parent.group).takes_all and len(steps) < _MIN_STEPS:
                # Most spans: a child inside an open run.
                step.parent, step.group = parent, group
                steps[step.span_id] = step
                group.steps.append(step)
                group.active = True
                return
            parent = parent or self.adopt(parent_context.span_id) or self._above_ended_parent(context)
            self._place(step, parent, context)

    def adopt(self, span_id: int) -> Step | None:
        """Make steps of the ordinary open spans from this one up, now that they have to do with AI.

        Returns the nearest step.
        """
        with self._lock:
            chain, parent = [], None
            for each_id, span in self.ordinary.upwards(span_id):
                if span is not None:
                    chain.append(spans.new_step(span))
                elif (parent := self.steps.get(each_id)) is not None:
                    break
            for step in reversed(chain):
                self.ordinary.open.pop(step.span_id, None)
                self._place(step, parent, None)
                if step.group is not None:
                    step.group.unordered = True
                parent = step
            return parent

    def _above_ended_parent(self, context: Context | None) -> Step | None:
        """The parent ended too long ago to be remembered, but the context still holds it."""
        grandparent = getattr(get_current_span(context), "parent", None)
        return None if grandparent is None else self.adopt(grandparent.span_id)

    def end(self, step: Step, guarded: ReadableSpan, size: int) -> None:
        with self._lock:
            group: Group | None = step.group
            if group is None:
                return
            group.active, step.is_open = True, False
            budget = self._budget
            if not (step.size or step.shed) and (held := budget.held + size) <= budget.content_limit:
                # `_charge`, written out for most spans.
                budget.held, step.size = held, size
                group.size += size
            elif step.shed or not self._charge(step, group, size - step.size):
                self._shed(step, guarded)
            if group.umpire is None:
                if step is group.root and not group.closed:
                    self._close(group)
            elif not (group.closed or group.root.is_open) and group.umpire.is_over(group.root, step, group):
                self._close(group)

    def add_log(self, span_id: int, entry: LogEntry, size: int) -> None:
        size += _LOG_BYTES
        with self._lock:
            step = self.adopt(span_id) if span_id in self.ordinary.open else self.steps.get(span_id)
            if step is None or step.group is None:
                return
            group: Group = step.group
            group.active = True
            if step.shed or not self._budget.take_content(size):
                group.truncated = True
                return
            group.size += size
            step.log_size += size
            if not isinstance(step.logs, list):
                step.logs = []
            step.logs.append(entry)

    def is_inside_ai(self, span_id: int, policy: Policy) -> bool:
        """Whether this span is an AI span or runs inside one."""
        step = None
        for each_id, span in self.ordinary.upwards(span_id):
            if span is not None and spans.is_ai(span, policy):
                return True
            step = step or self.steps.get(each_id)
        while step is not None:
            group = step.group
            if step.is_ai or (group is not None and group.is_run) or spans.is_ai(step.span, policy):
                return True
            step = step.parent
        return False

    def nearest_step(self, span_id: int, policy: Policy) -> Step | None:
        """This span's step, or that of the nearest around it. A span may have shown AI attributes since its start."""
        for each_id, span in self.ordinary.upwards(span_id):
            if span is not None and spans.is_ai(span, policy):
                return self.adopt(each_id)
            if (step := self.steps.get(each_id)) is not None:
                return step
        return None

    def run_root(self, step: Step) -> Step:
        """The root of the step's run; else the outermost open span that may yet be one; else the step."""
        with self._lock:
            group: Group | None = step.group
            if group is None:
                return step
            candidates = [each.root for each in (group, *group.enclosing()) if each.verdict() is not False]
            return candidates[-1] if candidates else step

    def sweep(self) -> None:
        """Housekeeping, off the application's thread: count what open spans hold, and close silent runs."""
        now = time.monotonic()
        with self._lock:
            groups = [*self._runs, *self._unknown]
        pressed, self._budget.pressed = self._budget.pressed, False
        for group in groups:
            with self._lock:
                if group.closed:
                    continue
                if group.active:
                    for each in (group, *group.enclosing()):
                        each.quiet_since = now
                    group.active = False
                    for step in group.steps:
                        self._measure_if_open(step)
                elif now - group.quiet_since >= self._budget.limits.run_timeout_seconds:
                    self._abandon(group, "run_timeout")
                    if not group.is_run and not group.root.is_ai:
                        # A quiet connection's span, which may enclose more runs.
                        self.ordinary.open[group.root.span_id] = ref(group.root.span)
                elif pressed and group.size and self._budget.half_full:
                    # Stalled runs must not starve the live ones.
                    for step in group.steps:
                        self._shed(step, self._guarded_copy(step))

    def abandon_all(self) -> None:
        with self._lock:
            for group in [*self._runs, *self._unknown]:
                if not group.closed:
                    self._abandon(group, "open_at_shutdown")

    def _place(self, step: Step, parent: Step | None, context: Context | None) -> None:
        if not self.started:
            self.started = True
            self._on_first_step()
        step.parent = parent
        outer: Group | None = parent.group if parent is not None else None
        if outer is not None:
            outer.active = True
            if not outer.is_run and not outer.closed and outer.verdict():
                self._confirm(outer)
            if outer.is_run and parent is outer.root and (reader := unended.superseding_reader(step, outer)):
                # A generator that was left still ends its span, when it is collected.
                if not reader.quirks.is_closed_early:
                    self._abandon(outer, "run_never_ended")
                step.parent = parent.parent if parent is not None else None
                outer = step.parent.group if step.parent is not None else None
        self.steps[step.span_id] = step
        if outer is not None and outer.is_run:
            outer.steps.append(step)
            step.group = outer
        else:
            group = step.group = Group(step, [step], outer, spans.baggage_of(context), inside_capture.get())
            if outer is not None:
                outer.inner[group] = None
            if registry.is_run(step, group):
                self._confirm(group)
            else:
                self._unknown[group] = None
        if len(self.steps) > min(_MIN_STEPS, self._budget.limits.max_open_runs):
            self._evict_past_limits()

    def _confirm(self, group: Group) -> None:
        group.is_run = True
        group.takes_all = not unended.readers_leaving_runs_open(group.root.scope)
        if (reader := registry.reader_for(group.root)).ends_runs_early:
            group.umpire = reader
        self._unknown.pop(group, None)
        self._runs[group] = None

    def _evict_past_limits(self) -> None:
        limit = self._budget.limits.max_open_runs
        if len(self._runs) > limit:
            self._abandon(next(iter(self._runs)), "max_open_runs")
        if len(self._unknown) > limit * _UNKNOWN_PER_RUN:
            self._abandon(next(iter(self._unknown)), "max_open_runs")
        if len(self.steps) > max(_MIN_STEPS, limit * _STEPS_PER_RUN) and (groups := self._runs or self._unknown):
            self._abandon(next(iter(groups)), "max_open_spans")

    def _charge(self, step: Step, group: Group, size: int) -> bool:
        if not self._budget.take_content(size):
            return False
        step.size += size
        group.size += size
        return True

    def _measure_if_open(self, step: Step) -> None:
        unmeasured = step.is_open and step.is_ai and not step.shed
        if unmeasured and not self._charge(step, step.group, spans.content_size(step) - step.size):
            self._shed(step, self._guarded_copy(step))

    def _shed(self, step: Step, guarded: ReadableSpan) -> None:
        group: Group = step.group
        freed = step.size + step.log_size
        self._budget.release(freed)
        group.size -= freed
        group.truncated = step.shed = True
        step.span, step.attributes, step.logs = guarded, dict(guarded.attributes or {}), ()
        step.size = step.log_size = 0

    def _abandon(self, group: Group, reason: str) -> None:
        group.abandoned = True
        self._close(group)
        if group.is_run:
            self._ledger.problem(reason)

    def _close(self, group: Group) -> None:
        group.closed, group.takes_all = True, False
        if group.is_run:
            del self._runs[group]
        else:
            del self._unknown[group]
            verdict = group.verdict()
            # A span that never said what it is, but had work under it, was most likely the agent.
            presumed = verdict is None and group.abandoned and bool(group.inner) and not group.finished_runs()
            group.is_run = bool(verdict) or presumed
        if group.outer is not None and any(each.verdict() is not False for each in group.enclosing()):
            return
        if group.is_run:
            self._hand_over(group)
            return
        for run in group.finished_runs():
            self._hand_over(run)
        if any(True for _ in group.enclosing()):
            self._keep_spare(group)
        else:
            self._discard(group)

    def _keep_spare(self, group: Group) -> None:
        self._spare[group] = size = group.size + Budget.STEP_BYTES
        self._spare_bytes += size
        while self._spare and self._spare_bytes > self._budget.spare_bytes:
            oldest = next(iter(self._spare))
            for each in oldest.enclosing():
                each.truncated = True
            self._discard(oldest)

    def _discard(self, group: Group) -> None:
        """Let go of a group that is no run. What is still open inside it lives on."""
        groups = [group]
        for each in groups:
            groups += [inner for inner in each.inner if inner.closed]
            self._budget.release(self._forget(each))
        # Spans that each start under the last would make an endless chain of forgotten ones.
        outer = group.outer
        if outer is not None and not outer.steps and outer.outer is not None and not outer.outer.steps:
            group.outer, group.root.parent = outer.outer, outer.root.parent

    def _hand_over(self, group: Group) -> None:
        if group.inner or group.unordered:
            self._absorb_inner(group)
        root, steps = group.root, group.steps
        size, truncated = self._forget(group), group.truncated
        if group.ignored:
            self._budget.release(size)
            return
        if truncated:
            self._ledger.problem("content_shed")
        ended = root.span.end_time if group.umpire is None else max(step.span.end_time or 0 for step in steps)
        run = Run(root, steps, ended or time.time_ns(), group.baggage, size, group.abandoned, truncated)
        for part in unended.split_off_later_runs(run) if run.abandoned else (run,):
            self._on_run(part)

    def _absorb_inner(self, group: Group) -> None:
        for inner in list(group.family())[1:]:
            group.steps += inner.steps
            group.size += self._forget(inner)
            group.truncated = group.truncated or inner.truncated
            group.baggage = group.baggage or inner.baggage
            self._runs.pop(inner, None)
            self._unknown.pop(inner, None)
            inner.closed, inner.takes_all = True, False
        group.steps[1:] = sorted(group.steps[1:], key=lambda step: step.span.start_time or 0)

    def _forget(self, group: Group) -> int:
        """Returns the bytes that the group has been charged."""
        if group.outer is not None:
            group.outer.inner.pop(group, None)
            self._spare_bytes -= self._spare.pop(group, 0)
        steps = self.steps
        for step in group.steps:
            # Steps that were absorbed from an inner group have been through this.
            if step.is_open and step.group is not None:
                self._measure_if_open(step)
                # The application may still write to it while the worker reads.
                step.attributes = dict(step.attributes)
            steps.pop(step.span_id, None)
            step.group = None
        # An open group inside still points here, and must not keep the payloads alive.
        size, group.steps, group.size = group.size, [], 0
        return size
