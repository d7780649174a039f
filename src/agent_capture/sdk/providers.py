"""Puts a gate on each provider that a set-up covers: the one it was given, or else every one in the process."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Sampler

from agent_capture.sdk import logs, patches, sampling, vendors
from agent_capture.sdk.log_gate import open_log_gate
from agent_capture.sdk.positions import POSITIONS
from agent_capture.sdk.span_gate import SpanGate, gate_of, open_gate
from agent_capture.sdk.spans import GATE_ATTRIBUTE

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

_GIVEN_SAMPLER = "_agent_capture_given_sampler"
_SAMPLER_IN_EFFECT = "_agent_capture_sampler"


class _Followers:
    """The set-ups that were given no provider, and so cover all others. They go on guarding after their shutdown."""

    def __init__(self) -> None:
        self.of_traces: Engine | None = None
        self.of_logs: list[Engine] = []


followers = _Followers()


# Finding providers


def given_tracer_provider(argument: object) -> Any:
    return _given("tracer_provider", argument, TracerProvider)


def given_logger_provider(argument: object) -> Any:
    return _given("logger_provider", argument, logs.LoggerProvider)


def global_tracer_provider() -> Any:
    return _sdk_provider(trace.get_tracer_provider(), TracerProvider)


def global_logger_provider() -> Any:
    return _sdk_provider(logs.get_logger_provider(), logs.LoggerProvider)


def foreign_global_tracer_provider() -> str | None:
    """Return the global provider's class, if it makes spans without the SDK."""
    provider = trace.get_tracer_provider()
    if isinstance(provider, (trace.ProxyTracerProvider, trace.NoOpTracerProvider)) or global_tracer_provider():
        return None
    return type(provider).__qualname__


def _given(name: str, argument: object, kind: type) -> Any:
    """Return the SDK's provider behind an argument. None stands for the global one, as the API's placeholder does."""
    provider = _sdk_provider(argument, kind)
    if provider is None and argument is not None and type(argument).__name__ != f"Proxy{kind.__name__}":
        raise TypeError(f"{name} must be the OpenTelemetry SDK's {kind.__name__}, not {type(argument).__name__}")
    return provider


def _sdk_provider(provider: object, kind: type) -> Any:
    """Return the SDK's provider of this kind, or None. Logfire's global providers are proxies around one."""
    for candidate in (provider, getattr(provider, "provider", None)):
        if isinstance(candidate, kind):
            return candidate
    return None


# Covering them


def engine_of(tracer_provider: Any) -> Engine | None:
    """Return the set-up that a provider's gate serves, if it has one."""
    gate = gate_of(tracer_provider._active_span_processor)
    return gate.engine if gate else None


def guard_tracer_provider(provider: Any, engine: Engine) -> None:
    open_gate(provider._active_span_processor, engine)


def guard_provider_of(span: Any, engine: Engine) -> None:
    """Guard a provider of which an engine first learns from a span, as it sits inside another processor."""
    if not hasattr(span._span_processor, GATE_ATTRIBUTE):
        gate = open_gate(span._span_processor, engine)
        gate.lift(span._limits)
        engine.tracker.start(span, None, POSITIONS.start(span, None, engine))


def follow_logger_providers(engine: Engine) -> None:
    """From now on, let `engine` adopt each LoggerProvider that is made or made global, and guard all others."""
    followers.of_logs = [*(each for each in followers.of_logs if each is not engine and not each.closed), engine]
    patches.LOGGER_PROVIDER.apply(_adopting_logger_provider)
    patches.SET_LOGGER_PROVIDER.apply(_adopting_logger_provider)
    patches.EMIT.apply(_gating_before_emit)


def unfollow_logger_providers(engine: Engine) -> None:
    followers.of_logs = [each for each in followers.of_logs if each is not engine]


def patch_tracing() -> None:
    """Make tracers and spans look for their provider's gate. Those of a provider that no set-up covers find none."""
    patches.SAMPLER_IN_EFFECT.apply(lambda _: _FirstUse())
    patches.SAMPLER.apply(lambda _: property(attrgetter(_SAMPLER_IN_EFFECT), _set_sampler))
    patches.TRACER.apply(_noting_tracer)
    if hasattr(SpanProcessor, "_on_ending"):
        # A gate hides these, so only the spans of a provider without one pay for them.
        for patch in patches.ON_ENDINGS:
            patch.apply(_gating_on_ending)
    else:
        patches.END.apply(_gating_before_end)
    patches.RECORD_EXCEPTION.apply(_noting_exception)
    patches.SET_STATUS.apply(_noting_status)
    vendors.patch_vendors()


