"""Names that look like the developer's, but hold a user's or a model's text."""

import json

import pytest

from tests.frameworks.playing import leaks, play


@pytest.mark.parametrize(
    ("instrument", "options"),
    [
        ({"listener": False}, ["--install", "first"]),
        ({"listener": True}, ["--install", "first"]),
        ({"listener": True}, ["--install", "last"]),
        ({"openllmetry": True}, ["--install", "last"]),
    ],
)
def test_a_crewai_role_is_exported_and_recorded_as_it_was_written(instrument, options):
    played = play("crewai-tasks", ["filled_role"], "--instrument", json.dumps(instrument), *options)

    assert leaks(played.telemetry) == []
    assert [record.agent_name for record in played.records] == ["{topic} Researcher"] * 3
    assert sum(span.name.startswith("{topic} Researcher.") for span in played.telemetry.spans()) == 3


@pytest.mark.parametrize("name", ["google-adk-modes", "strands-latest", "autogen-openinference"])
def test_a_tool_name_that_the_model_made_up_is_not_exported(name):
    played = play(name, ["unknown_tool"])

    assert leaks(played.telemetry) == []
    assert "execute_tool tool" in {span.name for span in played.telemetry.spans()}
    [event] = played.scenarios["unknown_tool"]["events"]
    assert (event["tool_calls"][-1]["name"], event["tool_calls"][-1]["error"]) == ("find_CANARYOUTPUT", True)
