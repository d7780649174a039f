"""Every recording, through a real SDK and through `replay`: the right events, no leak, useful telemetry."""

import json
import re
from contextlib import closing

import pytest
from opentelemetry.trace import StatusCode

from agent_capture.otlp.files import Source
from agent_capture.otlp.replay import Replay
from agent_capture.otlp.sorting import SortedTraces
from agent_capture.settings import Settings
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
    r"|gen_ai\.(cost\..*|response\.(id|finish_reasons?|time_to_first_chunk)|(client|server)\..*)|llm\.cost\..*"
    r"|litellm\.(cost\..*|call_id)|mlflow\.(spanType|chat\.tokenUsage|llm\.(cost|model))|langsmith\.span\.kind"
    r"|lk\.(response\.ttf.|.*_metrics|speech\.queue_wait)|metrics\.ttfb|turn\.duration_seconds"
    r"|haystack\.(tool\.(name|error)|agent\.(step|steps_taken))|db\.client\.operation\.duration"
    r"|anthropic\.message\.stop_reason|ai\.(usage\..*|response\.(id|finishReason)|model\.id)"
)
LABELS = {
    path.parent / name: labels
    for path in sorted(RECORDINGS.rglob("expected.json"))
    for name, labels in json.loads(path.read_bytes())["scenarios"].items()
}


def scenarios(wanted=lambda scenario: True):
    chosen = list(filter(wanted, LABELS))
    return pytest.mark.parametrize("scenario", chosen, ids=[f"{each.parent.name}/{each.name}" for each in chosen])


def is_from_another_language(scenario):
    return scenario.parent.parent.name == "otlp"


def files_of(scenario):
    return sorted(scenario.parent.glob(f"{scenario.name}.*.jsonl"))


def live_events(scenario, **settings):
    events = []
    pipeline = Pipeline(rule=lambda event: events.append(event) or True, **settings)
    play(scenario, pipeline.tracer_provider, pipeline.logger_provider)
    pipeline.flush()
    return events, pipeline


def replayed_events(scenario, **settings):
    events = []
    replay = Replay(Settings(rule=lambda event: events.append(event) or True, **settings))
    with closing(SortedTraces(Source(files_of(scenario)))) as traces:
        assert len(list(replay.records(traces.in_groups()))) == len(events)
    return events


@scenarios(lambda scenario: not is_from_another_language(scenario))
def test_a_recording_played_live(scenario):
    events, pipeline = live_events(scenario)

    assert_are_as_expected(events, LABELS[scenario]["invocations"])
    for event, record in zip(events, pipeline.records(), strict=True):
        # The record was made before any content was read.
        assert (record.agent_name, record.status) == (event.agent_name, event.status)
        assert [(c.name, c.error) for c in record.tool_calls] == [(c.name, c.error) for c in event.tool_calls]
        assert not event._run.truncated
        facts = str({**event.metadata, "error_message": ""})
        assert [canary for canary in CANARIES if canary in facts] == []
    pipeline.assert_no_leak(*set(CANARIES).difference(LABELS[scenario].get("may_keep", ())), PNG_START)
    assert_user_id_stays_in_its_attribute(pipeline)
    assert_spans_keep_their_use(pipeline, scenario)


@scenarios(is_from_another_language)
def test_another_languages_recording_guarded_as_by_the_gateway(scenario):
    _, pipeline = live_events(scenario, guard="all")

    pipeline.assert_no_leak(*CANARIES)
    assert_spans_keep_their_use(pipeline, scenario)


@scenarios()
def test_a_recording_replayed(scenario):
    assert_are_as_expected(replayed_events(scenario), LABELS[scenario]["invocations"])


@scenarios(lambda scenario: "bare_invocations" in LABELS[scenario])
def test_a_recording_with_bare_calls(scenario):
    events, _ = live_events(scenario, bare_calls=True)

    assert_are_as_expected(events, LABELS[scenario]["bare_invocations"])
    assert_are_as_expected(replayed_events(scenario, bare_calls=True), LABELS[scenario]["bare_invocations"])


@scenarios(lambda scenario: scenario.name == "ok" and LABELS[scenario]["invocations"])
def test_a_recording_gives_the_history_and_instructions_that_it_has(scenario):
    recorded = "".join(file.read_text(encoding="utf-8") for file in files_of(scenario))
    conversation = replayed_events(scenario)[-1].conversation

    assert ("CANARYSYSTEM" in (conversation.instructions or "")) == ("CANARYSYSTEM" in recorded)
    asked = [message.text for message in conversation.history if message.role == "user"]
    assert ["CANARYHISTORY" in text for text in asked] == [True] * ("CANARYHISTORY" in recorded)
    assert [message.role for message in conversation.history[-1:]] == ["assistant"] * len(asked)


def test_every_recording_has_expected_values():
    recorded = {path.with_name(path.name.partition(".")[0]) for path in RECORDINGS.rglob("*.jsonl")}
    assert recorded == LABELS.keys()
    assert len(recorded) >= 91


@pytest.mark.parametrize("setup", ["pydantic-ai", "openai-log-events", "strands"])
def test_the_leak_check_fails_without_the_guard(setup):
    pipeline = Pipeline(guarded=False)
    play(RECORDINGS / setup / "ok", pipeline.tracer_provider, pipeline.logger_provider)
    with pytest.raises(AssertionError, match="CANARYINPUT"):
        pipeline.assert_no_leak(*CANARIES)


def assert_are_as_expected(events, expected):
    assert len(events) == len(expected)
    for event, values in zip(events, expected, strict=True):
        assert {key: actual(event, key, value) for key, value in values.items()} == comparable(values)


def actual(event, key, expected):
    if key in ("model_turns", "input_tokens", "output_tokens"):
        return event.metadata[key]
    if key == "input_contains":
        return expected if expected in event.input_text and PNG_START not in event.input_text else event.input_text
    if key == "signals":
        return list(event.signals)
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
    if "error" not in expected:
        return expected
    call = expected | {"error": bool(expected["error"])}
    return {key: value for key, value in call.items() if not (key == "result" and call["error"])}


def assert_user_id_stays_in_its_attribute(pipeline):
    holders = [*pipeline.spans(), *pipeline.logs()]
    # OpenLLMetry copies its id to the web server's span, which keeps its attributes.
    keys = ("user.id", "traceloop.association.properties.user_id")
    allowed = sum(USER_CANARY in str(holder.attributes.get(key)) for holder in holders for key in keys)
    # Each signal has two exporters.
    assert pipeline.wire_bytes().count(USER_CANARY.encode()) == 2 * allowed


def assert_spans_keep_their_use(pipeline, scenario):
    recorded, logs = load(scenario)
    assert (len(pipeline.spans()), len(pipeline.logs())) == (len(recorded), len(logs))
    for span, original in zip(pipeline.spans(), recorded, strict=True):
        wanted = {key: value for key, value in original["attributes"].items() if MUST_SURVIVE.fullmatch(key)}
        # OpenLIT puts the model's word for a tool there, and LangSmith any function's `id`.
        is_chat = wanted.get("gen_ai.operation.name") == "chat"
        if original["scope"].startswith(("openlit", "langsmith")):
            wanted.pop("gen_ai.tool.name" if is_chat else "gen_ai.response.id", None)
        assert json.dumps({key: span.attributes.get(key) for key in wanted}) == json.dumps(wanted)
        assert (span.status.status_code is StatusCode.ERROR) == (original.get("status", {}).get("code") == 2)
