import builtins
import contextvars
import dataclasses
import functools
import json
import logging
import pickle
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import SpanKind, StatusCode, use_span

from agent_capture.guard import remembered, run_errors
from agent_capture.guard.remembered import Overflow
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET

MESSAGE = f"Error code: 400\nThe prompt was refused:\n  {SECRET}\nTry again."


class ProviderError(Exception):
    pass


class Bridge(logging.Handler):
    """Python logging into OpenTelemetry, with the attributes that the standard bridges write."""

    def __init__(self, pipeline):
        super().__init__()
        self.pipeline = pipeline

    def emit(self, record):
        attributes = {"code.function.name": record.funcName}
        if record.exc_info:
            error = record.exc_info[1]
            attributes["exception.type"] = type(error).__name__
            attributes["exception.message"] = str(error)
            attributes["exception.stacktrace"] = "".join(traceback.format_exception(error))
        self.pipeline.logger(record.name).emit(body=record.getMessage(), attributes=attributes)


@pytest.fixture
def pipeline():
    return Pipeline()


@pytest.fixture
def log(pipeline):
    logger = logging.Logger("server")
    logger.addHandler(Bridge(pipeline))
    return logger


def fail(tracer):
    with runs.agent(tracer), runs.chat(tracer):
        raise ProviderError(MESSAGE)


def test_a_chained_error_keeps_type_and_status_through_the_server_and_its_log(pipeline, log):
    tracer = pipeline.tracer()
    try:
        with tracer.start_as_current_span("POST /chat", kind=SpanKind.SERVER, attributes={"url.path": "/chat"}):
            try:
                fail(tracer)
            except ProviderError as error:
                raise RuntimeError(f"the agent failed: {error!r}") from error
    except RuntimeError:
        log.exception("Exception in ASGI application")
    pipeline.assert_no_leak("private words", "refused")
    server = pipeline.span("POST /chat")
    assert (server.status.status_code, dict(server.attributes)) == (StatusCode.ERROR, {"url.path": "/chat"})
    assert [event.attributes["exception.type"] for event in server.events] == ["RuntimeError"]
    [entry] = pipeline.logs()
    assert (entry.body, entry.attributes["exception.type"]) == ("Exception in ASGI application", "RuntimeError")


def test_a_stack_keeps_its_frames_and_nothing_that_only_resembles_one(pipeline):
    tracer = pipeline.tracer()
    with suppress(ProviderError):
        fail(tracer)
    assert "in fail" in pipeline.span("chat small-1").events[0].attributes["exception.stacktrace"]
    with runs.tool(tracer) as span:
        forged = f'Traceback (most recent call last):\n  File "{SECRET}", line 1, in x\nValueError'
        span.add_event("exception", {"exception.type": "ValueError", "exception.stacktrace": forged})
    assert dict(pipeline.span("execute_tool lookup").events[0].attributes) == {"exception.type": "ValueError"}


@pytest.mark.parametrize(
    "quote",
    [str, repr, lambda error: str(error).splitlines()[2], lambda error: traceback.format_exc(), lambda e: e.args],
)
def test_a_log_line_that_quotes_the_error_is_cut_at_the_quote(pipeline, log, quote):
    try:
        fail(pipeline.tracer())
    except ProviderError as error:
        log.error("run 7 broke: %s", quote(error))
    pipeline.assert_no_leak("private words")
    assert pipeline.logs()[0].body.startswith("run 7 broke: ")


def test_an_error_that_is_logged_later_or_elsewhere_is_still_known(pipeline, log):
    try:
        fail(pipeline.tracer())
    except ProviderError as error:
        kept = error
    log.error("Task exception was never retrieved", exc_info=kept)
    log.error(f"giving up: {kept}")
    pipeline.assert_no_leak("private words")
    assert len(pipeline.logs()) == 2


