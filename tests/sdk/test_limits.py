import asyncio
import dataclasses
import json
import threading

import pytest
from opentelemetry.sdk.trace import SpanLimits

from agent_capture import Limits
from agent_capture.sdk.logs import BatchLogRecordProcessor, InMemoryLogRecordExporter, LogRecordExportResult
from tests.support import runs
from tests.support.pipeline import Pipeline, encode_logs
from tests.support.runs import eventually, keep_all


def balanced(stats):
    return stats.pending == 0 and stats.runs_seen == stats.not_selected + stats.emitted + sum(stats.dropped.values())


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_behind_a_hung_rule_content_is_shed_first_and_then_whole_runs(release):
    limit = 400_000
    pipeline = Pipeline(rule=lambda event: release.wait(), redactor=keep_all, limits=Limits(max_memory_bytes=limit))
    for _ in range(100):
        runs.run(pipeline.tracer(), question="x" * 10_000)
        assert pipeline.processor.stats.held_bytes <= limit
    assert pipeline.tracer_provider.force_flush(20) is False
    release.set()
    stats, records = pipeline.stats(), pipeline.records()
    assert balanced(stats)
    assert (stats.runs_seen, list(stats.dropped), stats.held_bytes) == (100, ["memory_limit"], 0)
    assert (records[0].truncated, len(records[0].input_text)) == (False, 10_000)
    assert (records[-1].truncated, records[-1].input_text, records[-1].tool_calls[0].name) == (True, "", "lookup")
    assert len(pipeline.spans()) == 300


@pytest.mark.parametrize("stage", ["rule", "redactor"])
@pytest.mark.parametrize("style", ["sync", "async", "async that blocks"])
def test_a_hung_call_is_given_up_and_later_runs_are_captured(stage, style, release):
    def blocking(subject):
        if subject.agent_name == "first":
            release.wait()
        return stage == "rule" or subject

    async def waiting(subject):
        if subject.agent_name == "first" and style == "async":
            await asyncio.sleep(60)
        return blocking(subject)

    pipeline = Pipeline(**{stage: blocking if style == "sync" else waiting}, limits=Limits(call_timeout_seconds=0.4))
    runs.run(pipeline.tracer(), "first")
    runs.run(pipeline.tracer(), "second")
    assert [record.agent_name for record in pipeline.records()] == ["second"]
    release.set()
    stats = pipeline.stats()
    assert (stats.dropped, stats.emitted, stats.held_bytes) == ({f"{stage}_timeout": 1}, 1, 0)


def test_past_the_limit_the_oldest_open_run_is_abandoned():
    pipeline = Pipeline(limits=Limits(max_open_runs=3))
    for index in range(5):
        pipeline.tracer().start_span("invoke_agent", attributes=runs.agent_attributes(f"agent{index}"))
    assert [(r.agent_name, r.status) for r in pipeline.records()] == [("agent0", "abandoned"), ("agent1", "abandoned")]
    stats = pipeline.stats()
    assert (stats.open_runs, stats.problems) == (3, {"max_open_runs": 2})


def test_content_on_spans_that_stay_open_counts_too():
    pipeline = Pipeline(limits=Limits(max_memory_bytes=100_000, run_timeout_seconds=2))
    for _ in range(5):
        pipeline.tracer().start_span("invoke_agent", attributes=runs.agent_attributes(question="x" * 40_000))
    assert eventually(lambda: pipeline.processor.stats.held_bytes) <= 100_000


def test_content_on_a_child_that_is_left_open_counts_too(release):
    pipeline = Pipeline(rule=lambda event: release.wait())
    with runs.agent(pipeline.tracer()):
        pipeline.tracer().start_span("chat", attributes={"gen_ai.input.messages": "x" * 1_000_000})
    assert pipeline.processor.stats.held_bytes > 1_000_000
    release.set()


def test_shutdown_records_every_open_run_whatever_the_memory_limit():
    pipeline = Pipeline(limits=Limits(max_memory_bytes=100_000))
    for _ in range(200):
        pipeline.tracer().start_span("invoke_agent helper", attributes={"gen_ai.operation.name": "invoke_agent"})
    pipeline.processor.shutdown()
    assert len(pipeline.records()) == 200


