"""What happens to a finished run, off the application's thread: rule, redactor, store, and on to the sender."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from typing import Any

from agent_capture.assembly.event import read_event
from agent_capture.core.record import CaptureRecord
from agent_capture.core.step import Run
from agent_capture.pipeline.batcher import Pump
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.calls import EventLoop, GivenUpError, TimedOutError, Watchdog
from agent_capture.pipeline.counters import Counters, logger
from agent_capture.pipeline.decision import Decider, DroppedError
from agent_capture.pipeline.delivery import pack
from agent_capture.pipeline.sender import Sender
from agent_capture.pipeline.storing import StoreRunner
from agent_capture.readers import registry
from agent_capture.settings import Settings

_LINGER_SECONDS = 0.1
# A hung call's thread cannot be ended. With this many, runs queue up until one comes back.
_MAX_STUCK_THREADS = 128

_PLAIN_RESULTS = (bool, CaptureRecord)

_Job = tuple[Run, Settings]


class Worker:
    def __init__(self, ledger: Counters, budget: Budget, sender: Sender) -> None:
        self._ledger = ledger
        self._budget = budget
        self._sender = sender
        self._decider = Decider()
        self._watchdog = Watchdog()
        self._loop = EventLoop("agent-capture-loop")
        self._store: StoreRunner | None = None
        self._needs_thread = False
        self._scopes_checked: set[str] = set()
        self._pump: Pump[_Job | Callable[[], None]] = Pump(
            "agent-capture-worker", self._handle, lambda: None, _LINGER_SECONDS
        )

    def start(self) -> None:
        self._pump.start()
        self._sender.pump.start()

    def prepare(self, settings: Settings) -> None:
        """Start the event loops early: Python 3.12 starts no thread at exit, when a short program first needs them."""
        if settings.store is not None and self._store is None:
            self._runner_for(settings).loop.start()
        if any(map(inspect.iscoroutinefunction, (settings.rule, settings.redactor))):
            self._loop.start()

    def submit(self, run: Run, settings: Settings) -> None:
        """Queue a run. This is the one method that the application's thread calls for each run."""
        self._ledger.seen()
        structure = len(run.steps) * Budget.STEP_BYTES
        if self._budget.take(structure):
            run.size += structure
        # One huge run, or all open ones abandoned at once, take no more memory in the queue than they did before.
        elif len(self._pump.queue) >= (settings.limits.max_open_runs if run.abandoned else 1):
            self._budget.release(run.size)
            self._ledger.drop("memory_limit")
            return
        self._pump.put((run, settings))
        if self._budget.held > self._budget.spare_bytes:
            self._pump.hurry()

    def begin_flush(self, then_close: bool = False) -> Callable[[float], bool]:
        """Send a marker after all that is queued. The result waits for it to come out."""
        done = threading.Event()

        def at_sender() -> None:
            try:
                self._sender.flush()
                if then_close:
                    self._sender.close()
                self._ledger.report()
            finally:
                done.set()

        def at_worker() -> None:
            try:
                if then_close and self._store is not None:
                    self._store.close(self._budget.limits.call_timeout_seconds)
            finally:
                self._sender.pump.put(at_sender)
                self._sender.pump.hurry()

        self._pump.put(at_worker)
        self._pump.hurry()
        return lambda timeout: done.wait(max(0.0, timeout))

    def watch(self, timeout: float) -> None:
        """Give up a rule or redactor that has hung, and go on with a new thread."""
        for stage, run in self._watchdog.give_up(timeout):
            self._ledger.drop(f"{stage}_timeout")
            self._let_go(run)
            self._needs_thread = True
        if self._needs_thread and self._watchdog.stuck < _MAX_STUCK_THREADS:
            self._pump.start()
            self._needs_thread = False

    def stop(self) -> None:
        unfinished = [job[0] for job in self._pump.stop() if isinstance(job, tuple)]
        for run in unfinished + [run for _, run in self._watchdog.give_up(0)]:
            self._let_go(run)
        self._needs_thread = False
        self._sender.stop()
        self._loop.stop()

    def _let_go(self, run: Run) -> None:
        self._budget.release(run.size)
        run.size = 0
        # A thread that hangs still refers to the run.
        for step in run.steps:
            step.attributes, step.logs = {}, ()

    def _handle(self, job: _Job | Callable[[], None]) -> None:
        if not isinstance(job, tuple):
            job()
            return
        run, settings = job
        try:
            self._capture(run, settings)
        except GivenUpError:
            return
        except DroppedError as dropped:
            self._ledger.drop(*dropped.args)
        except Exception as error:
            self._ledger.drop("internal_error", type(error).__name__)
        self._budget.release(run.size)

    def _capture(self, run: Run, settings: Settings) -> None:
        event = read_event(run, settings.limits)
        if settings.needs_content and run.root.scope not in self._scopes_checked:
            self._check_content(run, event)
        decision = self._decider.decide(
            run, event, settings, lambda stage, f, argument: self._call(stage, f, argument, run)
        )
        if decision is None or decision.held:
            self._ledger.not_selected()
            return
        record = decision.record
        span: Any = run.root.span
        measures = {"agent_capture.model_turns": decision.model_turns}
        parcel = pack(record, settings.limits, span.context, run.end_time, measures)
        if parcel.cut:
            self._ledger.problem("record_cut")
        timeout = settings.limits.call_timeout_seconds
        stored = settings.store is not None and self._runner_for(settings).append(record, timeout)
        self._sender.put(parcel, span.resource, settings.record_exporter, stored)

    def _call(self, stage: str, function: Callable[[Any], Any], argument: Any, run: Run) -> Any:
        try:
            result = self._watchdog.call(stage, run, function, argument)
            if type(result) in _PLAIN_RESULTS or not inspect.isawaitable(result):
                return result
            return self._loop.wait_for(result, self._budget.limits.call_timeout_seconds)
        except GivenUpError:
            raise
        except TimedOutError:
            if self._loop.is_blocked() and self._watchdog.stuck < _MAX_STUCK_THREADS:
                self._watchdog.stuck += 1
                self._loop.stop()
            raise DroppedError(f"{stage}_timeout") from None
        except BaseException as error:
            # Its text may quote the content.
            raise DroppedError(f"{stage}_error", type(error).__name__) from None

    def _runner_for(self, settings: Settings) -> StoreRunner:
        assert settings.store is not None
        if self._store is None or self._store.store is not settings.store:
            if self._store is not None:
                self._store.close(settings.limits.call_timeout_seconds)
            self._store = StoreRunner(settings.store, self._ledger)
        return self._store

    def _check_content(self, run: Run, event: Any) -> None:
        """Say once for each instrumentation that its content is switched off."""
        # Some instrumentations record nothing of a first request that is refused.
        if run.truncated or (event.status != "completed" and event.usage.input_tokens is None):
            return
        self._scopes_checked.add(run.root.scope)
        if not event.has_content:
            logger.warning(
                "agent_capture: runs from %r arrive without content, so rules and redactors see none. The switch: %s",
                run.root.scope,
                registry.content_switch(run),
            )
