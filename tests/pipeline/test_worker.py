"""Runs that wait together are read together, and each still gets the record that it would get alone."""

import json
import threading
from unittest import mock

import pytest

from agent_capture import Limits, redactors
from agent_capture.assembly.event import CONTENT_FIELDS, RunEvent
from agent_capture.pipeline import worker
from agent_capture.readers.vocabularies.genai import GenAIReader
from tests.support import runs
from tests.support.pipeline import Pipeline

REPLIES = {
    "fine": [{"type": "text", "content": "Shipped."}],
    "refused": [{"type": "refusal", "content": "No."}],
    "unreadable": [],
}


def output_or_fault(reader, step, decode, output=GenAIReader.output):
    if step.attributes.get("gen_ai.agent.name") == "unreadable":
        raise KeyError
    return output(reader, step, decode)


def outcomes(settings, one_by_one):
    with Pipeline(**settings) as pipeline, mock.patch.object(GenAIReader, "output", output_or_fault):
        tracer = pipeline.tracer()
        for name in [*REPLIES] * 10:
            reply = json.dumps([{"role": "assistant", "parts": REPLIES[name]}])
            with tracer.start_as_current_span(f"invoke_agent {name}", attributes={"gen_ai.agent.name": name}):
                attributes = {"gen_ai.agent.name": name, "gen_ai.output.messages": reply}
                tracer.start_span("chat", attributes=attributes).end()
            if one_by_one:
                pipeline.flush()
        return [
            (record.agent_name, record.signals, record.truncated, record.output_text) for record in pipeline.records()
        ]


@pytest.mark.parametrize("settings", [{}, {"rule": "suspicious"}, {"redactor": redactors.keep_all}])
def test_reading_together_changes_no_record(settings):
    alone = outcomes(settings, one_by_one=True)
    with (
        mock.patch.object(worker, "_LINGER_SECONDS", 60),
        mock.patch.object(worker, "read_together", side_effect=worker.read_together) as read_together,
    ):
        assert outcomes(settings, one_by_one=False) == alone
    assert [outcome[:3] for outcome in alone].count(("refused", ("refusal",), False)) == 10
    assert max(len(call.args[0]) for call in read_together.mock_calls) > 10


def one_batch(pipeline, names):
    with mock.patch.object(pipeline.processor.engine.pipeline._worker.batcher, "hurry"):
        for name in names:
            runs.run(pipeline.tracer(), name=name)
    return [record.agent_name for record in pipeline.records()]


def test_a_rule_that_hangs_costs_only_its_own_run_of_a_batch():
    released = threading.Event()
    rule = lambda event: event.agent_name != "hangs" or released.wait(20)  # noqa: E731
    with Pipeline(rule=rule, limits=Limits(call_timeout_seconds=0.2)) as pipeline:
        assert one_batch(pipeline, ["a", "hangs", "b", "hangs", "c", "d"]) == ["a", "b", "c", "d"]
        released.set()
        stats = pipeline.stats()
        assert (stats.emitted, stats.dropped, stats.pending) == (4, {"rule_timeout": 2}, 0)
    assert pipeline.processor.stats.held_bytes == 0


def test_a_fault_of_ours_costs_only_its_own_run_of_a_batch():
    def log_form_or_fault(record, *arguments, log_form=worker.log_form):
        return 1 / 0 if record.agent_name == "odd" else log_form(record, *arguments)

    with Pipeline() as pipeline, mock.patch.object(worker, "log_form", log_form_or_fault):
        assert one_batch(pipeline, ["a", "odd", "b"]) == ["a", "b"]
        assert pipeline.stats().dropped == {"internal_error": 1}


def test_under_a_small_memory_limit_no_run_waits_for_others():
    seen = threading.Event()
    with (
        mock.patch.object(worker, "_LINGER_SECONDS", 60),
        Pipeline(rule=lambda event: seen.set(), limits=Limits(max_memory_bytes=8 << 20)) as pipeline,
    ):
        runs.run(pipeline.tracer())
        assert seen.wait(20)


def test_the_fields_that_are_read_together_exist():
    assert set(CONTENT_FIELDS) <= vars(RunEvent).keys()
