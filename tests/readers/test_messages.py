import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import SpanLimits

from agent_capture import Limits, ToolActivity
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import BUILT_IN_READERS
from agent_capture.sdk.logs import LogRecord
from tests.readers.spans import Capture, asks, done, said, told

IMAGE = "iVBORw0KGgo" + "A" * 5_000_000
AGENT, LLM = {"openinference.span.kind": "AGENT"}, {"openinference.span.kind": "LLM"}


def texts(capture):
    return capture.event().input_text, capture.event().output_text


def conversation(user, assistant):
    return [user("old"), assistant("older answer"), user("new")], [assistant("answer")]


def shaped(user_role, assistant_role, shape):
    return conversation(lambda text: shape(user_role, text), lambda text: shape(assistant_role, text))


SHAPES = {
    "genai": shaped("user", "assistant", said),
    "chat completions": shaped("user", "assistant", lambda role, text: {"role": role, "content": text}),
    "anthropic": shaped("user", "assistant", lambda r, t: {"role": r, "content": [{"type": "text", "text": t}]}),
    "bedrock": shaped("user", "assistant", lambda role, text: {"role": role, "content": [{"text": text}]}),
    "gemini": shaped("user", "model", lambda role, text: {"role": role, "parts": [{"text": text}]}),
    "pairs": shaped("human", "ai", lambda role, text: [role, text]),
    "langchain": shaped("human", "ai", lambda role, text: {"type": role, "data": {"content": text, "type": role}}),
    "langchain objects": shaped(
        "human", "ai", lambda role, text: {"lc": 1, "type": "constructor", "kwargs": {"content": text, "type": role}}
    ),
    "whole bodies": (
        {"model": "m", "messages": [{"role": "user", "content": "new"}]},
        {"choices": [{"index": n, "message": {"content": t}} for n, t in enumerate(["answer", "an alternative"])]},
    ),
    "responses": (
        {"input": [{"role": "user", "content": [{"type": "input_text", "text": "new"}]}]},
        {
            "output": [
                {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "hmm"}]},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "answer"}]},
            ]
        },
    ),
    "gemini bodies": (
        {"contents": "new"},
        {
            "candidates": [
                {"content": {"role": "model", "parts": [{"text": "hmm", "thought": True}, {"text": "answer"}]}}
            ]
        },
    ),
    "tool results under the user's role": (
        [said("user", "new"), said("assistant", asks("1")), said("user", *told("1", "r")["parts"])],
        [said("assistant", {"type": "reasoning", "content": "hmm"}, "answer")],
    ),
    "chunks and then the whole": ([said("user", "new")], [said("assistant", t) for t in ("ans", "wer", "answer")]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("place", ["agent", "model", "structured log"])
def test_message_shapes(shape, place):
    capture = Capture()
    question, answer = SHAPES[shape]
    with capture.agent(*(SHAPES[shape] if place == "agent" else ())):
        with capture.chat(*(SHAPES[shape] if place == "model" else ())):
            if place == "structured log":
                content = {"gen_ai.input.messages": question, "gen_ai.output.messages": answer}
                capture.logger().emit(LogRecord(event_name="gen_ai.client.inference.operation.details", body=content))
    assert texts(capture) == ("new", "answer")


def test_the_oldest_conventions_flatten_messages_into_attributes():
    capture = Capture()
    flat = {f"gen_ai.prompt.{n}.{key}": v for n in range(12) for key, v in (("role", "user"), ("content", f"q{n}"))}
    with capture.agent():
        done(
            capture.chat(
                attributes=flat | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "a"}
            )
        )
    assert texts(capture) == ("q11", "a")


