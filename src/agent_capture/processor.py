"""`CaptureSpanProcessor`: what the application holds of one set-up."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from opentelemetry.context import Context

from agent_capture.lifecycle import GRACE_SECONDS
from agent_capture.pipeline.counters import Stats, logger
from agent_capture.sdk import metrics, providers, vendors
from agent_capture.sdk.engine import Engine, all_engines
from agent_capture.sdk.self_test import self_test
from agent_capture.sdk.span_gate import EngineProcessor
from agent_capture.settings import describe, resolve

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agent_capture.core.debug import DebugCapture
    from agent_capture.settings import Keywords


class CaptureSpanProcessor(EngineProcessor):
    """Guards the provider that it is added to, and turns its agent runs into records.

    The arguments are those of `install()`, which also covers providers that you do not make yourself.
    """

    declared: ClassVar[Mapping[str, Any]] = {}
    """Our section of the declarative file."""

    def __init__(self, logger_provider: Any = None, **settings: Unpack[Keywords]) -> None:
        self._set_up()
        self.engine.guard_logs(logger_provider)
        self.configure(settings)

    @classmethod
    def unconfigured(cls) -> CaptureSpanProcessor:
        """Make a processor that only guards, so that it can go in before any setting is checked."""
        processor = cls.__new__(cls)
        processor._set_up()
        return processor

    def _set_up(self) -> None:
        self.engine = Engine(self)
        self._code: Mapping[str, Any] = {}
        self._announced = ""
        _start_up()
        for variable, effect in vendors.open_bypasses(os.environ).items():
            logger.warning("agent_capture: %s is set, and the guard cannot stop it: %s.", variable, effect)

    @property
    def stats(self) -> Stats:
        """What became of every run so far."""
        return self.engine.stats

    def configure(self, code: Mapping[str, Any] | None = None) -> None:
        """Work out the settings anew, with `code` in place of the arguments that were given before."""
        if code is None:
            code = self._code
        settings = resolve(code, self.declared, os.environ)
        self._code = code
        if settings.debug is not self.engine.settings.debug:
            self._replace_debug_sink(settings.debug)
        self.engine.apply(settings)
        announcement = describe(settings)
        if announcement != self._announced:
            self._announced = announcement
            logger.info("agent_capture: %s", announcement)

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        """Guard the span's provider.

        The gate takes a provider's own processors out of its list, so this is called only inside another processor.
        """
        self._on_ending(span)

    def _on_ending(self, span: Any) -> None:
        """Guard the span's provider. The span may have been open when we were added, with none started since."""
        try:
            providers.guard_provider_of(span, self.engine)
        except Exception as error:
            self.engine.fault("guard_error", error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until every run that has ended is dealt with. False if work is left after the timeout."""
        return self.engine.begin_flush()(timeout_millis / 1000)

    def shutdown(self, timeout_millis: float = GRACE_SECONDS * 1000) -> None:
        """Record the open runs as abandoned, drain the queue and stop capturing. The guard stays on."""
        self.engine.begin_shutdown()(min(GRACE_SECONDS, timeout_millis / 1000))

    def _replace_debug_sink(self, sink: DebugCapture | None) -> None:
        engine = self.engine
        engine.set_observer(None)
        if sink is not None and not engine.closed:
            from agent_capture.debug.turns import TurnTracker

            engine.set_observer(TurnTracker(sink, engine.counters, engine.tracker.nearest_step))


@functools.cache
def _start_up() -> None:
    """Patch the SDK, test the guard and publish the metrics, once in a process."""
    providers.patch_tracing()
    problems = self_test()
    if problems:
        logger.critical(
            "agent_capture: THE GUARD DOES NOT WORK ON THIS OPENTELEMETRY SDK (%s). "
            "Telemetry may carry prompts and other content.",
            "; ".join(problems),
        )
    metrics.publish(lambda: [engine.stats for engine in all_engines()])
