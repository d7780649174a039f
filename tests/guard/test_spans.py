import pytest
from opentelemetry.sdk.trace import ConcurrentMultiSpanProcessor, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanContext, StatusCode

import agent_capture
from agent_capture.guard.guard import Guard
from agent_capture.sdk import span_gate
from agent_capture.sdk.self_test import self_test
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small-1"}


class Peeker(SpanProcessor):
    """Reads the live span at its start, as Logfire does, and as it ends."""

    def __init__(self):
        self.seen = []

    def on_start(self, span, parent_context=None):
        self.seen.append(span.to_json())
        span.set_attribute("gen_ai.agent.id", "added-by-a-processor")

    def _on_ending(self, span):
        self.seen.append(span.to_json())

    def on_end(self, span):
        self.seen.append(span.to_json())

    def force_flush(self, timeout_millis=0):
        return True


def test_the_leak_check_fails_without_the_guard():
    pipeline = Pipeline(guarded=False)
    runs.run(pipeline.tracer())
    with pytest.raises(AssertionError, match="reached an exporter"):
        pipeline.assert_no_leak(SECRET)


def test_a_run_keeps_its_metadata_and_loses_its_payloads():
    pipeline = Pipeline()
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET, "an answer")
    assert [span.name for span in pipeline.spans()] == ["chat small-1", "execute_tool lookup", "invoke_agent helper"]
    assert dict(pipeline.span("chat small-1").attributes) == {
        **CHAT,
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
    }


@pytest.mark.parametrize(
    "put",
    [
        lambda span: span.set_attribute("no.convention.lists.this", SECRET),
        lambda span: span.set_attribute("gen_ai.request.parameters", f'{{"system": "{SECRET}"}}'),
        lambda span: span.set_attribute("gen_ai.usage.note", SECRET),
        lambda span: span.set_attribute(f"gen_ai.usage.{SECRET}", 3),
        lambda span: span.add_event("note", {"text": SECRET}),
        lambda span: span.add_event(SECRET),
        lambda span: span.set_attribute("error.type", SECRET),
        lambda span: span.add_link(SpanContext(1, 1, True), {"text": SECRET}),
        lambda span: span.update_name(f"chat {SECRET}"),
        lambda span: span.update_name(SECRET),
        lambda span: span.set_status(StatusCode.ERROR, SECRET),
        lambda span: span.record_exception(ValueError(SECRET)),
    ],
)
def test_a_payload_is_removed_wherever_it_is(put):
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("chat small-1", attributes=CHAT) as span:
        put(span)
    pipeline.assert_no_leak(SECRET)
    [exported] = pipeline.spans()
    assert exported.name == "chat small-1"
    assert exported.attributes["gen_ai.request.model"] == "small-1"
    assert (len(exported.events), len(exported.links)) == (len(span.events), len(span.links))


def test_a_span_that_becomes_ai_only_as_it_ends_is_guarded():
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("step", attributes={"prompt": SECRET}) as span:
        span.set_attributes(CHAT)
    with pipeline.tracer().start_as_current_span("step") as span:
        span.add_event("gen_ai.user.message", {"content": SECRET})
    with pipeline.tracer().start_as_current_span("step") as span:
        span.add_event("call", {"gen_ai.input.messages": SECRET})
    pipeline.assert_no_leak(SECRET)
    assert len(pipeline.spans()) == 3


def test_an_ordinary_span_keeps_the_teams_attribute_limit():
    pipeline = Pipeline(span_limits=SpanLimits(max_span_attributes=4))
    with pipeline.tracer().start_as_current_span("work") as span:
        span.set_attributes({f"key{index}": index for index in range(10)})
    [exported] = pipeline.spans()
    assert (len(exported.attributes), exported.dropped_attributes) == (4, 6)


def test_a_span_that_becomes_a_run_after_its_start_may_pass_the_attribute_limit():
    pipeline = Pipeline(redactor=runs.keep_all, span_limits=SpanLimits(max_span_attributes=4))
    with pipeline.tracer().start_as_current_span("work") as span:
        span.set_attributes(runs.agent_attributes() | {f"key{index}": index for index in range(10)})
        span.set_attribute("gen_ai.output.messages", runs.messages("assistant", "the answer"))
    assert [(record.input_text, record.output_text) for record in pipeline.records()] == [(SECRET, "the answer")]


