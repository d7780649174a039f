import json

import pytest
from msgspec.structs import astuple

from agent_capture import Limits, ToolActivity
from tests.readers.spans import Capture, asks, done, said, told

TEXT_PART = {"type": "text", "text": "no such order"}


def only_call(result=None, arguments=None, **settings):
    capture = Capture(**settings)
    with capture.agent("q"):
        done(capture.tool(arguments=arguments, result=result))
    [call] = capture.record().tool_calls
    return call


@pytest.mark.parametrize("redactor", [None, lambda record: record], ids=["structure", "content"])
@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"content": [TEXT_PART], "isError": True}, True),
        ({"content": [TEXT_PART], "isError": False}, False),
        ({"content": [{"type": "text", "text": '{"error": "gone"}'}], "isError": False}, True),
        ({"status": "error"}, True),
        ({"error": "gone"}, True),
        ("{'error': 'gone'}", True),
        ({"error": None, "status": "ok"}, False),
        ({"rows": [{"error": "part of the data"}]}, False),
        ("error: this is only prose", False),
    ],
)
def test_an_error_flag_in_a_result_whose_span_is_ok(result, error, redactor):
    assert only_call(result, redactor=redactor).error is error


@pytest.mark.parametrize(
    ("recorded", "value"),
    [
        ("plain text", "plain text"),
        ('"a JSON string"', "a JSON string"),
        ('"Hi," she said', '"Hi," she said'),
        ("[3] is a footnote", "[3] is a footnote"),
        ("42", 42),
        ("true", True),
        ("007", "007"),
        ("1.10", "1.10"),
        ("{'ok': True, 'ids': (1, 2), 'none': None}", {"ok": True, "ids": [1, 2], "none": None}),
        ("{'at': datetime.date(2026, 1, 2)}", "{'at': datetime.date(2026, 1, 2)}"),
        ("[__import__('os').getpid()]", "[__import__('os').getpid()]"),
        ('{"n": NaN}', {"n": "nan"}),
        (f'{{"n": {2**70}}}', {"n": 2**70}),
        ('{"t": "\\ud83d"}', {"t": "\ufffd"}),
        ({"content": [TEXT_PART], "isError": False}, "no such order"),
        ([TEXT_PART, {"type": "image", "data": "QUJD" * 99}], [TEXT_PART, "[image]"]),
        ([{"type": "file", "path": "a.txt"}], [{"type": "file", "path": "a.txt"}]),
    ],
)
def test_results_are_parsed_and_unwrapped(recorded, value):
    assert only_call(recorded).result == value


@pytest.mark.parametrize("depth", [65, 300, 100_000])
def test_json_that_is_nested_too_deeply_stays_text(depth):
    text = "[" * depth + "]" * depth
    assert only_call(text, text) == ToolActivity("search", text, text)


def test_the_depth_limit_can_be_lowered():
    call = only_call("[[[1]]]", "[[1]]", limits=Limits(max_json_depth=2))
    assert (call.arguments, call.result) == ([[1]], "[[[1]]]")


def test_a_call_that_raised_has_its_error_text_as_result():
    capture = Capture()
    with capture.agent("q"):
        done(capture.tool(arguments={"n": 1}, result="told to the model", error=ValueError("no such order")))
    assert capture.event().tool_calls == (ToolActivity("search", {"n": 1}, "no such order", True, None, "ValueError"),)


def test_one_call_traced_by_two_instrumentations_counts_once():
    capture = Capture()
    inner = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10, "llm.token_count.completion": 3}
    with capture.agent("q"):
        with capture.chat("q"), capture.start("POST"):
            done(capture.start("Completion", inner | {"llm.output_messages.0.message.content": "a"}, "other"))
        with capture.tool("files_search", {"n": 1}):
            done(capture.tool("search", result={"isError": True}, scope="mcp-client"))
    event = capture.event()
    assert astuple(event.usage)[1:4] == (1, 10, 3)
    assert event.output_text == "a"
    assert event.tool_calls == (ToolActivity("files_search", {"n": 1}, {"isError": True}, True),)


def test_attempts_inside_one_model_span_are_turns_but_its_tokens_count_once():
    capture = Capture()
    attempt = {"gen_ai.operation.name": "chat"}
    with capture.agent("q"), capture.chat("q", "a"):
        done(
            *(capture.start("chat", attempt, "client", error=OSError()) for _ in range(2)), capture.chat(scope="client")
        )
    assert (astuple(capture.event().usage)[1:4], capture.event().output_text) == ((3, 10, 3), "a")


def test_a_tool_that_calls_itself_or_another_makes_several_calls():
    capture = Capture()
    with capture.agent("q"), capture.tool("walk", {"depth": 1}), capture.tool("walk", {"depth": 2}):
        done(capture.tool("read", scope="other"))
    assert [call.name for call in capture.event().tool_calls] == ["walk", "walk", "read"]


@pytest.mark.parametrize("spans", ["with ids", "without ids", "none"])
def test_what_tool_spans_lack_comes_from_the_messages(spans):
    capture = Capture()
    history = [said("user", "q")]
    with capture.agent():
        # Some servers number each turn's calls afresh.
        for pages in ((1, 2), (3,)):
            request = said("assistant", *(asks(f"c{n}", page=page) for n, page in enumerate(pages)))
            done(capture.chat(history, [request]))
            history += [request, *(told(f"c{n}", json.dumps({"error": page == 2})) for n, page in enumerate(pages))]
            for n in range(len(pages) if spans != "none" else 0):
                done(capture.tool(call_id=f"c{n}" if spans == "with ids" else None))
        done(capture.chat(history, "a"))
    event = capture.event()
    assert event.tool_calls == tuple(ToolActivity("search", {"page": n}, {"error": n == 2}, n == 2) for n in (1, 2, 3))
    assert [call.error for call in event.tool_outline] == [False, True, False]


