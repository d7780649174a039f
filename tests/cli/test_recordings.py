"""`replay` and `audit` on what real frameworks sent. tests/integration/evals runs these on every recording."""

import json
import re
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from agent_capture.sdk.logs import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from tests.support.pipeline import Pipeline, encode_logs
from tests.support.player import RECORDINGS, play

# The player makes new ids, times and resources.
COMPARED = ("agentName", "status", "errorType", "inputText", "outputText", "toolCalls", "signals")
PAYLOAD = re.compile("CANARY(?!USER)")


def scenarios(framework):
    expected = json.loads((RECORDINGS / framework / "expected.json").read_text(encoding="utf-8"))["scenarios"]
    return [(name, sorted((RECORDINGS / framework).glob(f"{name}.*.jsonl")), expected[name]) for name in expected]


@pytest.fixture(params=["google-adk", "openai-log-events", "smolagents-openinference"])
def framework(request):
    return request.param


def test_replay_gives_the_records_of_the_live_processor(cli, framework):
    for name, files, expected in scenarios(framework):
        with Pipeline(redactor="keep_all") as pipeline:
            play(RECORDINGS / framework / name, pipeline.tracer_provider, pipeline.logger_provider)
            live = [record.to_json() for record in pipeline.records()]
        replayed = cli("replay", *files, "--redactor", "keep_all", "--json").json
        assert len(replayed) == len(expected["invocations"]), name
        assert [{key: each[key] for key in COMPARED} for each in replayed] == [
            {key: each[key] for key in COMPARED} for each in live
        ], name


def test_audit_flags_each_recording_with_a_payload(cli, framework):
    for name, files, _ in scenarios(framework):
        result = cli("audit", *files, "--json")
        assert "CANARY" not in result.out + result.err
        if any(PAYLOAD.search(file.read_text(encoding="utf-8")) for file in files):
            assert result.code == 1, name


def test_audit_flags_nothing_after_the_guard(cli, framework):
    exporter = InMemoryLogRecordExporter()
    with Pipeline(redactor="keep_all") as pipeline:
        pipeline.logger_provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
        for name, _, _ in scenarios(framework):
            play(RECORDINGS / framework / name, pipeline.tracer_provider, pipeline.logger_provider)
        pipeline.flush()
        logs = exporter.get_finished_logs()
        Path("f").write_text(
            MessageToJson(encode_spans(pipeline.spans())) + MessageToJson(encode_logs(logs)) * bool(logs)
        )
    result = cli("audit", "f")
    assert (result.code, result.out) == (0, ""), result.err