@pytest.mark.parametrize(
    ("part", "placeholder"),
    [
        ({"type": "blob", "modality": "image", "mime_type": "image/png", "content": IMAGE}, "[image]"),
        ({"type": "uri", "modality": "video", "uri": "gs://bucket/clip"}, "[video]"),
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, "[image]"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA"}}, "[audio]"),
        ({"type": "document", "source": {"type": "base64", "data": "AAAA"}}, "[file]"),
        ({"inline_data": {"mime_type": "image/png", "data": "AAAA"}, "text": None}, "[image]"),
        ({"image": {"format": "png", "source": {"bytes": "AAAA"}}}, "[image]"),
        ({"type": "text", "content": f"data:image/png;base64,{IMAGE[:999]}"}, "[image]"),
    ],
    ids=range(8),
)
def test_media_becomes_a_placeholder_and_the_text_is_kept(part, placeholder):
    capture = Capture()
    done(capture.agent([said("user", "What is this?", part)], "a cat"))
    record = capture.record()
    assert (record.input_text, record.truncated) == (f"What is this?\n{placeholder}", False)


def test_escaped_text_is_decoded():
    capture = Capture()
    assert "\\u" in json.dumps("größer 📦")
    with capture.agent("größer 📦", "注文"):
        done(capture.tool(arguments={"q": "é"}, result={"r": "ü"}))
    assert texts(capture) == ("größer 📦", "注文")
    assert capture.event().tool_calls == (ToolActivity("search", {"q": "é"}, {"r": "ü"}),)


def test_a_lone_surrogate_costs_only_itself():
    capture = Capture()
    done(capture.agent("a\ud83db", "fine"))
    assert texts(capture) == ("a\ufffdb", "fine")


@pytest.mark.parametrize("text", ["[urgent] help", "[1] is wrong", '{"order": "A1"}', "{", "42", '"quoted"', "null"])
def test_a_message_that_looks_like_json_stays_as_it_was_typed(text):
    capture = Capture()
    done(capture.agent(text, text), capture.start("a", AGENT | {"input.value": text, "input.mime_type": "text/plain"}))
    assert [(record.input_text, record.truncated) for record in capture.records()] == [(text, False)] * 2


def test_json_cut_by_the_length_limit_keeps_what_can_be_read():
    capture = Capture(span_limits=SpanLimits(max_attribute_length=100))
    with capture.agent("Where is my parcel? " * 20, "a"):
        done(capture.tool(arguments={"city": "Oslo", "note": "n" * 200}, result="r" * 200))
    record = capture.record()
    assert record.truncated
    assert record.input_text.startswith("Where is my parcel? Where")
    assert (record.tool_calls[0].arguments["city"], record.tool_calls[0].result) == ("Oslo", "r" * 100)


def test_a_plain_text_cut_by_the_length_limit_marks_the_record():
    capture = Capture(span_limits=SpanLimits(max_attribute_length=100))
    done(capture.start("a", AGENT | {"input.value": "q" * 200}))
    assert (capture.record().input_text, capture.record().truncated) == ("q" * 100, True)


def test_a_history_cut_short_gives_way_to_the_whole_message():
    capture = Capture(span_limits=SpanLimits(max_attribute_length=100))
    state = json.dumps({"messages": [{"role": "user", "content": text} for text in ("old " * 40, "new")]})
    flat = {"llm.input_messages.1.message.role": "user", "llm.input_messages.1.message.content": "new"}
    with capture.start("a", AGENT | {"input.value": state}):
        done(capture.start("model", LLM | flat))
    assert capture.event().input_text == "new"


def test_json_can_be_cut_anywhere():
    whole = 'é "x" \\ 📦 end'
    for text in (json.dumps([said("user", whole)], ensure_ascii=escaped) for escaped in (True, False)):
        for end in range(text.index("end") - 40, len(text)):
            decode = Decoder()
            [message] = decode(text[:end])
            assert decode.cuts == 1
            assert whole.startswith(message["parts"][0].get("content", "") if message.get("parts") else "")


