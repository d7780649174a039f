"""OTLP/JSON as other writers spell it. One odd value never costs the rest of its batch."""

import json
from pathlib import Path

import pytest

from agent_capture.otlp import formats
from tests.cli.samples import agent, lines, log, logs, record, record_log, span, traces, write

ODD = {"odd": "HERE"}
BAD_VALUES = {
    b'{"stringValue": "SECRET \xe2\x80"}': "not UTF-8 text",
    b'{"stringValue": ["SECRET"]}': "Expected `str | null`, got `array`",
    b'{"intValue": "SECRET"}': "Expected `int`, got `str`",
    b'{"bytesValue": "SECRET!"}': "Invalid base64",
}


def write_with(value, *requests):
    Path("f").write_bytes(lines(*requests).encode().replace(b'{"stringValue": "HERE"}', value))


def only_span(**fields):
    text = json.dumps(traces(span(1, "chat", {}) | fields)).encode()
    [decoded] = formats.read_json(text, lambda noun, cause: pytest.fail(cause)).spans
    return decoded


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (rb'{"stringValue": "cut \ud83d"}', "cut \ufffd"),
        (rb'{"stringValue": "\ude00 cut"}', "\ufffd cut"),
        (b'{"stringValue": "\xed\xa0\xbd"}', "\ufffd"),
        (b'{"stringValue": "text", "intValue": null}', "text"),
    ],
)
def test_an_odd_text_is_read(cli, value, text):
    write_with(value, traces(agent(1, "HERE")), logs(record_log(record(inputText="HERE"))))
    for result in cli("list", "f", "--json"), cli("replay", "f", "--json", "--redactor", "keep_all"):
        assert [each["inputText"] for each in result.json] == [text]
        assert "skipped" not in result.err


@pytest.mark.parametrize("text", ["+/8=", "+/8", "-_8=", "-_8"])
def test_each_kind_of_base64(text):
    attributes = [{"key": "k", "value": {"arrayValue": {"values": [{"bytesValue": text}]}}}]
    decoded = only_span(attributes=attributes, spanId="A" * 8 + text)
    assert (decoded.attributes, decoded.span_id) == ({"k": [b"\xfb\xff"]}, 0xFBFF)


@pytest.mark.parametrize(
    ("kind", "code", "read"),
    [
        ("SPAN_KIND_NEW", "STATUS_CODE_NEW", ("INTERNAL", "UNSET")),
        (9, -1, ("INTERNAL", "UNSET")),
        ("Server", "error", ("SERVER", "ERROR")),
    ],
)
def test_an_unknown_enum_value_is_the_default(kind, code, read):
    decoded = only_span(kind=kind, status={"code": code})
    assert (decoded.kind.name, decoded.status.status_code.name) == read


def test_null_stands_for_any_field(cli):
    scopes = [{"scope": {"name": None}, "spans": [agent(1)], "logRecords": None}, {"scope": None, "spans": None}]
    write("f", {"resourceSpans": [{"resource": None, "scopeSpans": scopes}, {"scopeSpans": None}]})
    assert cli("replay", "f").err == "Found 1 run in 1 span and 0 log records, and kept 1.\n"


@pytest.mark.parametrize("value", BAD_VALUES)
def test_a_bad_value_costs_only_its_span(cli, value):
    write_with(value, traces(span(1, "chat", ODD), agent(2, trace=2)))
    result = cli("audit", "f", "--json")
    assert (result.code, [row["key"] for row in result.json]) == (1, ["gen_ai.input.messages"])
    assert f"f: skipped 1 bad span (line 1: {BAD_VALUES[value]}" in result.err and "SECRET" not in result.err


@pytest.mark.parametrize("value", BAD_VALUES)
def test_a_bad_value_costs_only_its_log_record(cli, value):
    bad = log("hello", ODD)
    write_with(value, logs(record_log(record("a")), bad, bad), logs(bad, record_log(record("b"))))
    result = cli("list", "f", "--json")
    assert result.ids == ["a", "b"]
    assert f"f: skipped 3 bad log records on lines 1, 2 (line 1: {BAD_VALUES[value]}" in result.err


def test_a_bad_resource_costs_no_record(cli):
    write_with(b'{"intValue": "x"}', logs(record_log(record("a")), service="HERE"))
    result = cli("list", "f", "--json")
    assert result.ids == ["a"] and "skipped 1 bad resource" in result.err


def test_audit_does_not_pass_a_span_that_it_could_not_read(cli):
    result = cli("audit", write("f", traces(span(1, "GET", {}), agent(2) | {"spanId": "short"})))
    assert result.code == 2 and "an id is not 16 hex digits" in result.err and "could not be checked" in result.err


def test_a_record_without_its_event_name_is_told_from_our_own_warnings(cli):
    nameless = record_log(record("a"), {"gen_ai.agent.name": "support"}) | {"eventName": ""}
    assert cli("audit", write("f", logs(nameless, scope="agent_capture"))).code == 0
    result = cli("list", write("f", logs(log("the guard is on"), nameless, scope="agent_capture")), "--json")
    assert (result.ids, result.err) == (["a"], "")


@pytest.mark.parametrize("depth", [150, 1200])
@pytest.mark.parametrize("command", ["audit f", "replay f", "show f r1"])
def test_a_very_deep_value_is_read_or_counted(cli, command, depth):
    deep = b'{"arrayValue": {"values": [' * depth + b"{}" + b"]}}" * depth
    write_with(deep, traces(agent(1)), logs(record_log(record())), logs(log("HERE"), record_log(record(), ODD)))
    result = cli(*command.split())
    assert result.code == command.startswith("audit")
    assert "skipped" not in result.err or (depth > 150 and "nested too deeply" in result.err)