def test_an_error_that_is_logged_before_its_span_ends_is_cut(pipeline, log):
    tracer = pipeline.tracer()
    with suppress(ProviderError), runs.agent(tracer):
        try:
            raise ProviderError(MESSAGE)
        except ProviderError:
            log.exception("the model call failed")
            raise
    pipeline.assert_no_leak("private words")


@pytest.mark.parametrize("module", ["openai._base_client", "crewai.llms.providers"])
@pytest.mark.parametrize("where", ["raised in", "handled inside"])
def test_an_error_from_a_framework_is_cut_where_no_span_is_current(pipeline, log, module, where):
    framework = {"__name__": module}
    exec("def call(function): return function()", framework)

    def refuse():
        raise ValueError(MESSAGE)

    def handle(work):
        try:
            work()
        except ValueError as error:
            log.error(f"API call failed: {error}")

    if where == "raised in":
        handle(lambda: framework["call"](refuse))
    else:
        framework["call"](lambda: handle(refuse))
    assert [entry.body for entry in pipeline.logs()] == ["API call failed: <error text omitted>"]


def test_an_error_is_cut_on_a_span_that_became_ai_after_its_start(pipeline, log):
    with pipeline.tracer().start_as_current_span("work") as span:
        span.set_attribute("gen_ai.operation.name", "chat")
        try:
            raise ProviderError(MESSAGE)
        except ProviderError:
            log.exception("the model call failed")
    pipeline.assert_no_leak("private words")


@pytest.mark.parametrize(
    "record", [lambda span, e: span.record_exception(e), lambda span, e: span.set_status(StatusCode.ERROR, str(e))]
)
def test_an_error_that_an_open_span_has_recorded_is_known_at_once(pipeline, log, record):
    span = pipeline.tracer().start_span("chat", attributes={"gen_ai.operation.name": "chat"})
    record(span, error := ProviderError(MESSAGE))
    log.error("failed: %s", error)
    assert [entry.body for entry in pipeline.logs()] == ["failed: <error text omitted>"]
    assert span.events or span.status.description == MESSAGE


def test_an_unsampled_runs_error_is_cut_with_capture_switched_off(monkeypatch):
    monkeypatch.setenv("OTEL_AGENT_CAPTURE_ENABLED", "false")
    pipeline = Pipeline(sampler=ALWAYS_OFF)
    with suppress(ProviderError):
        fail(pipeline.tracer())
    pipeline.logger().emit(body=f"failed: {MESSAGE}")
    assert [entry.body for entry in pipeline.logs()] == ["failed: <error text omitted>"]


def test_an_ai_error_is_found_as_the_cause_far_down_a_stack_trace(pipeline):
    with suppress(ProviderError):
        fail(pipeline.tracer())
    stack = f"Traceback (most recent call last):\n{'  File x' * 1000}\nProviderError: {MESSAGE}\n\nRuntimeError: job 7"
    pipeline.logger().emit(body="job failed", attributes={"exception.message": "job 7", "exception.stacktrace": stack})
    pipeline.assert_no_leak("private words")


def test_many_errors_that_are_logged_together_are_all_known(pipeline, log):
    errors = [ValueError(f"row {index}: {SECRET}") for index in range(150)]
    for error in errors:
        with suppress(ValueError), runs.chat(pipeline.tracer()):
            raise error
    for error in errors:
        log.error("failed: %r", error)
    pipeline.assert_no_leak("private words")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="no exception groups")
def test_a_task_groups_own_message_says_nothing(pipeline, log):
    def serve(name, work):
        try:
            with pipeline.tracer().start_as_current_span(name, kind=SpanKind.SERVER):
                try:
                    work()
                except Exception as error:
                    raise builtins.ExceptionGroup("unhandled errors in a TaskGroup", [error]) from None
        except Exception:
            log.exception("request failed")

    serve("POST /chat", lambda: fail(pipeline.tracer()))
    serve("GET /orders", lambda: {}["no such order"])
    pipeline.assert_no_leak("private words")
    assert "no such order" in pipeline.span("GET /orders").events[0].attributes["exception.stacktrace"]
    assert "no such order" in pipeline.logs()[1].attributes["exception.stacktrace"]


