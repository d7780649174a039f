import json
from dataclasses import FrozenInstanceError, fields, replace
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_capture import (
    CAPTURE_SCHEMA_VERSION,
    CaptureEvent,
    CaptureRecord,
    ToolActivity,
    default_redactor,
    redact_text,
)
from agent_capture.core.conversation import Conversation, Message, ToolCall, Turn
from agent_capture.core.fields import table
from agent_capture.core.record import record_schema

DOCS = Path(__file__).parents[2] / "docs"
CALL = ToolActivity("find", {"q": "secret"}, "secret", True)
STRUCTURE = ("r1", "2026-03-04T05:06:07+00:00", "support", "t-s", ("rule",), "failed")
RECORD = CaptureRecord(*STRUCTURE, "secret in", "secret out", (CALL,), "KeyError", "redacted")
EVENT = CaptureEvent(
    "support", "t-s", "secret", "secret", None, "failed", "secret", "secret", (CALL,), None, {"a": "secret"}
)
JSON = {
    "schemaVersion": 1,
    "id": "r1",
    "capturedAt": "2026-03-04T05:06:07+00:00",
    "agentName": "support",
    "invocationId": "t-s",
    "reasons": ["rule"],
    "status": "failed",
    "errorType": "KeyError",
    "inputText": "secret in",
    "outputText": "secret out",
    "toolCalls": [{"name": "find", "arguments": {"q": "secret"}, "result": "secret", "error": True}],
    "content": "redacted",
}
OMITTED = JSON | {
    "inputText": "",
    "outputText": "",
    "toolCalls": [{"name": "find", "arguments": None, "result": None, "error": True}],
    "content": "omitted",
}


def without(*keys):
    return {key: value for key, value in JSON.items() if key not in keys}


def test_the_exact_json():
    assert CAPTURE_SCHEMA_VERSION == 1
    assert json.dumps(RECORD.to_json()) == json.dumps(JSON)
    assert replace(RECORD, truncated=True).to_json() == JSON | {"truncated": True}


def test_the_log_body_holds_tool_values_as_json_text():
    calls = [{"name": "find", "arguments": '{"q":"secret"}', "result": '"secret"', "error": True}]
    assert RECORD.to_log_body() == JSON | {"toolCalls": calls}


@pytest.mark.parametrize("content", ["omitted", "Redacted", "", None])
def test_only_a_redacted_record_is_written_with_content(content):
    record = replace(RECORD, content=content)
    assert record.to_json() == record.to_log_body() == OMITTED


def test_the_defaults_keep_no_content():
    bare = CaptureRecord(*STRUCTURE, "", "", (ToolActivity("find", error=True),), "KeyError")
    assert default_redactor(RECORD) == bare
    assert bare.to_json() == OMITTED
    assert redact_text("secret") == ""


@pytest.mark.parametrize("data", [without("content"), JSON | {"content": "omitted"}])
def test_reading_drops_content_that_is_not_marked_redacted(data):
    assert CaptureRecord.from_json(data) == CaptureRecord.from_log_body(data) == default_redactor(RECORD)


def test_reading_fills_in_defaults_and_ignores_new_keys():
    read = CaptureRecord.from_json(without("reasons", "status", "schemaVersion") | {"later": 1})
    assert read == replace(RECORD, reasons=(), status="completed")


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (JSON | {"content": "raw"}, "content"),
        (JSON | {"content": ["redacted"]}, "content"),
        (JSON | {"schemaVersion": 2}, "schemaVersion"),
        (JSON | {"schemaVersion": "1"}, "schemaVersion"),
        (JSON | {"reasons": "rule"}, "reasons"),
        (JSON | {"inputText": ["secret"]}, "inputText"),
        (JSON | {"toolCalls": ["secret"]}, "tool call"),
        (JSON | {"conversation": {"history": [{"role": "user", "text": ["secret"]}]}}, "message's 'text'"),
        (JSON | {"signals": "secret"}, "signals"),
        (without("id"), "id"),
        (["secret"], "object"),
    ],
)
def test_bad_json_is_refused_by_field_and_not_quoted(data, named):
    with pytest.raises(ValueError, match=named) as raised:
        CaptureRecord.from_json(data)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("value", "field"), [(CALL, "name"), (EVENT, "status"), (RECORD, "status")])
def test_the_types_are_frozen_and_show_no_content(value, field):
    with pytest.raises(FrozenInstanceError):
        setattr(value, field, "x")
    assert getattr(replace(value, **{field: "x"}), field) == "x"
    assert "secret" not in repr(value)


def test_an_events_flags():
    assert EVENT.failed is EVENT.tool_error is True
    other = replace(EVENT, status="cancelled", tool_calls=(ToolActivity("a"),))
    assert other.failed is other.tool_error is False


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6)


def records(texts, values):
    calls = st.lists(st.builds(ToolActivity, texts, values, values, st.booleans()), max_size=2).map(tuple)
    changes = {"input_text": texts, "tool_calls": calls, "error_type": st.none() | texts, "truncated": st.booleans()}
    return st.fixed_dictionaries(changes).map(lambda fields: replace(RECORD, **fields))


texts = st.text('a"\\\n\0é\u2028📦{', max_size=6) | st.sampled_from(["null", "[1]", '{"a": 1}'])
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.just(2**70)
odd_texts = st.text("a\ud800\udc00", max_size=3)
odd_values = odd_texts | st.floats() | st.binary() | st.sampled_from([datetime.min, 10**400, {1}, (1,), KeyError("a")])


