import asyncio
import dataclasses
import datetime
import logging
import threading

import pytest

from agent_capture import CaptureRecord, Limits, ToolActivity
from agent_capture.sdk.logs import InMemoryLogRecordExporter
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET, keep_all


def test_the_log_record():
    pipeline = Pipeline()
    runs.run(pipeline.tracer())
    [log], root = pipeline.record_logs(), pipeline.span("invoke_agent helper")
    assert (log.trace_id, log.span_id, log.timestamp) == (root.context.trace_id, root.context.span_id, root.end_time)
    captured_at = datetime.datetime.fromisoformat(log.body["capturedAt"])
    assert captured_at.utcoffset() == datetime.timedelta(0)
    assert captured_at.timestamp() == pytest.approx(root.end_time / 1e9, abs=1e-3)
    assert len(bytes.fromhex(log.body["id"])) == 16
    expected = {
        "schemaVersion": 1,
        "id": log.body["id"],
        "capturedAt": log.body["capturedAt"],
        "agentName": "helper",
        "invocationId": f"{log.trace_id:032x}-{log.span_id:016x}",
        "reasons": ["sample"],
        "status": "completed",
        "errorType": None,
        "inputText": "",
        "outputText": "",
        "toolCalls": [{"name": "lookup", "arguments": None, "result": None, "error": False}],
        "content": "omitted",
        "durationMs": log.attributes["agent_capture.duration_ms"],
        "inputTokens": 11,
        "outputTokens": 7,
        "signals": [],
    }
    assert log.body.items() >= expected.items()
    assert dict(log.attributes) == {
        "log.record.uid": log.body["id"],
        "gen_ai.agent.name": "helper",
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "agent_capture.status": "completed",
        "agent_capture.reasons": ("sample",),
        "agent_capture.content": "omitted",
        "agent_capture.duration_ms": pytest.approx((root.end_time - root.start_time) / 1e6, abs=1),
        "agent_capture.model_turns": 1,
        "agent_capture.signals": (),
    }


@pytest.mark.parametrize(
    ("verdict", "rate", "reasons"),
    [(True, None, [("rule",)]), (True, 1, [("rule",)]), (False, None, []), (1, None, []), ("yes", 1, [("sample",)])],
)
def test_only_true_itself_keeps_a_run_by_rule(verdict, rate, reasons):
    pipeline = Pipeline(rule=lambda event: verdict, sample_rate=rate)
    runs.run(pipeline.tracer())
    assert [record.reasons for record in pipeline.records()] == reasons


def test_the_sample_rate_is_decided_from_the_id():
    pipeline = Pipeline(sample_rate=0.25)
    for _ in range(200):
        with runs.agent(pipeline.tracer()):
            pass
    stats = pipeline.stats()
    assert 15 < stats.emitted < 95
    assert stats.emitted + stats.not_selected == 200
    assert all(int(record.id, 16) < 2**126 for record in pipeline.records())


def test_async_rules_and_redactors_run_off_the_applications_thread():
    threads = []

    async def rule(event):
        await asyncio.sleep(0)
        threads.append(threading.current_thread())
        return event.input_text == "Grüße"

    def redactor(record):
        threads.append(threading.current_thread())
        return dataclasses.replace(record, input_text=record.input_text.upper())

    pipeline = Pipeline(rule=rule, redactor=redactor)
    runs.run(pipeline.tracer(), question="Grüße")
    [record] = pipeline.records()
    assert (record.input_text, record.content) == ("GRÜSSE", "redacted")
    assert record.tool_calls == (ToolActivity("lookup", {"query": "Grüße"}, "Grüße"),)
    assert len(threads) == 2
    assert threading.current_thread() not in threads


def test_a_record_that_comes_back_omitted_is_structure_only():
    pipeline = Pipeline(redactor=lambda record: dataclasses.replace(record, content="omitted"))
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)
    assert len(pipeline.records()) == 1


@pytest.mark.parametrize(("error_text", "output"), [(False, ""), (True, "no such model")])
def test_error_text_is_opt_in(error_text, output):
    pipeline = Pipeline(redactor=keep_all, error_text=error_text)
    runs.run(pipeline.tracer(), error=ValueError("no such model"))
    [record] = pipeline.records()
    assert (record.status, record.error_type, record.output_text) == ("failed", "ValueError", output)


def raising(subject):
    raise ValueError(subject.input_text)


