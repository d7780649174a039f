"""CrewAI fills a kickoff's inputs into roles, after which spans and records are named."""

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
def test_a_role_is_exported_and_recorded_as_it_was_written(instrument, options):
    played = play("crewai-tasks", ["filled_role"], "--instrument", json.dumps(instrument), *options)

    assert leaks(played.telemetry) == []
    assert [record.agent_name for record in played.records] == ["{topic} Researcher"] * 3
    assert sum(span.name.startswith("{topic} Researcher.") for span in played.telemetry.spans()) == 3