@given(records(texts, nested(st.none() | st.booleans() | numbers | texts, texts)))
def test_round_trips(record):
    assert CaptureRecord.from_json(json.loads(json.dumps(record.to_json()))) == record
    assert CaptureRecord.from_log_body(record.to_log_body()) == record
    assert all(ToolActivity.from_json(call.to_json()) == call for call in record.tool_calls)


@given(records(odd_texts, nested(odd_values, odd_texts | st.integers() | st.none())))
def test_any_value_is_written_as_strict_json_and_reads_back_the_same_both_ways(record):
    data = json.loads(json.dumps(record.to_json(), allow_nan=False, ensure_ascii=False).encode())
    assert CaptureRecord.from_json(data).to_json() == data
    assert CaptureRecord.from_log_body(record.to_log_body()).to_json() == data


def test_cycles_and_deep_nesting_become_text():
    cycle, deep = [], "end"
    cycle.append(cycle)
    for _ in range(100):
        deep = [deep]
    data = ToolActivity("a", cycle, deep).to_json()
    assert data["arguments"] == ["<cycle>"]
    assert json.dumps(data["result"]) == "[" * 64 + json.dumps("[" * 36 + '"end"' + "]" * 36) + "]" * 64


CONVERSATION = {
    "instructions": "secret rules",
    "history": [
        {"role": "user", "text": "secret"},
        {"role": "assistant", "text": "", "toolCalls": [{"name": "find", "arguments": {}, "result": "secret"}]},
    ],
    "turns": [
        {
            "agent": "support",
            "text": "secret",
            "toolCalls": [{"name": "find", "arguments": {"q": "secret"}}],
            "finishReason": "tool_call",
            "errorType": None,
        }
    ],
    "documents": ["secret"],
}
NEW_STRUCTURE = {
    "service": "shop",
    "release": "1.2.0",
    "durationMs": 12.5,
    "inputTokens": 0,
    "outputTokens": 7,
    "models": ["small-1"],
    "finishReason": "stop",
    "signals": [],
    "issue": "0123456789ab",
    "errorSite": "shop.tools:find",
    "labels": {"tier": "gold", "beta": True, "shard": 3},
    "userHash": "0123456789abcdef",
    "sessionHash": "fedcba9876543210",
}
FULL = JSON | NEW_STRUCTURE | {"truncated": True, "historyLength": 0, "conversation": CONVERSATION}
FULL["toolCalls"] = [JSON["toolCalls"][0] | {"agent": "billing", "errorType": "KeyError"}]


def test_every_field_is_written_as_it_was_read():
    assert FULL.keys() == {field.key for field in table(CaptureRecord)}
    record = CaptureRecord.from_json(FULL)
    assert record.to_json() == FULL
    assert (record.signals, record.conversation.history[1].tool_calls[0].result) == ((), "secret")
    assert "secret" not in repr(record) + repr(record.conversation)


def test_an_absent_key_means_unknown():
    record = CaptureRecord.from_json(JSON)
    assert record.signals is record.history_length is record.conversation is record.tool_calls[0].agent is None


def test_the_conversation_is_json_text_in_a_log_body():
    record = CaptureRecord.from_json(FULL)
    assert json.loads(record.to_log_body()["conversation"]) == CONVERSATION
    assert CaptureRecord.from_log_body(record.to_log_body()) == record


def test_a_structure_only_record_has_all_structure_and_nothing_about_content():
    record = CaptureRecord.from_json(FULL)
    for data in (default_redactor(record).to_json(), replace(record, content="omitted").to_log_body()):
        assert data.items() >= NEW_STRUCTURE.items()
        assert FULL.keys() - data.keys() == {"historyLength", "conversation"}
        assert "secret" not in json.dumps(data)
    assert CaptureRecord.from_json(FULL | {"content": "omitted"}) == default_redactor(record)


@pytest.mark.parametrize("part", [CaptureRecord, ToolActivity, Conversation, Message, Turn, ToolCall])
def test_every_field_is_declared_as_structure_or_content(part):
    assert [field.name for field in table(part)] == [field.name for field in fields(part)]


def test_the_published_schema_is_the_tables():
    """`make generate` writes it anew."""
    assert json.loads((DOCS / "record.schema.json").read_text()) == record_schema()


def test_the_format_page_explains_every_key():
    page = (DOCS / "record-format.md").read_text()
    parts = (CaptureRecord, ToolActivity, Conversation, Message, Turn, ToolCall)
    assert [field.key for part in parts for field in table(part) if f"{field.key}`" not in page] == []


def test_the_schema_allows_later_keys_and_no_content_in_a_structure_only_record():
    ids = {"id": "a" * 32, "invocationId": f"{'b' * 32}-{'c' * 16}"}
    record = CaptureRecord.from_json(FULL | ids)
    for data in (record.to_json() | {"later": 1, "reasons": ["later"]}, record.to_log_body()):
        jsonschema.validate(data, record_schema())
    bare = default_redactor(record).to_json()
    jsonschema.validate(bare, record_schema())
    for content in ({"conversation": CONVERSATION}, {"inputText": "a"}, {"toolCalls": JSON["toolCalls"]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(bare | content, record_schema())