@pytest.mark.parametrize(("oldest_left", "is_cut"), [(0, False), (20, True)])
def test_a_long_chat_past_the_attribute_limit(oldest_left, is_cut):
    capture = Capture()
    flat = {}
    for n in range(oldest_left, 201):
        flat[f"llm.input_messages.{n}.message.role"] = "assistant" if n % 2 else "user"
        flat[f"llm.input_messages.{n}.message.content"] = f"text {n}"
    with capture.start("helper", AGENT), capture.start("model", LLM | {"llm.token_count.prompt": 9}) as span:
        span.set_attributes({"llm.output_messages.0.message.content": "answer"} | flat)
    assert texts(capture) == ("text 200", "answer")
    conversation = capture.event().conversation
    assert (conversation.history[-1].text, conversation.history_cut) == ("text 199", is_cut)
    assert dict(capture.span("model").attributes) == LLM | {"llm.token_count.prompt": 9}


@pytest.mark.parametrize(
    ("given_to_agent", "expected"),
    [
        ({"args": ["new"], "kwargs": {"history": SHAPES["genai"][0][:2]}}, "new"),
        ({"args": ["u-1", SHAPES["genai"][0]], "kwargs": {}}, "new"),
        ({"args": [], "kwargs": {"user": "u-1", "question": "new"}}, "new"),
        ({"ticket": "new", "customer_id": "c-1"}, "new"),
        ({"args": ["u-1", "one of several texts"], "kwargs": {}}, "what the model was asked"),
    ],
)
def test_the_question_among_a_functions_arguments(given_to_agent, expected):
    capture = Capture()
    with capture.start("helper", AGENT | {"input.value": json.dumps(given_to_agent)}):
        done(capture.chat("what the model was asked"))
    assert capture.event().input_text == expected


def test_a_structured_answer_is_its_json_text():
    capture = Capture()
    done(capture.start("helper", AGENT | {"output.value": '{"eta": 2, "late": false}'}))
    assert json.loads(capture.event().output_text) == {"eta": 2, "late": False}


def test_a_sub_agents_and_a_guardrails_messages_are_not_the_runs():
    capture = Capture()
    guardrail = {"openinference.span.kind": "GUARDRAIL"}
    with capture.agent():
        with capture.start("check", guardrail):
            done(capture.chat("is it rude?", "no"))
        done(capture.chat("q", [said("assistant", "One moment.", asks("1"))]))
        with capture.tool(result="the tool's answer"), capture.agent("task", "sub-answer", name="helper"):
            done(capture.chat("task", "sub-answer"))
        with capture.start("check", guardrail):
            done(capture.chat("is it wrong?", "no"))
    assert texts(capture) == ("q", "the tool's answer")


KEYS = "role type parts content text message messages data kwargs args id name function arguments tool_calls response"
WORDS = ["user", "assistant", "tool", "text", "tool_call", "tool_call_response", "reasoning", "image", "", "{", "x"]
ANY_JSON = st.recursive(
    st.none() | st.integers(-1, 1) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=15)
@given(ANY_JSON)
def test_no_payload_makes_a_reader_raise(value):
    with Capture() as capture:
        for reader in (
            each for each in BUILT_IN_READERS if each.scopes and {"agent", "model", "tool"} <= {*each.kinds.values()}
        ):
            keys = (*reader.input_keys, *reader.output_keys, *reader.argument_keys, *reader.result_keys, "metadata")
            content = dict.fromkeys((*keys, "input.value", "output.value"), json.dumps(value))
            kinds = {kind: {reader.kind_key: word} | content for word, kind in reader.kinds.items()}
            with capture.start("a", kinds["agent"] | {"gen_ai.operation.name": "invoke_agent"}, reader.scopes[0]):
                done(*(capture.start("b", kinds[kind], reader.scopes[0]) for kind in ("model", "tool", "model")))
        events = capture.events()
        assert len(events) == len(capture.records()) > 15
        for event in events:
            assert event.metadata and isinstance(event.user_id + event.input_text + event.output_text, str)
            # "{" is JSON that was cut. Otherwise only a reader that raised marks a run.
            assert not event._run.truncated or '"{"' in json.dumps(value)


