"""Original spans wait here, by trace and in memory only, until their runs can be closed.

arriving ─► active ── quiet ──► closed, where the service's outermost span has come
               ▲        └─────► stalled, the rest ── run time-out ──► closed
               └── more spans ─────┘
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from agent_capture.core.step import Run
from agent_capture.guard.guard import Guard
from agent_capture.otlp.spans import Batch, Event, Log, Part, Span, Status, by_trace, unpack
from agent_capture.otlp.traces import Trace, TraceStep, was_guarded
from agent_capture.pipeline.budget import Budget, structure_in
from agent_capture.pipeline.counters import Counters
from agent_capture.readers.registry import Registry
from agent_capture.settings import Settings

# What Python's objects take around a part's bytes, and to remember a closed trace and each of its spans.
_PART_BYTES = 500
_CLOSED_TRACE_BYTES = 400
_CLOSED_SPAN_BYTES = 64
# JavaScript's clock for the start of a span ticks in milliseconds.
_CLOCK_TICK = 1_000_000


class _Waiting(Struct, gc=False):
    """What has come of one trace, and is in no run yet. The times are the monotonic clock's."""

    first_arrival: float
    last_arrival: float
    parts: list[Part] = []
    size: int = 0
    has_content: bool = True
    is_cut: bool = False
    """Some of it was given up to stay within the memory limit."""

    def add(self, items: list[Span | Log]) -> int:
        """Hold the items of one resource, and return the bytes that they take."""
        part = Part.of(items)
        size = len(part.data) + _PART_BYTES
        self.parts.append(part)
        self.size += size
        return size


class _Closed(Struct, gc=False):
    """What is remembered of a trace's closed part, to tell retries and late spans from new runs."""

    in_run: dict[int, bool]
    """For each span id, whether the span was in a run."""
    runs_end: int = 0
    """The end time of the last run."""
    is_cut: bool = False

    def add(self, trace: Trace, runs: list[Run], spans_left: list[Span]) -> None:
        """Take note of a trace's spans, apart from those that wait on."""
        self.in_run.update(dict.fromkeys(trace.steps, False))
        for span in spans_left:
            del self.in_run[span.span_id]
        for run in runs:
            self.runs_end = max(self.runs_end, run.end_time)
            for step in run.steps:
                self.in_run[step.span_id] = True

    @property
    def size(self) -> int:
        return _CLOSED_TRACE_BYTES + len(self.in_run) * _CLOSED_SPAN_BYTES


