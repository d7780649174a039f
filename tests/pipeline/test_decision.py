import hashlib
import hmac
import json
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

import agent_capture
from agent_capture import CaptureRecord, Limits, ToolActivity, redactors
from agent_capture.pipeline.decision import DroppedError, redact
from agent_capture.sdk.logs import InMemoryLogRecordExporter
from tests.redactors.samples import record
from tests.support import runs
from tests.support.pipeline import Pipeline

KEY = "0123456789abcdef"
CALLS = (
    ToolActivity("find", {"id": 1}, "no", True, "billing", "KeyError"),
    ToolActivity("find", {"id": 2}, "yes"),
    ToolActivity("pay", {"id": 2}, "yes", agent="billing"),
)
GIVEN = record("in", "out", tool_calls=CALLS, error_type="KeyError", signals=(), release="1.2", history_length=0)


def record_of(resource=None, attributes=None, model="small-1", **settings):
    provider, exporter = TracerProvider(resource=Resource(resource or {})), InMemoryLogRecordExporter()
    provider.add_span_processor(agent_capture.CaptureSpanProcessor(record_exporter=exporter, **settings))
    tracer = provider.get_tracer("app")
    with runs.agent(tracer) as span, runs.chat(tracer) as chat:
        span.set_attributes(attributes or {})
        chat.set_attribute("gen_ai.request.model", model)
    provider.shutdown()
    [log] = exporter.get_finished_logs()
    return log.log_record.body


@pytest.mark.parametrize(
    ("service", "release", "model"),
    [("shop", "1.4.0+build.7", "claude-x@20270101"), ("Order Support", "2027-01-02", "@cf/meta/llama:8b")],
)
def test_names_are_structure(service, release, model):
    body = record_of({"service.name": service, "service.version": release}, model=model)
    assert (body["service"], body["release"], body["models"]) == (service, release, [model])


@pytest.mark.parametrize("text", ["please refund my order today", "ann@example.com", "https://x.example/a", "a" * 200])
def test_what_is_no_name_is_left_out(text):
    body = record_of({"service.name": text, "service.version": text}, model=text)
    assert not {"service", "release", "models"} & body.keys()


def test_labels_are_the_short_scalars_of_exactly_the_named_keys():
    kept = {"tier": "g" * 128, "beta": True, "shard": 3, "ratio": 0.5}
    others = {"long": "g" * 129, "list": ["a"], "nan": float("nan")}
    attributes = kept | others | {"tier.more": "x"}
    assert record_of(attributes=attributes, labels=[*kept, *others, "absent"])["labels"] == kept
    assert "labels" not in record_of(attributes=attributes)


def test_hashes_need_the_key_and_an_id():
    ids = {"user.id": "u-é", "session.id": "s1"}
    body = record_of(attributes=ids, pseudonym_key=KEY)
    assert body["userHash"] == hmac.new(KEY.encode(), "user:u-é".encode(), hashlib.sha256).hexdigest()[:16]
    assert body["sessionHash"] == hmac.new(KEY.encode(), b"session:s1", hashlib.sha256).hexdigest()[:16]
    for body in (record_of(attributes=ids), record_of(pseudonym_key=KEY)):
        assert not {"userHash", "sessionHash"} & body.keys()


def test_the_conversation_is_opt_in():
    assert record_of(redactor="keep_all").keys() & {"historyLength", "conversation"} == {"historyLength"}
    assert "turns" in record_of(redactor="keep_all", conversation=True)["conversation"]


def test_the_issue_and_the_signals_are_attributes_and_do_not_depend_on_content():
    issues = set()
    for settings in ({}, {"redactor": "mask"}):
        pipeline = Pipeline(**settings)
        for message in ("one", "another"):
            with runs.agent(pipeline.tracer()), suppress(KeyError), runs.tool(pipeline.tracer()):
                raise KeyError(message)
        for log in pipeline.record_logs():
            assert log.attributes["agent_capture.signals"] == ("tool_error",)
            issues |= {log.attributes["agent_capture.issue"], log.body["issue"]}
    assert len(issues) == 1


