"""`install()`: find the set-up that a call means, put its guard in, and only then judge the settings."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agent_capture.pipeline.counters import logger
from agent_capture.processor import CaptureSpanProcessor
from agent_capture.sdk import providers
from agent_capture.sdk.engine import Engine

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agent_capture.settings import Keywords

# Reentrant: a rule's module, imported while settings are read, may call `install()` itself.
_lock = threading.RLock()


def install(
    tracer_provider: Any = None,
    logger_provider: Any = None,
    **settings: Unpack[Keywords],
) -> CaptureSpanProcessor:
    """Keep payloads out of telemetry, and turn agent runs into records.

    A setting that is left out comes from the declarative file, then the environment, then its default. A second call
    for the same provider replaces the first call's settings, and returns the same processor.

    Args:
        tracer_provider: The only one to guard and capture. Left out: all that the process has or makes.
        logger_provider: The only one to guard, and where records go. Left out: all are guarded.
        settings: `rule` says which runs are kept, `redactor` what their records hold of the content, and `store` or
            `record_exporter` where they go. `agent_capture.settings.Settings` describes these and all others.

    Raises:
        TypeError, ValueError: An argument is wrong. The message starts with its name.
    """
    with _lock:
        processor = _guard_traces(tracer_provider)
        processor.engine.guard_logs(logger_provider)
        processor.configure(settings)
    return processor


def install_declared(options: Mapping[str, Any] | None) -> CaptureSpanProcessor:
    """Install the zero-code set-up. `options` is our section of the declarative file, where there is one."""
    with _lock:
        processor = _guard_traces(None)
        processor.engine.guard_logs(None)
        if options is not None:
            CaptureSpanProcessor.declared = options
        processor.configure()
    return processor


def _guard_traces(tracer_provider: Any) -> CaptureSpanProcessor:
    """Return the set-up that a call with this provider means, with its guard in place."""
    given = providers.given_tracer_provider(tracer_provider)
    if given is None:
        return _follow_providers()
    engine = providers.engine_of(given)
    if engine is not None and engine.follows_providers and given is not providers.global_tracer_provider():
        # It covered this provider only because nobody else did.
        engine = None
    processor = _live_processor(engine) or CaptureSpanProcessor.unconfigured()
    providers.guard_tracer_provider(given, processor.engine)
    return processor


def _follow_providers() -> CaptureSpanProcessor:
    """Return the set-up that covers all providers: the global provider's, the one that did so far, or a new one."""
    current = providers.global_tracer_provider()
    processor = None
    if current is not None:
        processor = _live_processor(providers.engine_of(current))
    processor = processor or _live_processor(providers.followers.of_traces) or CaptureSpanProcessor.unconfigured()
    providers.followers.of_traces = processor.engine
    if current is not None:
        providers.guard_tracer_provider(current, processor.engine)
    foreign = providers.foreign_global_tracer_provider()
    if foreign:
        logger.error("agent_capture: the global TracerProvider is a %s, not the SDK's, and is NOT guarded", foreign)
    return processor


def _live_processor(engine: Engine | None) -> CaptureSpanProcessor | None:
    if engine is None or engine.closed:
        return None
    return engine.processor
