import asyncio
import contextvars
import gc
import threading
import weakref
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.trace import SpanKind

from agent_capture import Limits
from agent_capture.sdk import ordinary
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET, eventually, keep_all


def test_sub_agents_fold_into_the_outermost_run():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()
    with runs.agent(tracer, "outer", "the question") as root, runs.tool(tracer, "delegate"):
        runs.run(tracer, "inner", "a sub-question")
    [record] = pipeline.records()
    assert (record.agent_name, record.input_text) == ("outer", "the question")
    assert [call.name for call in record.tool_calls] == ["delegate", "lookup"]
    assert record.invocation_id == f"{root.context.trace_id:032x}-{root.context.span_id:016x}"


def test_a_model_call_outside_any_run_is_guarded_and_makes_no_event():
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("POST /summarise"), runs.chat(pipeline.tracer()):
        pass
    pipeline.assert_no_leak(SECRET)
    stats = pipeline.stats()
    assert (stats.runs_seen, stats.held_bytes, pipeline.processor.engine.tracker.has_steps) == (0, 0, False)


def test_runs_under_a_span_that_stays_open_are_each_recorded_at_once():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("websocket", kind=SpanKind.SERVER):
        for count in range(1, 4):
            runs.run(tracer, question=f"message {count}")
            assert [record.input_text for record in pipeline.records()][count - 1 :] == [f"message {count}"]
            assert pipeline.stats().held_bytes == 0


def test_concurrent_runs_in_one_trace_are_never_mixed():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()

    async def one(index):
        with runs.agent(tracer, question=f"q{index}", answer=f"a{index}"):
            for _ in range(2):
                with runs.tool(tracer, f"tool{index}"):
                    await asyncio.sleep(0)

    async def main():
        with tracer.start_as_current_span("batch"):
            await asyncio.gather(*map(one, range(20)))

    asyncio.run(main())
    seen = {(r.input_text, r.output_text, *(call.name for call in r.tool_calls)) for r in pipeline.records()}
    assert seen == {(f"q{index}", f"a{index}", f"tool{index}", f"tool{index}") for index in range(20)}


