"""Other libraries' ways around the gates: those that we close, and those of which we can only warn."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.sdk.trace import Span

from agent_capture.guard.keys import Row
from agent_capture.interrupts import suppress_faults
from agent_capture.readers.frameworks.crewai import note_role
from agent_capture.readers.registry import registered
from agent_capture.sdk import patches
from agent_capture.sdk.spans import GATE_ATTRIBUTE

# What each of them adds to a provider. A team that trusts it wants the content there.
_LOGFIRE_PROCESSOR = "CheckSuppressInstrumentationProcessorWrapper"
_LANGFUSE_PROCESSOR = "LangfuseSpanProcessor"
_MLFLOW_PROCESSOR = "MlflowV3SpanProcessor"


def patch_vendors() -> None:
    """Patch the libraries that are imported, and the others when they are."""
    registered().watch_frameworks()
    # Waiting for an import takes wrapt. These libraries' tracing imports it, and other programs need not pay for it.
    if "wrapt" in sys.modules:
        patches.LOGFIRE_PENDING_SPAN.apply(_guarding_pending_span)
        patches.LANGFUSE_MEDIA.apply(_withholding_media)
        patches.CREWAI_ROLES.apply(_noting_role)
    if "mlflow" in sys.modules:
        patches.MLFLOW_FINISHED_SPAN.apply(_guarding_mlflow_span)
        patches.MLFLOW_LOG_SPANS.apply(_finishing_mlflow_spans)


def open_bypasses(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make a library send content by itself, past every provider, and what each does."""
    found = {}
    if environ.get("OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK"):
        found["OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK"] = "this hook is given prompts and answers, and uploads them"
    is_otel_only = _is_true(environ, "LANGSMITH_OTEL_ONLY") or environ.get("LANGSMITH_TRACING_MODE") == "otel"
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        if _is_true(environ, name) and not is_otel_only:
            found[name] = "LangSmith sends whole runs to its own API, unless LANGSMITH_TRACING_MODE=otel"
    return found


def _is_true(environ: Mapping[str, str], name: str) -> bool:
    return environ.get(name, "").strip().lower() == "true"


def _gate_of(span: Any) -> Any:
    return getattr(getattr(span, "_span_processor", None), GATE_ATTRIBUTE, None)


def _guarding_pending_span(on_start: Callable[..., None]) -> Callable[..., None]:
    """Wrap the hook in which Logfire exports an open span, so that it gets a guarded copy."""

    def export_guarded(processor: Any, span: Any, parent_context: Any = None) -> None:
        gate = _gate_of(span)
        if gate is not None and not gate.trusts(_LOGFIRE_PROCESSOR):
            # Nothing shows yet whether this span will turn out to be AI telemetry.
            span = gate.guarded_copy(span, at_least=Row.PERHAPS_AI)
            if not isinstance(span, Span):
                # The guard has failed.
                return
        on_start(processor, span, parent_context)

    return export_guarded


def _withholding_media(upload_media: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap Langfuse's media upload, so that it uploads nothing from a guarded provider's spans."""

    def upload_if_trusted(observation: Any, *, data: Any = None, **options: Any) -> Any:
        gate = _gate_of(getattr(observation, "_otel_span", None))
        if gate is None or gate.trusts(_LANGFUSE_PROCESSOR):
            return upload_media(observation, data=data, **options)
        return data

    return upload_if_trusted


def _guarding_mlflow_span(to_immutable: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap the method by which MLflow finishes a live span, so that it returns a guarded one."""

    def to_guarded(live: Any) -> Any:
        finished = to_immutable(live)
        gate = _gate_of(live._span)
        if gate is None or gate.trusts(_MLFLOW_PROCESSOR):
            return finished
        # An ended span no longer knows where it stood. The new one also lacks the attached images and files.
        return type(finished)(gate.guarded_copy(live._span, at_least=Row.INSIDE_AI))

    return to_guarded


def _finishing_mlflow_spans(log_spans: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method by which MLflow sends spans, so that live ones are finished, and so guarded, first."""

    def log_finished(client: Any, location: Any, spans: Any, *args: Any, **kwargs: Any) -> Any:
        finished = [span.to_immutable_span() if hasattr(span, "to_immutable_span") else span for span in spans]
        return log_spans(client, location, finished, *args, **kwargs)

    return log_finished


def _noting_role(fill: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method by which CrewAI fills inputs into a role, to note the role as it was written."""

    def fill_and_note(agent: Any, *args: Any, **kwargs: Any) -> Any:
        before = agent.role
        try:
            return fill(agent, *args, **kwargs)
        finally:
            with suppress_faults():
                note_role(agent.role, getattr(agent, "_original_role", None) or before)

    return fill_and_note
