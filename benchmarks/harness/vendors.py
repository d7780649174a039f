"""The real peers, each set up in the cheapest way that does the job. Each is imported in its own process only."""

import os
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.harness.pipeline import Pipeline, Sink, exporting, loopback_url, mask_emails
from benchmarks.harness.spans import CONTENT_KEYS, INPUT_TOKENS, OUTPUT_TOKENS, Calls, genai
from benchmarks.harness.workload import Step


def langfuse_hook(keep_text: bool) -> Pipeline:
    """`mask_otel_spans`, on the same GenAI spans that we get."""
    from langfuse.types import MaskOtelSpansResult, OtelSpanPatch

    def patch(attributes: Any) -> Any:
        keys = [key for key in CONTENT_KEYS if key in attributes]
        if keep_text:
            return OtelSpanPatch(set_attributes={key: mask_emails(attributes[key]) for key in keys})
        return OtelSpanPatch(delete_attributes=keys)

    def hook(*, params: Any) -> Any:
        return MaskOtelSpansResult(span_patches={key: patch(span.attributes) for key, span in params.spans.items()})

    _, provider, sink = _langfuse(mask_otel_spans=hook)
    return Pipeline(provider, sink, exports_payloads=keep_text)


def langfuse_mask(keep_text: bool) -> Pipeline:
    """`mask=`, which covers only what is made through Langfuse's own API."""

    def mask(*, data: Any, **_: Any) -> Any:
        return mask_emails(data) if keep_text else None

    client, provider, sink = _langfuse(mask=mask)

    def play(calls: Calls) -> None:
        with client.start_as_current_observation(name=calls.name, **calls.at_start) as observation:
            for child in calls.children:
                play(child)
            observation.update(**calls.at_end)

    return Pipeline(provider, sink, prepare=_observation, play=play, exports_payloads=keep_text)


def _langfuse(**masking: Callable[..., Any]) -> tuple[Any, TracerProvider, Sink]:
    os.environ["LANGFUSE_MEDIA_UPLOAD_ENABLED"] = "false"
    from langfuse import Langfuse

    provider, sink, url = TracerProvider(), Sink(), loopback_url()
    client = Langfuse(
        public_key="none", secret_key="none", base_url=url, tracer_provider=provider, span_exporter=sink, **masking
    )
    return client, provider, sink


def _observation(step: Step) -> Calls:
    at_start: dict[str, Any] = {"as_type": step.kind, "input": step.input}
    at_end: dict[str, Any] = {"output": step.output}
    if step.kind == "model":
        at_start |= {"as_type": "generation", "model": step.name}
        at_end["usage_details"] = {"input": INPUT_TOKENS, "output": OUTPUT_TOKENS}
    return Calls(genai(step).name, at_start, at_end, tuple(map(_observation, step.children)))


def openinference() -> Pipeline:
    """`TraceConfig(hide_inputs, hide_outputs)`, which covers only OpenInference's own keys."""
    from openinference.instrumentation import TraceConfig
    from openinference.instrumentation import TracerProvider as MaskingProvider

    provider = MaskingProvider(config=TraceConfig(hide_inputs=True, hide_outputs=True))
    return Pipeline(provider, exporting(provider), prepare=_openinference_calls)


def _openinference_calls(step: Step) -> Calls:
    attributes: dict[str, Any] = {"input.value": step.input, "output.value": step.output}
    if step.kind == "agent":
        attributes |= {"openinference.span.kind": "AGENT", "agent.name": step.name, "session.id": "session-1"}
    elif step.kind == "model":
        attributes |= {"openinference.span.kind": "LLM", "llm.model_name": step.name, "llm.provider": "openai"}
        attributes |= {"llm.token_count.prompt": INPUT_TOKENS, "llm.token_count.completion": OUTPUT_TOKENS}
    else:
        attributes |= {"openinference.span.kind": "TOOL", "tool.name": step.name, "tool.id": step.call_id}
    # It would mask start attributes twice, so all are set afterwards.
    return Calls(genai(step).name, {}, attributes, tuple(map(_openinference_calls, step.children)))


def logfire_transform() -> Pipeline:
    """`transform_string`, on the same GenAI spans that we get."""
    import logfire
    from opentelemetry.trace import get_tracer_provider

    sink = Sink()
    logfire.configure(
        send_to_logfire=False,
        console=False,
        metrics=False,
        fleet=False,
        inspect_arguments=False,
        add_baggage_to_attributes=False,
        additional_span_processors=[BatchSpanProcessor(sink)],
        scrubbing=logfire.ScrubbingOptions(transform_string=lambda string: mask_emails(string.value)),
    )
    return Pipeline(get_tracer_provider(), sink, exports_payloads=True)
