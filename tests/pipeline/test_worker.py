"""Runs that wait together are read together, and each still gets the record that it would get alone."""

import json
from unittest import mock

import pytest

from agent_capture.pipeline import worker
from agent_capture.readers.vocabularies.genai import GenAIReader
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


def outcomes(rule, one_by_one):
    with Pipeline(rule=rule) as pipeline, mock.patch.object(GenAIReader, "output", output_or_fault):
        tracer = pipeline.tracer()
        for name in [*REPLIES] * 10:
            reply = json.dumps([{"role": "assistant", "parts": REPLIES[name]}])
            with tracer.start_as_current_span(f"invoke_agent {name}", attributes={"gen_ai.agent.name": name}):
                attributes = {"gen_ai.agent.name": name, "gen_ai.output.messages": reply}
                tracer.start_span("chat", attributes=attributes).end()
            if one_by_one:
                pipeline.flush()
        return [(record.agent_name, record.signals, record.truncated) for record in pipeline.records()]


@pytest.mark.parametrize("rule", [None, "suspicious"])
def test_reading_ahead_changes_no_record(rule):
    alone = outcomes(rule, one_by_one=True)
    with (
        mock.patch.object(worker, "_LINGER_SECONDS", 60),
        mock.patch.object(worker, "read_together", side_effect=worker.read_together) as read_together,
    ):
        assert outcomes(rule, one_by_one=False) == alone
    assert alone.count(("refused", ("refusal",), False)) == 10
    assert max(len(call.args[0]) for call in read_together.mock_calls) > 10
