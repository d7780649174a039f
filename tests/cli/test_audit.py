"""`audit` on made-up telemetry. test_recordings.py has the real frameworks'."""

from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.cli.samples import agent, lines, log, logs, pairs, span, traces, write
from tests.support.pipeline import Pipeline

CHAT = {"gen_ai.operation.name": "chat"}
QUOTE = "the model refused SECRET as input"
ERROR = {"code": 2, "message": QUOTE}
FAILED_CHAT = span(2, "chat", CHAT, parent=1, end=50, status=ERROR)


def found(cli, *requests, options=()):
    write("f", *requests)
    table, result = cli("audit", "f", *options), cli("audit", "f", "--json", *options)
    assert "SECRET" not in table.out + table.err + result.out
    assert table.code == result.code == bool(result.json)
    return [tuple(row.values()) for row in result.json]


@pytest.mark.parametrize(
    ("attributes", "fields", "place", "key"),
    [
        ({"unlisted": "SECRET"}, {}, "span attribute", "unlisted"),
        ({"gen_ai.prompt.12.content": "SECRET"}, {}, "span attribute", "gen_ai.prompt.N.content"),
        ({"error.type": "a SECRET as the type"}, {}, "span attribute", "error.type"),
        ({"a SECRET in a key": "x"}, {}, "span attribute", "(not an identifier)"),
        ({}, {"status": ERROR}, "span status description", ""),
        ({}, {"status": ERROR | {"code": 1}}, "span status description", ""),
        ({}, {"status": ERROR | {"code": "STATUS_CODE_NEW"}}, "span status description", ""),
        ({}, {"events": [{"name": "note", "attributes": pairs({"text": "SECRET"})}]}, "span event note", "text"),
        ({}, {"events": [{"name": "said a SECRET"}]}, "span event name", ""),
        ({}, {"links": [{"attributes": pairs({"why": "SECRET"})}]}, "span link", "why"),
    ],
)
def test_each_place_on_a_span(cli, attributes, fields, place, key):
    assert found(cli, traces(span(1, "chat", CHAT | attributes, **fields))) == [("app", place, key, 1)]


def test_a_span_name(cli):
    assert found(cli, traces(span(1, "chat about a SECRET thing", CHAT))) == [("app", "span name", "", 1)]


def test_error_text_on_an_ancestor_and_in_the_servers_log(cli):
    server = traces(span(1, "POST /chat", {}, status=ERROR), scope="web")
    assert found(cli, logs(log(f"Unhandled: {QUOTE}", time=110), scope="web"), traces(FAILED_CHAT), server) == [
        ("app", "span status description", "", 1),
        ("web", "log body", "", 1),
        ("web", "span status description", "", 1),
    ]


def test_error_text_in_a_batch_of_logs_that_began_before_the_run(cli):
    batch = logs(log("Started", time=-10), log(f"Unhandled: {QUOTE}", time=110), scope="web")
    assert ("web", "log body", "", 1) in found(cli, batch, traces(FAILED_CHAT))


def test_genai_log_records(cli):
    events = [log({"content": "SECRET"}, time=time, eventName="gen_ai.user.message") for time in (1, 2)]
    assert found(cli, logs(*events)) == [("app", "log body", "gen_ai.user.message", 2)]


def test_an_http_clients_line_passes_under_a_model_call_but_not_under_a_tool(cli):
    line = logs(log('HTTP Request: POST https://api.example.com/v1/SECRET "HTTP/1.1 200 OK"', span=1), scope="httpx")
    tool_span = span(1, "execute_tool search", {"gen_ai.operation.name": "execute_tool"})
    assert found(cli, traces(span(1, "chat", CHAT)), line) == []
    assert found(cli, traces(tool_span), line) == [("httpx", "log body", "", 1)]


def test_ordinary_telemetry_is_not_the_guards_business(cli):
    query = span(
        2, "SELECT the orders", {"db.query.text": "SELECT 1"}, parent=3, kind=3, status={"code": 2, "message": "x"}
    )
    served = span(3, "GET", {}, status={"code": 1, "message": "OK"})
    assert found(cli, traces(span(1, "chat", CHAT), query, served), logs(log("hello", {"map": {"a": [1]}}))) == []


