import json

import pytest
from opentelemetry.sdk.trace import SpanLimits

from agent_capture.core.conversation import Conversation, Message, ToolCall, Turn
from tests.readers.spans import Capture, asks, done, said, told
from tests.support.player import RECORDINGS, load, play

STOP = {"gen_ai.response.finish_reasons": ["end_turn"]}


def conversation_of(request, attributes=None, question=None, **settings):
    capture = Capture(**settings)
    with capture.agent(question):
        done(capture.chat(request, "a", attributes))
    return capture.event()


def test_history_and_turns_have_no_message_in_common():
    capture = Capture()
    earlier = [said("system", "Be kind."), said("user", "Order 7?"), said("assistant", asks("1", order=7))]
    earlier += [told("1", '{"late": true}'), said("assistant", "It is late. Cancel?"), said("user", "Yes")]
    request = said("assistant", "One moment.", asks("1", "cancel", order=7))
    with capture.agent():
        done(capture.chat(earlier, error=TimeoutError()), capture.chat(earlier, [request]))
        with capture.tool("cancel", result="done"), capture.agent(name="billing"):
            done(capture.chat("Cancel 7", "Cancelled.", STOP), capture.tool("refund"))
        done(capture.chat([*earlier, request, told("1", "done")], "Done.", STOP))
    event = capture.event()
    assert (event.input_text, event.history_length) == ("Yes", 1)
    assert [call.agent for call in event.tool_calls] == [None, "billing"]
    assert event.conversation == Conversation(
        "Be kind.",
        (
            Message("user", "Order 7?"),
            Message("assistant", "", (ToolCall("search", {"order": 7}, {"late": True}),)),
            Message("assistant", "It is late. Cancel?"),
        ),
        (
            Turn("planner", "", (), "error", "TimeoutError"),
            Turn("planner", "One moment.", (ToolCall("cancel", {"order": 7}),), "tool_call"),
            Turn("billing", "Cancelled.", (), "stop"),
            Turn("planner", "Done.", (), "stop"),
        ),
    )


def recordings_with(canary):
    scenarios = (path.parent / "ok" for path in sorted(RECORDINGS.glob("*/ok.traces.jsonl")))
    return [pytest.param(each, id=each.parent.name) for each in scenarios if canary in str(load(each))]


@pytest.mark.parametrize("scenario", recordings_with("CANARYHISTORY"))
def test_each_recording_with_earlier_turns_gives_its_history_and_instructions(scenario):
    capture = Capture(conversation=True, redactor="keep_all", bare_calls=True)
    play(scenario, capture.tracer_provider, capture.logger_provider)
    record = capture.records()[-1]
    history = record.conversation.history
    [question] = [each.text for each in history if each.role == "user"]
    assert (record.history_length, history[-1].role) == (1, "assistant")
    assert "CANARYHISTORY" in question and "CANARYINPUT" not in str([each.text for each in history])
    assert not record.conversation.history_cut
    instructions = record.conversation.instructions or ""
    assert instructions.count("CANARYSYSTEM") == ("CANARYSYSTEM" in str(load(scenario)))


@pytest.mark.parametrize(
    ("request_body", "recorded"),
    [
        ([said("user", "q")], "Be kind."),
        ([said("user", "q")], json.dumps([{"type": "text", "content": "Be kind."}])),
        ([said("system", "Be kind."), said("user", "q")], "Be kind."),
        ([said("developer", "Be kind."), said("user", "q")], None),
        ({"system": [{"type": "text", "text": "Be kind."}], "messages": [said("user", "q")]}, None),
        ({"config": {"system_instruction": "Be kind."}, "contents": [said("user", "q")]}, None),
        ({"instructions": "Be kind.", "input": "q"}, None),
    ],
)
def test_instructions_are_found_once_wherever_they_are(request_body, recorded):
    event = conversation_of(request_body, recorded and {"gen_ai.system_instructions": recorded})
    assert (event.conversation.instructions, event.conversation.history, event.history_length) == ("Be kind.", (), 0)


@pytest.mark.parametrize("prompt", ['{"role": "clerk", "tone": "kind"}', "[1] Be kind.", '"Be kind," they said.'])
def test_instructions_that_look_like_json_stay_as_they_were_written(prompt):
    assert conversation_of("q", {"gen_ai.system_instructions": prompt}).conversation.instructions == prompt


def test_what_a_framework_adds_after_the_question_does_not_make_it_history():
    event = conversation_of([said("user", "Task: q?"), said("user", "Use these notes.")], question="q?")
    assert (event.history_length, event.conversation.history) == (0, ())


def test_a_message_that_repeats_an_earlier_one_is_still_the_new_one():
    event = conversation_of([said("user", "yes"), said("assistant", "Sure?"), said("user", "yes")])
    assert (event.history_length, len(event.conversation.history)) == (1, 2)


def test_results_in_the_history_are_paired_round_by_round():
    rounds = [[said("assistant", asks("c0", page=page)), told("c0", f"page {page}")] for page in (1, 2)]
    event = conversation_of([said("user", "old"), *rounds[0], *rounds[1], said("user", "new")])
    assert [call.result for each in event.conversation.history for call in each.tool_calls] == ["page 1", "page 2"]


def test_a_history_that_was_cut_is_unknown_and_leaves_the_record_whole():
    history = [said("user", "old " * 99), said("assistant", "older"), said("user", "new")]
    limits = SpanLimits(max_attribute_length=200)
    event = conversation_of(history, question="new", span_limits=limits)
    assert (event.history_length, event.conversation.history, event.conversation.history_cut) == (None, (), True)
    assert not event._run.truncated


def test_a_history_that_the_provider_keeps_is_unknown():
    assert conversation_of("q", {"gen_ai.request.previous_response.id": "resp_1"}).history_length is None


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"content": "A"}, {"content": "B"}]'},
        {"openinference.span.kind": "RETRIEVER"}
        | {f"retrieval.documents.{n}.document.content": text for n, text in enumerate("AB")},
        {"langfuse.observation.type": "retriever", "langfuse.observation.output": '["A", {"page_content": "B"}]'},
        {
            "traceloop.span.kind": "task",
            "gen_ai.operation.name": "vector_db_retrieve",
            "traceloop.entity.output": '{"documents": [{"page_content": "A"}, {"page_content": "B"}]}',
        },
    ],
    ids=["genai", "openinference", "langfuse", "openllmetry"],
)
def test_documents_in_each_vocabulary(attributes):
    capture = Capture()
    with capture.agent("q"), capture.start("outer", attributes):
        done(capture.start("inner", attributes))
    assert capture.event().conversation.documents == ("A", "B")


def test_a_sub_agent_that_has_no_span_is_called_after_its_tool():
    capture = Capture()
    with capture.agent("q"):
        with capture.tool("ask_billing"):
            done(capture.chat("task", [said("assistant", asks("1", "refund"))]), capture.tool("refund"))
        with capture.tool("outer"):
            done(capture.tool("helper"))
    assert [call.agent for call in capture.event().tool_calls] == [None, "ask_billing", None, None]
