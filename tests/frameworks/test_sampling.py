import pytest

from tests.frameworks.playing import leaks, play, recorded_expectations
from tests.frameworks.rig.compare import differences

RUNS = 200
ONE_PERCENT = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.01"}


@pytest.mark.parametrize(
    ("name", "scenario", "spans_per_run"),
    [
        ("pydantic-ai-modes", "late_error", 5),  # Under an HTTP request's span.
        ("langgraph-openinference-modes", "tool_error", 5),  # A root span, which has no AI attribute at its start.
    ],
)
def test_head_sampling_hides_no_failure_and_exports_no_more(name, scenario, spans_per_run):
    played = play(name, [scenario], "--times", str(RUNS), variables=ONE_PERCENT)

    [expected] = recorded_expectations(name, scenario)
    assert [differences(expected, event) for event in played.scenarios[scenario]["events"]] == [{}] * RUNS
    assert len({record.id for record in played.records}) == len(played.records) == RUNS
    assert {(record.status, record.input_text, len(record.tool_calls)) for record in played.records} == {
        ("failed", expected["input_text"], 1)
    }
    # The sampler decides by the trace id's low 64 bits, so exactly which traces are due is known.
    traces = [record.invocation_id.split("-")[0] for record in played.records]
    sampled = [trace for trace in traces if int(trace[16:], 16) < round(0.01 * 2**64)]
    assert sorted(span.trace_id.hex() for span in played.telemetry.spans()) == sorted(sampled * spans_per_run)
    assert leaks(played.telemetry) == []
