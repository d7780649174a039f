"""Vendors' own clients, exporting to loopback, get every span and no payload."""

import json

import pytest

from tests.frameworks.launch import launch
from tests.frameworks.playing import leaks, play, recorded_expectations
from tests.frameworks.rig.compare import differences

SETUP, SCENARIOS = "pydantic-ai-modes", ["ok", "late_error", "parallel_stream", "image"]


@pytest.mark.parametrize("install", ["first", "last"])
@pytest.mark.parametrize("vendor", ["logfire", "langfuse"])
def test_a_vendor_gets_spans_without_payloads(vendor, install):
    played = play(SETUP, SCENARIOS, "--backend", vendor, "--install", install, environment=vendor)

    assert leaks(played.telemetry) == []
    assert {record.invocation_id for record in played.records} <= {
        f"{span.trace_id.hex()}-{span.span_id.hex()}" for span in played.telemetry.spans()
    }
    assert len(played.records) == len(SCENARIOS)
    for scenario in SCENARIOS:
        [expected], [event] = recorded_expectations(SETUP, scenario), played.scenarios[scenario]["events"]
        assert differences(expected, event) == {}


@pytest.mark.parametrize("vendor", ["logfire", "langfuse"])
def test_without_capture_the_same_vendor_gets_payloads(vendor):
    played = play(SETUP, ["ok"], "--backend", vendor, "--install", "never", environment=vendor)

    assert leaks(played.telemetry)


@pytest.mark.parametrize("trusted", [(), ("MlflowV3SpanProcessor",)])
def test_mlflows_tracking_server_gets_payloads_only_if_it_is_trusted(trusted):
    received = json.loads(launch("langgraph", "-m", "rig.mlflow_tracking", *trusted).splitlines()[-1])

    for path in ("/api/3.0/mlflow/traces", "/v1/traces", "/api/2.0/mlflow-artifacts/artifacts/1/traces.json"):
        assert "input_tokens" in received[path]
        assert ("CANARYINPUT" in received[path]) == bool(trusted)
    assert ("CANARYERROR" in str(received)) == any("attachments" in path for path in received) == bool(trusted)
