import asyncio
import dataclasses
import datetime
import enum
import inspect
import json
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_capture import ToolActivity
from agent_capture.manual import current_invocation, invocation, tool
from agent_capture.testing import InMemoryCapture, assert_no_payload


class NeedsApproval(Exception):
    pass


@pytest.fixture
def events():
    return []


@pytest.fixture
def capture(events):
    with InMemoryCapture(rule=events.append, sample_rate=1, redactor=lambda record: record) as capture:
        yield capture


@pytest.fixture
def agent(capture):
    return lambda *args, **options: invocation("helper", *args, tracer_provider=capture.tracer_provider, **options)


def only(capture):
    (record,) = capture.records
    return record


def test_blocks_give_a_whole_record_and_clean_spans(capture, agent, events):
    with agent("¿secret question?", user_id=7, session_id="s-1") as run:
        with tool("search", '{"q": "secret"}') as call:
            call.set_result({"hits": ["secret"]})
        run.add_usage(10, 2)
        run.add_usage(5, None)
        run.set_output("secret answer")
    record = only(capture)
    assert (record.agent_name, record.status) == ("helper", "completed")
    assert (record.input_text, record.output_text) == ("¿secret question?", "secret answer")
    assert record.tool_calls == (ToolActivity("search", {"q": "secret"}, {"hits": ["secret"]}),)
    (event,) = events
    assert (event.user_id, event.session_id) == ("7", "s-1")
    assert (event.metadata["input_tokens"], event.metadata["output_tokens"]) == (15, 2)
    assert [span.name for span in capture.spans] == ["execute_tool search", "invoke_agent helper"]
    capture.assert_no_payload("secret", in_records=False)


def test_decorators_take_arguments_and_results(capture, agent, events):
    class Bot:
        @tool
        def add(self, a, b=0, **more):
            return a + b

        @agent()
        def reply(self, tenant, user_id, message):
            """Its own words."""
            return {"sum": self.add(1, b=2, unit="kg")}

    assert Bot().reply("acme", "u-1", "add these") == {"sum": 3}
    assert Bot.reply.__doc__ == "Its own words."
    record = only(capture)
    assert (record.input_text, record.output_text) == ("add these", '{"sum": 3}')
    assert events[0].user_id == "u-1"
    assert record.tool_calls == (ToolActivity("add", {"a": 1, "b": 2, "unit": "kg"}, 3),)


@pytest.mark.parametrize("result", ["42", "null", "plain", 'with "quotes"', 42, [1, "2"]])
def test_a_result_reads_back_as_the_tool_meant_it(result, capture, agent):
    with agent("q"), tool("t") as call:
        call.set_result(result)
    assert only(capture).tool_calls[0].result == result


@pytest.mark.parametrize("content", ["new", [{"type": "text", "text": "new"}]])
def test_of_chat_messages_the_new_one_is_the_input(content, capture, agent):
    history = [{"role": role, "content": "old"} for role in ("system", "user", "assistant")]
    with agent([*history, {"role": "user", "content": content}]):
        pass
    assert only(capture).input_text == "new"


def test_a_text_enum_counts_as_its_text(capture, agent):
    Word = enum.Enum("Word", {"USER": "user", "YES": "yes"}, type=str)
    with agent([{"role": Word.USER, "content": "q"}]) as run:
        run.set_output(Word.YES)
    assert (only(capture).input_text, only(capture).output_text) == ("q", "yes")


def test_concurrent_calls_of_one_function_do_not_mix(capture, agent):
    @tool("echo")
    async def echo(text):
        await asyncio.sleep(0)
        return text

    @agent()
    async def reply(question):
        async with tool("wait"):
            await asyncio.sleep(0)
        return await echo(question)

    async def main():
        return await asyncio.gather(*map(reply, "abc"))

    assert inspect.iscoroutinefunction(reply)
    assert asyncio.run(main()) == list("abc")
    seen = sorted((r.input_text, r.output_text, r.tool_calls[1].result, len(r.tool_calls)) for r in capture.records)
    assert seen == [(text, text, text, 2) for text in "abc"]


def test_a_generator_keeps_its_protocol_and_its_context_to_itself(capture, agent):
    @agent()
    def stream(prompt):
        with tool("outer") as call:
            sent = yield "a"
            assert trace.get_current_span() is call.span
        try:
            yield sent
        except KeyError:
            yield "c"

    chunks = stream("q")
    assert next(chunks) == "a"
    assert current_invocation() is None and not trace.get_current_span().is_recording()
    assert [chunks.send("b"), chunks.throw(KeyError()), *chunks] == ["b", "c"]
    assert (only(capture).status, only(capture).output_text) == ("completed", "abc")


def test_an_async_generator_is_one_run(capture, agent):
    @tool
    async def pages():
        yield {"page": 1}
        yield {"page": 2}

    @agent()
    async def stream(prompt):
        async for page in pages():
            yield str(page["page"])

    async def main():
        return [(chunk, current_invocation()) async for chunk in stream("q")]

    assert asyncio.run(main()) == [("1", None), ("2", None)]
    assert (only(capture).output_text, only(capture).tool_calls[0].result) == ("12", [{"page": 1}, {"page": 2}])


