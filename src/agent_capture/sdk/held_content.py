"""Keeps the content of open runs within the memory limit. The largest run gives up its content first."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from agent_capture.core.json_values import memory_size
from agent_capture.core.step import LogEntry
from agent_capture.pipeline.budget import Budget, structure_in
from agent_capture.readers.registry import Registry
from agent_capture.sdk.groups import Group, TrackedStep
from agent_capture.sdk.spans import attribute_dict

_EVENT_BYTES = 512
_LOG_BYTES = 400
# Dropping a step's content takes about 15 µs, under the lock that every span needs.
_MAX_STEPS_DROPPED_AT_ONCE = 256


class HeldContent:
    """Charges the steps' content to the budget, and drops what does not fit. Its caller holds the budget's lock."""

    def __init__(
        self, budget: Budget, open_groups: Callable[[], Iterable[Group]], registry: Callable[[], Registry]
    ) -> None:
        self._budget = budget
        self._open_groups = open_groups
        self._registry = registry

    def charge_span(self, step: TrackedStep, group: Group, size: int) -> None:
        """Count `size` for the step's attributes and events, in place of what was counted for them before."""
        growth = size - step.span_bytes
        if self._budget.take_content(growth) or self._take_from_larger(group, growth):
            step.span_bytes = size
            group.size += growth
            group.holding[step] = None
        else:
            self._drop(step, group)

    def add_log(self, step: TrackedStep, group: Group, entry: LogEntry, size: int) -> None:
        """Keep a log record with its step, if there is room."""
        if step.content_dropped or not (self._budget.take_content(size) or self._take_from_larger(group, size)):
            step.is_incomplete = True
            return
        step.log_bytes += size
        group.size += size
        group.holding[step] = None
        if not isinstance(step.logs, list):
            step.logs = []
        step.logs.append(entry)

    def release(self, step: TrackedStep, group: Group) -> None:
        """Stop counting the step's content."""
        self._budget.release(step.size)
        group.size -= step.size
        group.holding.pop(step, None)
        step.span_bytes = step.log_bytes = 0

    def _take_from_larger(self, group: Group, size: int) -> bool:
        """Make room in the largest group, for as long as that is larger than `group` would be.

        The newest steps give way, so that what stays is the start of the run, with its question.
        """
        largest = max(self._open_groups(), key=attrgetter("size"), default=group)
        for _ in range(_MAX_STEPS_DROPPED_AT_ONCE):
            if largest.size <= group.size + size:
                break
            self._drop(next(reversed(largest.holding)), largest)
            if self._budget.take_content(size):
                return True
        return False

    def _drop(self, step: TrackedStep, group: Group) -> None:
        """Drop a step's content, and leave it its structure."""
        self.release(step, group)
        step.is_incomplete = step.is_incomplete or bool(step.logs)
        step.content_dropped = True
        step.logs = ()
        step.attributes = structure_in(step.attributes, self._registry())
        step.span = _without_content(step.span)


def span_size(step: TrackedStep) -> int:
    """Return roughly the bytes that a step's attributes, events and status keep alive."""
    size = 0
    # A copy, as an open span's attributes may change. Nearly all are texts or numbers, which need no walk.
    for value in list(step.attributes.values()):
        if type(value) is str:
            size += value.__sizeof__()
        elif type(value) is not int:
            size += memory_size(value)
    if not step.is_plain:
        size += len(step.span.status.description or "")
        size += sum(memory_size(attribute_dict(event.attributes)) + _EVENT_BYTES for event in step.span.events)
    return size


def log_size(entry: LogEntry) -> int:
    """Return roughly the bytes that a log record keeps alive."""
    return memory_size([entry.body, entry.attributes]) + _LOG_BYTES


def _without_content(span: Any) -> ReadableSpan:
    """Return a copy with no attributes or status text, and of its events only the types of its exceptions."""
    exceptions = [
        Event(event.name, {"exception.type": event.attributes["exception.type"]}, event.timestamp)
        for event in span.events
        if "exception.type" in (event.attributes or ())
    ]
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        events=exceptions,
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
    )