def test_the_application_still_sees_its_own_span_whole():
    pipeline = Pipeline()
    pipeline.tracer_provider.add_span_processor(Peeker())
    with runs.chat(pipeline.tracer()) as span:
        assert SECRET in span.attributes["gen_ai.input.messages"]
    assert SECRET in span.attributes["gen_ai.input.messages"]


def test_a_processor_that_reads_live_spans_sees_no_payload_and_may_still_write():
    pipeline, peeker = Pipeline(redactor=runs.keep_all), Peeker()
    pipeline.tracer_provider.add_span_processor(peeker)
    link = Link(SpanContext(1, 1, True), {"text": SECRET})
    with runs.agent(pipeline.tracer(), links=[link]):
        runs.run(pipeline.tracer(), error=ValueError(SECRET))
    assert len(peeker.seen) >= 6
    assert not [seen for seen in peeker.seen if "private words" in seen]
    assert {span.attributes["gen_ai.agent.id"] for span in pipeline.spans()} == {"added-by-a-processor"}
    assert [record.input_text for record in pipeline.records()] == [SECRET]


def test_a_concurrent_multi_processor_is_guarded():
    provider = TracerProvider(active_span_processor=ConcurrentMultiSpanProcessor(), shutdown_on_exit=False)
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent_capture.install(provider, Pipeline(guarded=False).logger_provider)
    runs.run(provider.get_tracer("app"))
    provider.shutdown()
    exported = [span.to_json() for span in exporter.get_finished_spans()]
    assert len(exported) == 3
    assert "private words" not in "".join(exported)


def test_keep_attributes_adds_to_the_allow_list():
    pipeline = Pipeline(keep_attributes=["team.*"])
    with runs.chat(pipeline.tracer()) as span:
        span.set_attributes({"team.tier": "gold", "other.tier": "gold"})
    attributes = pipeline.span("chat small-1").attributes
    assert "team.tier" in attributes
    assert "other.tier" not in attributes


@pytest.mark.parametrize("naming", [lambda it: it, type, lambda it: "Peeker"])
def test_only_a_trusted_processor_gets_the_original(naming):
    trusted = Peeker()
    pipeline = Pipeline(trusted_processors=[naming(trusted)])
    pipeline.tracer_provider.add_span_processor(trusted)
    runs.run(pipeline.tracer())
    assert all("private words" in seen for seen in trusted.seen)
    assert len(trusted.seen) >= 6
    pipeline.assert_no_leak(SECRET)


@pytest.mark.parametrize("late", [False, True])
def test_a_long_flattened_chat_keeps_usage_and_kind_past_the_attribute_limit(late):
    pipeline = Pipeline(redactor=runs.keep_all, span_limits=SpanLimits(max_span_attributes=128))
    attributes = {"openinference.span.kind": "LLM", "llm.model_name": "small-1"}
    for index in range(101):
        attributes[f"llm.input_messages.{index}.message.role"] = "assistant" if index % 2 else "user"
        attributes[f"llm.input_messages.{index}.message.content"] = f"{SECRET} {index}"
    tracer = pipeline.tracer("openinference.instrumentation.openai")
    with tracer.start_as_current_span("helper", attributes={"openinference.span.kind": "AGENT"}):
        with tracer.start_as_current_span("llm", attributes=None if late else attributes) as span:
            span.set_attributes(attributes if late else {})
            span.set_attribute("llm.output_messages.0.message.role", "assistant")
            span.set_attribute("llm.output_messages.0.message.content", "the answer")
            span.set_attribute("llm.token_count.prompt", 900)
    [record] = pipeline.records()
    assert (record.input_text, record.output_text, record.truncated) == (f"{SECRET} 100", "the answer", False)
    exported = pipeline.span("llm").attributes
    assert (exported["openinference.span.kind"], exported["llm.token_count.prompt"]) == ("LLM", 900)


def test_an_error_inside_the_guard_gives_a_bare_span(monkeypatch):
    pipeline = Pipeline()

    def broken(*arguments):
        raise RuntimeError(SECRET)

    monkeypatch.setattr(Guard, "edit_span", broken)
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)
    assert [dict(span.attributes) for span in pipeline.spans()] == [{}] * 3
    assert pipeline.stats().problems["guard_error"] == 3


def test_the_self_test_passes_and_notices_a_guard_that_does_nothing(monkeypatch):
    assert self_test() == []
    monkeypatch.setattr(span_gate.SpanGate, "_exported", lambda gate, span, *where: span)
    assert self_test() == ["a payload is visible at span end"]