def _find_gate(multi: Any) -> SpanGate | None:
    """Return the gate on a multi-processor, and put one there if a set-up covers all providers."""
    gate = gate_of(multi)
    if gate is None and followers.of_traces is not None:
        gate = open_gate(multi, followers.of_traces)
    return gate


class _FirstUse:
    """Gives a tracer its recording sampler and lifted limits, just before the first span that it makes under a gate."""

    def __get__(self, tracer: Any, owner: type) -> Any:
        if tracer is None:
            return self
        # A tracer that is older than the patch has its sampler in its dict.
        sampler = getattr(tracer, _GIVEN_SAMPLER, None) or vars(tracer)["sampler"]
        gate = _find_gate(tracer.span_processor)
        if gate is not None:
            gate.engine.tracker.note_tracer(str(tracer._instrumentation_scope.name))
            tracer._span_limits = gate.lift(tracer._span_limits)
            sampler = sampling.recording(sampler, tracer._instrumentation_scope.name, gate)
            # This hides the descriptor from now on.
            setattr(tracer, _SAMPLER_IN_EFFECT, sampler)
        return sampler


def _set_sampler(tracer: Any, sampler: Sampler) -> None:
    """Store the sampler that a tracer is given, and have `_FirstUse` wrap it anew."""
    setattr(tracer, _GIVEN_SAMPLER, sampler)
    with suppress(AttributeError):
        delattr(tracer, _SAMPLER_IN_EFFECT)


def _noting_tracer(initialise: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Tracer.__init__`, to learn of each instrumentation before its first span."""

    def initialise_and_note(tracer: Any, *args: Any, **kwargs: Any) -> None:
        initialise(tracer, *args, **kwargs)
        vendors.patch_vendors()
        gate = _find_gate(tracer.span_processor)
        if gate is not None:
            gate.engine.tracker.note_tracer(str(tracer._instrumentation_scope.name))

    return initialise_and_note


def _gating_on_ending(on_ending: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """Wrap a multi-processor's `_on_ending`, so that a provider gets its gate before its first span is exported."""

    def gate_or_call(multi: Any, span: Any) -> None:
        is_from_gate = hasattr(multi, GATE_ATTRIBUTE)
        if is_from_gate or multi is not span._span_processor or _find_gate(multi) is None:
            on_ending(multi, span)
        else:
            multi._on_ending(span)

    return gate_or_call


def _gating_before_end(end: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Span.end` to the same end, for an SDK that has no `_on_ending`."""

    def gate_and_end(span: Any, end_time: int | None = None) -> None:
        if not hasattr(span._span_processor, GATE_ATTRIBUTE):
            _find_gate(span._span_processor)
        end(span, end_time)

    return gate_and_end


def _noting_exception(record_exception: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Span.record_exception`, so that the gate sees the exception itself."""

    def note_and_record(span: Any, exception: BaseException, *args: Any, **kwargs: Any) -> None:
        gate = getattr(span._span_processor, GATE_ATTRIBUTE, None) or _find_gate(span._span_processor)
        if gate is not None and isinstance(exception, BaseException):
            gate.on_exception(span, exception)
        record_exception(span, exception, *args, **kwargs)

    return note_and_record


def _noting_status(set_status: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Span.set_status`, so that the gate sees a status text at once."""

    def set_and_note(span: Any, status: Any, description: str | None = None) -> None:
        set_status(span, status, description)
        if span._status.description and hasattr(span._span_processor, GATE_ATTRIBUTE):
            getattr(span._span_processor, GATE_ATTRIBUTE).on_status_text(span)

    return set_and_note


def _adopting_logger_provider(original: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function that makes a LoggerProvider or sets the global one, so that the set-ups adopt it."""

    def call_and_adopt(provider: object, *args: Any, **kwargs: Any) -> None:
        original(provider, *args, **kwargs)
        provider = _sdk_provider(provider, logs.LoggerProvider)
        if provider is None or logs.making_private_provider.get():
            return
        for engine in followers.of_logs:
            try:
                engine.adopt_logger_provider(provider)
            except Exception as error:
                engine.fault("guard_error", error)

    return call_and_adopt


def _gating_before_emit(emit: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Logger.emit`, so that a provider that was made before us gets its gate at its first use."""

    def gate_and_emit(logger: Any, *args: Any, **kwargs: Any) -> None:
        multi = logger._multi_log_record_processor
        if not hasattr(multi, GATE_ATTRIBUTE) and not hasattr(multi, "_agent_capture_private"):
            for engine in followers.of_logs:
                open_log_gate(multi, engine)
        emit(logger, *args, **kwargs)

    return gate_and_emit
