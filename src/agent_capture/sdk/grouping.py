"""Decides which of the live steps belong to which run, and when a run is over."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import cast

from agent_capture.core.span import SpanKey
from agent_capture.interrupts import reraise_interrupt
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.readers.registry import Registry
from agent_capture.sdk.groups import Group, TrackedStep, open_group_of
from agent_capture.sdk.held_content import HeldContent
from agent_capture.sdk.ordinary import OrdinarySpans

# For each open run that the limit allows: how many other groups, and how many steps in all.
_OTHERS_PER_RUN = 4
_STEPS_PER_RUN = 16
MIN_STEPS = 100_000
# A context that is never detached makes each span a child of the last.
_MAX_ANCESTORS_ASKED = 64
# These bound what is done at once under the lock, at about 4 µs a step.
_MAX_UNCLAIMED = 1024
_MAX_DESCENDANTS_ASKED = 1024


class Grouping:
    """The open groups and their steps. Its caller holds the budget's lock, and hands over what is in `closed_runs`."""

    def __init__(self, registry: Registry, budget: Budget, counters: Counters, ordinary: OrdinarySpans) -> None:
        self.registry = registry
        self.bare_calls = False
        self.awaits_late_spans = False
        """A run that is over stays open for a moment, as some instrumentation reports spans after their run."""
        self.content = HeldContent(budget, self.groups, lambda: self.registry)
        self.steps: dict[SpanKey, TrackedStep] = {}
        self.runs: OrderedDict[Group, None] = OrderedDict()
        self.closed_runs: list[Group] = []
        self.runs_leaving: set[Group] = set()
        """The closed runs whose hand-over is not finished. Their steps may still be in `steps`."""
        self.abandoned_roots: weakref.WeakValueDictionary[SpanKey, object] = weakref.WeakValueDictionary()
        """The spans of abandoned runs, for as long as the application can still end them."""
        self._budget = budget
        self._counters = counters
        self._ordinary = ordinary
        self._others: OrderedDict[Group, None] = OrderedDict()
        # Ended steps outside any run, with their bytes. A span around them may yet turn out to be an agent.
        self._unclaimed: OrderedDict[TrackedStep, int] = OrderedDict()
        self._unclaimed_bytes = 0

    def use_registry(self, registry: Registry) -> None:
        """Switch to these readers, also for the steps of open runs that have already ended."""
        self.registry = registry
        for step in list(self.steps.values()):
            step.reader = None

    def groups(self) -> Iterator[Group]:
        """Yield the open groups, runs first."""
        return chain(self.runs, self._others)

    def find(self, key: SpanKey) -> TrackedStep | None:
        """Return the step with this key, if its group is open."""
        step = self.steps.get(key)
        if step is None or step.group is None or step.group.is_closed:
            return None
        return step

    def add(self, step: TrackedStep, parent: TrackedStep | None) -> None:
        """Put a step that has started into its parent's group, or into one of its own."""
        step.parent = parent
        group = None if parent is None else self._group_under(parent, step)
        if group is not None:
            step.attach(cast(TrackedStep, step.parent))
        self.steps[step.key] = step
        if group is None or group.is_run is False:
            is_run = self._is_run(step)
            if group is None or is_run is not False:
                group = self._new_group(step, is_run)
        step.group = group
        if len(self.steps) > min(MIN_STEPS, self._budget.limits.max_open_runs):
            self._enforce_limits()

    def end(self, step: TrackedStep, group: Group) -> None:
        """Note that a step of `group` has ended, and close what ends with it."""
        # A span around this one may have said meanwhile that it is the run.
        is_inner_root = step is group.root and step.parent is not None
        if not group.is_run or is_inner_root:
            self._ask_again(step, group)
            group = step.group or group
        step.is_open = False
        group.is_active = True
        if group.is_closed:
            return
        if step.children and any(child.is_open for child in step.children):
            group.note_left_early(step)
        if not group.root.is_open:
            self._close_if_over(group, [step])
        elif group.is_run is False:
            self._keep_unclaimed(step)
        elif step.parent is group.root and not step.is_plain and self._is_fatal(step, group.root):
            self.abandon(group, None)
        if self._unclaimed:
            self._trim_unclaimed()

    def close(self, group: Group) -> None:
        """Queue a group for hand-over if it is a run, and else let go of it."""
        if group.left_early and group.is_run and not group.is_abandoned:
            self._release_background_agents(group)
        self._retire(group)
        group.root.detach()
        group.is_bare = self.bare_calls and not group.is_run and self._has_model_call(group)
        if group.is_run or group.is_bare:
            self.closed_runs.append(group)
            self.runs_leaving.add(group)
        else:
            self._let_go(group)

    def abandon(self, group: Group, reason: str | None) -> None:
        """Close a group without waiting for its end. If it is a run, count `reason` as a problem."""
        if group.is_over:
            self.close(group)
            return
        if group.is_run is None:
            self._presume(group)
        group.is_abandoned = True
        self.close(group)
        if reason is not None and (group.is_run or group.is_bare):
            self._counters.problem(reason)
            span = group.root.live_span()
            if span is not None:
                self.abandoned_roots[group.root.key] = span

    def _is_run(self, step: TrackedStep) -> bool | None:
        """Ask the step's reader whether it is a run. None means that it is still open, and has not said."""
        try:
            reader = step.asked_reader = self.registry.reader_for(step)
            is_run = reader.is_run(step, step.descendants() if step.children else ())
        except Exception as error:
            reraise_interrupt(error)
            # A team's own reader must not leave the groups half changed.
            self._counters.problem("reader_error", type(error).__name__)
            return False
        if is_run is None and step.span.end_time is not None:
            return False
        return is_run

    def _is_fatal(self, step: TrackedStep, root: TrackedStep) -> bool:
        """Return whether this step's failure has ended a run whose own span will now never end."""
        is_fatal = self.registry.reader_for(root).quirks.is_fatal
        return is_fatal is not None and not step.span.status.is_ok and is_fatal(step)

    def _has_model_call(self, group: Group) -> bool:
        steps = chain([group.root], group.root.descendants())
        return any(step.group is group and self.registry.kind(step) == "model" for step in steps)

    def _group_under(self, parent: TrackedStep, step: TrackedStep) -> Group | None:
        """Return the group that a new step joins. If the step shows its parent's run to be over, it moves up."""
        group = open_group_of(parent)
        if group is not None and not group.is_run:
            self._ask_again(parent, group)
            group = open_group_of(parent)
        if group is None:
            return None
        group.is_active = True
        if not parent.is_open:
            group.note_left_early(parent)
        if not group.is_run or group.is_simple_run or parent is not group.root:
            return group
        for reader in self.registry.readers_leaving_runs_open(step.scope):
            if reader.supersedes(step, parent.descendants()):
                # A generator that was left still ends its span, when it is collected.
                if not reader.quirks.is_closed_early:
                    self.abandon(group, "run_never_ended")
                step.parent = parent.parent
                return open_group_of(step.parent)
        return group

    def _ask_again(self, step: TrackedStep, group: Group) -> None:
        """Regroup, if an open span at or around `step` has said what it is since it was last asked."""
        innermost = step if group.is_run is False else group.root
        around = cast("Iterator[TrackedStep]", islice(innermost.ancestors(), _MAX_ANCESTORS_ASKED))
        for each in reversed([innermost, *around]):
            enclosing = open_group_of(each)
            if enclosing is None or not each.is_open:
                continue
            if enclosing.is_run:
                return
            is_run = self._is_run(each)
            if is_run is False:
                if enclosing.is_run is None:
                    self._dissolve(enclosing, open_group_of(each.parent) or enclosing)
                continue
            if enclosing.is_run is False:
                self._open_group(each, is_run)
            elif is_run:
                self._confirm(enclosing)
            return

    def _open_group(self, root: TrackedStep, is_run: bool | None) -> Group:
        """Give a step, and those that go with it, a group of their own."""
        steps = [root, *root.descendants()]
        if is_run is False:
            steps = [step for step in steps if step.group is root.group]
        group = self._new_group(root, is_run)
        for step in steps:
            self._move(step, group)
        return group

    def _release_background_agents(self, group: Group) -> None:
        """Make a run of each agent that is still at work, although the tool call that started it has returned."""
        latest = islice(reversed(group.left_early), _MAX_DESCENDANTS_ASKED)
        # Outermost first, so that an agent takes its own background work with it.
        for parent in sorted(latest, key=attrgetter("span.start_time")):
            if parent.group is None:
                continue
            if parent.group is not group:
                parent.group.note_left_early(parent)
            elif self._is_in_returned_tool(parent, group.root):
                self._release_agents_below(parent, group.root)

    def _release_agents_below(self, parent: TrackedStep, root: TrackedStep) -> None:
        """Give each outermost open agent below `parent` a group of its own, beside the run of `root`."""
        waiting = list(parent.children)
        for step in waiting:
            # Some instrumentations never end the span of an agent that has raised.
            if not step.is_open or self.registry.readers_leaving_runs_open(step.scope):
                continue
            if self._is_run(step):
                step.detach()
                step.parent, step.baggage, step.is_ours = root.parent, root.baggage, root.is_ours
                self._open_group(step, True)
            else:
                waiting += step.children

    def _is_in_returned_tool(self, step: TrackedStep, root: TrackedStep) -> bool:
        """Return whether the step is a tool call that has ended well, or is inside one."""
        outwards = islice(chain([step], step.ancestors()), _MAX_ANCESTORS_ASKED)
        try:
            return self.registry.has_returned_tool(outwards, root)
        except Exception as error:
            reraise_interrupt(error)
            return False  # The worker reports a team's broken reader.

    def _new_group(self, root: TrackedStep, is_run: bool | None) -> Group:
        group = Group(root, is_run)
        if is_run:
            self._confirm(group)
        else:
            self._others[group] = None
        return group

    def _confirm(self, group: Group) -> None:
        """Make a run of a group that already has every step below its root."""
        group.is_run = True
        reader = group.root.asked_reader
        if reader is not None and reader.ends_runs_early:
            group.end_detector = reader
        else:
            group.is_simple_run = not self.registry.readers_leaving_runs_open(group.root.scope)
        group.shared_position = group.root.ai_position if group.is_simple_run else None
        self._others.pop(group, None)
        self.runs[group] = None

    def _presume(self, group: Group) -> None:
        """Decide whether a root that will never say what it is was a run. With work under it, it most likely was."""
        root = group.root
        below = islice(root.descendants(), _MAX_DESCENDANTS_ASKED)
        has_ended_runs = any(not step.is_open and self._is_run(step) for step in below)
        if self._is_run(root) or (root.children and not has_ended_runs):
            self._confirm(group)
        else:
            self._dissolve(group, group)

    def _dissolve(self, group: Group, rest: Group) -> None:
        """Break up a group whose root is no run: each run below gets a group, and the other steps go to `rest`."""
        group.is_run = False
        self._move(group.root, rest)
        steps = list(group.root.children)
        for step in steps:
            is_run = self._is_run(step)
            if is_run is False:
                self._move(step, rest)
                steps += step.children
                if not step.is_open:
                    self._keep_unclaimed(step)
                continue
            inner = self._open_group(step, is_run)
            if not step.is_open:
                self._close_if_over(inner, inner.steps())

    def _move(self, step: TrackedStep, group: Group) -> None:
        """Put a step into another group. The group that it was the root of, if any, is closed."""
        previous = step.group
        if previous is group:
            return
        if previous is not None and previous.root is step:
            self._retire(previous)
        self._unclaimed_bytes -= self._unclaimed.pop(step, 0)
        group.take(step)

    def _retire(self, group: Group) -> None:
        """Mark a group as closed, and take it off the lists of open ones."""
        group.is_closed, group.is_simple_run, group.shared_position = True, False, None
        self.runs.pop(group, None)
        self._others.pop(group, None)

    def _close_if_over(self, group: Group, steps: Iterable[TrackedStep]) -> None:
        """Close a group whose root has ended, unless it goes on after these steps."""
        root, detector = group.root, group.end_detector
        if detector is not None:
            ended = (step for step in steps if not step.is_open)
            if not any(detector.is_over(root, step, root.descendants()) for step in ended):
                return
        if self.awaits_late_spans and (group.is_run or self.bare_calls):
            group.is_over = True
        else:
            self.close(group)

    def _let_go(self, group: Group) -> None:
        """Forget the steps of a closed group that is no run. Unless it was abandoned, the open ones live on."""
        if open_group_of(group.root.parent) is None:
            # Spans that each start under the last would make an endless chain of forgotten ones.
            group.root.parent = None
        for step in group.steps():
            if step.group is not group:
                continue
            if step.is_open and not group.is_abandoned:
                self._open_group(step, False)
                continue
            self._forget(step, group)
            if step.is_open and not step.is_ai:
                # A quiet connection's span, which may enclose more runs.
                self._ordinary.add(step.span)

    def _forget(self, step: TrackedStep, group: Group) -> None:
        """Stop tracking a step, and release its content."""
        self.content.release(step, group)
        self._unclaimed_bytes -= self._unclaimed.pop(step, 0)
        self.steps.pop(step.key, None)
        step.group = None
        step.children = {}

    def _keep_unclaimed(self, step: TrackedStep) -> None:
        """Count an ended step that is in no run. With `bare_calls` it is part of one, and stays."""
        if not self.bare_calls:
            self._unclaimed[step] = step.size + Budget.STEP_BYTES
            self._unclaimed_bytes += self._unclaimed[step]

    def _trim_unclaimed(self) -> None:
        """Forget the oldest unclaimed steps, if there are too many. Their children move up."""
        while self._unclaimed_bytes > self._budget.spare_bytes or len(self._unclaimed) > _MAX_UNCLAIMED:
            step = next(iter(self._unclaimed))
            parent = cast(TrackedStep, step.parent)
            parent.is_incomplete = True
            step.detach()
            for child in step.children:
                child.attach(parent)
            self._forget(step, cast(Group, step.group))

    def _enforce_limits(self) -> None:
        """Abandon the oldest group, if there are too many runs, other groups or steps."""
        limit = self._budget.limits.max_open_runs
        if len(self.runs) > limit:
            self.abandon(next(iter(self.runs)), "max_open_runs")
        if len(self._others) > limit * _OTHERS_PER_RUN:
            self.abandon(next(iter(self._others)), "max_open_runs")
        if len(self.steps) > max(MIN_STEPS, limit * _STEPS_PER_RUN) and not self.runs_leaving:
            self.abandon(next(self.groups()), "max_open_spans")
