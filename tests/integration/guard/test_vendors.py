"""What Logfire and Langfuse send by themselves, past the provider's processors."""

import base64

import logfire
import pytest
from langfuse import Langfuse
from logfire.testing import TestExporter as LogfireExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import agent_capture
from tests.support.pipeline import Pipeline
from tests.support.receivers import HttpReceiver

IMAGE = f"data:image/png;base64,{base64.b64encode(b'a scan of a passport').decode()}"


@pytest.mark.parametrize("tail_sampling", [False, True])
def test_logfires_pending_span_has_no_text_of_a_span_that_becomes_ai_later(tail_sampling):
    exporter = LogfireExporter()
    instance = logfire.configure(
        local=True,
        send_to_logfire=False,
        console=False,
        additional_span_processors=[SimpleSpanProcessor(exporter)],
        sampling=logfire.SamplingOptions.level_or_duration() if tail_sampling else None,
    )
    processor = agent_capture.install(instance.config.get_tracer_provider(), Pipeline(guarded=False).logger_provider)
    with instance.span("request for {tenant}", tenant="north"):
        with instance.span("answer {question}", question="CANARY", attempt=1) as span:
            span.set_attributes({"gen_ai.operation.name": "chat", "gen_ai.input.messages": "CANARY"})
            # Tail sampling keeps the trace now, and only now exports the open spans.
            instance.error("slow")
    processor.shutdown()

    spans = exporter.exported_spans
    assert [span.attributes["logfire.span_type"] for span in spans].count("pending_span") == 2
    assert not [span.to_json() for span in spans if "CANARY" in span.to_json()]
    assert spans[-1].attributes["logfire.msg"] == "request for north"


@pytest.mark.parametrize("trusted", [(), ("LangfuseSpanProcessor",)])
def test_langfuse_uploads_media_only_if_it_is_trusted(trusted):
    pipeline = Pipeline(trusted_processors=trusted)
    with HttpReceiver() as server:
        keys = {"public_key": f"pk-{len(trusted)}", "secret_key": "sk"}
        client = Langfuse(**keys, base_url=server.endpoint, tracer_provider=pipeline.tracer_provider)
        client.start_observation(name="read", as_type="generation", input={"image": IMAGE}).end()
        client.flush()
        client.shutdown()
    paths = [request.path for request in server.requests]
    assert any("traces" in path for path in paths)
    assert any("media" in path for path in paths) == bool(trusted)
