"""Sends each span and log record to the replay's providers, and to none of the application's."""

from __future__ import annotations

import functools
from typing import Any

from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.evals.replay.hooks.state import active
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.logs import API_MODULE
from agent_capture.sdk.patches import Patch, Wrap

_DIVERTS = "The application may have any provider, or none. A replay's telemetry goes to its own."
_SDK_LOGS = API_MODULE.replace("opentelemetry.", "opentelemetry.sdk.")


def _sdk_start_span(original: AnyFunction) -> AnyFunction:
    def start_span(tracer: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if active.tracing is None:
            return original(tracer, name, *args, **kwargs)
        scope = tracer._instrumentation_scope.name
        start = functools.partial(original, active.tracing.tracer(scope), name, *args, **kwargs)
        if active.coverage is None:
            return start()
        attributes = args[2] if len(args) > 2 else kwargs.get("attributes")
        return active.coverage.start_span(start, scope, name, attributes or {})

    return start_span


def _proxy_tracer(original: property) -> property:
    def tracer(proxy: Any) -> Any:
        if active.tracing is None:
            return original.__get__(proxy)
        return active.tracing.tracer(proxy._instrumenting_module_name)

    return property(tracer)


def _sdk_emit(original: AnyFunction) -> AnyFunction:
    def emit(logger: Any, *args: Any, **kwargs: Any) -> Any:
        scope = logger._instrumentation_scope.name
        if active.tracing is not None and scope != RECORD_SCOPE_NAME:
            logger = active.tracing.logger(scope)
        return original(logger, *args, **kwargs)

    return emit


def _proxy_logger(original: property) -> property:
    def logger(proxy: Any) -> Any:
        if active.tracing is None:
            return original.__get__(proxy)
        return active.tracing.logger(proxy._name)

    return property(logger)


HOOKS: dict[Patch, Wrap] = {
    Patch("opentelemetry.sdk.trace:Tracer.start_span", _DIVERTS): _sdk_start_span,
    Patch("opentelemetry.trace:ProxyTracer._tracer", _DIVERTS): _proxy_tracer,
    Patch(f"{_SDK_LOGS}:Logger.emit", _DIVERTS): _sdk_emit,
    Patch(f"{API_MODULE}:ProxyLogger._logger", _DIVERTS): _proxy_logger,
}
