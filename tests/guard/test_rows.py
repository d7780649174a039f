"""What a span keeps, by where it stands."""

import contextvars
import gc
import logging
from contextlib import nullcontext, suppress
from unittest import mock

import pytest
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import Link, SpanContext, SpanKind, StatusCode

from agent_capture.sdk import positions
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET

CHAT = {"gen_ai.operation.name": "chat"}
SERVER = {"http.request.method": "POST", "http.route": "/chat", "url.full": "https://shop.example/chat?v=2"}


def exported(name, attributes, *, in_run=False, scope="app", kind=SpanKind.INTERNAL, **settings):
    pipeline = Pipeline(**settings)
    with runs.agent(pipeline.tracer()) if in_run else nullcontext():
        pipeline.tracer(scope).start_span(name, kind=kind, attributes=attributes).end()
    return pipeline.spans()[0]


# Row 1


@pytest.mark.parametrize("key", ["gen_ai.conversation.id", "gen_ai.agent.id", "gen_ai.response.id", "mcp.session.id"])
def test_an_id_alone_does_not_make_ai_telemetry(key):
    attributes = {key: "c-1", "db.query.text": "SELECT 1", "tenant": "north"}
    assert dict(exported("SELECT the orders", attributes).attributes) == attributes
    pipeline = Pipeline()
    pipeline.logger().emit(body="the gateway returned 502", attributes={key: "c-1"})
    assert pipeline.logs()[0].body == "the gateway returned 502"


@pytest.mark.parametrize(
    ("name", "attributes", "safe_name"),
    [
        ("resources/read patients://reports/7", {"mcp.method.name": "resources/read"}, "resources/read"),
        ("file:///documents/kim.pdf", {"mcp.method.name": "resources/read"}, "resources/read"),
        ("chat oncology", {**CHAT, "topic": "oncology"}, "chat"),
        ("search/oncology", {**CHAT, "topics": ["cardiology", "oncology"]}, "chat"),
        ("oncology", {**CHAT, "input.value": "oncology"}, "chat"),
        ("ChatOpenAI.chat", {**CHAT, "model.type": "chat"}, "ChatOpenAI.chat"),
        ("Agent.run", {**CHAT, "langsmith.trace.name": "Agent.run", "input.value": "gent"}, "Agent.run"),
    ],
)
def test_an_ai_spans_name_loses_a_uri_or_a_removed_value(name, attributes, safe_name):
    assert exported(name, attributes).name == safe_name


@pytest.mark.parametrize(
    ("key", "value", "stays"),
    [
        ("gen_ai.usage.input_tokens", "1800", True),
        ("gen_ai.usage.cost", "0.0021", True),
        ("acme.usage.read_units", 5, True),
        ("acme.cached_tokens", 5, True),
        ("retrieval.documents.0.document.score", 0.9, True),
        ("gen_ai.completion.0.finish_reason", "length", True),
        ("acme.stop_reasons", ("end_turn",), True),
        ("gen_ai.usage.input_tokens", "4111111111111111", False),
        ("gen_ai.usage.input_tokens", "about 12", False),
        ("acme.stop_reason", "the user asked to stop", False),
        ("gen_ai.tool.call.arguments.usage.kwh", 5, False),
        ("patient.age", 41, False),
    ],
)
def test_measures_stay_on_an_ai_span(key, value, stays):
    assert (key in exported("chat", {**CHAT, key: value}).attributes) == stays