async def raising_later(subject):
    raise SystemExit(subject.input_text)


@pytest.mark.parametrize(
    ("setting", "broken", "reason"),
    [
        ("rule", raising, "rule_error"),
        ("rule", raising_later, "rule_error"),
        ("redactor", raising, "redactor_error"),
        ("redactor", raising_later, "redactor_error"),
        ("redactor", lambda record: None, "redactor_result"),
        ("redactor", lambda record: record.to_json(), "redactor_result"),
        ("redactor", lambda record: dataclasses.replace(record, tool_calls=[SECRET]), "redactor_result"),
    ],
)
def test_a_broken_rule_or_redactor_costs_that_capture_alone(setting, broken, reason, caplog):
    def sometimes(subject):
        return broken(subject) if subject.agent_name == "first" else (setting == "rule" or subject)

    pipeline = Pipeline(**{setting: sometimes})
    runs.run(pipeline.tracer(), "first")
    runs.run(pipeline.tracer(), "second", "harmless")
    assert [record.agent_name for record in pipeline.records()] == ["second"]
    assert pipeline.stats().dropped == {reason: 1}
    assert reason in caplog.text
    assert "private words" not in caplog.text
    pipeline.assert_no_leak(SECRET)


def test_a_redactor_that_runs_an_agent_does_not_capture_itself():
    def redactor(record):
        runs.run(pipeline.tracer(), "judge", record.input_text)
        return dataclasses.replace(record, input_text="", tool_calls=())

    async def rule(event):
        await asyncio.to_thread(runs.run, pipeline.tracer(), "judge")
        return True

    pipeline = Pipeline(rule=rule, redactor=redactor)
    runs.run(pipeline.tracer())
    pipeline.flush()
    assert [record.agent_name for record in pipeline.records()] == ["helper"]
    assert len(pipeline.spans()) == 9
    pipeline.assert_no_leak(SECRET)


def test_a_record_exporter_gets_the_records_and_the_logger_provider_none():
    exporter = InMemoryLogRecordExporter()
    pipeline = Pipeline(redactor=keep_all, record_exporter=exporter)
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)
    [item] = exporter.get_finished_logs()
    assert CaptureRecord.from_log_body(item.log_record.body).input_text == SECRET
    assert item.resource == pipeline.tracer_provider.resource


def test_an_exporter_that_raises_anything_costs_its_batch_alone():
    class Unsteady(InMemoryLogRecordExporter):
        def export(self, batch):
            if batch[0].log_record.body["agentName"] == "first":
                raise asyncio.CancelledError
            return super().export(batch)

    pipeline = Pipeline(record_exporter=Unsteady())
    for name in ("first", "second"):
        runs.run(pipeline.tracer(), name)
        stats = pipeline.stats()
    assert (stats.emitted, stats.dropped) == (1, {"export_failed": 1})


class Store:
    def __init__(self, append=None):
        self.calls, self._append = [], append

    async def start(self):
        self.calls.append("start")

    async def append(self, record):
        self.calls.append(record)
        if self._append:
            await self._append(record)

    async def close(self):
        self.calls.append("close")

    async def list(self, *, since=None, limit=100):
        return []


def test_a_store_is_started_once_given_each_record_and_closed():
    store = Store()
    pipeline = Pipeline(store=store)
    runs.run(pipeline.tracer())
    runs.run(pipeline.tracer())
    pipeline.close()
    assert store.calls == ["start", *pipeline.records(), "close"]
    assert len(store.calls) == 4


@pytest.mark.parametrize(
    ("append", "reason"), [(raising_later, "store_error"), (lambda record: asyncio.sleep(60), "store_timeout")]
)
def test_a_broken_store_does_not_stop_the_log_record(append, reason):
    pipeline = Pipeline(store=Store(append), limits=Limits(call_timeout_seconds=0.3))
    runs.run(pipeline.tracer())
    assert len(pipeline.records()) == 1
    assert pipeline.stats().problems == {reason: 1}


def test_runs_without_content_are_warned_about_once_with_the_switch(caplog):
    pipeline = Pipeline(redactor=keep_all)
    for _ in range(2):
        pipeline.tracer().start_span("invoke_agent quiet", attributes={"gen_ai.operation.name": "invoke_agent"}).end()
    assert len(pipeline.records()) == 2
    [warning] = [entry.message for entry in caplog.records if entry.levelno == logging.WARNING]
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in warning