class WaitingTraces:
    """Holds spans and AI log records, and hands their runs to `on_run`. It is used from one thread."""

    def __init__(
        self,
        settings: Settings,
        quiet_seconds: float,
        max_closed_bytes: int,
        registry: Registry,
        guard: Guard,
        budget: Budget,
        counters: Counters,
        on_run: Callable[[Run], None],
    ) -> None:
        self._bare_calls = settings.bare_calls
        self._timeout = settings.limits.run_timeout_seconds
        self._quiet_seconds = quiet_seconds
        self._registry = registry
        self._guard = guard
        self._budget = budget
        self._counters = counters
        self._on_run = on_run
        # Each is in the order of the last arrival.
        self._active: OrderedDict[bytes, _Waiting] = OrderedDict()
        self._stalled: OrderedDict[bytes, _Waiting] = OrderedDict()
        self._closed: OrderedDict[bytes, _Closed] = OrderedDict()
        self._closed_bytes = 0
        self._max_closed_bytes = max_closed_bytes
        self.ai_spans_without_run = 0
        """How many AI spans were let go with no run in their trace."""

    def __len__(self) -> int:
        return len(self._active) + len(self._stalled)

    def add(self, items: Iterable[Span | Log], now: float) -> None:
        """Hold the items of one request."""
        size = 0
        never_quiet = set()
        for group in by_trace(items):
            trace_id = group[0].trace
            if len(trace_id) != 16:
                continue
            waiting = self._pop_waiting(trace_id) or _Waiting(now, now)
            self._active[trace_id] = waiting
            size += waiting.add(group)
            waiting.last_arrival, waiting.has_content = now, True
            if now - waiting.first_arrival >= self._timeout:
                never_quiet.add(trace_id)
        self._budget.take(size, force=True)
        for trace_id in never_quiet:
            self._close(trace_id, now)
        if self._budget.held > self._budget.content_limit:
            self._make_room()

    def close_next(self, now: float) -> bool:
        """Close what can be closed of one trace that is due. Returns False if none is."""
        trace_id = _first_quiet(self._active, now - self._quiet_seconds)
        if trace_id is not None:
            self._close(trace_id, now)
            return True
        trace_id = _first_quiet(self._stalled, now - self._timeout)
        if trace_id is not None:
            self._close(trace_id, now, forced_by="run_timeout")
            return True
        return False

    def close_any(self, now: float) -> bool:
        """At shutdown: close one trace with what has come of it. Returns False if none is left."""
        traces = self._active or self._stalled
        if not traces:
            return False
        self._close(next(iter(traces)), now, forced_by="open_at_shutdown")
        return True

    def _pop_waiting(self, trace_id: bytes) -> _Waiting | None:
        return self._active.pop(trace_id, None) or self._stalled.pop(trace_id, None)

    # Closing

    def _close(self, trace_id: bytes, now: float, forced_by: str | None = None) -> None:
        """Hand over the runs of each tree that is whole, and let the others wait on. `forced_by` closes those too."""
        waiting = self._pop_waiting(trace_id)
        assert waiting is not None
        self._budget.release(waiting.size)
        telemetry = unpack(waiting.parts)
        closed = self._pop_closed(trace_id)
        if closed.in_run:
            telemetry = self._without_closed(telemetry, closed)
        trace = Trace(telemetry, self._registry, self._guard)

        unfinished = [top for top in trace.tops if not _is_whole(top, trace, closed)]
        if unfinished and forced_by is not None:
            self._counters.problem(forced_by)
            unfinished = []
        runs = trace.runs(self._bare_calls, leave_out=unfinished)
        if not runs and not unfinished:
            self.ai_spans_without_run += sum(step.is_ai for step in trace.top_down)

        # Unfinished trees, and log records whose span has not come, wait on. The rest is remembered as closed.
        spans_left = _spans_under(unfinished, trace) if unfinished else []
        closed.add(trace, runs, spans_left)
        self._remember(trace_id, closed, waiting.is_cut)
        if forced_by is None and (spans_left or telemetry.logs):
            logs_left = [log for log in telemetry.logs if log.span_id not in closed.in_run]
            self._stall(trace_id, [*spans_left, *logs_left], _Waiting(now, waiting.last_arrival))

        # Each run is charged an equal share of what the trace held.
        for run in runs:
            if not was_guarded(run):
                run.truncated = closed.is_cut
                run.size = waiting.size // len(runs)
                self._budget.take(run.size, force=True)
                self._on_run(run)

    def _without_closed(self, telemetry: Batch, closed: _Closed) -> Batch:
        """Leave out retries of what is closed. Count, and leave out, what has come too late for its run."""
        in_run = closed.in_run
        fresh = {span.span_id: span for span in telemetry.spans if span.span_id not in in_run}
        late = 0
        for span in sorted(fresh.values(), key=lambda span: (span.start_time, -span.end_time)):
            if in_run.get(span.parent_id) and span.start_time <= closed.runs_end:
                in_run[span.span_id] = True
                del fresh[span.span_id]
                late += 1
        if late:
            self._counters.problem("late_span", count=late)
        logs = [log for log in telemetry.logs if log.span_id not in in_run]
        if len(logs) < len(telemetry.logs):
            self._counters.problem("late_log_record", count=len(telemetry.logs) - len(logs))
        return Batch(list(fresh.values()), logs)

    def _stall(self, trace_id: bytes, items: list[Span | Log], waiting: _Waiting) -> None:
        """Put back the items, if any, to wait for more spans or the run time-out."""
        for group in by_trace(items):
            self._budget.take(waiting.add(group), force=True)
        if waiting.parts:
            self._stalled[trace_id] = waiting

    def _pop_closed(self, trace_id: bytes) -> _Closed:
        """Take out what is remembered of a trace."""
        closed = self._closed.pop(trace_id, None)
        if closed is None:
            return _Closed({})
        self._closed_bytes -= closed.size
        return closed

    def _remember(self, trace_id: bytes, closed: _Closed, is_cut: bool) -> None:
        """Keep what is known of a closed trace, and forget the oldest ones past the limit."""
        closed.is_cut = closed.is_cut or is_cut
        self._closed[trace_id] = closed
        self._closed_bytes += closed.size
        while self._closed_bytes > self._max_closed_bytes:
            self._pop_closed(next(iter(self._closed)))

    # The memory limit

    def _make_room(self) -> None:
        """Give up content, the largest first, and if that is not enough whole traces, the oldest first.

        Stalled traces come before active ones. It frees more than it must, so that it does not sort for each request.
        """
        budget = self._budget
        target = budget.content_limit * 7 // 8
        for traces in (self._stalled, self._active):
            for waiting in sorted(traces.values(), key=attrgetter("size"), reverse=True):
                if budget.held <= target:
                    return
                if waiting.has_content:
                    self._drop_content(waiting)
        for traces in (self._stalled, self._active):
            while traces and budget.held > target:
                trace_id, waiting = traces.popitem(last=False)
                budget.release(waiting.size)
                self._remember(trace_id, self._pop_closed(trace_id), is_cut=True)
                self._counters.problem("trace_dropped")

    def _drop_content(self, waiting: _Waiting) -> None:
        """Cut a trace down to the structure of its spans. Its log records go."""
        spans = [_without_content(span, self._registry) for span in unpack(waiting.parts).spans]
        self._budget.release(waiting.size)
        if not waiting.is_cut:
            self._counters.problem("content_shed")
        waiting.parts, waiting.size, waiting.has_content, waiting.is_cut = [], 0, False, True
        self._budget.take(sum(map(waiting.add, by_trace(spans))), force=True)


