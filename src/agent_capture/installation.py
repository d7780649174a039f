"""`install()`: find the set-up that a call means, put its guard in, and only then judge the settings."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agent_capture.pipeline.counters import logger
from agent_capture.processor import CaptureSpanProcessor
from agent_capture.sdk import providers
from agent_capture.sdk.engine import live_engines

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
        tracer_provider: The only one to guard and capture. Left out: the global one and any made later.
        logger_provider: The only one to guard, and where records go. Left out: the global one and any made later.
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
    """The zero-code set-up. `options` is our section of the declarative file, where there is one."""
    with _lock:
        processor = _guard_traces(None)
        processor.engine.guard_logs(None)
        if options is not None:
            CaptureSpanProcessor.declared = options
        processor.configure()
    return processor


def _guard_traces(tracer_provider: Any) -> CaptureSpanProcessor:
    given = providers.given_tracer_provider(tracer_provider)
    current = providers.global_tracer_provider()
    if given is None:
        return _follow_providers(current)
    processor = _processor_of(given)
    if processor is None or (processor.engine.follows_providers and given is not current):
        processor = CaptureSpanProcessor.unconfigured()
    providers.guard_tracer_provider(given, processor.engine)
    return processor


def _follow_providers(current: Any) -> CaptureSpanProcessor:
    followers = [engine for engine in live_engines() if engine.follows_providers]
    processor = _processor_of(current) or (followers and followers[0].processor) or CaptureSpanProcessor.unconfigured()
    for follower in followers:
        follower.follows_providers = False
        providers.later_tracer_providers.forget(follower)
    processor.engine.follows_providers = True

    def adopt(provider: Any) -> None:
        if _processor_of(provider) is None:
            providers.guard_tracer_provider(provider, processor.engine)

    providers.later_tracer_providers.listen(processor.engine, adopt)
    if current is not None:
        adopt(current)
    elif foreign := providers.foreign_global_tracer_provider():
        logger.error("agent_capture: the global TracerProvider is a %s, not the SDK's, and is NOT guarded", foreign)
    return processor


def _processor_of(tracer_provider: Any) -> CaptureSpanProcessor | None:
    host = providers.host_of(tracer_provider) if tracer_provider is not None else None
    return host.processor if host is not None and not host.closed else None
