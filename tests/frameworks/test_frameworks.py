"""Each recorded set-up, live: the real framework, the real SDK and OTLP exporters, and Python's logging bridged."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.frameworks.playing import leaks, play, recorded_expectations
from tests.frameworks.rig.compare import differences
from tests.frameworks.rig.setups import REQUEST_SPAN, SETUPS
from tests.support.receivers import attributes

# A recording cannot hold these: they leave spans open, and what happens then depends on the clock.
ABANDONED_STREAMS = [
    "pydantic-ai-modes",
    "openai-agents-responses-openinference",
    "langgraph-openinference-modes",
    "langgraph-otel",
    "google-adk-modes",
    "strands-latest",
    "agno-openinference",
    "ms-agent-framework-modes",
]
# These flatten each message into attributes. A recording would lose those past the SDK's limit of 128.
LONG_CHATS = ["agno-openinference", "langgraph-openinference-modes", "llamaindex-react", "autogen-openai-openinference"]
LIVE_ONLY = {"after_error": ["smolagents-code"], "long_chat": LONG_CHATS, "abandoned": ABANDONED_STREAMS}


@functools.cache
def _play_once(name):
    """A future keeps a failure too, so that a broken set-up is not played again for each of its tests."""
    scenarios = SETUPS[name].scenarios + [scenario for scenario, names in LIVE_ONLY.items() if name in names]
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(play, name, scenarios)


def played(name):
    return _play_once(name).result()


def case(name, *values):
    """A set-up's tests go to one worker, so that it is played once."""
    return pytest.param(name, *values, marks=pytest.mark.xdist_group(name))


@pytest.mark.parametrize(("name", "scenario"), [case(name, each) for name in SETUPS for each in SETUPS[name].scenarios])
def test_each_run_gives_the_right_event_as_it_ends(name, scenario):
    result = played(name).scenarios[scenario]

    # Live, a cancellation is known even where the spans do not tell of it.
    assert [event["status"] for event in result["events"]] == [each["status"] for each in result["expected"]]
    pairs = zip(recorded_expectations(name, scenario), result["events"], strict=True)
    assert [wrong for expected, event in pairs if (wrong := differences(expected, event))] == []
    assert not result["timed_out"]


@pytest.mark.parametrize("name", [case(name) for name in SETUPS])
def test_each_event_arrives_as_one_record(name):
    events = [event for result in played(name).scenarios.values() for event in result["events"]]
    records = [record.to_json() for record in played(name).records]

    assert events
    assert [(each["invocationId"], each["inputText"], each["outputText"], each["toolCalls"]) for each in records] == [
        (each["invocation_id"], each["input_text"], each["output_text"], each["tool_calls"]) for each in events
    ]


@pytest.mark.parametrize("name", [case(name) for name in SETUPS])
def test_no_payload_is_exported(name):
    assert leaks(played(name).telemetry) == []


@pytest.mark.parametrize(
    "name", [case("crewai-tasks-listener"), case("google-adk-modes"), case("semantic-kernel-modes")]
)
def test_a_frameworks_own_error_logs_still_arrive(name):
    """They quote the provider's error, so the leak check has something to find in them."""
    assert "ERROR" in {log.severity_text for log in played(name).telemetry.logs()}


@pytest.mark.parametrize("name", [case(name) for name in ABANDONED_STREAMS])
def test_an_abandoned_stream_still_gives_one_event(name):
    [event] = played(name).scenarios["abandoned"]["events"]

    assert event["agent_name"] == SETUPS[name].cast.agent
    # Some frameworks finish the run without a reader.
    if event["status"] == "completed":
        assert event["output_text"] == SETUPS[name].cast.answer
    else:
        assert event["status"] in ("cancelled", "abandoned")


@pytest.mark.parametrize("name", [case("smolagents-code")])
def test_an_agent_span_that_never_ends_does_not_swallow_later_runs(name):
    result = played(name).scenarios["after_error"]

    events = sorted(result["events"], key=lambda event: len(event["tool_calls"]))
    pairs = zip(result["expected"], events, strict=True)
    assert [differences(expected, event) for expected, event in pairs] == [{}, {}, {}]
    assert result["timed_out"] <= 1, "a later run waited for the broken one"


@pytest.mark.parametrize("name", [case(name) for name in LONG_CHATS])
def test_a_long_chat_gives_the_same_event_as_a_short_one(name):
    [expected], [event] = recorded_expectations(name, "ok"), played(name).scenarios["long_chat"]["events"]

    assert differences(expected, event) == {}


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        case("langgraph-langsmith-modes", ["gen_ai.usage.input_tokens", "langsmith.metadata.usage_metadata"]),
        case("langgraph-mlflow-modes", ["mlflow.chat.tokenUsage", "mlflow.llm.model"]),
        case("litellm-spans-modes", ["gen_ai.usage.input_tokens", "gen_ai.cost.total_cost"]),
        case("litellm-v2-modes", ["gen_ai.usage.input_tokens", "litellm.cost.total"]),
        case("livekit-modes", ["gen_ai.usage.input_tokens", "lk.response.ttft", "lk.llm_metrics"]),
        # Its tokens are only inside content, so the record has them and no span does.
        case("haystack-modes", ["haystack.agent.steps_taken", "haystack.tool.name"]),
    ],
)
def test_what_dashboards_need_is_exported(name, keys):
    exported = {
        key for span in played(name).telemetry.spans() for key, value in attributes(span.attributes).items() if value
    }

    assert [key for key in keys if key not in exported] == []


def test_litellm_may_write_its_calls_onto_the_agents_span():
    """Its default. Which of its writes come before that span ends is a race, so no recording can stand for it."""
    result = play("litellm-spans-modes", ["ok", "tool_error", "model_error"], variables={REQUEST_SPAN: "false"})

    assert leaks(result.telemetry) == []
    for scenario in result.scenarios.values():
        [expected], [event] = scenario["expected"], scenario["events"]
        assert differences(expected, event) == {}
