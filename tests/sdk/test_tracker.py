"""Bare calls, spans that come late, the memory limit between runs, and the warning when there is no run."""

import logging
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import IdGenerator
from opentelemetry.trace import SpanKind

from agent_capture import Limits, Reader
from agent_capture.sdk import no_runs
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import eventually, keep_all


def answer(tracer, question, text, **options):
    with runs.chat(tracer, question, **options) as span:
        span.set_attribute("gen_ai.output.messages", runs.messages("assistant", text))


def key(span):
    return span.get_span_context()[:2]


def test_one_span_id_in_two_traces_gives_two_records():
    class SameSpanIds(IdGenerator):
        trace_ids = iter(range(1, 3))

        def generate_span_id(self):
            return 7

        def generate_trace_id(self):
            return next(self.trace_ids)

    pipeline = Pipeline(redactor=keep_all)
    pipeline.tracer_provider.id_generator = SameSpanIds()
    start = pipeline.tracer().start_span
    for span in [start("invoke_agent", attributes=runs.agent_attributes(question=text)) for text in "ab"]:
        span.end()
    assert [record.input_text for record in pipeline.records()] == ["a", "b"]


def test_the_calls_under_one_outermost_span_are_one_bare_run():
    pipeline = Pipeline(bare_calls=True, redactor=keep_all)
    tracer = pipeline.tracer()
    for number in range(2):
        with tracer.start_as_current_span("summarise", kind=SpanKind.SERVER):
            with tracer.start_as_current_span("prepare"), runs.chat(tracer, f"q{number}"):
                pass
            with runs.tool(tracer):
                pass
            answer(tracer, f"q{number}", f"a{number}")
    seen = [(r.agent_name, r.status, r.input_text, r.output_text, len(r.tool_calls)) for r in pipeline.records()]
    assert seen == [("summarise", "completed", f"q{number}", f"a{number}", 1) for number in range(2)]
    assert (pipeline.stats().held_bytes, pipeline.processor.engine.tracker.has_steps) == (0, False)


def test_a_lone_model_call_is_a_bare_run_and_a_lone_tool_call_is_not():
    pipeline = Pipeline(bare_calls=True, redactor=keep_all)
    answer(pipeline.tracer(), "question", "answer")
    with runs.tool(pipeline.tracer()):
        pass
    assert [(record.input_text, record.output_text) for record in pipeline.records()] == [("question", "answer")]


def test_a_bare_run_has_none_of_the_calls_of_an_agent_beside_it():
    pipeline = Pipeline(bare_calls=True, redactor=keep_all)
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("only_an_agent"):
        runs.run(tracer, "first")
    with tracer.start_as_current_span("both"):
        answer(tracer, "route this", "support")
        runs.run(tracer, "second")
    seen = [(record.agent_name, len(record.tool_calls)) for record in pipeline.records()]
    assert seen == [("first", 1), ("second", 1), ("both", 0)]


def test_calls_under_a_span_that_turns_out_to_be_no_agent_join_the_bare_run_around_it():
    pipeline = Pipeline(bare_calls=True, rule=(events := []).append)
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("request"):
        for _ in range(2):
            with pipeline.tracer("openinference.instrumentation.x").start_as_current_span("chain") as chain:
                answer(tracer, "q", "a")
                chain.set_attribute("openinference.span.kind", "CHAIN")
    pipeline.flush()
    assert [(event.agent_name, event.metadata["model_turns"]) for event in events] == [("request", 2)]


def test_a_bare_run_under_a_span_that_stays_open_ends_at_the_time_out_and_ids_stay_unique():
    pipeline = Pipeline(bare_calls=True, limits=Limits(run_timeout_seconds=0.05))
    with pipeline.tracer().start_as_current_span("connection"):
        for count in (1, 2):
            answer(pipeline.tracer(), "q", "a")
            eventually(lambda count=count: len(pipeline.records()) == count)
    assert len({record.id for record in pipeline.records()}) == 2


