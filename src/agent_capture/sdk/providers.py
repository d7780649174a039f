"""Finding providers: the one given, the global one, and any that is made later."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from agent_capture.readers import registry
from agent_capture.sdk import logs
from agent_capture.sdk.span_gate import SpanGate, gate_of, open_gate
from agent_capture.sdk.spans import GATE_ATTRIBUTE

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine


def sdk_provider(provider: object, kind: type) -> Any:
    """The SDK's provider of this kind, or None. Logfire's global providers are proxies around one."""
    for candidate in (provider, getattr(provider, "provider", None)):
        if isinstance(candidate, kind):
            return candidate
    return None


def given_tracer_provider(argument: object) -> Any:
    return _given("tracer_provider", argument, TracerProvider)


def given_logger_provider(argument: object) -> Any:
    return _given("logger_provider", argument, logs.LoggerProvider)


def _given(name: str, argument: object, kind: type) -> Any:
    """The SDK's provider behind an argument. None stands for the global one, as the API's placeholder does."""
    provider = sdk_provider(argument, kind)
    if provider is None and argument is not None and type(argument).__name__ != f"Proxy{kind.__name__}":
        raise TypeError(f"{name} must be the OpenTelemetry SDK's {kind.__name__}, not {type(argument).__name__}")
    return provider


def foreign_global_tracer_provider() -> str | None:
    """The global provider's class, if it makes spans without the SDK."""
    provider = trace.get_tracer_provider()
    harmless = isinstance(provider, (trace.ProxyTracerProvider, trace.NoOpTracerProvider))
    return None if harmless or sdk_provider(provider, TracerProvider) else type(provider).__qualname__


def global_tracer_provider() -> Any:
    return sdk_provider(trace.get_tracer_provider(), TracerProvider)


def global_logger_provider() -> Any:
    return sdk_provider(logs.get_logger_provider(), logs.LoggerProvider)


def host_of(tracer_provider: Any) -> Engine | None:
    gate = gate_of(tracer_provider._active_span_processor)
    return gate.host if gate else None


def guard_tracer_provider(provider: Any, host: Engine) -> SpanGate:
    registry.watch_frameworks()
    return open_gate(provider._active_span_processor, host)


def watch_errors() -> None:
    """Tell a span's gate of each error that it records."""
    record_exception, set_status = Span.record_exception, Span.set_status

    @functools.wraps(record_exception)
    def recording(span: Any, exception: BaseException, *args: Any, **kwargs: Any) -> None:
        if (gate := getattr(span._span_processor, GATE_ATTRIBUTE, None)) is not None:
            gate.on_error(span, exception)
        record_exception(span, exception, *args, **kwargs)

    @functools.wraps(set_status)
    def setting(span: Any, status: Any, description: str | None = None) -> None:
        set_status(span, status, description)
        if span._status._description and (gate := getattr(span._span_processor, GATE_ATTRIBUTE, None)) is not None:
            gate.on_error(span, None)

    Span.record_exception, Span.set_status = recording, setting  # type: ignore[method-assign,assignment]


def watch_endings() -> None:
    """An SDK without `_on_ending` would export a span that was open when a host was added, before the host heard."""
    if hasattr(SpanProcessor, "_on_ending"):
        return
    end = Span.end

    @functools.wraps(end)
    def ending(span: Any, end_time: int | None = None) -> None:
        if not hasattr(span._span_processor, GATE_ATTRIBUTE):
            gate_of(span._span_processor)
        end(span, end_time)

    Span.end = ending  # type: ignore[method-assign,assignment]


def guard_provider_of(span: Any, host: Engine) -> None:
    """For a host that first learns of its provider from a span."""
    if not hasattr(span._span_processor, GATE_ATTRIBUTE):
        open_gate(span._span_processor, host).lifted(span._limits)
        host.tracker.start(span, None, False)


class _Watch:
    """Tells its listeners of each provider that is made, or made global, from the first `listen` on."""

    def __init__(self, kind: type, api_module: str, set_global: str) -> None:
        self._kind, self._api_module, self._set_global = kind, api_module, set_global
        self._listeners: dict[Engine, Callable[[Any], None]] | None = None

    def listen(self, host: Engine, adopt: Callable[[Any], None]) -> None:
        if self._listeners is None:
            self._listeners = {}
            self._wrap(self._kind, "__init__")
            self._wrap(importlib.import_module(self._api_module), self._set_global)
        self._listeners = {other: listener for other, listener in self._listeners.items() if not other.closed}
        self._listeners[host] = adopt

    def forget(self, host: Engine) -> None:
        if self._listeners:
            self._listeners.pop(host, None)

    def _wrap(self, owner: Any, name: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(provider: object, *args: Any, **kwargs: Any) -> None:
            original(provider, *args, **kwargs)
            provider = sdk_provider(provider, self._kind)
            if provider is None or logs.making_private_provider.get():
                return
            for host, adopt in list((self._listeners or {}).items()):
                try:
                    adopt(provider)
                except Exception as error:
                    host.fault("guard_error", error)

        setattr(owner, name, wrapper)


later_tracer_providers = _Watch(TracerProvider, "opentelemetry.trace", "_set_tracer_provider")
later_logger_providers = _Watch(logs.LoggerProvider, logs.API_MODULE, "_set_logger_provider")