def test_the_guards_own_stack_frames_are_no_payload(cli):
    frames = 'Traceback (most recent call last):\n  File "/app/a.py", line 3, in <module>\nValueError'

    def failing(stacktrace):
        event = {
            "name": "exception",
            "attributes": pairs({"exception.type": "ValueError", "exception.stacktrace": stacktrace}),
        }
        return traces(span(1, "chat", CHAT, events=[event]))

    assert found(cli, failing(frames)) == []
    assert found(cli, failing(f"{frames}: SECRET")) == [("app", "span event exception", "exception.stacktrace", 1)]


def test_a_live_failure_passes_once_it_is_guarded(cli):
    for guarded in (False, True):
        pipeline = Pipeline(guarded=guarded)
        start = pipeline.tracer().start_as_current_span
        with pytest.raises(ValueError), start("POST /chat"), start("chat about a SECRET", attributes=CHAT):
            raise ValueError(QUOTE)
        assert bool(found(cli, MessageToDict(encode_spans(pipeline.spans())))) is not guarded


def test_a_clean_copy_of_a_span_does_not_hide_one_with_a_payload(cli):
    clean, leaky = (span(1, "chat", CHAT | more) for more in ({"gen_ai.request.model": "m" * 99}, {"q": "SECRET"}))
    assert found(cli, traces(clean, leaky, clean, leaky)) == [("app", "span attribute", "q", 1)]


def test_attributes_that_the_team_allows(cli, monkeypatch):
    request = traces(span(1, "chat", CHAT | {"app.tenant": "acme", "app.plan": "pro"}))
    assert found(cli, request, options=["--keep-attributes", "app.t*"]) == [("app", "span attribute", "app.plan", 1)]
    monkeypatch.setenv("OTEL_AGENT_CAPTURE_KEEP_ATTRIBUTES", "app.tenant, app.plan")
    assert found(cli, request) == []


def test_it_does_not_pass_what_it_has_not_read(cli):
    cli("audit", write("empty")).assert_refused("nothing was checked")
    Path("f").write_text(lines(traces(span(1, "chat", CHAT))) + lines(traces(agent(2, "SECRET")))[:-20])
    result = cli("audit", "f")
    assert result.code == 2 and "line 2" in result.err and "could not be checked" in result.err


def test_an_ordinary_span_is_judged_by_where_it_stands(cli):
    query = {"db.query.text": "SELECT 'SECRET'", "tenant": "acme"}
    served, inside = span(1, "GET", {"tenant": "acme"}), span(3, "SELECT", query, parent=2)
    request = traces(served, span(2, "chat", CHAT, parent=1), inside, span(4, "SELECT", query, parent=1))
    assert found(cli, request) == [("app", "span attribute", "db.query.text", 1)]
    assert ("app", "span attribute", "db.query.text", 2) in found(cli, request, options=["--guard", "all"])


@pytest.mark.parametrize(
    ("request_", "place", "key"),
    [
        (traces(span(1, "GET", {"url.query": "q=Secret-é"})), "span attribute", "url.query"),
        (traces(span(1, "GET", {"a": ['{"b": "secret-\\u00e9"}']})), "span attribute", "a"),
        (traces(span(1, "GET", {}), service="SECRET-É"), "resource attribute", "service.name"),
        (logs(log({"said": "secret-é"})), "log body", ""),
        ({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "secret-é"}]}]}]}, "a metric or other field", ""),
    ],
)
def test_a_known_text_is_found_anywhere(cli, request_, place, key):
    assert [row[1:] for row in found(cli, request_, options=["--text", "SECRET-é"])] == [(f"text in {place}", key, 1)]


def test_the_text_itself_is_not_printed(cli):
    request = traces(span(1, "GET", {"SECRET": 1}), scope="SECRET")
    assert len(found(cli, request, options=["--text", "SECRET"])) == 1
