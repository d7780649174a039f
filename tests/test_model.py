import json
from dataclasses import FrozenInstanceError, replace
from datetime import datetime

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