@pytest.mark.parametrize("flushed", [False, True])
def test_a_run_waits_for_an_instrumentation_that_reports_late(flushed):
    pipeline = Pipeline(redactor=keep_all)
    late = pipeline.tracer("litellm")
    with pipeline.tracer().start_as_current_span("invoke_agent", attributes=runs.agent_attributes()) as root:
        pass
    answer(late, "question", "the late answer", context=trace.set_span_in_context(root))
    if not flushed:
        eventually(lambda: pipeline.processor.stats.runs_seen)
    assert [(record.status, record.output_text) for record in pipeline.records()] == [("completed", "the late answer")]
    assert pipeline.stats().problems == {}


def test_a_forked_child_still_waits_for_late_spans():
    pipeline = Pipeline(redactor=keep_all)
    late = pipeline.tracer("litellm")
    pipeline.processor.engine.tracker.reset()
    with pipeline.tracer().start_as_current_span("invoke_agent", attributes=runs.agent_attributes()) as root:
        pass
    answer(late, "question", "the late answer", context=trace.set_span_in_context(root))
    assert [record.output_text for record in pipeline.records()] == ["the late answer"]


def test_a_flush_waits_for_a_run_that_another_thread_is_handing_over():
    pipeline, handing_over = Pipeline(), threading.Event()
    tracker = pipeline.processor.engine.tracker
    submit = tracker._on_run

    def submit_slowly(run):
        handing_over.set()
        time.sleep(0.05)
        submit(run)

    tracker._on_run = submit_slowly
    threading.Thread(target=runs.run, args=(pipeline.tracer(),)).start()
    assert handing_over.wait(20)
    assert len(pipeline.records()) == 1


def test_at_the_memory_limit_the_largest_run_gives_up_content_and_keeps_its_question():
    pipeline = Pipeline(redactor=keep_all, limits=Limits(max_memory_bytes=2_000_000))
    tracer = pipeline.tracer()
    small = tracer.start_span("invoke_agent", attributes=runs.agent_attributes("waiting", "still here"))
    answer(tracer, "still here", "a", context=trace.set_span_in_context(small))
    with runs.agent(tracer, "large", "the large question"):
        for _ in range(200):
            answer(tracer, "x" * 10_000, "a")
        with trace.use_span(trace.INVALID_SPAN):
            runs.run(tracer, "small", "y" * 15_000)
        small.end()
        assert pipeline.stats().held_bytes <= 2_000_000
    seen = {record.agent_name: (record.truncated, len(record.input_text)) for record in pipeline.records()}
    assert (seen["small"], seen["waiting"], seen["large"][0]) == ((False, 15_000), (False, 10), True)
    assert pipeline.stats().held_bytes == 0


def test_calls_outside_any_run_take_a_bounded_share_of_memory():
    pipeline = Pipeline(limits=Limits(max_memory_bytes=800_000))
    with pipeline.tracer().start_as_current_span("batch job"):
        for _ in range(100):
            answer(pipeline.tracer(), "x" * 10_000, "a")
        assert 0 < pipeline.stats().held_bytes <= 100_000
    assert (pipeline.stats().held_bytes, pipeline.processor.engine.tracker.has_steps) == (0, False)


def test_the_run_id_is_known_only_inside_a_run():
    pipeline = Pipeline()
    tracer, tracker = pipeline.tracer(), pipeline.processor.engine.tracker
    with tracer.start_as_current_span("request") as request, runs.agent(tracer), runs.agent(tracer, "inner"):
        with tracer.start_as_current_span("query") as query:
            inside, outside = tracker.run_id(key(query)), tracker.run_id(key(request))
    assert ([inside], outside) == ([record.invocation_id for record in pipeline.records()], None)


def no_run_warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING and "no run" in r.getMessage()]


