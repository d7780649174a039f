"""Turn tracking on every recorded framework: each successful model call once, in the run that made it."""

import json

import pytest

from tests.debug.support import App
from tests.support.player import RECORDINGS, play

# A recording's `model_turns` includes failed requests.
ALL_FAIL = ("model_error", "stream_error")
ONE_FAILS = ("retry", "cancelled", "late_error", "sequence_error")


def answered(scenario, run):
    if run.get("model_turns"):
        return 0 if scenario in ALL_FAIL else run["model_turns"] - (scenario in ONE_FAILS)
    # Where a cancelled request's span never ends, the recording has no count, only the first turn's tokens.
    return int(scenario == "cancelled" and bool(run.get("output_tokens")))


def counts_every_turn(expected):
    """Some have model calls outside any run, or no number of turns."""
    runs = json.loads(expected.read_bytes())["scenarios"].get("ok", {}).get("invocations", [{"model_turns": 1}])
    return bool(runs) and "model_turns" in runs[0]


LABELLED = sorted(filter(counts_every_turn, RECORDINGS.glob("*/expected.json")))


@pytest.mark.parametrize("expected", LABELLED, ids=lambda path: path.parent.name)
def test_each_successful_turn_is_delivered_once(expected):
    found, wanted = {}, {}
    for name, scenario in json.loads(expected.read_text())["scenarios"].items():
        with App() as app:
            play(expected.parent / name, app.tracer_provider, app.logger_provider)
            executions = [turn.execution for turn in app.sink.turns()]
            counts = [executions.count(record.invocation_id) for record in app.records()]
            assert not app.problems() and sum(counts) == len(executions)
        assert all(turn.section for turn in app.sink.turns())
        found[name] = sorted(filter(None, counts))
        wanted[name] = sorted(filter(None, (answered(name, run) for run in scenario["invocations"])))
    assert found == wanted
