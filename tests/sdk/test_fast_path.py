"""Spans that take the fast path are exported, and captured, exactly as by the general one."""

import itertools
from unittest import mock

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanProcessor

import agent_capture
from agent_capture.readers import registry
from agent_capture.readers.base import Reader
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
        assert pipeline.stats().problems == {"internal_error": 4}


def warmed_up(**settings):
    """A pipeline whose guard has seen `run` often enough to repeat its edits."""
    pipeline = Pipeline(**settings)
    run(pipeline.tracer())
    run(pipeline.tracer())
    pipeline.flush()
    return pipeline


def test_a_fault_in_the_hand_over_does_not_cost_the_span():
    with warmed_up() as pipeline:
        with mock.patch.object(Tracker, "hand_over", side_effect=KeyError):
            run(pipeline.tracer())
        assert pipeline.spans()[-1].attributes["gen_ai.agent.name"] == "support"


@pytest.mark.parametrize("is_in_handler", [False, True])
def test_an_agent_under_another_frameworks_run_stays_in_it(is_in_handler):
    def nested_run():
        with pipeline.tracer().start_as_current_span("invoke_agent support", attributes=AGENT):
            inner = pipeline.tracer("openinference.instrumentation.smolagents")
            inner.start_span("CodeAgent.run", attributes={"openinference.span.kind": "AGENT"}).end()

    with Pipeline() as pipeline:
        try:
            raise TimeoutError
        except TimeoutError:
            if is_in_handler:
                nested_run()
        if not is_in_handler:
            nested_run()
        assert [(record.agent_name, record.status) for record in pipeline.records()] == [("support", "completed")]


def test_a_stricter_set_up_that_is_added_meanwhile_guards_an_open_span():
    with warmed_up(keep_attributes=["gen_ai.input.messages"]) as pipeline:
        with pipeline.tracer().start_as_current_span("invoke_agent support", attributes=AGENT):
            pipeline.tracer_provider.add_span_processor(agent_capture.CaptureSpanProcessor(pipeline.logger_provider))
        assert "gen_ai.input.messages" not in pipeline.spans()[-1].attributes
        pipeline.processor.shutdown()


def test_a_trusted_processor_that_is_added_meanwhile_gets_the_original():
    seen = []

    class Evaluator(SpanProcessor):
        def on_end(self, span):
            seen.append(span.attributes.get("gen_ai.input.messages"))

    with warmed_up(trusted_processors=[Evaluator]) as pipeline:
        with pipeline.tracer().start_as_current_span("invoke_agent support", attributes=AGENT):
            pipeline.tracer_provider.add_span_processor(Evaluator())
        assert seen == ["Hello"]


def test_a_reader_that_is_registered_meanwhile_reads_the_whole_run(request):
    class Renaming(Reader):
        scopes = ("app",)
        kind_key = "gen_ai.operation.name"
        kinds = {"invoke_agent": "agent", "chat": "tool"}  # noqa: RUF012

    before = registry.registered()
    request.addfinalizer(lambda: registry.use_registry(before))
    with warmed_up() as pipeline:
        tracer = pipeline.tracer()
        with tracer.start_as_current_span("invoke_agent support", attributes=AGENT):
            tracer.start_span("chat", attributes=CHAT).end()
            agent_capture.register_reader(Renaming())
            tracer.start_span("chat", attributes=CHAT).end()
        assert [call.name for call in pipeline.records()[-1].tool_calls] == ["chat", "chat"]


def test_a_span_that_was_counted_while_it_was_open_takes_it_and_is_counted_once():
    with warmed_up() as pipeline, pipeline.tracer().start_as_current_span("invoke_agent support", attributes=AGENT):
        chat = pipeline.tracer().start_span("chat", attributes=CHAT)
        pipeline.processor.engine.tracker.sweep()
        held_while_open = pipeline.processor.stats.held_bytes
        with mock.patch.object(SpanGate, "_end") as general_end:
            chat.end()
        assert not general_end.called
        assert 0 < pipeline.processor.stats.held_bytes <= held_while_open
    assert pipeline.processor.stats.held_bytes == 0


def test_a_span_that_differs_from_a_known_root_only_in_a_value_is_asked_about():
    with Pipeline() as pipeline:
        for operation in ["invoke_agent"] * 4 + ["embeddings"] * 4:
            pipeline.tracer().start_span("work", attributes=AGENT | {"gen_ai.operation.name": operation}).end()
        assert len(pipeline.records()) == 4


def test_a_teams_reader_is_asked_about_every_root(request):
    class BySpan(Reader):
        scopes = ("app",)

        def kind(self, step):
            return "agent" if step.span.attributes["gen_ai.operation.name"] == "invoke_agent" else "other"

    before = registry.registered()
    request.addfinalizer(lambda: registry.use_registry(before))
    agent_capture.register_reader(BySpan())
    with Pipeline() as pipeline:
        for operation in ["invoke_agent"] * 4 + ["embeddings"] * 4:
            pipeline.tracer().start_span("work", attributes=AGENT | {"gen_ai.operation.name": operation}).end()
        assert len(pipeline.records()) == 4


def test_an_exception_that_is_false_is_still_an_error():
    class ProblemsError(Exception):
        def __len__(self):
            return 0

    with warmed_up() as pipeline:
        unrecorded = {"record_exception": False, "set_status_on_exception": False}
        try:
            with pipeline.tracer().start_as_current_span("invoke_agent support", attributes=AGENT, **unrecorded):
                raise ProblemsError("no such customer as Ada Lovelace")
        except ProblemsError as error:
            pipeline.logger_provider.get_logger("app").emit(body=f"failed: {error}")
        assert pipeline.records()[-1].error_type == "ProblemsError"
        pipeline.assert_no_leak("Lovelace")
