"""Every recording, played through a real SDK: the right events, no leak, and telemetry that is still of use."""

import json
import re

import pytest
from opentelemetry.trace import StatusCode

from tests.support.pipeline import Pipeline
from tests.support.player import RECORDINGS, load, play

CANARIES = [f"CANARY{word}" for word in ("SYSTEM", "INPUT", "HISTORY", "ARG", "RESULT", "OUTPUT", "ERROR")]
USER_CANARY = "CANARYUSER"
PNG_START = "iVBORw0KGgo"
# What dashboards for tokens, cost, latency and errors are built on.
MUST_SURVIVE = re.compile(
    r"gen_ai\.(usage\.(?!raw).*|(request|response)\.model|operation\.name|(agent|tool)\.name|provider\.name)"
    r"|llm\.(token_count\..*|model_name)|(openinference|traceloop)\.span\.kind|operation\.cost|error\.type"
    r"|langfuse\.observation\.(type|usage_details|model\.name)|(user|session)\.id|http\.route"
)
SCENARIOS = [
    pytest.param(path.parent / name, scenario["invocations"], id=f"{path.parent.name}/{name}")
    for path in sorted(RECORDINGS.glob("*/expected.json"))
    for name, scenario in json.loads(path.read_bytes())["scenarios"].items()
]


@pytest.mark.parametrize(("scenario", "expected"), SCENARIOS)
def test_recording(scenario, expected):
    events = []
    pipeline = Pipeline(rule=lambda event: events.append(event) or True)
    play(scenario, pipeline.tracer_provider, pipeline.logger_provider)
    records = pipeline.records()

    assert len(events) == len(records) == len(expected)
    for event, record, values in zip(events, records, expected, strict=True):
        assert {key: actual(event, key, value) for key, value in values.items()} == comparable(values)
        # The record was made before any content was read.
        assert (record.agent_name, record.status) == (event.agent_name, event.status)
        assert [(c.name, c.error) for c in record.tool_calls] == [(c.name, c.error) for c in event.tool_calls]
        assert not event._run.truncated
        facts = str({**event.metadata, "error_message": ""})
        assert [canary for canary in CANARIES if canary in facts] == []
    pipeline.assert_no_leak(*CANARIES, PNG_START)
    assert_user_id_stays_in_its_attribute(pipeline)
    assert_spans_keep_their_use(pipeline, scenario)


def test_every_recording_has_expected_values():
    recorded = {path.with_name(path.name.partition(".")[0]) for path in RECORDINGS.glob("*/*.jsonl")}
    assert recorded == {case.values[0] for case in SCENARIOS}
    assert len(recorded) >= 91


@pytest.mark.parametrize("setup", ["pydantic-ai", "openai-log-events", "strands"])
def test_the_leak_check_fails_without_the_guard(setup):
    pipeline = Pipeline(guarded=False)
    play(RECORDINGS / setup / "ok", pipeline.tracer_provider, pipeline.logger_provider)
    with pytest.raises(AssertionError, match="CANARYINPUT"):
        pipeline.assert_no_leak(*CANARIES)


def actual(event, key, expected):
    if key in ("model_turns", "input_tokens", "output_tokens"):
        return event.metadata[key]
    if key == "input_contains":
        return expected if expected in event.input_text and PNG_START not in event.input_text else event.input_text
    if key == "output_json":
        return json.loads(event.output_text)
    if key == "tool_calls":
        calls = [vars(call) for call in event.tool_calls]
        if len(calls) != len(expected):
            return calls
        return [{key: call[key] for key in _call(want)} for call, want in zip(calls, expected, strict=True)]
    return getattr(event, key)


def comparable(values):
    return values | ({"tool_calls": list(map(_call, values["tool_calls"]))} if "tool_calls" in values else {})


def _call(expected):
    """A failed call's `error` is its message, which the telemetry may wrap in more text."""
    call = expected | {"error": bool(expected["error"])}
    return {key: value for key, value in call.items() if not (key == "result" and call["error"])}


def assert_user_id_stays_in_its_attribute(pipeline):
    holders = [*pipeline.spans(), *pipeline.logs()]
    allowed = sum(USER_CANARY in str(holder.attributes.get("user.id")) for holder in holders)
    # Each signal has two exporters.
    assert pipeline.wire_bytes().count(USER_CANARY.encode()) == 2 * allowed


def assert_spans_keep_their_use(pipeline, scenario):
    recorded, logs = load(scenario)
    assert (len(pipeline.spans()), len(pipeline.logs())) == (len(recorded), len(logs))
    for span, original in zip(pipeline.spans(), recorded, strict=True):
        wanted = {key: value for key, value in original["attributes"].items() if MUST_SURVIVE.fullmatch(key)}
        assert {key: span.attributes.get(key) for key in wanted} == wanted
        assert (span.status.status_code is StatusCode.ERROR) == (original.get("status", {}).get("code") == 2)
