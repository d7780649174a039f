"""Joins tracker, worker and sender, and runs them from the first AI span until shutdown."""

from __future__ import annotations

import threading
import time

from opentelemetry.sdk.trace import ReadableSpan

from agent_capture.core.step import Run, Step
from agent_capture.guard.known_errors import KnownErrors
from agent_capture.guard.policy import Policy
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Ledger, Stats
from agent_capture.pipeline.sender import Destinations, Sender
from agent_capture.pipeline.worker import Worker
from agent_capture.sdk import spans
from agent_capture.sdk.host import Host, Wait
from agent_capture.sdk.tracker import Tracker, inside_capture
from agent_capture.settings import Settings

_MAX_TICK_SECONDS = 1.0


class Engine(Host):
    """It guards from the start, and captures once it is given settings."""

    _worker: Worker
    _wake: threading.Event
    _running: bool

    def __init__(self, destinations: Destinations) -> None:
        self.settings = Settings(enabled=False)
        self.policy = Policy()
        self.known_errors = KnownErrors()
        self.ledger = Ledger()
        self._destinations = destinations
        self._budget = Budget(self.settings.limits, self.ledger.lock)
        self.tracker: Tracker = Tracker(self._budget, self.ledger, self.start, self._take, self._guarded_copy)
        self._prepare_threads()

    @property
    def stats(self) -> Stats:
        return self.ledger.snapshot(self.tracker.open_runs, self._budget.held)

    def apply(self, settings: Settings) -> None:
        if settings.keep_attributes != self.settings.keep_attributes:
            self.policy = Policy(settings.keep_attributes)
        self.trusted = settings.trusted_processors
        self._budget.set_limits(settings.limits)
        self.settings = settings
        if self._running:
            self._worker.prepare(settings)
            self._wake.set()

    def start(self) -> None:
        """Start the threads. That waits for the first AI span, so that a pre-forking server's parent has none."""
        if self.closed:
            return
        try:
            self._worker.start()
            self._worker.prepare(self.settings)
            threading.Thread(target=self._supervise, name="agent-capture-supervisor", daemon=True).start()
            self._running = True
        except RuntimeError as error:
            # No thread can be had. Runs queue up, and are counted as lost.
            self.fault("internal_error", error)

    def fault(self, reason: str, error: BaseException) -> None:
        self.ledger.problem(reason, type(error).__name__)

    def begin_flush(self, then_close: bool = False) -> Wait:
        # Our sender flushes the LoggerProvider, whose gate asks us in turn.
        if not self._running or inside_capture.get():
            return lambda timeout: True
        wait, turns = self._worker.begin_flush(then_close), self.turns

        def wait_for_both(timeout: float) -> bool:
            deadline = time.monotonic() + timeout
            flushed = wait(timeout)
            return (turns is None or turns.force_flush(max(0.0, deadline - time.monotonic()))) and flushed

        return wait_for_both

    def begin_shutdown(self) -> Wait:
        """Close the open runs and drain the queues. The result waits for that, and then ends the threads."""
        self.tracker.abandon_all()
        wait = self.begin_flush(then_close=True)
        self.closed = True

        def wait_and_stop(timeout: float) -> bool:
            drained = wait(timeout)
            self._running = False
            self._wake.set()
            self._worker.stop()
            turns, self.turns = self.turns, None
            if turns is not None:
                turns.close()
            self.ledger.settle()
            self.ledger.report(everything=True)
            return drained

        return wait_and_stop

    def after_fork(self) -> None:
        """The child has none of our threads, and what was open or queued is the parent's to record."""
        self.ledger.reset()
        self._budget.reset(self.ledger.lock)
        self.tracker.reset()
        self._prepare_threads()

    def _prepare_threads(self) -> None:
        self._running = False
        self._wake = threading.Event()
        self._worker = Worker(self.ledger, self._budget, Sender(self.ledger, self._budget, self._destinations))

    def _take(self, run: Run) -> None:
        if self.settings.enabled and not self.closed:
            self._worker.submit(run, self.settings)
            return
        self._budget.release(run.size)
        if self.settings.enabled:
            self.ledger.seen()
            if not self._running:
                self.ledger.settle()
                # No thread is left to say so.
                self.ledger.report()

    def _guarded_copy(self, step: Step) -> ReadableSpan:
        copy: ReadableSpan = spans.snapshot(step.span)
        spans.strip(copy, step, self.policy, None)
        return copy

    def _supervise(self) -> None:
        inside_capture.set(True)
        while not self.closed:
            limits = self.settings.limits
            self._wake.wait(min(_MAX_TICK_SECONDS, limits.call_timeout_seconds / 4, limits.run_timeout_seconds / 4))
            self._wake.clear()
            try:
                self._worker.watch(self.settings.limits.call_timeout_seconds)
                self.tracker.sweep()
                self.ledger.report()
            except Exception as error:
                self.fault("internal_error", error)