def test_a_short_message_inside_a_longer_word_is_no_quote(pipeline):
    tracer = pipeline.tracer()
    with (
        suppress(KeyError),
        tracer.start_as_current_span("POST", attributes={"http.target": "/videos", "key": "an id"}),
    ):
        with runs.agent(tracer):
            raise KeyError("id")
    assert dict(pipeline.span("POST").attributes) == {"http.target": "/videos", "key": "an <error text omitted>"}


def test_an_ancestor_is_found_past_a_span_that_has_ended(pipeline):
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("POST /chat") as server:
        with tracer.start_as_current_span("dispatch"):
            later = contextvars.copy_context()
        with suppress(ProviderError):
            later.run(fail, tracer)
        server.add_event(f"could not answer {SECRET}")
        server.add_link(server.context, {"why": SECRET})
        server.set_status(StatusCode.ERROR, f"could not answer {SECRET}")
    pipeline.assert_no_leak("private words")


def test_an_ancestor_that_sets_its_own_status_text_loses_it(pipeline):
    tracer = pipeline.tracer()
    with tracer.start_as_current_span("job"), tracer.start_as_current_span("handler") as handler:
        with suppress(ProviderError):
            fail(tracer)
        handler.set_status(StatusCode.ERROR, f"could not answer {SECRET}")
    pipeline.assert_no_leak("private words")
    assert pipeline.span("handler").status.status_code is StatusCode.ERROR


def test_errors_that_have_nothing_to_do_with_ai_keep_their_text(pipeline, log):
    tracer = pipeline.tracer()
    with suppress(ProviderError):
        fail(tracer)
    try:
        with tracer.start_as_current_span("GET /orders", kind=SpanKind.SERVER):
            raise KeyError("no such order")
    except KeyError:
        log.exception("lookup failed for order 7")
    assert "no such order" in pipeline.span("GET /orders").status.description
    [entry] = pipeline.logs()
    assert (entry.body, entry.attributes["exception.message"]) == ("lookup failed for order 7", "'no such order'")


def failed_run(pipeline, error):
    """Returns the error once its handler has ended."""
    with suppress(type(error)), runs.agent(pipeline.tracer()):
        raise error
    return error


@pytest.mark.parametrize(
    "message",
    [
        f"Ungültige Eingabe: {SECRET}",
        f"入力が正しくありませんでした: {SECRET}",
        f"Tool 'lookup' has run out of retries with the input \"{SECRET}\"",
        f"C:\\users\tand\nmore: {SECRET}",
    ],
)
@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda error: json.dumps({"error": str(error)}),
        lambda error: json.dumps({"error": repr(error)}, ensure_ascii=False),
        lambda error: json.dumps(f"{'x' * 4000}\n{error}"),
        ascii,
        lambda error: json.dumps(json.dumps(str(error))),
        lambda error: {"job": 7, "errors": [str(error)]},
    ],
)
def test_a_runs_error_is_cut_in_any_ordinary_spelling(pipeline, message, spell):
    quote = spell(failed_run(pipeline, ValueError(message)))
    pipeline.logger().emit(body=quote, attributes={"detail": str(quote) if isinstance(quote, str) else "none"})
    pipeline.assert_no_leak("private words")


@dataclasses.dataclass
class Refusal(Exception):
    status: int
    body: str

    def __str__(self):
        return "Bad Request"


