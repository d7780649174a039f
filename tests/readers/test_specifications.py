"""Spans that the vocabularies' specifications allow, although no recorded framework sends them."""

import json

import pytest

from tests.readers.spans import Capture, done, said

KIND, OBSERVATION = "openinference.span.kind", "langfuse.observation."
QUESTION, ANSWER = 'Où est "mon" colis ?', "À Lyon.\nDemain."
HISTORY = [{"role": "user", "content": "earlier"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 64}}


def as_json(value, side):
    return {f"{side}.value": json.dumps(value), f"{side}.mime_type": "application/json"}


def observed(value):
    sides = {"type": "agent", "input": json.dumps(value), "output": json.dumps(ANSWER)}
    return {OBSERVATION + key: text for key, text in sides.items()}


AGENTS = {
    "JSON strings": {KIND: "AGENT", **as_json(QUESTION, "input"), **as_json(ANSWER, "output")},
    "history beside the question": {
        KIND: "AGENT",
        **as_json({"chat_history": HISTORY, "frage": QUESTION}, "input"),
        "output.value": ANSWER,
    },
    "Langfuse's JSON strings": observed(QUESTION),
    "history as an argument": observed({"args": [QUESTION], "kwargs": {"history": HISTORY}}),
    "a long id as an argument": observed({"args": ["f" * 32, QUESTION], "kwargs": {}}),
    "a JSON text for each message": {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.input.messages": [json.dumps(said("system", "rules")), json.dumps(said("user", QUESTION))],
        "gen_ai.output.messages": [json.dumps(said("assistant", ANSWER))],
    },
}
TURNS = {
    "a text completion": {KIND: "LLM", "llm.prompts.0.prompt.text": QUESTION, "llm.choices.0.completion.text": ANSWER},
    "several choices": {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([said("user", QUESTION)]),
        "gen_ai.output.messages": json.dumps(
            [said("assistant", text) | {"finish_reason": "stop"} for text in (ANSWER, "another")]
        ),
    },
}


@pytest.mark.parametrize("attributes", AGENTS.values(), ids=AGENTS)
def test_an_agents_texts(attributes):
    capture = Capture()
    done(capture.start("clerk", attributes))
    assert (capture.event().input_text, capture.event().output_text) == (QUESTION, ANSWER)


@pytest.mark.parametrize("attributes", TURNS.values(), ids=TURNS)
def test_a_turns_texts(attributes):
    capture = Capture()
    with capture.agent():
        done(capture.start("model", attributes))
    assert (capture.event().input_text, capture.event().output_text) == (QUESTION, ANSWER)


@pytest.mark.parametrize(
    ("content", "text"),
    [([{"type": "text", "text": "This?"}, IMAGE], "This?\n[image]"), ([{"type": "sofa"}], '[{"type": "sofa"}]')],
)
def test_flattened_content_is_read_as_parts_only_if_it_is_parts(content, text):
    capture = Capture()
    with capture.agent():
        done(capture.start("x.chat", {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": json.dumps(content)}))
    assert capture.event().input_text == text


def test_history_does_not_stand_in_for_an_empty_message():
    capture = Capture()
    done(capture.agent([said("user", "earlier"), said("assistant", "answered"), said("user", "")], "Pardon?"))
    assert capture.event().input_text == ""
