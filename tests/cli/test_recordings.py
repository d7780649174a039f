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

FIELDS = {
    "agent_name": "agentName",
    "status": "status",
    "error_type": "errorType",
    "input_text": "inputText",
    "output_text": "outputText",
}
PAYLOAD = re.compile("CANARY(?!USER)")


def scenarios(framework):
    expected = json.loads((RECORDINGS / framework / "expected.json").read_text(encoding="utf-8"))["scenarios"]
    return [(name, sorted((RECORDINGS / framework).glob(f"{name}.*.jsonl")), expected[name]) for name in expected]


@pytest.fixture(params=["google-adk", "openai-log-events", "smolagents-openinference"])
def framework(request):
    return request.param


def test_replay_gives_the_expected_runs(cli, framework):
    for name, files, expected in scenarios(framework):
        result = cli("replay", *files, "--redactor", "keep_all", "--json")
        assert result.code == 0, result.err
        assert len(result.json) == len(expected["invocations"]), name
        for record, run in zip(result.json, expected["invocations"], strict=True):
            known = run.keys() & FIELDS.keys()
            assert {key: record[FIELDS[key]] for key in known} == {key: run[key] for key in known}, name
            for made, call in zip(record["toolCalls"], run.get("tool_calls", record["toolCalls"]), strict=True):
                call = {key: value for key, value in call.items() if key != "result" or not call.get("error")}
                call |= {"error": bool(call["error"])} if "error" in call else {}
                assert {key: made[key] for key in call} == call, name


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