def test_runs_on_many_threads_each_give_one_record():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()

    def serve(thread):
        for index in range(10):
            runs.run(tracer, question=f"{thread}-{index}")

    threads = [threading.Thread(target=serve, args=(thread,)) for thread in range(8)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    records = pipeline.records()
    assert len({record.input_text for record in records}) == len(records) == 80
    assert all(record.tool_calls[0].result == record.input_text for record in records)
    assert pipeline.stats().held_bytes == 0


def test_an_agent_span_that_says_what_it_is_only_as_it_ends():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("work") as span:
        with runs.chat(tracer), runs.tool(tracer, "first"):
            pass
        with runs.tool(tracer, "second"):
            pass
        span.set_attributes(runs.agent_attributes("late"))
    [record] = pipeline.records()
    assert (record.agent_name, [call.name for call in record.tool_calls]) == ("late", ["first", "second"])
    pipeline.assert_no_leak(SECRET, with_records=False)


@pytest.mark.parametrize(("depth", "traffic"), [(3, 0), (1, 10)])
def test_work_that_starts_under_a_span_that_has_ended_belongs_to_the_run(depth, traffic, monkeypatch):
    monkeypatch.setattr(ordinary, "_MAX_ENDED", 3)
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    with runs.agent(tracer):
        with ExitStack() as stack:
            for _ in range(depth):
                stack.enter_context(tracer.start_as_current_span("schedule"))
            later = contextvars.copy_context()
        for _ in range(traffic):
            tracer.start_span("query").end()
        later.run(runs.run, tracer, "inner")
    assert [(record.agent_name, len(record.tool_calls)) for record in pipeline.records()] == [("helper", 1)]


def test_a_connection_that_was_quiet_for_long_still_encloses_its_runs():
    events = []
    pipeline = Pipeline(rule=events.append, limits=Limits(run_timeout_seconds=0.2))
    with pipeline.tracer().start_as_current_span("ws", kind=SpanKind.SERVER, attributes={"http.route": "/chat"}):
        for _ in range(2):
            eventually(lambda: not pipeline.processor.engine.tracker.has_steps)
            runs.run(pipeline.tracer())
    pipeline.flush()
    assert [event.transport for event in events] == ["http", "http"]


def test_spans_that_each_start_under_the_last_do_not_pile_up():
    tracer, attributes = Pipeline().tracer(), {"gen_ai.operation.name": "chat"}
    last = tracer.start_span("chat", attributes=attributes)
    for _ in range(50):
        last, previous = tracer.start_span("chat", trace.set_span_in_context(last), attributes=attributes), last
        previous.end()
    step, depth = last._span_processor._agent_capture_gate.engine.tracker.grouping.find(last.context[:2]), 0
    while step := step.parent:
        depth += 1
    assert depth <= 3


def test_a_child_that_ends_after_its_run_leaks_nothing_and_adds_no_record():
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    with runs.agent(tracer):
        child = tracer.start_span("chat small-1", attributes={"gen_ai.operation.name": "chat"})
    assert len(pipeline.records()) == 1
    child.set_attribute("gen_ai.output.messages", SECRET)
    child.end()
    pipeline.assert_no_leak(SECRET)
    assert (len(pipeline.records()), len(pipeline.spans()), pipeline.stats().held_bytes) == (1, 2, 0)


def test_a_stream_whose_span_never_ends_costs_neither_the_record_nor_memory():
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    with runs.agent(tracer):
        stream = weakref.ref(tracer.start_span("chat small-1", attributes={"gen_ai.operation.name": "chat"}))
    assert len(pipeline.records()) == 1
    eventually(lambda: gc.collect() is not None and stream() is None)


def test_a_silent_run_is_closed_as_abandoned_and_only_once():
    pipeline = Pipeline(redactor=keep_all, limits=Limits(run_timeout_seconds=0.05))
    span = pipeline.tracer().start_span("invoke_agent helper", attributes=runs.agent_attributes())
    [record] = eventually(pipeline.records)
    assert (record.status, record.input_text, record.output_text) == ("abandoned", SECRET, "")
    span.end()
    stats = pipeline.stats()
    assert (stats.runs_seen, stats.open_runs, stats.held_bytes) == (1, 0, 0)
    assert stats.problems == {"run_timeout": 1, "ended_after_abandoned": 1}
    pipeline.assert_no_leak(SECRET, with_records=False)


def test_runs_nested_under_an_agent_span_that_never_ends_get_records_of_their_own():
    pipeline = Pipeline(redactor=keep_all)
    tracer = pipeline.tracer()
    broken = tracer.start_span("invoke_agent helper", attributes=runs.agent_attributes(question="first"))
    with trace.use_span(broken):
        runs.run(tracer, question="second")
        runs.run(tracer, question="third")
    pipeline.processor.shutdown()
    assert [(record.input_text, record.status) for record in pipeline.records()] == [
        ("first", "abandoned"),
        ("second", "completed"),
        ("third", "completed"),
    ]


@pytest.mark.parametrize(
    ("kind", "attributes", "transport"),
    [
        (SpanKind.SERVER, {"http.request.method": "POST"}, "http"),
        (SpanKind.SERVER, {"rpc.system": "grpc"}, "rpc"),
        (SpanKind.CONSUMER, {"messaging.system": "kafka"}, "messaging"),
        (SpanKind.INTERNAL, {}, None),
    ],
)
def test_the_rule_learns_transport_and_ids_from_around_the_run(kind, attributes, transport):
    events = []
    pipeline = Pipeline(rule=events.append, sample_rate=1)
    tracer = pipeline.tracer()
    token = context.attach(baggage.set_baggage("user.id", "u-7", baggage.set_baggage("session.id", "s-9")))
    with tracer.start_as_current_span("entry", kind=kind, attributes=attributes), tracer.start_as_current_span("mid"):
        runs.run(tracer)
    context.detach(token)
    pipeline.assert_no_leak("u-7", "s-9")
    [event] = events
    assert (event.transport, event.user_id, event.session_id) == (transport, "u-7", "s-9")


def test_a_run_that_wait_for_stops_is_cancelled_and_one_that_times_out_itself_has_failed():
    pipeline = Pipeline()
    tracer = pipeline.tracer()

    async def stopped():
        with runs.agent(tracer), runs.chat(tracer):
            await asyncio.sleep(60)

    async def timing_out():
        with runs.agent(tracer):
            await asyncio.wait_for(asyncio.sleep(60), 0.001)

    for work in (lambda: asyncio.wait_for(stopped(), 0.05), timing_out):
        with pytest.raises(asyncio.TimeoutError):
            asyncio.run(work())
    assert [record.status for record in pipeline.records()] == ["cancelled", "failed"]


def test_a_run_inside_an_exception_handler_has_not_failed():
    pipeline = Pipeline()
    try:
        raise asyncio.CancelledError
    except asyncio.CancelledError:
        runs.run(pipeline.tracer())
    try:
        raise KeyError("cache miss")
    except KeyError:
        with pipeline.tracer().start_as_current_span("work") as span:
            span.set_attributes(runs.agent_attributes())
    assert [record.status for record in pipeline.records()] == ["completed", "completed"]


def test_a_run_that_says_so_late_is_recorded_although_a_model_call_is_still_open():
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("shop") as root:
        pipeline.tracer().start_span("chat m", attributes={"gen_ai.operation.name": "chat"})
        root.set_attributes({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop"})
    assert [record.agent_name for record in pipeline.records()] == ["shop"]
    assert (pipeline.stats().problems, pipeline.stats().held_bytes) == ({}, 0)


def test_a_root_without_baggage_has_that_of_the_earliest_span_below_it():
    def chat_with_baggage(key, value):
        token = context.attach(baggage.set_baggage(key, value))
        with runs.chat(tracer):
            pass
        context.detach(token)

    users = []
    with Pipeline(rule=lambda event: users.append(event.user_id)) as pipeline:
        tracer = pipeline.tracer()
        with tracer.start_as_current_span("work") as says_its_kind_late:
            with runs.tool(tracer):
                chat_with_baggage("user.id", "ada")
            chat_with_baggage("cache", "off")
            says_its_kind_late.set_attributes(runs.agent_attributes())
        pipeline.flush()
    assert users == ["ada"]


def left_at_work(pipeline, start_work, tool_waits=True):
    """Run an agent whose tool starts some work in the background and returns. Then let that work fail."""
    tracer = pipeline.tracer()

    async def work():
        with start_work(tracer):
            await has_ended.wait()
            raise LookupError(runs.SECRET)

    async def main():
        with runs.agent(tracer, "parent"):
            with runs.tool(tracer, "start_job"):
                task = asyncio.create_task(work())
                if tool_waits:
                    await asyncio.sleep(0)
            await asyncio.sleep(0)
        has_ended.set()
        await asyncio.gather(task, return_exceptions=True)

    has_ended = asyncio.Event()
    asyncio.run(main())


@pytest.mark.parametrize("is_in_span", [False, True])
@pytest.mark.parametrize("tool_waits", [False, True])
def test_an_agent_that_a_tool_leaves_at_work_is_a_run_of_its_own(is_in_span, tool_waits):
    @contextmanager
    def child(tracer):
        job = tracer.start_as_current_span("job") if is_in_span else nullcontext()
        with job, runs.agent(tracer, "child"), runs.tool(tracer, "refund"):
            yield

    with Pipeline() as pipeline:
        # The later ones take the fast path.
        for _ in range(4):
            left_at_work(pipeline, child, tool_waits)
        outcomes = [(each.agent_name, each.status, [c.name for c in each.tool_calls]) for each in pipeline.records()]
        assert outcomes == [("parent", "completed", ["start_job"]), ("child", "failed", ["refund"])] * 4
        assert (pipeline.stats().problems, pipeline.stats().held_bytes) == ({}, 0)
        pipeline.assert_no_leak(runs.SECRET)


def test_other_work_that_fails_after_its_run_is_counted():
    with Pipeline() as pipeline:
        left_at_work(pipeline, runs.chat)
        assert [record.status for record in pipeline.records()] == ["completed"]
        assert pipeline.stats().problems == {"failed_after_run": 1}


@pytest.mark.parametrize(("is_caught", "outcome"), [(True, (True, "CancelledError")), (False, (False, None))])
def test_a_tool_that_is_cancelled_has_failed_if_its_run_goes_on(is_caught, outcome):
    async def slow_tool():
        with runs.tool(tracer):
            await asyncio.sleep(20)

    async def agent():
        with runs.agent(tracer), suppress(asyncio.TimeoutError):
            await asyncio.wait_for(slow_tool(), 0.01 if is_caught else 20)

    with Pipeline() as pipeline:
        tracer = pipeline.tracer()
        with suppress(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(agent(), 20 if is_caught else 0.01))
        [record] = pipeline.records()
        assert [(call.error, call.error_type) for call in record.tool_calls] == [outcome]
        assert (record.status, record.signals) == (("completed", ("tool_error",)) if is_caught else ("cancelled", ()))


def test_an_agent_whose_span_stays_open_under_a_failed_tool_stays_in_the_run():
    with Pipeline() as pipeline:
        tracer = pipeline.tracer()
        with runs.agent(tracer), suppress(KeyError), runs.tool(tracer, "ask"):
            never_ended = tracer.start_span("invoke_agent inner", attributes=runs.agent_attributes("inner"))
            with trace.use_span(never_ended), runs.tool(tracer, "find"):
                raise KeyError
        assert [[call.name for call in each.tool_calls] for each in pipeline.records()] == [["ask", "find"]]
        assert pipeline.stats().open_runs == 0