@pytest.mark.parametrize(
    "error",
    [
        OSError(5, f"cannot store {SECRET}"),
        Refusal(status=400, body=SECRET),
        UnicodeDecodeError("utf-8", SECRET.encode(), 0, 1, "invalid start byte"),
        KeyError((7, SECRET)),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_repr_that_shows_more_than_the_message_is_cut(pipeline, log, error):
    log.error("failed: %r", failed_run(pipeline, error))
    assert pipeline.logs()[0].body == f"failed: {type(error).__name__}(<error text omitted>"


def test_an_errors_body_is_cut_where_it_is_logged_as_json(pipeline, log):
    body = {"error": {"message": SECRET}}
    failed_run(pipeline, ProviderError(body))
    log.error("failed: %s", json.dumps(body))
    assert pipeline.logs()[0].body == "failed: <error text omitted>"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="no exception groups")
def test_a_groups_own_message_is_cut_but_not_from_another_group(pipeline, log):
    log.error("%s", failed_run(pipeline, builtins.ExceptionGroup(f"no answer to {SECRET}", [KeyError(1)])))
    pipeline.assert_no_leak("private words")
    failed_run(pipeline, builtins.ExceptionGroup("some of the jobs failed", [KeyError(1)]))
    other = builtins.ExceptionGroup("some of the jobs failed", [KeyError(2), KeyError(3)])
    log.error("%s", other, exc_info=other)
    assert pipeline.logs()[1].body == str(other)


def quoting(error):
    return RuntimeError(f"job failed: {error}")


def caused_by(error):
    outer = RuntimeError("job failed")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize("report", [lambda error: error, quoting, caused_by, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_runs_error_goes_from_a_span_of_another_trace_and_set_up(pipeline, report):
    error, other = failed_run(pipeline, ValueError(SECRET)), Pipeline()
    with other.tracer().start_as_current_span("GET /job", attributes={"job.error": str(error)}) as span:
        span.record_exception(report(error))
    other.assert_no_leak("private words")
    assert other.spans()[0].events[0].attributes["exception.type"].endswith("Error")


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("id"),
        lambda: TimeoutError("timed out"),
        lambda: ConnectionRefusedError(111, "Connection refused"),
        lambda: ValueError("the order database is not available"),
    ],
)
def test_another_exception_just_like_a_runs_is_independent(pipeline, log, make):
    failed_run(pipeline, make())
    error = make()
    with suppress(type(error)), pipeline.tracer().start_as_current_span("POST /checkout"):
        raise error
    log.error("checkout failed: %s", error, exc_info=error)
    assert str(error) in pipeline.span("POST /checkout").status.description
    [entry] = pipeline.logs()
    assert (entry.body, entry.attributes["exception.message"]) == (f"checkout failed: {error}", str(error))


@pytest.mark.parametrize(
    "message",
    [
        "Connection reset by peer",
        "503 Service Unavailable",
        "429 Client Error: Too Many Requests",
        "Error code: 503",
        "Request timed out.",
        "Read timed out. (read timeout=2.5)",
        "timed out waiting for response",
    ],
)
def test_everyday_messages_never_count(pipeline, log, message):
    failed_run(pipeline, OSError(message))
    log.error("payments: %s", message)
    assert pipeline.logs()[0].body == f"payments: {message}"


def test_the_repr_of_an_everyday_error_never_counts(pipeline, log):
    log.error("%r", failed_run(pipeline, ConnectionRefusedError(111, "Connection refused")))
    assert pipeline.logs()[0].body == "ConnectionRefusedError(111, 'Connection refused')"


@pytest.mark.parametrize(
    "template",
    [
        "[Errno 2] No such file or directory: '/srv/{}'",
        "Client error '404 Not Found' for url 'https://api.example/{}'\nFor more information check: the manual",
        "404 Client Error: Not Found for url: https://api.example/{}",
    ],
)
def test_a_message_that_begins_with_everyday_words_is_known_by_what_follows(pipeline, log, template):
    log.error("%s", failed_run(pipeline, OSError(template.format("patients/kim"))))
    unrelated = [template.format("prices"), "[Errno 2] No such file or directory"]
    for text in unrelated:
        log.error("%s", text)
    assert [entry.body for entry in pipeline.logs()] == ["<error text omitted>", *unrelated]


def test_a_short_message_counts_only_in_its_trace_or_with_its_exception(pipeline, log):
    with pipeline.tracer().start_as_current_span("POST /chat"):
        error = failed_run(pipeline, KeyError("kim"))
        log.error("no entry for kim")
    log.error("no entry for kim")
    log.error("no entry for kim", exc_info=error)
    cut = "no entry for <error text omitted>"
    assert [entry.body for entry in pipeline.logs()] == [cut, "no entry for kim", cut]
    assert "kim" not in str(dict(pipeline.logs()[2].attributes))


def test_a_quote_counts_for_ten_minutes_and_the_exception_for_ever(pipeline, log, monkeypatch):
    error = failed_run(pipeline, ValueError(SECRET))
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 601)
    log.error("%s", SECRET)
    log.error("%s", SECRET, exc_info=error)
    assert [entry.body for entry in pipeline.logs()] == [SECRET, "<error text omitted>"]


