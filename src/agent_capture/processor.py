"""`CaptureSpanProcessor`: one set-up, with its settings and the providers that it guards."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from opentelemetry.context import Context

from agent_capture.config.announcing import describe
from agent_capture.config.exporters import exporters_from_environment
from agent_capture.config.resolve import resolve
from agent_capture.pipeline.counters import logger
from agent_capture.pipeline.sender import Destinations
from agent_capture.sdk import canary, metrics, providers, sampling
from agent_capture.sdk.engine import Engine
from agent_capture.sdk.host import GRACE_SECONDS
from agent_capture.sdk.log_gate import open_log_gate, takes_records
from agent_capture.sdk.process import process

if TYPE_CHECKING:
    from agent_capture.core.debug import DebugCapture
    from agent_capture.core.limits import Limits
    from agent_capture.core.store import CaptureStore
    from agent_capture.settings import Redactor, Rule


class CaptureSpanProcessor(Engine):
    """Guards the provider that it is added to, and turns its agent runs into records.

    The arguments are those of `install()`, which also covers providers that you do not make yourself.
    """

    declared: ClassVar[Mapping[str, Any]] = {}
    """Our section of the declarative file."""

    def __init__(
        self,
        logger_provider: Any = None,
        *,
        rule: Rule | str | None = None,
        redactor: Redactor | str | None = None,
        sample_rate: float | None = None,
        store: CaptureStore | None = None,
        record_exporter: Any = None,
        debug: DebugCapture | Any = None,
        error_text: bool | None = None,
        keep_attributes: Collection[str] | None = None,
        trusted_processors: Collection[object] | None = None,
        limits: Limits | None = None,
    ) -> None:
        code = {name: value for name, value in locals().items() if name not in ("self", "logger_provider", "__class__")}
        self._set_up()
        self.guard_logs(logger_provider)
        self.configure(code)

    @classmethod
    def unconfigured(cls) -> CaptureSpanProcessor:
        """One that only guards, so that it can go in before any setting is judged."""
        processor = cls.__new__(cls)
        processor._set_up()
        return processor

    def _set_up(self) -> None:
        Engine.__init__(self, Destinations(self._find_logger_provider, exporters_from_environment))
        self.follows_providers = False
        """It adopts every TracerProvider that is made."""
        self._code: Mapping[str, Any] = {}
        self._announced = ""
        self._gates: weakref.WeakSet[Any] = weakref.WeakSet()
        self._logger_provider: Any = None
        self._found_logger_providers: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        process.add(self)
        _start_up()

    def configure(self, code: Mapping[str, Any] | None = None) -> None:
        """Work out the settings anew, with `code` in place of the arguments that were given before."""
        code = self._code if code is None else code
        settings = resolve(code, self.declared, os.environ)
        self._code = code
        if settings.debug is not self.settings.debug:
            self._replace_debug_sink(settings.debug)
        self.apply(settings)
        for gate in list(self._gates):
            gate.refresh()
        if self._announced != (announcement := describe(settings)):
            self._announced = announcement
            logger.info("agent_capture: %s", announcement)

    def guard_logs(self, logger_provider: Any) -> None:
        """Guard this provider and send records through it. None means the global one and any made later."""
        given = providers.given_logger_provider(logger_provider)
        if given is not None:
            providers.later_logger_providers.forget(self)
            self._logger_provider = given
            self._adopt_logger_provider(given)
        elif self._logger_provider is None:
            providers.later_logger_providers.listen(self, self._adopt_logger_provider)
            if (current := providers.global_logger_provider()) is not None:
                self._adopt_logger_provider(current)

    def start(self) -> None:
        super().start()
        process.watch_pool_worker()

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        # The gate takes a provider's own processors out of its list, so we sit inside another processor.
        self._on_ending(span)

    def _on_ending(self, span: Any) -> None:
        # Or else this span was open when we were added, and none has started since.
        try:
            providers.guard_provider_of(span, self)
        except Exception as error:
            self.fault("guard_error", error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until every run that has ended is dealt with. False if work is left after the timeout."""
        return self.begin_flush()(timeout_millis / 1000)

    def shutdown(self, timeout_millis: float = GRACE_SECONDS * 1000) -> None:
        """Record the open runs as abandoned, drain the queue and stop capturing. The guard stays on."""
        if not self.closed:
            self.begin_shutdown()(min(GRACE_SECONDS, timeout_millis / 1000))

    def gate_opened(self, gate: object) -> None:
        self._gates.add(gate)
        process.add(self)

    def gate_left(self, gate: object) -> None:
        self._gates.discard(gate)

    def gate_closed(self, gate: object) -> None:
        self._gates.discard(gate)
        if self._gates or self.follows_providers:
            if not self._gates:
                self.tracker.abandon_all()
            self.begin_flush()(GRACE_SECONDS)
        else:
            self.shutdown()

    def _adopt_logger_provider(self, provider: Any) -> None:
        open_log_gate(provider, self)
        self._found_logger_providers[provider] = None
        process.add(self)

    def _find_logger_provider(self) -> Any:
        chosen = self._logger_provider or providers.global_logger_provider()
        if chosen is not None:
            return chosen
        found = reversed(list(self._found_logger_providers))
        return next((each for each in found if takes_records(each)), None)

    def _replace_debug_sink(self, sink: DebugCapture | None) -> None:
        previous, self.turns = self.turns, None
        if previous is not None:
            previous.close()
        if sink is not None and not self.closed:
            from agent_capture.debug.turns import TurnTracker

            tracker = self.tracker
            self.turns = TurnTracker(
                sink, self.ledger, lambda span_id: tracker.nearest_step(span_id, self.policy), tracker.run_root
            )


class _CanaryHost(Engine):
    def start(self) -> None:
        """The canary makes no run, so it needs no thread."""


def self_test() -> list[str]:
    """Send a payload through guarded providers that have no exporter. Returns what went wrong."""
    sampling.watch_tracers()
    host = _CanaryHost(Destinations(lambda: None, list))

    def guard(tracer_provider: Any, logger_provider: Any) -> None:
        providers.guard_tracer_provider(tracer_provider, host)
        open_log_gate(logger_provider, host)

    return canary.check(guard)


@functools.cache
def _start_up() -> None:
    providers.watch_errors()
    providers.watch_endings()
    if problems := self_test():
        logger.critical(
            "agent_capture: THE GUARD DOES NOT WORK ON THIS OPENTELEMETRY SDK (%s). "
            "Telemetry may carry prompts and other content.",
            "; ".join(problems),
        )
    metrics.publish(lambda: [engine.stats for engine in list(process.engines)])
