"""The second line of defence, on telemetry that no guard has seen."""

import json
import re

import pytest

from agent_capture.core.step import LogEntry
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.readers.registry import registered
from tests.collector import output
from tests.collector.application import CANARY, Application
from tests.collector.servers import CONFIGS, STRIPPING, Collector

# These have content on ordinary spans or in the application's logs. Only its place in a trace gives that away.
BEYOND_A_COLLECTOR = ("logfire-openai", "logfire-openai-agent", "ordinary-http-db", "spring-ai")
RECORDINGS = sorted(
    path
    for path in (CONFIGS.parent / "tests" / "recordings").rglob("*.jsonl")
    if path.parent.name not in BEYOND_A_COLLECTOR
)


@pytest.fixture
def stripping(tmp_path):
    with Collector(tmp_path, *STRIPPING, KEEP_ATTRIBUTES="shop.tenant|shop.plan") as collector:
        yield collector


def post(collector, request):
    collector.post("/v1/traces" if "resourceSpans" in request else "/v1/logs", json.dumps(request).encode(), "json")


def encoded(value):
    match value:
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
        case list():
            return {"arrayValue": {"values": list(map(encoded, value))}}
    return {{str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": encoded(value)} for key, value in attributes.items()]


def post_span(collector, attributes, scope="shop", **fields):
    span = {"traceId": "1" * 32, "spanId": "1" * 16, "name": "work", "attributes": pairs(attributes), **fields}
    post(collector, {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [span]}]}]})


def post_log(collector, attributes, scope="shop", **fields):
    log = {"body": encoded({"content": CANARY}), "attributes": pairs(attributes), **fields}
    post(collector, {"resourceLogs": [{"scopeLogs": [{"scope": {"name": scope}, "logRecords": [log]}]}]})


def listed(field):
    return sorted({value for reader in registered().readers for value in getattr(reader, field)})


def test_it_keeps_the_attributes_that_the_guard_keeps(stripping):
    prefixes = listed("key_prefixes") + listed("numeric_prefixes") + listed("content_prefixes")
    keys = listed("safe_keys") + [prefix + end for prefix in prefixes for end in ("", "other", "two words", "a=1\nb")]
    keys += ["unknown", "shop.tenant", "shop.plan", "shop.tenant.notes"]
    keys += ["acme.usage.units", "acme.cached_tokens", "retrieval.documents.0.document.score", "db.name"]
    values = [
        "text",
        "two words",
        "<class 'a.B'>",
        "12",
        "true",
        "",
        12,
        -1,
        2.5,
        1e-9,
        1e30,
        False,
        [1],
        ["a=1\n"],
        {"a": 1},
    ]
    sent = [dict.fromkeys(keys, value) for value in values]
    for attributes in sent:
        post_span(stripping, attributes)
        post_log(stripping, attributes)
    stripping.stop()

    guard = Guard(registered(), RunErrors(), ["shop.tenant", "shop.plan"])
    expected = [guard.edit_log(LogEntry("", "shop", None, each), 1).attributes.apply(each) for each in sent]
    for items in (output.spans(stripping.telemetry_file), output.logs(stripping.telemetry_file)):
        assert list(map(output.attributes, items)) == expected


def test_it_knows_ai_telemetry_by_scope_by_key_and_by_event(stripping):
    secret = {"prompt_of_ours": CANARY}
    scopes = [scope + end for scope in listed("scopes") + listed("loggers") for end in ("", ".chat", " 2")]
    signs = [{"attributes": secret, "scope": scope} for scope in scopes]
    signs += [{"attributes": secret | {f"{prefix}other": CANARY}} for prefix in listed("key_prefixes")]
    event = {"name": f"{CANARY} said so", "attributes": pairs({"exception.type": f"no {CANARY} here"})}
    for sign in signs:
        post_span(stripping, **sign, name=f"ask {CANARY} about it", events=[event])
        post_log(stripping, **sign)
    post_span(stripping, secret, events=[{"name": "gen_ai.user.message", "attributes": pairs({"content": CANARY})}])
    post_log(stripping, secret, eventName="gen_ai.choice")
    post_log(stripping, secret | {"event.name": "gen_ai.choice"})
    stripping.stop()

    assert len(output.spans(stripping.telemetry_file)) == len(signs) + 1
    assert len(output.logs(stripping.telemetry_file)) == len(signs) + 2
    assert CANARY not in stripping.telemetry_file.read_text()


def test_other_telemetry_loses_its_error_text_and_nothing_else(stripping):
    attributes = {
        "db.query.text": "SELECT 1",
        "not.gen_ai.thing": "kept",
        "gen_ai.conversation.id": "7",
        "exception.type": "Timeout",
    }
    with_error = attributes | {"exception.message": CANARY}
    events = [{"name": "cache miss", "attributes": pairs(with_error)}]
    post_span(stripping, with_error, name="SELECT 1 FROM t", events=events, status={"code": 2, "message": CANARY})
    post_log(stripping, with_error, body=encoded("served"))
    stripping.stop()

    (span,), (log,) = output.spans(stripping.telemetry_file), output.logs(stripping.telemetry_file)
    assert [output.attributes(item) for item in (span, span["events"][0], log)] == [attributes] * 3
    assert (span["name"], span["events"][0]["name"], span["status"]) == ("SELECT 1 FROM t", "cache miss", {"code": 2})
    assert output.plain(log["body"]) == "served"


def test_records_and_usual_span_names_pass_unchanged(stripping):
    with Application(stripping) as app:
        app.run("Hello")
    stripping.stop()
    assert output.records(stripping.records_file) == app.records()
    names = {span["name"] for span in output.spans(stripping.telemetry_file)}
    assert names == {"POST /chat", "invoke_agent support", "execute_tool lookup_order", "chat small"}


def test_real_frameworks_recordings_lose_their_content_and_no_span(stripping):
    requests = [request for path in RECORDINGS for request in output.requests_in(path)]
    for request in requests:
        post(stripping, request)
    stripping.stop()

    assert len(output.spans(stripping.telemetry_file)) == sum(len(output.spans_in(each)) for each in requests) > 500
    assert len(output.logs(stripping.telemetry_file)) == sum(len(output.logs_in(each)) for each in requests)
    assert not set(re.findall(r"CANARY(?!USER|SESSION)\w*", stripping.telemetry_file.read_text()))