def test_the_error_that_a_run_is_a_fallback_for_keeps_its_text(pipeline, log):
    try:
        raise LookupError("the search index is being rebuilt")
    except LookupError as error:
        with suppress(ValueError), runs.agent(pipeline.tracer()):
            log.info("asking the agent: %s", error)
            raise ValueError(SECRET)  # noqa: B904
        log.exception("no answer")
    asking, no_answer = pipeline.logs()
    assert asking.body.endswith("being rebuilt") and no_answer.attributes["exception.message"].endswith("being rebuilt")


def test_frames_stay_on_a_log_record_and_where_no_exception_is_being_handled(pipeline, log):
    def read_estimate():
        raise KeyError(SECRET)

    with runs.agent(pipeline.tracer()), runs.tool(pipeline.tracer()) as span:
        try:
            read_estimate()
        except KeyError as error:
            log.exception("lookup failed")
            kept = error
        span.record_exception(kept)
    pipeline.assert_no_leak("private words")
    for part in (pipeline.logs()[0], pipeline.span("execute_tool lookup").events[0]):
        assert part.attributes["exception.stacktrace"].endswith("in read_estimate\nKeyError")


@pytest.mark.parametrize("in_run", [False, True])
def test_logging_in_a_handler_does_not_write_the_exceptions_message_each_time(pipeline, log, in_run):
    written = []

    class Invalid(Exception):
        def __str__(self):
            written.append(1)
            return "2,000 rows are not valid"

    failed_run(pipeline, ValueError(SECRET))
    with runs.agent(pipeline.tracer()) if in_run else nullcontext():
        try:
            raise Invalid
        except Invalid:
            for row in range(20):
                log.warning("bad row %s", row)
    assert len(written) == in_run


def test_a_number_alone_is_no_everyday_message(pipeline, log):
    log.error("failed: %s", failed_run(pipeline, ValueError("4111 1111 1111 1111")))
    pipeline.assert_no_leak("4111 ", " 1111")  # Four digits alone turn up in random ids.


def test_a_shortened_quote_is_cut_and_a_text_that_only_begins_alike_is_not(pipeline, log):
    error = failed_run(pipeline, ValueError(f"the order database has no entry for {SECRET}"))
    for text in (f"{str(error)[:30]}... (job 7)", str(error)[:30], "the order database has come back"):
        log.error("%s", text)
    assert [entry.body for entry in pipeline.logs()] == [
        *["<error text omitted>"] * 2,
        "the order database has come back",
    ]


def test_the_providers_own_words_are_cut_while_their_exception_is_being_handled(pipeline, log):
    body = {"type": "invalid_request_error", "message": f"We cannot answer {SECRET}"}
    try:
        raise failed_run(pipeline, ProviderError(f"Error code: 400 - {body}"))
    except ProviderError:
        log.error("%s: %s", body["type"], body["message"])
    assert pipeline.logs()[0].body == "invalid_request_error: <error text omitted>"


