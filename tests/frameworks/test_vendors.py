"""Vendors' own clients, exporting to loopback, get every span and no payload."""

import pytest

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