def _first_quiet(traces: OrderedDict[bytes, _Waiting], since: float) -> bytes | None:
    """Return the trace that has waited longest, if nothing of it has come after `since`."""
    trace_id = next(iter(traces), None)
    if trace_id is None or traces[trace_id].last_arrival > since:
        return None
    return trace_id


def _is_whole(top: TraceStep, trace: Trace, closed: _Closed) -> bool:
    """Whether no span around `top` is still to come. Such a span could be the agent that `top` is a part of."""
    span = top.span
    if span.is_entry or span.parent_id in trace.steps or span.parent_id in closed.in_run:
        return True
    # Some frameworks never end their outermost span after an error, but the request around it ends.
    return any(
        entry.resource.service == span.resource.service
        and entry.start_time - _CLOCK_TICK <= span.start_time <= entry.end_time
        for entry in trace.entries
    )


def _spans_under(tops: list[TraceStep], trace: Trace) -> list[Span]:
    steps = set(tops)
    for step in trace.top_down:
        if step.parent in steps:
            steps.add(step)
    return [step.span for step in steps]


def _without_content(span: Span, registry: Registry) -> Span:
    """Return a copy with no payload or status text, and of its events only the types of its exceptions."""
    exceptions = tuple(
        Event(event.name, {"exception.type": event.attributes["exception.type"]}, event.timestamp)
        for event in span.events
        if "exception.type" in event.attributes
    )
    attributes = structure_in(span.attributes, registry)
    status = Status(span.status.status_code)
    return replace(span, attributes=attributes, status=status, events=exceptions, links=(), content_dropped=True)
