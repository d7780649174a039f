import json

import pytest

from tests.readers.spans import Capture, asks, done, said


def event_of(reply, reason=None, question="q", answer=None):
    capture = Capture(redactor=None)
    with capture.agent(question, answer):
        done(capture.chat(question, reply, reason and {"gen_ai.response.finish_reasons": [reason]}))
    return capture.event()


@pytest.mark.parametrize(
    ("recorded", "reason", "signals"),
    [
        ("end_turn", "stop", ()),
        ("FinishReason.STOP", "stop", ()),
        ("tool-calls", "tool_call", ()),
        ("MAX_TOKENS", "length", ("cut_answer",)),
        ("max_output_tokens", "length", ("cut_answer",)),
        ("refusal", "content_filter", ("refusal",)),
        ("SAFETY", "content_filter", ("refusal",)),
        ("guardrail_intervened", "content_filter", ("refusal",)),
        ("the user asked about Ann", None, ()),
        (None, None, ()),
    ],
)
def test_finish_reasons_are_put_in_the_conventions_words(recorded, reason, signals):
    event = event_of("I cannot help. Error: refusal", recorded)
    assert (event.finish_reason, event.signals) == (reason, signals)


@pytest.mark.parametrize(
    "reply",
    [
        [said("assistant", "Half") | {"finish_reason": "length"}],
        {"choices": [{"finish_reason": "length", "message": {"content": "Half"}}]},
        {"role": "assistant", "content": "Half", "stop_reason": "max_tokens"},
        {"stopReason": "max_tokens", "output": {"message": {"role": "assistant", "content": [{"text": "Half"}]}}},
        {"candidates": [{"finishReason": "MAX_TOKENS", "content": {"parts": [{"text": "Half"}]}}]},
        [{"type": "ai", "content": "Half", "response_metadata": {"finish_reason": "length"}}],
        {
            "object": "response",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [said("assistant", "Half")],
        },
    ],
)
def test_a_cut_answer_that_only_the_reply_reports(reply):
    assert event_of(reply).signals == ("cut_answer",)


def test_a_cut_answer_that_only_openinferences_raw_output_reports():
    capture = Capture()
    model = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "Half"}
    with capture.agent("q"):
        done(capture.start("model", model | {"output.value": json.dumps({"finish_reason": "length"})}))
    assert capture.event().signals == ("cut_answer",)


def test_only_the_last_reply_of_the_run_itself_counts():
    capture, cut = Capture(), {"gen_ai.response.finish_reasons": ["length"]}
    with capture.agent("q"):
        done(capture.chat("q", "Half", cut), capture.chat("q", "Whole."))
        with capture.start("check", {"openinference.span.kind": "GUARDRAIL"}):
            done(capture.chat("Is it rude?", "N", cut))
    assert capture.event().signals == ()


@pytest.mark.parametrize(
    "reply",
    [
        [{"role": "assistant", "content": None, "refusal": "No."}],
        [said("assistant", {"type": "refusal", "refusal": "No."})],
        [{"type": "ai", "content": "", "additional_kwargs": {"refusal": "No."}}],
    ],
)
def test_a_refusal_that_the_provider_marks_in_its_reply(reply):
    assert event_of(reply, "stop").signals == ("refusal",)


@pytest.mark.parametrize(
    ("reply", "question", "answer", "is_empty"),
    [
        ("", "q", None, True),
        (" \n", "q", None, True),
        ([said("assistant", {"type": "reasoning", "content": "hmm"})], "q", None, True),
        ("", "q", "The application's own words.", False),
        ([said("assistant", asks("1", "final_result"))], "q", None, False),
        ([said("assistant", {"type": "blob", "modality": "image"})], "q", None, False),
        (None, "q", None, False),
        (None, None, None, False),
    ],
    ids=["empty", "blank", "only thought", "fallback", "structured", "image", "outputs off", "content off"],
)
def test_an_empty_answer(reply, question, answer, is_empty):
    assert event_of(reply, "stop", question, answer).signals == (("empty_answer",) if is_empty else ())


