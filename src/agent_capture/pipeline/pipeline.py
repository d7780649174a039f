"""From a finished run to its delivered record, in the background. Every long-lived front end has one of these.

    submit ─► worker ─► sender ─► a queue for each destination

A supervisor thread replaces a worker that hangs, looks into the outbox, and logs the warnings.
"""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable

from agent_capture import background, lifecycle
from agent_capture.core.feedback import Feedback
from agent_capture.core.step import Run
from agent_capture.lifecycle import Wait, nothing_to_wait_for, wait_for_all
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.feedback import FeedbackStage
from agent_capture.pipeline.sender import Router, Sender, local_store
from agent_capture.pipeline.worker import Worker, awaits_anything
from agent_capture.settings import Settings
from agent_capture.stores import outbox

_MAX_TICK_SECONDS = 1.0


class Pipeline:
    """Give it settings, start it, and submit runs. No method blocks, though the `Wait` that some return does.

    Args:
        router: Finds the destinations. By default that is the setting `record_exporter`, as a `Client`.
        on_tick: The front end's own housekeeping, called about once a second on the supervisor's thread.
    """

    _running: bool
    _stopped: bool
    _wake: background.Signal
    _sender: Sender
    _worker: Worker
    _feedback: FeedbackStage

    def __init__(
        self, counters: Counters, budget: Budget, router: Router | None = None, on_tick: Callable[[], object] = tuple
    ) -> None:
        self.settings = Settings(enabled=False)
        self.closed = False
        self._counters = counters
        self._budget = budget
        self._router = router or Router()
        self._on_tick = on_tick
        self._make_stages()
        lifecycle.on_fork(self._make_stages)

    def configure(self, settings: Settings) -> None:
        """Use these settings for the runs that end from now on. It starts by itself if the outbox holds records."""
        if awaits_anything(settings):
            # Here, since a fork while one of our threads imports would leave the child with half a module.
            importlib.import_module("asyncio")
        self.settings = settings
        self._budget.set_limits(settings.limits)
        self._sender.follow_limits()
        store = local_store(settings)
        if self._running:
            self._worker.prepare(settings)
            self._wake.set()
        elif settings.enabled and store is not None and outbox.has_batches(store.directory):
            self.start()

    def start(self) -> None:
        """Start the threads, unless they run. If none can be had, runs queue up and are counted as lost."""
        if self._running or self.closed:
            return
        try:
            self._worker.prepare(self.settings)
            self._worker.batcher.start()
            self._sender.batcher.start()
            background.start_thread("agent-capture-supervisor", self._supervise)
        except RuntimeError as error:
            self._counters.problem("internal_error", type(error).__name__)
        else:
            self._running = True

    def submit(self, run: Run) -> None:
        """Queue a finished run, and take over the `run.size` bytes that it was charged."""
        if self.settings.enabled and not self.closed:
            self._worker.submit(run, self.settings)
            return
        self._budget.release(run.size)
        if self.settings.enabled:
            self._counters.seen()
            if not self._running:
                # No thread is left to say that it is lost.
                self._counters.report()

    def feedback(
        self, feedback: Feedback, *, comment: str | None = None, is_own: bool = False, is_early: bool = True
    ) -> None:
        """Queue a user's verdict: to be noted in the store, sent to a record exporter, and to promote held runs.

        Args:
            comment: Raw text, for the redactor. One that is already in `feedback` is taken as redacted.
            is_own: It came as no event, so the standard event is still to be emitted.
            is_early: Its run may not have ended, so it is no problem if the store does not have it.
        """
        if self.closed:
            self._counters.problem("feedback_backlog", "capture was shut down")
        elif self.settings.enabled:
            self._feedback.submit(feedback, self.settings, comment, is_own, is_early)

    def begin_storing(self) -> Wait:
        """Take every submitted run as far as the store. The result waits for that."""
        if not self._can_be_waited_for():
            return nothing_to_wait_for
        return self._worker.batcher.begin_flush()

    def begin_flush(self) -> Wait:
        """Take every submitted run to its destinations. The result waits for that."""
        return self._begin_flush(then_close=False)

    def begin_shutdown(self) -> Wait:
        """Take no more runs, and drain the queues. The result waits for that, and then ends the threads."""
        if self.closed:
            return nothing_to_wait_for
        wait = self._begin_flush(then_close=True)
        self.closed = True

        def wait_and_stop(timeout: float) -> bool:
            drained = wait(timeout)
            self._counters.settle(self._sender.in_outbox)
            self._running = False
            self._stopped = True
            self._wake.set()
            self._worker.stop()
            self._sender.stop()
            self._counters.report(everything=True)
            return drained

        return wait_and_stop

    def _make_stages(self) -> None:
        """Make the worker, the sender and the feedback stage.

        A forked child makes them anew: it has none of the threads, and what was queued is the parent's.
        """
        self._running = False
        self._stopped = False
        self._wake = background.Signal()
        self._sender = Sender(self._counters, self._budget, self._router)
        self._worker = Worker(self._counters, self._budget, self._sender)
        self._feedback = FeedbackStage(self._counters, self._worker, self._sender, self._router)
        self._worker.on_held = self._feedback.hold

    def _can_be_waited_for(self) -> bool:
        # A rule or a log processor may flush, and would then wait for its own thread.
        return self._running and not background.inside_capture.get()

    def _begin_flush(self, then_close: bool) -> Wait:
        """Send a marker through the worker and the sender, and from there to each destination."""
        if not self._can_be_waited_for():
            return nothing_to_wait_for
        worker, sender = self._worker, self._sender
        routed = background.Signal()
        destinations: list[Wait] = []
        # Waking a thread for nothing takes about 50 µs, and a serverless function flushes after every request.
        may_skip_idle = not then_close and local_store(self.settings) is None

        def at_worker() -> None:
            if may_skip_idle and sender.is_idle:
                routed.set()
                return
            if then_close:
                worker.close_store()
            sender.batcher.call(self._check_outbox)
            sender.batcher.call(lambda: destinations.extend(sender.begin_flush(then_close)))
            sender.batcher.call(routed.set)

        def wait(timeout: float) -> bool:
            deadline = time.monotonic() + timeout
            with self._counters.lock.released():
                done = routed.wait(timeout) and wait_for_all(destinations, deadline - time.monotonic())
            self._counters.report()
            return done

        if may_skip_idle and worker.batcher.is_idle:
            at_worker()
        else:
            worker.batcher.call(at_worker)
        return wait

    def _check_outbox(self) -> None:
        self._sender.check_outbox(self.settings)

    def _supervise(self) -> None:
        while not self._stopped:
            try:
                self._tick()
            except Exception as error:
                self._counters.problem("internal_error", type(error).__name__)
            limits = self.settings.limits
            self._wake.wait(min(_MAX_TICK_SECONDS, limits.call_timeout_seconds / 4, limits.run_timeout_seconds / 4))

    def _tick(self) -> None:
        self._worker.watch()
        if not self.closed:
            self._on_tick()
            self._feedback.tick(self.settings)
            if local_store(self.settings) is not None:
                self._sender.batcher.call(self._check_outbox, size=256)
        self._counters.report()
