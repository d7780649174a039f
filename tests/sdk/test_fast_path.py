"""Spans that take the fast path are exported, and captured, exactly as by the general one."""

import itertools
from unittest import mock

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from agent_capture.sdk.fast_path import FastPath
from agent_capture.sdk.span_gate import SpanGate
from agent_capture.sdk.tracker import Tracker
from tests.support.pipeline import Pipeline
from tests.support.player import RECORDINGS, play

SCENARIOS = [
    path.with_name(path.name.removesuffix(".traces.jsonl"))
    for path in sorted(RECORDINGS.rglob("*.traces.jsonl"))
    if path.name.startswith(("ok.", "tool_error")) and path.parent.parent.name != "otlp"
]
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "gen_ai.input.messages": "Hello"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": "Hi"}


def outcome_of(scenario):
    """Play it three times, since the guard repeats an edit only once it has seen a span's name twice."""
    events = []
    with Pipeline(rule=lambda event: events.append(event) or False) as pipeline:
        ids = pipeline.tracer_provider.id_generator
        ids.generate_span_id = ids.generate_trace_id = itertools.count(1).__next__
        with mock.patch("opentelemetry.sdk.trace.time_ns", return_value=1):
            for _ in range(3):
                play(scenario, pipeline.tracer_provider, pipeline.logger_provider)
        stats = pipeline.stats()
        for span in pipeline.spans():
            for event in span.events:
                event._timestamp = 1
        return encode_spans(pipeline.spans()), events, stats.problems


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_recording_comes_out_the_same_either_way(scenario):
    with mock.patch.multiple(FastPath, start=lambda *_: False, end=lambda *_: False):
        by_general_path = outcome_of(scenario)
    assert outcome_of(scenario) == by_general_path


def run(tracer):
    with tracer.start_as_current_span("invoke_agent support", attributes=AGENT):
        tracer.start_span("chat", attributes=CHAT).end()


def test_plain_spans_in_a_run_do_take_it():
    with Pipeline() as pipeline:
        tracer = pipeline.tracer()
        run(tracer)
        run(tracer)
        with (
            mock.patch.object(Tracker, "start", autospec=True, side_effect=Tracker.start) as general_start,
            mock.patch.object(SpanGate, "_end", autospec=True, side_effect=SpanGate._end) as general_end,
        ):
            run(tracer)
        assert general_start.mock_calls == general_end.mock_calls == []
        assert len(pipeline.records()) == 3
        pipeline.assert_no_leak("Hello", "Hi")


def test_a_fault_in_it_costs_neither_the_span_nor_the_record():
    broken = mock.Mock(side_effect=KeyError)
    with Pipeline() as pipeline, mock.patch.multiple(FastPath, start=broken, end=broken):
        run(pipeline.tracer())
        assert pipeline.span("chat").attributes == {"gen_ai.operation.name": "chat"}
        assert len(pipeline.records()) == 1
        assert pipeline.stats().problems == {"internal_error": 2}