def test_a_span_like_an_earlier_one_is_still_judged_by_its_own_values():
    pipeline = Pipeline()
    for operation, tokens in [("chat", 1), ("chat", "2"), ("chat", SECRET), ("invoke_agent", 4), ("chat", 5)]:
        attributes = {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": tokens}
        pipeline.tracer().start_span("step", attributes=attributes).end()
    attributes = [span.attributes for span in pipeline.spans()]
    assert [each.get("gen_ai.usage.input_tokens") for each in attributes] == [1, "2", None, 4, 5]
    assert [each.get("agent_capture.guarded") for each in attributes] == [None, None, None, True, None]


def test_the_sdks_counts_of_drops_stay(monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_COUNT_LIMIT", "1")
    monkeypatch.setenv("OTEL_SPAN_EVENT_COUNT_LIMIT", "1")
    pipeline, three = Pipeline(), {"a": "x", "b": "y", "c": "z"}
    span = pipeline.tracer().start_span("chat", attributes=CHAT, links=[Link(SpanContext(1, 1, True), three)])
    span.add_event("first", three)
    span.add_event("second", three)
    span.end()
    [span] = pipeline.spans()
    assert (span.links[0].dropped_attributes, span.events[0].dropped_attributes, span.dropped_events) == (2, 2, 1)


# Row 2


def test_inside_a_run_a_span_keeps_what_is_standard_a_number_or_shared():
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    kept = {"tenant": "north", "items": 3, "cached": False, "sizes": (1, 2), "user_agent.original": "curl/8"}
    lost = {"plan": "tin", "note": SECRET, "name": SECRET, "tags": [SECRET], "vector": [0.5] * 99, SECRET: 1}
    with tracer.start_as_current_span("POST /chat", attributes={"tenant": "north", "plan": "gold"}):
        with runs.agent(tracer), tracer.start_as_current_span("check stock", attributes=kept | lost) as span:
            span.add_event("cache miss", {"why": SECRET, "attempt": 2})
            span.add_event(f"looking for {SECRET}")
            span.add_event("found oncology", {"ward": "oncology"})
            span.add_link(SpanContext(1, 1, True), {"why": SECRET})
            span.set_status(StatusCode.ERROR, SECRET)
    pipeline.assert_no_leak(SECRET)
    span = pipeline.span("check stock")
    assert dict(span.attributes) == kept
    assert [(event.name, dict(event.attributes)) for event in span.events] == [
        ("cache miss", {"attempt": 2}),
        ("event", {}),
        ("event", {}),
    ]
    assert span.status.status_code is StatusCode.ERROR


def test_a_span_inside_the_run_does_not_speak_for_its_child():
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    with runs.agent(tracer), tracer.start_as_current_span("outer", attributes={"query": SECRET}):
        tracer.start_span("inner", attributes={"query": SECRET}).end()
    pipeline.assert_no_leak(SECRET)


@pytest.mark.parametrize(
    ("name", "attributes", "safe_name", "kept"),
    [
        (
            "GET /patients/kim",
            {"http.method": "GET", "http.url": "https://u:p@api.example:8443/patients/kim?q=1"},
            "GET",
            {"http.method": "GET", "http.url": "https://api.example:8443"},
        ),
        (
            "GET /patients/{id}",
            {"http.request.method": "GET", "http.route": "/patients/{id}", "url.path": "/patients/kim"},
            "GET /patients/{id}",
            {"http.request.method": "GET", "http.route": "/patients/{id}"},
        ),
        (
            "select * from t where name = 'kim'",
            {"db.system": "postgresql", "db.statement": "select * from t where name = 'kim'"},
            "select",
            {"db.system": "postgresql", "db.statement": "select * from t where name = ?"},
        ),
        (
            "SELECT orders",
            {"db.system.name": "mysql", "db.query.summary": "SELECT orders", "db.query.parameter.0": "kim"},
            "SELECT orders",
            {"db.system.name": "mysql", "db.query.summary": "SELECT orders"},
        ),
        ("GET /kim", {"url.full": "https://api.example/v1/patients/kim"}, "GET", {"url.full": "https://api.example"}),
        ("GET kim", {"db.system": "redis", "db.statement": "GET kim"}, "GET", {"db.system": "redis"}),
        ("lookup kim", {"patient": "kim"}, "lookup", {}),
        ("Kim Lee", {"patient.name": "Kim Lee"}, "span", {}),
        ("search: where is my parcel, and", {"query": "where is my parcel, and why"}, "search:", {}),
        ("fetch https://api.example/kim", {}, "fetch", {}),
        ("connect", {"state": "on"}, "connect", {}),
        ("load {id}", {"logfire.msg_template": "load {id}", "logfire.msg": "load kim"}, "load {id}", {}),
    ],
)
def test_urls_statements_and_names_inside_a_run(name, attributes, safe_name, kept):
    span = exported(name, attributes, in_run=True)
    assert (span.name, dict(span.attributes)) == (safe_name, kept)


def by_context(tracer):
    context = contextvars.copy_context()
    return lambda attributes: context.run(tracer.start_span, "job", attributes=attributes)


def by_header(tracer):
    headers = {}
    propagate.inject(headers)
    return lambda attributes: tracer.start_span("job", propagate.extract(headers), attributes=attributes)


@pytest.mark.parametrize("carry", [by_context, by_header])
def test_a_job_that_starts_after_its_run_has_ended_is_inside_it(carry):
    pipeline = Pipeline()
    with runs.agent(pipeline.tracer()), pipeline.tracer().start_as_current_span("enqueue"):
        start = carry(pipeline.tracer())
    pipeline.flush()
    gc.collect()
    start({"query": SECRET}).end()
    pipeline.assert_no_leak(SECRET)


def test_a_job_keeps_what_it_shares_with_a_request_that_is_long_gone(monkeypatch):
    monkeypatch.setenv("OTEL_AGENT_CAPTURE_ENABLED", "false")
    pipeline = Pipeline()
    with pipeline.tracer().start_as_current_span("POST /chat", attributes={"tenant": "north"}):
        with runs.agent(pipeline.tracer()):
            start = by_context(pipeline.tracer())
    gc.collect()
    start({"tenant": "north", "query": SECRET}).end()
    assert dict(pipeline.span("job").attributes) == {"tenant": "north"}


def test_a_task_is_inside_its_run_however_many_spans_have_ended_since(monkeypatch):
    monkeypatch.setattr(positions, "_ENDED_PER_GENERATION", 2)
    pipeline = Pipeline()
    with runs.agent(pipeline.tracer()):
        start = by_context(pipeline.tracer())
    for _ in range(3):
        runs.run(pipeline.tracer())
    start({"query": SECRET}).end()
    pipeline.assert_no_leak(SECRET)


def test_a_span_is_inside_a_parent_that_says_late_what_it_is():
    pipeline = Pipeline()
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("work") as parent, tracer.start_as_current_span("step"):
        child = tracer.start_span("query", attributes={"text": SECRET})
        parent.set_attributes(CHAT)
        child.end()
    pipeline.assert_no_leak(SECRET)


def test_a_span_is_inside_a_run_at_any_depth_and_the_chain_stays_short():
    pipeline = Pipeline()
    span = pipeline.tracer().start_span("chat", attributes=CHAT)
    for _ in range(300):
        span.end()
        span = pipeline.tracer().start_span("next", trace.set_span_in_context(span), attributes={"text": SECRET})
    pipeline.assert_no_leak(SECRET)
    assert span._agent_capture_position.depth <= 128


def test_a_run_covers_the_spans_of_another_set_up_and_does_so_after_shutdown():
    first, second = Pipeline(), Pipeline()
    first.processor.shutdown()
    with runs.agent(first.tracer()):
        second.tracer().start_span("query", attributes={"text": SECRET}).end()
    second.assert_no_leak(SECRET)


def test_with_bare_calls_an_unsampled_request_is_still_one_run():
    pipeline = Pipeline(sampler=ALWAYS_OFF, bare_calls=True)
    with pipeline.tracer().start_as_current_span("answer"):
        for _ in range(2):
            with runs.chat(pipeline.tracer()):
                pass
    assert ([record.agent_name for record in pipeline.records()], pipeline.spans()) == (["answer"], [])


def test_one_line_for_each_scope_names_the_keys_and_no_value(caplog):
    pipeline = Pipeline()
    with caplog.at_level(logging.WARNING, "agent_capture"), runs.agent(pipeline.tracer()):
        for scope in ("shop", "shop", "depot"):
            pipeline.tracer(scope).start_span("step", attributes={"note": SECRET, SECRET: "x", "items": 1}).end()
    shop, depot = caplog.messages
    assert "'shop': note." in shop and "'depot': note." in depot and "keep_attributes" in shop
    assert "private" not in caplog.text


def test_that_line_passes_a_logging_bridge_that_refuses_to_recurse():
    pipeline, is_emitting = Pipeline(), contextvars.ContextVar("is_emitting", default=False)

    class Bridge(logging.Handler):
        def emit(self, record):
            if not is_emitting.get():
                token = is_emitting.set(True)
                pipeline.logger(record.name).emit(body=record.getMessage(), attributes={"user.prompt": SECRET})
                is_emitting.reset(token)

    with mock.patch.object(logging.root, "handlers", [Bridge()]):
        logging.getLogger("shop").warning("asked")
    assert sum("'shop': user.prompt." in entry.body for entry in pipeline.logs()) == 1
    pipeline.assert_no_leak(SECRET)


def test_keep_attributes_brings_a_key_back_whole_and_it_is_no_sign(caplog):
    attributes = {"url.full": "https://api.example/a?b=c", "form.input": "email", "other": "text"}
    inside = exported("step", attributes, in_run=True, keep_attributes=["url.full", "form.*"])
    assert dict(inside.attributes) == {"url.full": "https://api.example/a?b=c", "form.input": "email"}
    assert dict(exported("step", attributes, keep_attributes=["form.*"]).attributes) == attributes


# Rows 3 to 5


@pytest.mark.parametrize(
    "key", ["input", "acme.outputs", "acme_prompt", "acme:completions", "chat-messages", "callTranscript", "LLMInput"]
)
def test_text_under_a_content_like_key_shows_an_unknown_ai_library(key):
    kept = {"url.full": "https://api.example/v1/run", "acme.steps": 3}
    assert dict(exported("run", {key: SECRET, "acme.context": SECRET, **kept}).attributes) == kept


@pytest.mark.parametrize(
    "attributes",
    [
        {"acme.input": 3},
        {"acme.output": ""},
        {"acme.throughput": "high"},
        {"acme.input.format": "csv"},
        {"acme.message": "saved"},
        {"db.query.parameter.input": "7"},
    ],
)
def test_these_are_no_such_sign(attributes):
    attributes = {**attributes, "acme.note": "text"}
    assert dict(exported("run", attributes).attributes) == attributes


@pytest.mark.parametrize(("name", "safe_name"), [("acme.retrieve", "acme.retrieve"), ("ask oncology", "ask")])
def test_an_unknown_librarys_span_keeps_its_name_unless_that_holds_content(name, safe_name):
    assert exported(name, {"acme.step": "retrieve", "acme.input": "oncology"}).name == safe_name


def test_spans_around_and_inside_an_unknown_librarys_lose_error_text_and_nothing_else():
    pipeline = Pipeline()
    tracer, attributes = pipeline.tracer(), {**SERVER, "tenant": "north"}
    with tracer.start_as_current_span("around", attributes=attributes) as around:
        with tracer.start_as_current_span("acme") as unknown:
            unknown.add_event("called", {"acme.prompt": SECRET})
            with tracer.start_as_current_span("inside", attributes=attributes) as inside:
                inside.set_status(StatusCode.ERROR, "one text of its own")
        around.set_status(StatusCode.ERROR, "another of its own")
    pipeline.assert_no_leak(SECRET, "its own")
    assert [dict(pipeline.span(name).attributes) for name in ("around", "inside")] == [attributes] * 2


def test_a_log_record_with_a_content_like_key_loses_that_attribute_alone():
    pipeline = Pipeline()
    pipeline.logger().emit(body="answered", attributes={"acme.prompt": SECRET, "tenant": "north"})
    [entry] = pipeline.logs()
    assert (entry.body, dict(entry.attributes)) == ("answered", {"tenant": "north"})


def test_the_span_around_a_failed_run_keeps_its_url_and_the_one_beside_it_everything():
    pipeline = Pipeline()
    tracer, attributes = pipeline.tracer(), {**SERVER, "tenant": "north"}
    with suppress(ValueError), tracer.start_as_current_span("POST /chat", attributes=attributes):
        with tracer.start_as_current_span("beside", attributes={"note": "text"}) as beside:
            beside.set_status(StatusCode.ERROR, "the cache is cold")
        with runs.agent(tracer):
            raise ValueError(f"{SERVER['url.full']} refused {SECRET}")
    pipeline.assert_no_leak(SECRET)
    assert dict(pipeline.span("POST /chat").attributes) == attributes
    assert pipeline.span("beside").status.description == "the cache is cold"


# guard="all"


def test_with_guard_all_every_span_is_as_if_inside_a_run():
    attributes = {**SERVER, "url.path": "/chat", "question": SECRET, "retries": 1}
    span = exported("POST /chat", attributes, kind=SpanKind.SERVER, guard="all")
    assert (span.name, dict(span.attributes)) == (
        "POST /chat",
        {**SERVER, "url.full": "https://shop.example", "retries": 1},
    )


def test_with_guard_all_a_micrometer_server_span_keeps_its_route():
    kept = {"uri": "/chat", "method": "POST", "status": "500", "outcome": "SERVER_ERROR"}
    span = exported("http post /chat", {**kept, "http.url": "/chat"}, kind=SpanKind.SERVER, guard="all")
    assert (span.name, dict(span.attributes)) == ("http post /chat", kept)


def test_with_guard_all_every_log_record_loses_its_exceptions_text():
    pipeline = Pipeline(guard="all")
    stack = f"com.acme.Refused: {SECRET}\n\tat com.acme.Bot.ask(Bot.java:7)"
    attributes = {"exception.type": "com.acme.Refused", "exception.message": SECRET, "exception.stacktrace": stack}
    pipeline.logger().emit(body=f"failed [{SECRET}]", attributes=attributes)
    pipeline.logger().emit(body="it broke\nError: some other words of a user\n    at ask (/app/bot.js:7:1)")
    pipeline.logger().emit(body="order 7 has shipped")
    assert [entry.body for entry in pipeline.logs()] == [
        "failed [<error text omitted>",
        "it broke\n<error text omitted>\n    at ask (/app/bot.js:7:1)",
        "order 7 has shipped",
    ]
    assert pipeline.logs()[0].attributes["exception.stacktrace"] == "\tat com.acme.Bot.ask(Bot.java:7)"


@pytest.mark.parametrize("place", ["body", "attributes"])
def test_with_guard_all_a_stack_trace_is_found_under_any_key(place):
    pipeline = Pipeline(guard="all")
    error = {"err.message": SECRET, "err.stack": f"Error: {SECRET}\n    at ask (/app/bot.js:7:1)"}
    pipeline.logger().emit(**{place: {"order": "A-7", **error}})
    pipeline.assert_no_leak(SECRET)
    assert getattr(pipeline.logs()[0], place)["order"] == "A-7"


@pytest.mark.parametrize(
    ("before", "error"),
    [
        ("", f"Error\n{SECRET}"),
        ("request failed ", f"TypeError: cannot use {SECRET}"),
        ("", f"Error [ERR_INVALID_ARG]: {SECRET}"),
        ("oops\n", f"acme.HttpException: Not Found\n{SECRET}"),
        ("", f"Refused\n{SECRET}\nat Berlin (10:30)\ncustomer.delete()"),
    ],
)
def test_with_guard_all_only_the_frames_of_a_stack_trace_in_a_body_stay(before, error):
    pipeline, frame = Pipeline(guard="all"), "    at ask (/app/bot.js:7:1)"
    guarded = f"{before}<error text omitted>\n{frame}"
    for body in (f"{before}{error}\n{frame}", guarded):
        pipeline.logger().emit(body=body)
    assert [entry.body for entry in pipeline.logs()] == [guarded, guarded]
