import asyncio
import sys
from dataclasses import replace

import pytest

import agent_capture
from agent_capture import ToolActivity, default_redactor
from agent_capture.core.conversation import Conversation, Message, ToolCall, Turn
from agent_capture.redactors import Presidio, chain, keep_all, keep_only, map_strings
from agent_capture.settings import values
from tests.redactors.samples import record
from tests.support.pipeline import Pipeline

CALLS = (
    ToolActivity("search", {"q": "hat", "user": "ann"}, {"items": [{"sku": 1, "by": "bob"}, "text"], "n": 2}),
    ToolActivity("pay", {"q": "card"}, "declined", error=True),
)
FULL = record("in", "out", tool_calls=CALLS)


def test_map_strings_reaches_keys_and_the_text_of_objects():
    given = record("a", "b", {"k": ["v", 1, None, (KeyError,)]}, "r")
    assert map_strings(str.upper)(given) == record("A", "B", {"K": ["V", 1, None, ["<CLASS 'KEYERROR'>"]]}, "R")


def test_keys_that_become_equal_lose_no_value():
    redacted = map_strings(lambda _: "x")(record(arguments={"a": 1, "b": 2, "c": 3}))
    assert redacted.tool_calls[0].arguments == {"x": 1, "x#2": 2, "x#3": 3}


def test_map_strings_refuses_a_result_that_is_no_text():
    with pytest.raises(TypeError, match="must return a str, not NoneType"):
        map_strings(lambda _: None)(FULL)


@pytest.mark.parametrize(
    ("redactor", "texts", "search", "pay"),
    [
        (keep_only("input_text"), ("in", ""), (None, None), (None, None)),
        (keep_only("arguments.q"), ("", ""), ({"q": "hat"}, None), ({"q": "card"}, None)),
        (keep_only("result.items.sku"), ("", ""), (None, {"items": [{"sku": 1}, None]}), (None, None)),
        (keep_only("output_text", tools="pay"), ("", "out"), (None, None), ({"q": "card"}, "declined")),
        (keep_only("result", tools=["pay"]), ("", ""), (None, None), (None, "declined")),
        (keep_only(tools=[]), ("", ""), (None, None), (None, None)),
    ],
)
def test_keep_only(redactor, texts, search, pay):
    calls = (ToolActivity("search", *search), ToolActivity("pay", *pay, error=True))
    assert redactor(FULL) == record(*texts, tool_calls=calls)


@pytest.mark.parametrize("fields", [(), ("input",), ("input_text.a",), ("result.",)])
def test_keep_only_refuses_unknown_fields(fields):
    with pytest.raises(ValueError, match=r"field|not one of"):
        keep_only(*fields)


def test_keep_only_drops_the_conversation_unless_it_is_named_and_limits_its_calls():
    def conversation(*results):
        calls = tuple(ToolCall(call.name, None, result) for call, result in zip(CALLS, results, strict=True))
        return Conversation("rules", (Message("assistant", "hello", calls),), (Turn("a", "bye"),), ("page",))

    given = replace(FULL, conversation=conversation({"n": 2, "by": "bob"}, "declined"), history_length=1)
    assert keep_only("input_text", "output_text", "arguments", "result")(given) == replace(given, conversation=None)
    assert keep_only("conversation")(given).conversation == given.conversation
    assert keep_only("conversation", tools="pay")(given).conversation == conversation(None, "declined")
    assert keep_only("conversation", "result.n")(given).conversation == conversation({"n": 2}, None)


async def exclaim(given):
    await asyncio.sleep(0)
    return replace(given, input_text=given.input_text + "!")


def test_a_chain_runs_in_order_and_is_async_only_if_it_must_be():
    assert chain(keep_all, map_strings(str.upper), keep_only("input_text"))(FULL).input_text == "IN"
    assert asyncio.run(chain(exclaim, map_strings(lambda text: text * 2), exclaim)(FULL)).input_text == "in!in!!"


def test_a_chain_cannot_bring_back_what_was_omitted_or_hide_a_cut():
    omit, revive = (lambda r: replace(r, content="omitted")), (lambda r: replace(r, content="redacted"))
    assert chain(omit, revive)(FULL) == default_redactor(FULL)
    assert chain(lambda r: replace(r, truncated=True), lambda r: FULL)(FULL).truncated


def test_a_chain_stops_at_a_wrong_result():
    with pytest.raises(TypeError, match="must return a CaptureRecord, not NoneType"):
        chain(lambda _: None, keep_all)(FULL)


def test_presidio_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "presidio_analyzer", None)
    with pytest.raises(ImportError, match=r"otel-agent-capture\[presidio\]"):
        Presidio()


def test_a_named_and_an_async_redactor_in_the_pipeline():
    pipeline = Pipeline(redactor=chain(values.redactor("keep_all,mask"), exclaim))
    with agent_capture.invocation("support", "I am ann@example.com", tracer_provider=pipeline.tracer_provider):
        pass
    assert [each.input_text for each in pipeline.records()] == ["I am <EMAIL_1>!"]
    pipeline.assert_no_leak("ann@example.com")
