"""One set-up at work: what the gates serve, and the owner of its tracker and pipeline."""

from __future__ import annotations

import os
import signal
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agent_capture import background, lifecycle
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.interrupts import reraise_interrupt
from agent_capture.lifecycle import GRACE_SECONDS, LAST_CHANCE_SECONDS, Wait, nothing_to_wait_for, wait_for_all
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters, Stats
from agent_capture.pipeline.pipeline import Pipeline
from agent_capture.readers.registry import Registry, follow_registrations, registered
from agent_capture.sdk import patches, providers
from agent_capture.sdk.fast_path import FastPath, NoFastPath
from agent_capture.sdk.log_gate import open_log_gate, takes_records
from agent_capture.sdk.positions import RUN_ERRORS
from agent_capture.sdk.routing import SdkRouter
from agent_capture.sdk.tracker import StepObserver, Tracker
from agent_capture.settings import Settings

if TYPE_CHECKING:
    from agent_capture.processor import CaptureSpanProcessor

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
        self.counters = Counters()
        self.budget = Budget(self.settings.limits, self.counters.lock)
        self._router = SdkRouter(self.find_logger_provider)
        self.pipeline = Pipeline(self.counters, self.budget, self._router, on_tick=self._sweep)
        self.tracker: Tracker = Tracker(self.budget, self.counters, self.start, self.pipeline.submit)
        self._renew_fast_path()
        follow_registrations(self._renew_guard)
        self._gates: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stuck_at: tuple[int, int] | None = None
        self._logger_provider: Any = None
        self._found_logger_providers: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        if processor is not None:
            _engines.add(self)
            lifecycle.on_fork(self._after_fork)
            lifecycle.before_exit(self._begin_storing)
            lifecycle.on_exit(self.begin_shutdown)
            patches.RAISE_SIGNAL.apply(_finishing_before_sigterm)
            patches.EXIT.apply(_finishing_in_a_child)

    @property
    def closed(self) -> bool:
        """It has been shut down, and only guards."""
        return self.pipeline.closed

    @property
    def follows_providers(self) -> bool:
        """Whether it covers every TracerProvider that no other set-up has."""
        return providers.followers.of_traces is self

    @property
    def stats(self) -> Stats:
        return self.counters.snapshot(self.tracker.open_runs, self.budget.held)

    def apply(self, settings: Settings) -> None:
        """Put these settings into effect."""
        before = self.settings
        self.settings = self.tracker.settings = settings
        if (settings.keep_attributes, settings.guard) != (before.keep_attributes, before.guard):
            self._renew_guard(registered())
        for gate in list(self._gates):
            gate.refresh()
        if settings.enabled and not self.closed:
            self._router.prepare(settings.record_exporter)
        self.pipeline.configure(settings)

    def set_observer(self, observer: StepObserver | None) -> None:
        """Turn debug capture on with this observer, or off with None. The one before it is closed."""
        previous, self.tracker.observer = self.tracker.observer, observer
        self._renew_fast_path()
        if previous is not None:
            previous.close()

    def fault(self, reason: str, error: BaseException) -> None:
        """Count an error that is kept from the application. One that its signal handler has raised goes on to it."""
        reraise_interrupt(error)
        self.counters.problem(reason, type(error).__name__)

    def _renew_guard(self, registry: Registry) -> None:
        self.guard = Guard(registry, self.guard.errors, self.settings.keep_attributes, self.settings.guard == "all")
        self._renew_fast_path()

    def _renew_fast_path(self) -> None:
        self.fast_path = FastPath(self) if self.tracker.observer is None else NoFastPath()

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
        """Note that it now guards another tracer provider."""
        self._gates.add(gate)
        self._precede_providers_at_exit()

    def gate_left(self, gate: object) -> None:
        """Note that one of its tracer providers now belongs to another set-up."""
        self._gates.discard(gate)

    def gate_closed(self, gate: object) -> None:
        """Flush, as one of its tracer providers is shutting down. Shut down too, if no other can need it."""
        self._gates.discard(gate)
        if not self._gates and not self.follows_providers:
            self.begin_shutdown()(GRACE_SECONDS)
            return
        if not self._gates:
            self.tracker.abandon_all()
        self.begin_last_flush()(GRACE_SECONDS)

    def adopt_logger_provider(self, provider: Any) -> None:
        """Guard this provider, and consider it as a destination for records."""
        open_log_gate(provider._multi_log_record_processor, self)
        self._found_logger_providers[provider] = None
        self._precede_providers_at_exit()

    def _precede_providers_at_exit(self) -> None:
        """Register the exit hook again, so that it runs before that of a provider that was just made."""
        if self.processor is not None:
            lifecycle.on_exit(self.begin_shutdown)

    def find_logger_provider(self) -> Any:
        """The provider that takes this set-up's log records, or None."""
        chosen = self._logger_provider or providers.global_logger_provider()
        if chosen is not None:
            return chosen
        newest_first = reversed(list(self._found_logger_providers))
        return next(filter(takes_records, newest_first), None)

    # Life cycle

    def begin_flush(self) -> Wait:
        """Send every run that has ended. The result waits for that."""
        self.tracker.flush()
        return self._with_debug_flush(self.pipeline.begin_flush())

    def begin_last_flush(self) -> Wait:
        """Flush, as a provider is shutting down."""
        return self._within_one_grace(self.begin_flush())

    def begin_shutdown(self) -> Wait:
        """Close the open runs and drain the queues. The result waits for that, and then ends the threads."""
        if self.closed:
            return nothing_to_wait_for
        self.tracker.abandon_all()
        self.tracker.warn_if_no_runs(at_exit=True)
        wait = self._within_one_grace(self._with_debug_flush(self.pipeline.begin_shutdown()))

        def wait_and_tidy_up(timeout: float) -> bool:
            drained = wait(timeout)
            self.set_observer(None)
            self.counters.report(everything=True)
            if not live_engines():
                patches.undo_all()
            return drained

        return wait_and_tidy_up

    def _within_one_grace(self, wait: Wait) -> Wait:
        """Return a `Wait` that is brief if the last shutdown ran out of time, and no run has moved since it began.

        Each provider's shutdown waits for the queues, and so does exit. In an outage that would be three times as long.
        """

        def wait_unless_stuck(timeout: float) -> bool:
            before = self._progress()
            if before == self._stuck_at:
                timeout = min(timeout, LAST_CHANCE_SECONDS)
            done = wait(timeout)
            self._stuck_at = None if done else before
            return done

        return wait_unless_stuck

    def _progress(self) -> tuple[int, int]:
        """Return counts of which one changes whenever a run ends, or is through."""
        stats = self.stats
        return stats.runs_seen, stats.pending

    def _with_debug_flush(self, wait: Wait) -> Wait:
        """Return a `Wait` that also waits for debug capture, if that is on."""
        observer = self.tracker.observer
        if observer is None or background.inside_capture.get():
            return wait
        return lambda timeout: wait_for_all([wait, observer.force_flush], timeout)

    def _begin_storing(self) -> Wait:
        self.tracker.flush()
        return self.pipeline.begin_storing()

    def start(self) -> None:
        """Start the threads. That waits for the first AI span, so that a pre-forking server's parent has none."""
        if self.processor is None or self.closed:
            return
        if self.settings.enabled:
            # The application may have loaded its variables after `install()`.
            self._router.prepare(self.settings.record_exporter)
        with self.counters.lock:
            self.pipeline.start()

    def _sweep(self) -> None:
        self.tracker.sweep()

    def _after_fork(self) -> None:
        """Start afresh in a forked child. What was open or counted is the parent's."""
        self.counters.reset()
        self.budget.reset()
        self.tracker.reset()
        self._stuck_at = None
        self._renew_fast_path()


def _finishing_before_sigterm(raise_signal: Callable[[int], None]) -> Callable[[int], None]:
    """Wrap `signal.raise_signal` so that the queues are drained before a SIGTERM that will end the process.

    A handler of our own would be worse: a process in a long C call would no longer die of the signal.
    """

    def finish_and_raise(number: int, /) -> None:
        try:
            # Process 1 ignores the default action, and lives on.
            if number == signal.SIGTERM and signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1:
                lifecycle.finish()
        finally:
            raise_signal(number)

    return finish_and_raise


def _finishing_in_a_child(end_process: Callable[[int], None]) -> Callable[[int], None]:
    """Wrap `os._exit` so that a forked or pool process drains its queues first."""

    def finish_and_exit(status: int) -> None:
        try:
            if lifecycle.is_child_process():
                lifecycle.finish()
        finally:
            end_process(status)

    return finish_and_exit
