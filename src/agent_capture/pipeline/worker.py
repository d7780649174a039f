"""What happens to a finished run, off the application's thread: the decision, the store, and on to the sender."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from agent_capture import background
from agent_capture.assembly.event import (
    RunEvent,
    read_event,
    read_together,
)
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.core.span import ResourceView
from agent_capture.core.step import Run
from agent_capture.otlp.encoding import LogData, PlainResource
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.calls import Caller, GivenUp, StoreCaller
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.decision import Decider, Decision, DroppedError, fields_sure_to_be_read
from agent_capture.pipeline.destination import PendingLog
from agent_capture.pipeline.sender import Sender
from agent_capture.pipeline.truncate import log_form
from agent_capture.readers.registry import Registry, follow_registrations, registered
from agent_capture.settings import Settings

_LINGER_SECONDS = 0.4
# Runs that wait take room from open runs. So they take at most a quarter of the limit, and leave at least this.
_MIN_FREE_BYTES = 48 << 20
_BATCH_RUNS = 16
# Dense JSON takes ten times its size once parsed. With this, a batch stays within half of the memory limit.
_BATCHES_PER_LIMIT = 20


class _Job(Struct):
    """A run that waits, with the settings and readers that were in effect when it ended."""

    run: Run
    settings: Settings
    registry: Registry
    size: int
    event: RunEvent | None = None

    def read(self) -> RunEvent:
        if self.event is None:
            self.event = read_event(self.run, self.settings.limits, self.registry)
        return self.event


def awaits_anything(settings: Settings) -> bool:
    """Whether these settings need an event loop."""
    return settings.store is not None or _has_async_function(settings)


def _has_async_function(settings: Settings) -> bool:
    return inspect.iscoroutinefunction(settings.rule) or inspect.iscoroutinefunction(settings.redactor)


class Worker:
    """Reads the runs of a batch together, and then decides on one at a time."""

    def __init__(self, counters: Counters, budget: Budget, sender: Sender) -> None:
        self.on_held: Callable[[CaptureRecord, Settings], None] | None = None
        """Takes the record of a run that was not selected, if the settings hold those."""
        self.resource: ResourceView = PlainResource({})
        """That of the latest run. It stands in for log records that have no run at hand."""
        self._counters = counters
        self._budget = budget
        self._sender = sender
        self._decider = Decider()
        self._caller = Caller(budget)
        self.call = self._caller.call
        """Runs a rule or redactor with its time-out. For the worker's thread."""
        self._store: StoreCaller | None = None
        self._registry = registered()
        self._run_in_hand: Run | None = None
        self._rest_of_batch: deque[_Job] = deque()
        self._needs_thread = False
        self._scopes_checked: set[str] = set()
        self.batcher: Batcher[_Job] = Batcher(
            "agent-capture-worker",
            self._handle,
            self._on_error,
            budget,
            linger=_LINGER_SECONDS,
            batch_bytes=budget.limit // _BATCHES_PER_LIMIT,
            batch_items=_BATCH_RUNS,
            periodic=True,
            native=background.computes_natively,
        )
        follow_registrations(self._use_registry)

    def prepare(self, settings: Settings) -> None:
        """Fit the queue to these settings, and start the event loops that they need.

        Those start early because Python 3.12 starts no thread at exit, when a short program first needs them.
        """
        limit = self._budget.limit
        self.batcher.set_sizes(limit // _BATCHES_PER_LIMIT, hurry_bytes=min(limit // 4, limit - _MIN_FREE_BYTES))
        # A store is there to outlive the process, which may be killed at any moment.
        self.batcher.linger = _LINGER_SECONDS if settings.store is None else 0
        if settings.store is not None and self._store is None:
            self._store = StoreCaller(settings.store, self._counters)
            self._store.loop.start()
        if _has_async_function(settings):
            self._caller.loop.start()

    def submit(self, run: Run, settings: Settings) -> None:
        """Queue a run, whose content is already charged to the budget. It never blocks."""
        size = run.size + len(run.steps) * Budget.STEP_BYTES
        job = _Job(run, settings, self._registry, size)
        with self._budget.lock:
            self._counters.seen()
            self._budget.add(-run.size)
            if self.batcher.put(job, size):
                return
            # One huge run, or all open ones abandoned at once, take no more memory in the queue than they did before.
            always_room_for = settings.limits.max_open_runs if run.abandoned else 1
            if not self.batcher.put(job, size, force=len(self.batcher) < always_room_for):
                self._counters.drop("memory_limit")

    def store(self, record: CaptureRecord, settings: Settings) -> bool:
        """Return whether a store has taken the record. For the worker's thread."""
        if settings.store is None:
            return False
        if self._store is None or self._store.store is not settings.store:
            self.close_store()
            self._store = StoreCaller(settings.store, self._counters)
        return self._store.append(record, settings.limits.call_timeout_seconds)

    def close_store(self) -> None:
        if self._store is not None:
            self._store.close(self._budget.limits.call_timeout_seconds)

    def watch(self) -> None:
        """Give up a rule or redactor that has hung, and go on with a new thread."""
        stage = self._caller.give_up(self._budget.limits.call_timeout_seconds)
        if stage is not None:
            count = self._counters.problem if self._run_in_hand is None else self._counters.drop
            count(f"{stage}_timeout")
            self._let_go_of_run()
            self._needs_thread = True
        if self._needs_thread and self._caller.may_replace_thread:
            self.batcher.start()
            self._needs_thread = False

    def stop(self) -> None:
        self._needs_thread = False
        self._rest_of_batch.clear()
        self.batcher.stop()
        if self._caller.give_up(0):
            self._let_go_of_run()
        self._caller.loop.stop()

    def _use_registry(self, registry: Registry) -> None:
        self._registry = registry

    def _let_go_of_run(self) -> None:
        """Free the content of the run in hand, to which a thread that hangs still refers. The next are queued again."""
        run, self._run_in_hand = self._run_in_hand, None
        with self._budget.lock:
            self.batcher.disown_thread()
            while self._rest_of_batch:
                job = self._rest_of_batch.pop()
                self.batcher.put_back(job, job.size)
        for step in run.steps if run is not None else ():
            step.attributes, step.logs = {}, ()

    def _handle(self, jobs: list[_Job]) -> None:
        """Work through a batch of runs, and let the application run between them."""
        # A green thread would hold up the application for all that time.
        if not background.is_green():
            settings = jobs[0].settings
            read_together([job.read() for job in jobs if job.settings is settings], fields_sure_to_be_read(settings))
        # Nothing else may refer to them, as a thread that hangs would keep their content for ever.
        self._rest_of_batch = rest = deque(jobs)
        jobs.clear()
        while rest and self.batcher.is_running:
            self._handle_one(rest.popleft())
            self.batcher.take_turns()

    def _handle_one(self, job: _Job) -> None:
        """Capture one run. Whatever goes wrong is counted as its drop."""
        self._run_in_hand = job.run
        try:
            self._capture(job.run, job.read(), job.settings)
        except DroppedError as dropped:
            self._counters.drop(dropped.reason, dropped.detail)
        except (GivenUp, background.ThreadEnded):
            raise
        except BaseException as error:
            self._counters.drop("internal_error", type(error).__name__)
        self._run_in_hand = None

    def _on_error(self, error: BaseException, jobs: list[_Job]) -> None:
        """Count a fault outside any one run. There are `jobs` only if it came before the first was begun."""
        if isinstance(error, GivenUp):
            return
        for _ in jobs:
            self._counters.drop("internal_error", type(error).__name__)
        if not jobs:
            self._counters.problem("internal_error", type(error).__name__)

    def _capture(self, run: Run, event: RunEvent, settings: Settings) -> None:
        """Decide on a run, and then deliver its record, hold it, or let it go."""
        if settings.needs_content and run.root.scope not in self._scopes_checked:
            self._check_content(run, event)
        decision = self._decider.decide(run, event, settings, self.call)
        self.resource = run.root.span.resource
        if decision is not None and not decision.held:
            self._deliver(run, decision, settings)
            return
        if decision is not None and self.on_held is not None:
            self.on_held(decision.record, settings)
        self._counters.not_selected()

    def _deliver(self, run: Run, decision: Decision, settings: Settings) -> None:
        """Store a record, and queue its log record for the sender."""
        record, span = decision.record, run.root.span
        log = self.log_of(record, span.resource, run.end_time, settings, decision.model_turns)
        log.trace_id, log.span_id = span.context.trace_id, span.context.span_id
        log.trace_flags = int(getattr(span.context, "trace_flags", 0))
        stored = self.store(record, settings)
        pending = PendingLog(log, self._counters.count_run, record.user_hash, record.invocation_id)
        self._sender.put(pending, settings, stored)

    def log_of(
        self,
        record: CaptureRecord,
        resource: ResourceView,
        timestamp: int,
        settings: Settings,
        model_turns: int | None = None,
    ) -> LogData:
        """A record's log record, cut to size, and as yet in no span."""
        form = log_form(record, settings.limits, model_turns)
        if form.cut:
            self._counters.problem("record_cut")
        return LogData(RECORD_EVENT_NAME, form.body, form.attributes, resource, timestamp, form.size)

    def _check_content(self, run: Run, event: RunEvent) -> None:
        """Say once for each instrumentation that its content is switched off."""
        # Some instrumentations record nothing of a first request that is refused.
        if run.truncated or (event.status != "completed" and event.usage.input_tokens is None):
            return
        self._scopes_checked.add(run.root.scope)
        if not event.has_content:
            self._counters.warn_later(
                f"runs from {run.root.scope!r} arrive without content, so rules and redactors see none. "
                f"The switch: {self._registry.reader_for(run.root).content_switch}"
            )
