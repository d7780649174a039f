"""One set-up at work: what the gates serve, and the owner of its tracker and pipeline."""

from __future__ import annotations

import os
import signal
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agent_capture import background, lifecycle
from agent_capture.core.step import Run
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.lifecycle import GRACE_SECONDS, Wait, wait_for_all
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters, Stats
from agent_capture.pipeline.sender import Destinations, Sender
from agent_capture.pipeline.worker import Worker
from agent_capture.readers.registry import Registry, follow_registrations, registered
from agent_capture.sdk import patches, providers
from agent_capture.sdk.exporters import exporters_from_environment
from agent_capture.sdk.log_gate import open_log_gate, takes_records
from agent_capture.sdk.positions import RUN_ERRORS
from agent_capture.sdk.tracker import Tracker
from agent_capture.settings import Settings

if TYPE_CHECKING:
    from agent_capture.processor import CaptureSpanProcessor

_MAX_TICK_SECONDS = 1.0

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def all_engines() -> list[Engine]:
    """The set-ups of this process, with those that were shut down and only guard."""
    return list(_engines)


def live_engines() -> list[Engine]:
    """The set-ups of this process that have not been shut down."""
    return [engine for engine in all_engines() if not engine.closed]


class Engine:
    """Guards from the moment it is made, and captures once it is given settings.

    One without a `processor` serves the start-up self-test. It starts no thread and is no set-up of the process.
    """

    def __init__(self, processor: CaptureSpanProcessor | None = None) -> None:
        self.processor = processor
        self.settings = Settings(enabled=False)
        self.guard = Guard(registered(), RunErrors() if processor is None else RUN_ERRORS)
        follow_registrations(self._renew_guard)
        self.counters = Counters()
        self.closed = False
        self.turns: Any = None
        """Debug capture's turn tracker, if it is on."""
        self._budget = Budget(self.settings.limits, self.counters.lock)
        self.tracker: Tracker = Tracker(self._budget, self.counters, self._start, self._take)
        self._gates: weakref.WeakSet[Any] = weakref.WeakSet()
        self._logger_provider: Any = None
        self._found_logger_providers: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        self._prepare_threads()
        if processor is not None:
            _engines.add(self)
            lifecycle.on_fork(self._after_fork)
            lifecycle.before_exit(self.begin_flush)
            lifecycle.on_exit(self.begin_shutdown)
            patches.RAISE_SIGNAL.apply(_finishing_before_sigterm)
            patches.EXIT.apply(_finishing_in_a_child)

    @property
    def trusted(self) -> tuple[object, ...]:
        return self.settings.trusted_processors

    @property
    def follows_providers(self) -> bool:
        """Whether it covers every TracerProvider that no other set-up has."""
        return providers.followers.of_traces is self

    @property
    def stats(self) -> Stats:
        return self.counters.snapshot(self.tracker.open_runs, self._budget.held)

    def apply(self, settings: Settings) -> None:
        """Put these settings into effect."""
        before = self.settings
        self._budget.set_limits(settings.limits)
        self.settings = self.tracker.settings = settings
        if (settings.keep_attributes, settings.guard) != (before.keep_attributes, before.guard):
            self._renew_guard(registered())
        for gate in list(self._gates):
            gate.refresh()
        if self._running:
            self._worker.prepare(settings)
            self._wake.set()

    def fault(self, reason: str, error: BaseException) -> None:
        """Count an error that was kept from the application."""
        self.counters.problem(reason, type(error).__name__)

    def _renew_guard(self, registry: Registry) -> None:
        self.guard = Guard(registry, self.guard.errors, self.settings.keep_attributes, self.settings.guard == "all")

    # Providers

    def guard_logs(self, logger_provider: Any) -> None:
        """Guard this provider and send records through it. None means all that there are."""
        given = providers.given_logger_provider(logger_provider)
        if given is not None:
            providers.unfollow_logger_providers(self)
            self._logger_provider = given
            self.adopt_logger_provider(given)
        elif self._logger_provider is None:
            providers.follow_logger_providers(self)
            current = providers.global_logger_provider()
            if current is not None:
                self.adopt_logger_provider(current)

    def gate_opened(self, gate: object) -> None:
        """It now guards another tracer provider."""
        self._gates.add(gate)
        self._precede_providers_at_exit()

    def gate_left(self, gate: object) -> None:
        """One of its tracer providers now belongs to another set-up."""
        self._gates.discard(gate)

    def gate_closed(self, gate: object) -> None:
        """One of its tracer providers is shutting down."""
        self._gates.discard(gate)
        if not self._gates and not self.follows_providers:
            self.begin_shutdown()(GRACE_SECONDS)
            return
        if not self._gates:
            self.tracker.abandon_all()
        self.begin_flush()(GRACE_SECONDS)

    def adopt_logger_provider(self, provider: Any) -> None:
        """Guard this provider, and consider it as a destination for records."""
        open_log_gate(provider._multi_log_record_processor, self)
        self._found_logger_providers[provider] = None
        self._precede_providers_at_exit()

    def _precede_providers_at_exit(self) -> None:
        if self.processor is not None:
            lifecycle.on_exit(self.begin_shutdown)

    def _find_logger_provider(self) -> Any:
        chosen = self._logger_provider or providers.global_logger_provider()
        if chosen is not None:
            return chosen
        newest_first = reversed(list(self._found_logger_providers))
        return next(filter(takes_records, newest_first), None)

    # Life cycle

    def begin_flush(self) -> Wait:
        """Send every run that has ended. The result waits for that."""
        self.tracker.flush()
        return self._begin_flush(then_close=False)

    def begin_shutdown(self) -> Wait:
        """Close the open runs and drain the queues. The result waits for that, and then ends the threads."""
        if self.closed:
            return lambda timeout: True
        self.tracker.abandon_all()
        self.tracker.warn_if_no_runs(at_exit=True)
        wait = self._begin_flush(then_close=True)
        self.closed = True

        def wait_and_stop(timeout: float) -> bool:
            drained = wait(timeout)
            self._running = False
            self._wake.set()
            self._worker.stop()
            turns, self.turns, self.tracker.turns = self.turns, None, None
            if turns is not None:
                turns.close()
            self.counters.settle()
            self.counters.report(everything=True)
            if not live_engines():
                patches.undo_all()
            return drained

        return wait_and_stop

    def _begin_flush(self, then_close: bool) -> Wait:
        # Our sender flushes the LoggerProvider, whose gate asks us in turn.
        if not self._running or background.inside_capture.get():
            return lambda timeout: True
        waits, turns = [self._worker.begin_flush(then_close)], self.turns
        if turns is not None:
            waits.append(turns.force_flush)
        return lambda timeout: wait_for_all(waits, timeout)

    def _start(self) -> None:
        """Start the threads. That waits for the first AI span, so that a pre-forking server's parent has none."""
        if self.closed or self.processor is None:
            return
        try:
            self._worker.start()
            self._worker.prepare(self.settings)
            background.start_thread("agent-capture-supervisor", self._supervise)
            self._running = True
        except RuntimeError as error:
            # No thread can be had. Runs queue up, and are counted as lost.
            self.fault("internal_error", error)

    def _after_fork(self) -> None:
        """The child has none of our threads, and what was open or queued is the parent's to record."""
        self.counters.reset()
        self._budget.reset(self.counters.lock)
        self.tracker.reset()
        self._prepare_threads()

    def _prepare_threads(self) -> None:
        self._running = False
        self._wake = background.Signal()
        destinations = Destinations(self._find_logger_provider, exporters_from_environment)
        self._worker = Worker(self.counters, self._budget, Sender(self.counters, self._budget, destinations))

    def _take(self, run: Run) -> None:
        if self.settings.enabled and not self.closed:
            with self.counters.lock:
                self._worker.submit(run, self.settings)
            return
        self._budget.release(run.size)
        if self.settings.enabled:
            with self.counters.lock:
                self.counters.seen()
            if not self._running:
                self.counters.settle()
                # No thread is left to say so.
                self.counters.report()

    def _supervise(self) -> None:
        while not self.closed:
            limits = self.settings.limits
            self._wake.wait(min(_MAX_TICK_SECONDS, limits.call_timeout_seconds / 4, limits.run_timeout_seconds / 4))
            try:
                self._worker.watch(self.settings.limits.call_timeout_seconds)
                self.tracker.sweep()
                self.counters.report()
            except Exception as error:
                self.fault("internal_error", error)


def _finishing_before_sigterm(raise_signal: Callable[[int], None]) -> Callable[[int], None]:
    """A handler of our own would be worse: a process in a long C call would no longer die of the signal."""

    def finish_and_raise(number: int, /) -> None:
        try:
            # Process 1 ignores the default action, and lives on.
            if number == signal.SIGTERM and signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1:
                lifecycle.finish()
        finally:
            raise_signal(number)

    return finish_and_raise


def _finishing_in_a_child(end_process: Callable[[int], None]) -> Callable[[int], None]:
    def finish_and_exit(status: int) -> None:
        try:
            if lifecycle.is_child_process():
                lifecycle.finish()
        finally:
            end_process(status)

    return finish_and_exit