@pytest.mark.parametrize(
    ("parts", "answer"), [(["It ships ", "today", "."], "It ships today."), (["Yes.", "Today."], "Yes.\nToday.")]
)
def test_a_sentence_that_the_model_split_into_parts_is_whole(parts, answer):
    capture = Capture()
    done(capture.agent("q", [said("assistant", *parts)]))
    assert texts(capture) == ("q", answer)


def test_a_streamed_request_has_its_arguments_beside_its_content():
    capture = Capture()
    request = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "1", "name": "search", "input": {}, "partial_json": '{"page": 2}'}],
        "tool_calls": [{"id": "1", "name": "search", "args": {"page": 2}}],
    }
    with capture.agent():
        done(capture.chat("q", [request]), capture.tool(call_id="1"))
    assert [call.arguments for call in capture.event().tool_calls] == [{"page": 2}]


LANGCHAIN_FIELDS = "additional_kwargs={}, response_metadata={}"


@pytest.mark.parametrize("mime_type", ["text/plain", ""])
@pytest.mark.parametrize(
    "recorded",
    [
        "[{'role': 'user', 'content': 'old'}, {'role': 'user', 'content': \"it's a=1\"}]",
        f"{{'messages': [AIMessage(content='old'), HumanMessage(content=\"it's a=1\", {LANGCHAIN_FIELDS})]}}",
        f'HumanMessage(content="it\'s a=1", {LANGCHAIN_FIELDS})',
        "content=\"it's a=1\" additional_kwargs={} response_metadata={} id='7'",
        "[ChatMessage(role=<MessageRole.USER: 'user'>, blocks=[TextBlock(block_type='text', text=\"it's a=1\")])]",
        'parts=[Part(\n  text="""it\'s a=1"""\n)] role=\'user\'',
        "{'messages': [('user', \"it's a=1\")], 'db': <Pool object at 0x7f>, 'at': datetime.date(2026, 1, 2)}",
    ],
    ids=range(7),
)
def test_the_question_in_a_repr_of_messages(recorded, mime_type):
    capture = Capture()
    done(capture.start("a", AGENT | {"input.value": recorded, "input.mime_type": mime_type}))
    assert capture.event().input_text == "it's a=1"


def test_the_question_among_printed_messages_in_json():
    printed = ["content='old' additional_kwargs={} tool_calls=[]", "content='new' additional_kwargs={}"]
    capture = Capture()
    done(capture.start("a", AGENT | {"input.value": json.dumps({"messages": printed})}))
    assert capture.event().input_text == "new"


def test_a_repr_that_is_too_long_to_read_gives_way_to_the_models_input():
    capture = Capture()
    with capture.start("a", AGENT | {"input.value": f"[HumanMessage(content='{'old ' * 30_000}')]"}):
        done(capture.chat("new"))
    assert capture.event().input_text == "new"


@pytest.mark.parametrize("text", ["[print(1)]", "content=king", "role='admin' fails", "['a'] is a list", "f(x='1')"])
def test_a_question_that_looks_like_python_stays_as_it_was_typed(text):
    capture = Capture()
    done(capture.start("a", AGENT | {"input.value": text, "input.mime_type": "text/plain"}))
    assert capture.event().input_text == text


def test_dense_json_is_parsed_only_as_far_as_the_memory_limit_allows():
    rows = [{"id": number, "email": f"u{number}@example.com"} for number in range(20_000)]
    text, decode = json.dumps(rows), Decoder(Limits(max_memory_bytes=2**20))
    tracemalloc.start()
    heads = [decode.value(text) for _ in range(5)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20 < 2 * len(text)
    assert decode.cuts == 5
    *whole, last = heads[0]
    assert whole and whole == rows[: len(whole)] and last.items() <= rows[len(whole)].items()
    assert decode.value('{"small": true}') == {"small": True}


def test_a_long_text_takes_no_more_once_parsed_and_is_not_cut():
    decode = Decoder(Limits(max_memory_bytes=2**20))
    assert len(decode.value(json.dumps({"text": "word " * 100_000}))["text"]) == 500_000
    assert decode.cuts == 0
