"""The other side of the promise: where there is no AI, the guard changes nothing."""

import itertools
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.trace import Link, SpanContext, SpanKind, StatusCode

from agent_capture.readers.vocabularies import standard
from tests.support.pipeline import Pipeline, encode_logs

LIMITS = SpanLimits(max_span_attributes=4, max_events=2, max_links=1, max_event_attributes=3, max_attribute_length=60)
KEYS = sorted({*standard.NON_CONTENT_KEYS, *standard.URL_KEYS, *standard.STATEMENT_KEYS, *standard.ERROR_TEXT_KEYS})

texts = st.text(max_size=80) | st.sampled_from(["https://kim@shop.example/a?b=c", "SELECT 'kim'", "timed out"])
keys = st.sampled_from(KEYS) | st.sampled_from(["tenant", "a b", "shop.note", "name", "gen_ai.conversation.id"])
attributes = st.dictionaries(keys, texts | st.integers(-9, 9) | st.booleans() | st.lists(texts, max_size=2), max_size=6)
spans = st.fixed_dictionaries(
    {
        "name": texts,
        "kind": st.sampled_from(SpanKind),
        "attributes": attributes,
        "links": st.lists(attributes, max_size=2),
        "events": st.lists(st.tuples(texts, attributes), max_size=3),
        "log": st.tuples(texts, attributes),
        "status": st.none() | texts,
        "error": st.none() | texts,
    }
)


def play(pipeline, nested):
    """Each span is inside the one before it."""
    if not nested:
        return
    spec = nested[0]
    links = [Link(SpanContext(1, 1, True), each) for each in spec["links"]]
    options = {"kind": spec["kind"], "attributes": spec["attributes"], "links": links}
    with suppress(ValueError), pipeline.tracer().start_as_current_span(spec["name"], **options) as span:
        for name, each in spec["events"]:
            span.add_event(name, each)
        play(pipeline, nested[1:])
        if spec["status"] is not None:
            span.set_status(StatusCode.ERROR, spec["status"])
        try:
            if spec["error"] is not None:
                raise ValueError(spec["error"])
        finally:
            pipeline.logger().emit(body=spec["log"][0], attributes=spec["log"][1])


def exported_bytes(guarded, nested):
    with Pipeline(guarded=guarded, span_limits=LIMITS) as pipeline:
        ids = pipeline.tracer_provider.id_generator
        ids.generate_span_id = ids.generate_trace_id = itertools.count(1).__next__
        play(pipeline, nested)
        assert hasattr(pipeline.tracer_provider._active_span_processor, "_agent_capture_gate") == guarded
        traces = encode_spans(pipeline.spans())
        logs = encode_logs(pipeline._log_exporters[0].get_finished_logs())
    for span in traces.resource_spans[0].scope_spans[0].spans:
        span.start_time_unix_nano = span.end_time_unix_nano = 0
        for event in span.events:
            event.time_unix_nano = 0
    for log in logs.resource_logs[0].scope_logs[0].log_records:
        log.observed_time_unix_nano = 0
    for resource in (*traces.resource_spans, *logs.resource_logs):
        resource.ClearField("resource")
    return traces.SerializeToString(), logs.SerializeToString()


@settings(max_examples=30)
@given(st.lists(spans, min_size=1, max_size=3))
def test_without_ai_the_exported_bytes_equal_the_plain_sdks(nested):
    with_guard, without = [exported_bytes(guarded, nested) for guarded in (True, False)]
    assert with_guard == without
