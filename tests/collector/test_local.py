import stat

import pytest

from agent_capture.sdk import logs
from tests.collector import output
from tests.collector.application import CANARY, SPANS_PER_RUN, Application, log_exporter, prose
from tests.collector.servers import Collector

both_protocols = pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])


@both_protocols
def test_records_arrive_as_emitted_and_nothing_else_holds_content(local, protocol):
    with Application(local, protocol) as app:
        for number in range(20):
            app.run(f'Where is "order" {number}?\n\0  é🙂', fail=number % 4 == 0)
            app.log(f"served {number}")
    local.stop()

    records = output.records(local.records_file)
    assert records == app.records()
    assert [record.status for record in records].count("failed") == 5
    assert all(CANARY in record.input_text and record.tool_calls[0].arguments["depth"] == 2**70 for record in records)
    spans = output.spans(local.telemetry_file)
    assert len(spans) == 20 * SPANS_PER_RUN
    assert {record.invocation_id for record in records} < {f"{span['traceId']}-{span['spanId']}" for span in spans}
    assert output.bodies(local.telemetry_file) == [f"served {number}" for number in range(20)]
    assert CANARY not in local.telemetry_file.read_text()


def test_a_restart_keeps_the_file_which_is_for_its_owner_alone(local):
    for _ in range(2):
        with Application(local) as app:
            app.run("Hello")
        local.stop()
        local.start()
    assert len(output.records(local.records_file)) == 2
    assert stat.S_IMODE(local.records_file.parent.stat().st_mode) == 0o700


def test_the_grpc_receiver_has_its_default_limit(local):
    memory, provider = logs.InMemoryLogRecordExporter(), logs.LoggerProvider()
    provider.add_log_record_processor(logs.SimpleLogRecordProcessor(memory))
    provider.get_logger("shop").emit(body="x" * 2**20)
    exporter, one = log_exporter(local, "grpc", timeout=5), list(memory.get_finished_logs())
    assert [exporter.export(one * count).name for count in (3, 4)] == ["SUCCESS", "FAILURE"]


@pytest.mark.parametrize("way", ["logger_provider", "record_exporter"])
def test_1000_records_of_100_kb_arrive_whole_beside_the_applications_logs(local, way):
    text = prose(100_000)
    with Application(local, record_exporter=log_exporter(local, "grpc") if way == "record_exporter" else None) as app:
        for number in range(1000):
            app.run(str(number), answer=text)
            app.log(f"served {number}")
    local.stop()

    arrived = [(r.input_text, r.output_text == text, r.truncated) for r in output.records(local.records_file)]
    assert arrived == [(f"{CANARY} {number}", True, False) for number in range(1000)]
    assert output.bodies(local.telemetry_file) == [f"served {number}" for number in range(1000)]
    assert (app.capture.stats.emitted, app.capture.stats.problems) == (1000, {})


@both_protocols
def test_raw_bodies_reach_the_debug_collector_alone(local, tmp_path, protocol, monkeypatch):
    with Collector(tmp_path / "debug", "debug.yaml") as debug:
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_DEBUG_EXPORTER", "otlp")
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_DEBUG_ENDPOINT", debug.endpoints[protocol])
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_DEBUG_PROTOCOL", protocol)
        with Application(local, sample_rate=0) as app:
            app.run("Hello")
        debug.stop()
    local.stop()

    request, _ = output.bodies(debug.directory / "collector-debug" / "debug.jsonl")
    assert f"{CANARY} Hello" in str(request)
    assert len(output.spans(local.telemetry_file)) == SPANS_PER_RUN
    assert CANARY not in local.telemetry_file.read_text() + local.records_file.read_text()