def test_a_run_that_shutdown_gives_up_on_is_counted_once(release):
    async def rule(event):
        return await asyncio.to_thread(release.wait)

    pipeline = Pipeline(rule=rule)
    runs.run(pipeline.tracer())
    pipeline.processor.shutdown(50)
    release.set()
    stats = pipeline.processor.stats
    assert (stats.dropped, balanced(stats)) == ({"shutdown": 1}, True)


def test_a_large_record_is_cut_after_the_redactor_and_longest_text_first():
    seen = []
    pipeline = Pipeline(redactor=lambda r: seen.append(r) or r, limits=Limits(max_record_bytes=20_000))
    tracer = pipeline.tracer()
    with runs.agent(tracer, question="ü" * 50_000, answer="short"), runs.tool(tracer, result=["y"] * 20_000):
        pass
    [log], [record] = pipeline.record_logs(), pipeline.records()
    assert len(seen[0].input_text) == 50_000
    assert (record.truncated, log.attributes["agent_capture.truncated"], record.output_text) == (True, True, "short")
    assert record.input_text.startswith("ü" * 1000)
    assert 15_000 < len(json.dumps(log.body, ensure_ascii=False).replace("\\", "").encode()) <= 20_000
    assert pipeline.stats().problems == {"record_cut": 1}


def test_too_many_tool_calls_are_cut_and_failed_ones_stay():
    pipeline = Pipeline(limits=Limits(max_tool_calls=3))
    tracer = pipeline.tracer()
    with runs.agent(tracer):
        for index in range(6):
            with runs.tool(tracer, f"tool{index}", result={"isError": index == 5}):
                pass
    [record] = pipeline.records()
    assert ([call.name for call in record.tool_calls], record.truncated) == (["tool0", "tool1", "tool5"], True)


def test_json_cut_by_the_sdks_length_limit_keeps_its_start_and_is_marked():
    pipeline = Pipeline(redactor=keep_all, span_limits=SpanLimits(max_span_attribute_length=120))
    runs.run(pipeline.tracer(), question="abc " * 100)
    [record] = pipeline.records()
    assert record.input_text.startswith("abc abc abc")
    assert record.truncated


def test_a_redactor_cannot_hide_that_content_was_cut():
    limits = SpanLimits(max_span_attribute_length=120)
    pipeline = Pipeline(redactor=lambda record: dataclasses.replace(record, truncated=False), span_limits=limits)
    runs.run(pipeline.tracer(), question="abc " * 100)
    assert pipeline.records()[0].truncated


class Measuring(InMemoryLogRecordExporter):
    def __init__(self):
        super().__init__()
        self.batches = []

    def export(self, batch):
        self.batches.append((len(batch), encode_logs(batch).ByteSize()))
        return LogRecordExportResult.SUCCESS


@pytest.mark.parametrize("own_exporter", [False, True])
def test_batches_are_bounded_in_bytes(own_exporter):
    exporter = Measuring()
    settings = {"record_exporter": exporter} if own_exporter else {}
    pipeline = Pipeline(redactor=keep_all, limits=Limits(max_batch_bytes=200_000), **settings)
    if not own_exporter:
        pipeline.logger_provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    for _ in range(30):
        runs.run(pipeline.tracer(), question="x" * 10_000)
    pipeline.flush()
    assert sum(count for count, _ in exporter.batches) == 30
    assert max(size for _, size in exporter.batches) <= 200_000


def test_a_burst_does_not_overflow_a_small_batch_queue():
    exporter, pipeline = Measuring(), Pipeline()
    batcher = BatchLogRecordProcessor(exporter, max_queue_size=8, max_export_batch_size=8)
    pipeline.logger_provider.add_log_record_processor(batcher)
    for _ in range(100):
        with runs.agent(pipeline.tracer()):
            pass
    pipeline.flush()
    assert sum(count for count, _ in exporter.batches) == 100