@pytest.mark.parametrize(
    ("attributes", "remedy"),
    [({"gen_ai.operation.name": "chat"}, "bare_calls=True"), ({"gen_ai.system": "acme"}, "register_reader")],
)
@pytest.mark.parametrize("at_exit", [False, True])
def test_one_warning_names_the_remedy_when_ai_spans_make_no_run(attributes, remedy, at_exit, caplog, monkeypatch):
    if not at_exit:
        monkeypatch.setattr(no_runs, "_PATIENCE_SECONDS", 0)
    with Pipeline(limits=Limits(run_timeout_seconds=0.2)) as pipeline:
        for _ in range(20):
            pipeline.tracer().start_span("call", attributes=attributes).end()
        assert at_exit or eventually(lambda: no_run_warnings(caplog))
    [warning] = no_run_warnings(caplog)
    assert remedy in warning


@pytest.mark.parametrize(("calls", "with_run"), [(19, False), (30, True)])
def test_there_is_no_warning_after_few_spans_or_a_run(calls, with_run, caplog):
    with Pipeline() as pipeline:
        for _ in range(calls):
            answer(pipeline.tracer(), "q", "a")
        if with_run:
            pipeline.tracer().start_span("invoke_agent", attributes=runs.agent_attributes())
    assert not no_run_warnings(caplog)


KINDS = {"agent": "AGENT", "model": "LLM", "chain": "CHAIN", "plain": None}


@given(st.data(), st.booleans(), st.booleans())
def test_any_order_of_starts_and_ends_leaves_nothing_behind_and_counts_no_call_twice(data, bare_calls, awaits_late):
    events, spans, still_open = [], [], []
    with Pipeline(rule=events.append, bare_calls=bare_calls, limits=Limits(max_open_runs=3)) as pipeline:
        if awaits_late:
            pipeline.tracer("litellm")
        for _ in range(data.draw(st.integers(1, 30))):
            if still_open and data.draw(st.booleans()):
                span, kind = still_open.pop(data.draw(st.integers(0, len(still_open) - 1)))
                if kind is not None:
                    span.set_attribute("openinference.span.kind", kind)
                span.end()
                continue
            kind = KINDS[data.draw(st.sampled_from(sorted(KINDS)))]
            scope = "openinference.instrumentation.x" if kind and data.draw(st.booleans()) else "app"
            early = {"openinference.span.kind": kind} if kind and data.draw(st.booleans()) else {}
            parent = data.draw(st.sampled_from([trace.INVALID_SPAN, *spans]))
            span = pipeline.tracer(scope).start_span("span", trace.set_span_in_context(parent), attributes=early)
            spans.append(span)
            still_open.append((span, kind))
    stats = pipeline.processor.stats
    assert (stats.held_bytes, stats.open_runs, pipeline.processor.engine.tracker.has_steps) == (0, 0, False)
    assert stats.problems.keys() <= {"max_open_runs", "open_at_shutdown", "ended_after_abandoned"}
    assert len({event.invocation_id for event in events}) == len(events)
    model_calls = sum(span.attributes.get("openinference.span.kind") == "LLM" for span in spans)
    assert sum(event.metadata["model_turns"] for event in events) <= model_calls


def test_a_reader_that_raises_costs_no_other_run_and_no_memory(monkeypatch):
    def is_run(self, step, below):
        if step.span.name == "odd":
            raise KeyError
        return original(self, step, below)

    original = Reader.is_run
    monkeypatch.setattr(Reader, "is_run", is_run)
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("odd", attributes={"gen_ai.system": "acme"}):
        runs.run(pipeline.tracer())
    assert (len(pipeline.records()), list(pipeline.stats().problems)) == (1, ["reader_error"])
    assert not pipeline.processor.engine.tracker.has_steps


def test_a_hand_over_that_never_finishes_is_waited_for_once(monkeypatch):
    monkeypatch.setattr("agent_capture.sdk.tracker._MAX_HAND_OVER_SECONDS", 0.01)
    with Pipeline() as pipeline:
        leaving = pipeline.processor.engine.tracker.grouping.runs_leaving
        leaving.add(object())
        pipeline.flush()
        assert not leaving