@pytest.mark.parametrize(
    "reply",
    [
        said("assistant", {"type": "structured_output", "data": {"city": "Oslo"}}),
        said("assistant", {"type": "text", "content": {"city": "Oslo"}}),
        {"role": "assistant", "content": {"city": "Oslo"}},
        {"role": "assistant", "content": None, "audio": {"id": "a", "transcript": "Hello."}},
        {"role": "assistant", "content": None, "function_call": {"name": "extract", "arguments": "{}"}},
        {"type": "image_generation_call", "id": "1", "result": "AAAA"},
    ],
)
def test_an_answer_that_is_no_text_is_not_empty(reply):
    assert event_of([reply], "stop").signals == ()


@pytest.mark.parametrize("part", [{"type": "redacted_thinking", "data": "x"}, {"thought_signature": "x", "text": None}])
def test_a_hidden_thought_is_no_answer(part):
    assert event_of([said("assistant", part)], "stop").signals == ("empty_answer",)


def test_an_answer_whose_text_is_hidden_is_not_empty():
    capture = Capture()
    reply = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "__REDACTED__"}
    with capture.agent("q"):
        done(capture.start("model", {"openinference.span.kind": "LLM", **reply}))
    assert capture.event().signals == ()


def test_a_stream_that_outlives_its_run_is_not_empty():
    capture = Capture()
    with capture.agent("q"):
        done(capture.chat("q", [said("assistant", asks("1"))]), capture.tool())
        stream = capture.tracer("app").start_span("chat m", attributes={"gen_ai.operation.name": "chat"})
    stream.end()
    assert capture.event().signals == ()


def test_an_empty_reply_is_not_replaced_by_an_answer_from_the_history():
    history = [said("user", "old"), said("assistant", "older answer"), said("user", "new")]
    event = event_of("", "stop", history, [said("assistant", "older answer")])
    assert (event.output_text, event.signals) == ("", ("empty_answer",))


def test_a_failed_run_has_no_empty_answer():
    capture = Capture()
    done(capture.agent("q", error=OSError()))
    assert capture.event().signals == ()


@pytest.mark.parametrize(
    ("calls", "is_loop"),
    [
        ([("find", {"a": 1, "b": 2}), ("other", {}), ("find", {"b": 2, "a": 1}), ("find", {"a": 1, "b": 2})], True),
        ([("poll", {})] * 3, True),
        ([("find", {"a": 1})] * 2 + [("other", {"a": 1})], False),
        ([("find", {"page": page}) for page in range(3)], False),
        ([("find", None)] * 3, False),
        ([("find", "__REDACTED__")] * 3, False),
        ([("find", {"user": "[REDACTED]"})] * 3, False),
        ([("find", {"session": "[Scrubbed due to 'session']"})] * 3, False),
        ([("find", '{"text": "the same start, cut')] * 3, False),
    ],
)
def test_a_loop_is_one_tool_three_times_with_the_same_known_arguments(calls, is_loop):
    capture = Capture(redactor=None)
    with capture.agent("q", "a"):
        done(*(capture.tool(name, arguments, "r") for name, arguments in calls))
    assert capture.record().signals == (("tool_loop",) if is_loop else ())


def test_arguments_that_a_span_has_blanked_are_taken_from_the_request():
    capture = Capture()
    with capture.agent("q", "a"):
        done(capture.chat("q", [said("assistant", *(asks(page, page=page) for page in "123"))]))
        done(*(capture.tool(arguments={}, call_id=page) for page in "123"))
    event = capture.event()
    assert ([call.arguments["page"] for call in event.tool_calls], event.signals) == (["1", "2", "3"], ())


def test_the_empty_objects_of_langsmiths_hidden_content_are_no_loop():
    capture = Capture()
    hidden = {"langsmith.span.kind": "tool", "gen_ai.prompt": "{}", "gen_ai.completion": "{}"}
    with capture.agent():
        done(*(capture.start("find", hidden, scope="langsmith") for _ in range(3)))
    event = capture.event()
    assert (len(event.tool_calls), event.signals) == (3, ())


@pytest.mark.parametrize(
    ("candidate", "signals"),
    [
        ({"finishReason": "SAFETY"}, ("empty_answer", "refusal")),
        ({"finishReason": "MAX_TOKENS", "content": {"role": "model"}}, ("cut_answer", "empty_answer")),
    ],
)
def test_a_reply_of_geminis_that_has_no_parts(candidate, signals):
    assert event_of({"candidates": [candidate]}).signals == signals