@pytest.mark.parametrize(
    ("message", "in_one_trace"),
    [("Zq{:04}", True), ("Zq{:04}", False), ("no customer 'Zq{:04}' is known, Zoë", False)],
    ids=["short ones in one trace", "short ones in many traces", "long ones"],
)
def test_no_error_is_forgotten_because_there_are_many(pipeline, log, monkeypatch, message, in_one_trace):
    monkeypatch.setattr(run_errors, "_MAX_REMEMBERED", 8)
    monkeypatch.setattr(run_errors, "_MAX_SPELLINGS_PER_TRACE", 8)
    monkeypatch.setattr(remembered, "_STARTS_PER_GENERATION", 8)
    tracer, failures = pipeline.tracer(), []
    with tracer.start_as_current_span("batch") if in_one_trace else nullcontext():
        for number in range(60):
            with tracer.start_as_current_span("item") as item:
                runs.run(tracer, error=LookupError(message.format(number)))
            failures.append((item, message.format(number)))
    for item, text in failures:
        with use_span(item):
            log.error(f"item failed: {text}")
            log.info(f"next comes {message.format(9999)}")
    bodies = [record.body for record in pipeline.logs()]
    assert bodies == ["item failed: <error text omitted>", f"next comes {message.format(9999)}"] * 60


@given(st.lists(st.text(min_size=1, max_size=30), min_size=1, max_size=5), st.text(max_size=20), st.integers(0, 2))
def test_the_overflow_finds_whatever_it_was_given(spellings, before, trace_id):
    overflow = Overflow()
    overflow.add(spellings, trace_id)
    for spelling in spellings:
        assert (len(before), spelling) in overflow.find(f"{before}{spelling}.", trace_id)
        assert not list(overflow.find(spelling, trace_id + 1))


@pytest.mark.parametrize(
    ("scope", "line", "kept"),
    [
        ("httpx", 'Request: GET https://crm.test:8/Ada?q=Ada "HTTP/1.1 200"', "Request: GET https://crm.test:8"),
        ("httpx", "Request: GET https://Ada:Ada@crm.test", "Request: GET https:"),
        ("httpcore.http11", "headers.complete return_value=(b'Location', b'Ada')", "headers.complete return_value"),
        ("urllib3.connectionpool", 'http://crm.test "GET /Ada?q=1 HTTP/1.1" 200', "http://crm.test"),
        ("urllib3.poolmanager", "Redirecting http://crm.test?q=Ada Lovelace -> Ada", "Redirecting http://crm.test"),
        ("urllib3.util.retry", "Incremented Retry for (url='Ada')", "Incremented Retry for"),
    ],
)
def test_an_http_clients_log_line_loses_what_was_requested_in_a_run_alone(pipeline, scope, line, kept):
    pipeline.logger(scope).emit(body=line)
    with runs.agent(pipeline.tracer()), runs.tool(pipeline.tracer()):
        for body in (line, kept):
            pipeline.logger(scope).emit(body=body)
        pipeline.logger("shop").emit(body=line)
    assert [record.body for record in pipeline.logs()] == [line, kept, kept, line]


@pytest.mark.parametrize("memory", [remembered.RecentStarts, Overflow])
@pytest.mark.parametrize(
    ("ending", "places"), [("...", [5]), (" [...]", [5]), ("… and more", [5]), ("", [5]), (" Bob", [])]
)
def test_a_shortened_quote_is_found_wherever_its_error_is_remembered(memory, ending, places):
    errors, start = memory(), "no customer is known by the name of Ada"
    errors.add([start] if memory is Overflow else start)
    assert [position for position, _ in errors.find(f"was: {start[:32]}{ending}")] == places


def test_the_overflow_leaves_an_everyday_message_with_which_an_error_begins():
    overflow = Overflow()
    overflow.add(["Connection reset by peer while paying Ada"])
    assert not list(overflow.find("Connection reset by peer"))


def test_threads_that_fail_at_once_forget_no_error(monkeypatch, request):
    monkeypatch.setattr(remembered, "_STARTS_PER_GENERATION", 16)
    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)
    recent = remembered.RecentStarts()
    starts = [f"no customer {number:06} here" for number in range(4000)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda first: list(map(recent.add, starts[first::8])), range(8)))
    assert [start for start in starts if (0, start) not in recent.find(start)] == []
