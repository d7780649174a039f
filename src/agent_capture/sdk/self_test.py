"""Proves at start-up that the gates work on the installed SDK. Its providers have no real exporter."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import Link, SpanContext, StatusCode

from agent_capture.sdk import logs, providers
from agent_capture.sdk.engine import Engine

_SECRET = "the self-test's payload"
_ATTRIBUTES = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": _SECRET}


class _Witness(SpanProcessor):
    """Notes what any span or log record processor is shown."""

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        self.seen["span start"] = _describe(span)

    def on_end(self, span: Any) -> None:
        self.seen["span end"] = _describe(span)

    def on_emit(self, log_record: Any) -> None:
        self.seen["log record"] = repr((log_record.log_record.body, dict(log_record.log_record.attributes)))

    def enabled(self, **about: Any) -> bool:
        return True


def self_test() -> list[str]:
    """Send a payload through guarded providers that have no exporter, and return what went wrong."""
    providers.patch_tracing()
    witness: Any = _Witness()
    try:
        resource, limits = Resource.get_empty(), SpanLimits(16, 16, 16, 16, 16, 16, 256, 256)
        tracer_provider = TracerProvider(ALWAYS_OFF, resource, shutdown_on_exit=False, span_limits=limits)
        if tracer_provider._disabled:
            return []
        logger_provider = logs.private_logger_provider(resource=resource, shutdown_on_exit=False)
        tracer_provider.add_span_processor(witness)
        logger_provider.add_log_record_processor(witness)
        engine = Engine()
        providers.guard_tracer_provider(tracer_provider, engine)
        engine.adopt_logger_provider(logger_provider)
        link = Link(SpanContext(1, 1, is_remote=True), {"note": _SECRET})
        tracer = tracer_provider.get_tracer(__name__)
        span = tracer.start_span(f"chat {_SECRET}", Context(), attributes=_ATTRIBUTES, links=[link])
        span.add_event("note", {"text": _SECRET})
        span.set_status(StatusCode.ERROR, _SECRET)
        span.end()
        logger_provider.get_logger(__name__).emit(body=_SECRET, attributes=_ATTRIBUTES)
    except Exception as error:
        return [f"the check raised {type(error).__name__}"]
    problems = []
    for place in ("span start", "span end", "log record"):
        seen = witness.seen.get(place, "")
        if _SECRET in seen:
            problems.append(f"a payload is visible at {place}")
        elif "gen_ai.operation.name" not in seen:
            problems.append(f"metadata is lost at {place}")
    return problems


def _describe(span: Any) -> str:
    parts = [dict(part.attributes or {}) for part in (span, *span.events, *span.links)]
    return repr((span.name, span.status.description, parts))
