import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBasedTraceIdRatio
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

import agent_capture
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET, keep_all


def test_head_sampling_hides_no_failure_and_exports_no_more():
    sampler = ParentBasedTraceIdRatio(0.05)
    pipeline = Pipeline(sampler=sampler, rule=lambda event: event.failed, redactor=keep_all)
    for index in range(100):
        runs.run(pipeline.tracer(), question=f"q{index}", error=ValueError())
    records = pipeline.records()
    assert [record.input_text for record in records] == [f"q{index}" for index in range(100)]
    trace_ids = [int(record.invocation_id[:32], 16) for record in records]
    sampled = {each for each in trace_ids if sampler.should_sample(None, each, "").decision.is_sampled()}
    assert {span.context.trace_id for span in pipeline.spans()} == sampled


def test_a_run_under_an_unsampled_remote_parent_is_captured_and_stays_unsampled():
    pipeline = Pipeline(redactor=keep_all)
    with trace.use_span(NonRecordingSpan(SpanContext(7, 7, True, TraceFlags(0)))):
        with runs.agent(pipeline.tracer()) as span, runs.tool(pipeline.tracer()):
            assert not span.get_span_context().trace_flags.sampled
    [record] = pipeline.records()
    assert (record.input_text, len(record.tool_calls), pipeline.spans()) == (SECRET, 1, [])


def test_ordinary_traffic_stays_unrecorded_unless_it_is_inside_a_run():
    pipeline = Pipeline(sampler=ALWAYS_OFF)
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("GET /health") as span:
        assert not span.is_recording()
    with runs.agent(tracer), tracer.start_as_current_span("between"), runs.tool(tracer):
        pass
    assert [call.name for call in pipeline.records()[0].tool_calls] == ["lookup"]


@pytest.mark.parametrize("used_before", [False, True])
def test_a_tracer_made_before_install_is_covered(used_before):
    pipeline = Pipeline(guarded=False, sampler=ALWAYS_OFF)
    tracer = pipeline.tracer()
    if used_before:
        runs.run(tracer)
    agent_capture.install(pipeline.tracer_provider, pipeline.logger_provider)
    runs.run(tracer)
    assert len(pipeline.records()) == 1


def test_another_provider_keeps_its_own_sampling():
    Pipeline()
    with runs.agent(Pipeline(guarded=False, sampler=ALWAYS_OFF).tracer()) as span:
        assert not span.is_recording()