def test_a_plain_function_that_returns_its_work_is_traced_to_the_end(capture, agent):
    async def failing():
        with tool("t"):
            raise ValueError

    async def chunks():
        yield "b"

    async def main():
        with pytest.raises(ValueError):
            await agent()(lambda: failing())()
        return [chunk async for chunk in agent()(lambda: chunks())()]

    assert asyncio.run(main()) == ["b"] and list(agent()(lambda: (letter for letter in "cd"))()) == ["c", "d"]
    seen = [(record.status, record.output_text, len(record.tool_calls)) for record in capture.records]
    assert seen == [("failed", "", 1), ("completed", "b", 0), ("completed", "cd", 0)]


@pytest.mark.parametrize(
    "data", [{"role": "admin", "content": "x"}, [{"name": "Bo", "role": "user"}], {"role": "user", "content": "x"}]
)
def test_an_answer_that_only_looks_like_a_message_is_kept_whole(data, capture, agent):
    with agent("q") as run:
        run.set_output(data)
    assert json.loads(only(capture).output_text) == data


def test_an_answer_may_be_a_message_or_a_single_value(capture, agent):
    for answer in ({"role": "assistant", "content": "2030-01-02"}, datetime.date(2030, 1, 2)):
        with agent("q") as run:
            run.set_output(answer)
    assert [record.output_text for record in capture.records] == ["2030-01-02"] * 2


def test_a_stream_that_is_closed_early_is_cancelled(capture, agent):
    @agent()
    def stream(prompt):
        with tool("open"):
            yield "a"
            yield "b"

    chunks = stream("q")
    next(chunks)
    chunks.close()
    assert (only(capture).status, len(capture.spans)) == ("cancelled", 2)


def test_a_run_that_times_out_from_outside_is_cancelled(capture, agent):
    async def main():
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(agent()(asyncio.sleep)(60), 0.01)

    asyncio.run(main())
    assert only(capture).status == "cancelled"


def test_errors_reach_the_caller_and_the_record_but_no_span(capture, agent):
    with pytest.raises(ValueError, match="secret"), agent("q"), tool("t"):
        raise ValueError("secret")
    record = only(capture)
    assert (record.status, record.error_type, record.tool_calls[0].error) == ("failed", "ValueError", True)
    assert "secret" in record.tool_calls[0].result
    capture.assert_no_payload("secret", in_records=False)


def test_a_pause_for_approval(capture, agent):
    with agent("marked"):
        current_invocation().interrupt()
    with pytest.raises(NeedsApproval), agent("raised", interrupt_on=NeedsApproval), tool("refund"):
        raise NeedsApproval
    assert [(record.status, record.error_type) for record in capture.records] == [("interrupted", None)] * 2
    assert not capture.records[1].tool_calls[0].error
    assert all(span.status.is_ok for span in capture.spans)


def test_an_unguarded_provider_gets_no_content():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with suppress(ValueError), invocation("helper", "secret", tracer_provider=provider) as run:
        tool("t")(lambda text: text)("secret")
        run.set_output("secret")
        raise ValueError("secret")
    assert exporter.get_finished_spans()[1].attributes["error.type"] == "ValueError"
    assert_no_payload(exporter.get_finished_spans(), "secret")


def test_a_forgotten_provider_is_warned_of_once(capture, caplog, monkeypatch):
    unset = trace.ProxyTracerProvider()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: unset)
    for _ in range(2):
        with invocation("helper"), tool("t"):
            pass
    assert caplog.text.count("no global TracerProvider") == 1


class Hostile(Exception):
    def __str__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise (AttributeError if name.startswith("_") else RuntimeError)(name)


def awkward_values():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    return [Hostile(), [Hostile()], cycle, deep, "\ud800", float("nan"), 10**5000, b"\xff", {(1, 2): {3}}, iter("ab")]


@pytest.mark.parametrize("index", range(10))
def test_no_value_raises_or_costs_the_record(index, capture, agent):
    value = awkward_values()[index]
    assert agent(user_id=value)(tool("t")(lambda given: given))(value) is value
    assert [call.name for call in only(capture).tool_calls] == ["t"]


def test_an_error_without_a_text_is_still_the_error_raised(capture, agent):
    with pytest.raises(Hostile), agent("q"):
        raise Hostile
    assert only(capture).error_type == "Hostile"


def test_models_and_dataclasses_keep_their_shape_as_it_was_at_the_time(capture, agent):
    @dataclasses.dataclass
    class Day:
        date: datetime.date

    class Model:
        def model_dump(self):
            return {"days": [Day(datetime.date(2030, 1, 2))]}

    with agent("q"), tool("t") as call:
        call.set_result(result := [Model()])
        result.clear()
    assert only(capture).tool_calls[0].result == [{"days": [{"date": "2030-01-02"}]}]