def test_positional_arguments_get_the_names_that_the_model_sent():
    capture = Capture("langfuse-sdk")
    kind, given = "langfuse.observation.type", "langfuse.observation.input"
    reply = json.dumps([said("assistant", asks("1", city="Oslo"), asks("2", city="Rome"))])
    with capture.start("helper", {kind: "agent"}):
        done(capture.start("model", {kind: "generation", "langfuse.observation.output": reply}))
        for city in ("Rome", "Oslo"):
            done(capture.start("search", {kind: "tool", given: json.dumps({"args": [city], "kwargs": {}})}))
    assert [call.arguments for call in capture.event().tool_calls] == [{"city": "Rome"}, {"city": "Oslo"}]


@pytest.mark.parametrize(("outer", "scope"), [("deep_research", "other"), ("web_search", "app")])
def test_a_tool_inside_one_whose_name_ends_alike_is_a_call_of_its_own(outer, scope):
    capture = Capture()
    with capture.agent(), capture.tool(outer):
        done(capture.tool("search", scope=scope))
    assert [call.name for call in capture.event().tool_calls] == [outer, "search"]


def test_a_call_traced_by_a_span_that_is_never_current_and_by_another_counts_once():
    capture = Capture()
    kind, tracer = "openinference.span.kind", capture.tracer("openinference.instrumentation.any")
    with capture.agent():
        for _ in range(2):
            turn = tracer.start_span("llm", attributes={kind: "LLM", "llm.token_count.prompt": 10})
            turn.set_attribute("llm.token_count.completion", 3)
            done(capture.chat())
            turn.end()
            call = tracer.start_span("search", attributes={kind: "TOOL"})
            done(capture.tool(result="found"))
            call.end()
        done(capture.chat(), capture.tool(result="found"))
    assert astuple(capture.event().usage)[1:4] == (3, 30, 9)
    assert capture.event().tool_calls == (ToolActivity("search", None, "found"),) * 3


def test_a_sub_agents_tool_may_have_the_name_of_the_one_that_delegated():
    capture = Capture()
    with capture.agent(), capture.tool(), capture.agent(name="helper"):
        done(capture.tool(scope="other"))
    assert len(capture.event().tool_calls) == 2


def test_an_inner_span_with_one_token_count_does_not_hide_the_other():
    capture = Capture()
    with capture.agent(), capture.chat():
        done(capture.start("llm", {"openinference.span.kind": "LLM", "llm.token_count.completion": 3}, "other"))
    assert astuple(capture.event().usage)[1:4] == (1, 10, 3)


def test_spans_made_after_their_calls_are_put_in_start_order():
    capture = Capture()
    with capture.agent() as span:
        done(capture.tool("late", start_time=span.start_time + 2), capture.tool("early", start_time=span.start_time))
    assert [call.name for call in capture.event().tool_calls] == ["early", "late"]


def test_a_result_that_was_encoded_twice_still_shows_its_error():
    capture = Capture()
    with capture.agent():
        done(capture.tool(result=json.dumps(json.dumps({"error": "gone"}))))
    assert capture.event().tool_calls == (ToolActivity("search", None, {"error": "gone"}, True),)
    assert capture.event().tool_outline[0].error


def test_a_sub_agents_turns_do_not_hide_a_result_in_the_messages():
    capture, request = Capture(), said("assistant", asks("1"))
    with capture.agent():
        done(capture.chat("q", [request]))
        with capture.agent(name="helper"):
            done(capture.chat("task", "done"))
        done(capture.chat([request, told("1", "found")], "a"))
    assert capture.event().tool_calls == (ToolActivity("search", {}, "found"),)


def test_prose_that_the_model_gave_as_a_tools_name_reaches_no_record():
    capture = Capture("strands.telemetry.tracer", redactor=None)
    with capture.agent():
        done(*(capture.tool(name, error=KeyError()) for name in ("refund Jane Doe", "refund")))
    assert [call.name for call in capture.record().tool_calls] == ["tool", "refund"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_each_of_many_parallel_calls_gets_its_own_request_and_result(has_ids):
    capture, pages = Capture(), range(100)
    request = said("assistant", *(asks(f"c{n}", page=n) for n in pages))
    with capture.agent():
        done(capture.chat("q", [request]), *(capture.tool(call_id=f"c{n}" if has_ids else None) for n in pages))
        done(capture.chat([request, *(told(f"c{n}", n) for n in reversed(pages))], "a"))
    assert capture.event().tool_calls == tuple(ToolActivity("search", {"page": n}, n) for n in pages)


def test_agents_of_two_frameworks_may_make_the_same_call_at_once():
    capture = Capture()
    with capture.workflow():
        with capture.agent():
            slow = capture.tracer("app").start_span("execute_tool search", attributes={"gen_ai.tool.name": "search"})
        with capture.agent(name="helper", scope="other"):
            done(capture.tool(scope="other"))
        slow.end()
    assert len(capture.event().tool_calls) == 2