def test_an_issues_further_records_are_structure_only_until_its_period_is_over():
    pipeline = Pipeline(redactor="keep_all", content_per_issue="2/h")

    def run(error_type, minutes):
        attributes = runs.agent_attributes() | ({"error.type": error_type} if error_type else {})
        span = pipeline.tracer().start_span("invoke_agent helper", attributes=attributes)
        span.set_attribute("gen_ai.output.messages", runs.messages("assistant", "an answer"))
        if error_type:
            span.set_status(StatusCode.ERROR)
        span.end(time.time_ns() + minutes * 60 * 10**9)

    plan = [("A", 0, True), ("A", 1, True), ("A", 2, False), ("B", 3, True), ("A", 59, False), ("A", 61, True)]
    plan += [(None, 61, True)] * 3
    for error_type, minutes, _ in plan:
        run(error_type, minutes)
    assert [bool(each.input_text) for each in pipeline.records()] == [has_content for _, _, has_content in plan]


@pytest.mark.parametrize(("redactor", "name"), [("omit", "tool"), ("keep_all", "refund_ann")])
def test_a_made_up_tool_has_no_name_when_the_redactor_omits_content(redactor, name):
    pipeline = Pipeline(redactor=redactor)
    request = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "refund_ann"}]}]
    with runs.agent(pipeline.tracer()):
        for reply in (json.dumps(request), runs.messages("assistant", "Done.")):
            with runs.chat(pipeline.tracer()) as chat:
                chat.set_attribute("gen_ai.tool.definitions", json.dumps([{"type": "function", "name": "refund"}]))
                chat.set_attribute("gen_ai.output.messages", reply)
    assert [call.name for call in pipeline.records()[0].tool_calls] == [name]


def test_a_redactor_gets_no_more_than_the_memory_limit_allows_and_no_half_of_a_value():
    pipeline = Pipeline(redactor="mask", limits=Limits(max_memory_bytes=4_800_000))
    for shift in range(0, 40, 13):
        rows = "x" * shift + " ann@example.com 4111 1111 1111 1111;" * 12_000
        with runs.agent(pipeline.tracer(), question="short"), runs.tool(pipeline.tracer(), result={"rows": rows}):
            pass
        pipeline.flush()
    for each in pipeline.records():
        rows = each.tool_calls[0].result["rows"]
        assert (each.truncated, each.input_text) == (True, "short")
        assert 6000 < rows.count("<EMAIL_1>") < 9000 and "ann" not in rows and "4111" not in rows


def rebuilt(given, calls):
    """As a redactor does that knows only the first fields of a record."""
    names = (given.id, given.captured_at, given.agent_name, given.invocation_id, given.reasons, given.status)
    calls = tuple(ToolActivity(call.name, error=call.error) for call in calls)
    return CaptureRecord(*names, "", "", calls, content="redacted")


@pytest.mark.parametrize("chosen", [(0, 1, 2), (1, 2), (2, 1, 0), ()])
def test_structure_that_a_redactor_left_unset_is_restored(chosen):
    calls = [CALLS[index] for index in chosen]
    expected = tuple(replace(call, arguments=None, result=None) for call in calls)
    redacted = redact(GIVEN, lambda given: rebuilt(given, calls))
    assert redacted == replace(GIVEN, input_text="", output_text="", tool_calls=expected)


def test_a_redactor_may_change_structure():
    def rename(given):
        calls = tuple(ToolActivity("hidden", error=call.error) for call in given.tool_calls)
        return replace(given, release="hidden", tool_calls=calls)

    redacted = redact(GIVEN, rename)
    assert (redacted.release, [call.agent for call in redacted.tool_calls]) == ("hidden", ["billing", None, "billing"])


@pytest.mark.parametrize(
    "wrong",
    [{"tool_calls": ({"name": "a"},)}, {"duration_ms": "long"}, {"conversation": {"turns": []}}, {"signals": 3}],
)
def test_a_record_that_cannot_be_written_is_dropped(wrong):
    with pytest.raises(DroppedError) as raised:
        redact(GIVEN, lambda given: replace(given, **wrong))
    assert raised.value.reason == "redactor_result"


def test_outside_a_worker_an_async_redactor_is_awaited_and_an_error_is_not_quoted():
    async def later(given):
        return redactors.keep_only("input_text")(given)

    assert redact(GIVEN, later).output_text == ""
    assert redact(GIVEN, None).content == "omitted"
    with pytest.raises(DroppedError) as raised:
        redact(GIVEN, lambda given: {}["secret"])
    assert raised.value.args == ("redactor_error", "KeyError")
