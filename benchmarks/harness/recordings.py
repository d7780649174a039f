"""The tests' recordings of real frameworks, as a load."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from benchmarks.harness.measure import Cost, bytes_kept, expect, nothing_lost, timed
from benchmarks.harness.pipeline import Pipeline
from tests.support import player

_QUESTION = b"CANARYINPUT"


class Recording(NamedTuple):
    path: Path
    spans: int
    logs: int
    runs: int
    has_question: bool
    """Some frameworks send no content."""


def recordings_of(scenario: str) -> dict[str, Recording]:
    """This scenario from each framework that has it, by `<folder>/<scenario>`."""
    found = {}
    for file in sorted(player.RECORDINGS.glob("*/expected.json")):
        if runs := json.loads(file.read_bytes())["scenarios"].get(scenario, {}).get("invocations"):
            path = file.parent / scenario
            has_question = any(_QUESTION.decode() in run.get("input_text", "") for run in runs)
            found[f"{file.parent.name}/{scenario}"] = Recording(
                path, *map(len, player.load(path)), len(runs), has_question
            )
    expect(f"recordings of {scenario!r}", bool(found), True)
    return found


def cost_per_play(pipeline: Pipeline, recording: Recording, plays: int) -> Cost:
    # An instrumentation keeps its tracer and logger, where the player asks for them anew.
    tracers = SimpleNamespace(get_tracer=cache(pipeline.provider.get_tracer))
    loggers = SimpleNamespace(get_logger=cache(pipeline.logger_provider.get_logger))

    def play() -> None:
        for _ in range(plays):
            player.play(recording.path, tracers, loggers)

    with nothing_lost(pipeline, plays * recording.spans, plays * recording.runs, plays * recording.logs):
        return timed(pipeline, play, plays)


def check_play(pipeline: Pipeline, recording: Recording) -> None:
    with bytes_kept(pipeline) as (spans, logs):
        cost_per_play(pipeline, recording, 1)
    what = f"the question of {recording.path}"
    if pipeline.processor:
        expect(f"{what} in spans", _QUESTION in spans, False)
        expect(f"{what} in logs", _QUESTION in logs, recording.has_question and pipeline.records == "redacted")
    elif recording.has_question:
        expect(f"{what} exported", _QUESTION in spans + logs, True)
