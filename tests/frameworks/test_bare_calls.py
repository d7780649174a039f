"""An application that has the OpenAI client's instrumentation, and no agent span."""

import pytest

from tests.frameworks.launch import launch
from tests.frameworks.rig.casts import TRAVEL
from tests.frameworks.rig.setups import CONTENT
from tests.support.receivers import HttpReceiver

REQUESTS = 12


def serve(environment, module, **variables):
    with HttpReceiver() as backend:
        arguments = ("-m", "rig.bare", module, backend.endpoint, str(REQUESTS))
        warnings = launch(environment, *arguments, variables={CONTENT: "SPAN_ONLY", **variables})
    return warnings, backend


def test_by_default_one_warning_names_the_remedy():
    warnings, backend = serve("autogen", "opentelemetry.instrumentation.genai.openai")

    assert backend.records() == []
    assert len([line for line in warnings.splitlines() if "bare_calls" in line]) == 1


@pytest.mark.parametrize(
    ("environment", "module"),
    [
        ("autogen", "opentelemetry.instrumentation.genai.openai"),
        ("autogen", "openinference.instrumentation.openai"),
        ("openai-agents", "opentelemetry.instrumentation.openai"),
    ],
)
def test_with_bare_calls_each_request_gives_one_record(environment, module):
    warnings, backend = serve(environment, module, OTEL_AGENT_CAPTURE_BARE_CALLS="true")

    assert "bare_calls" not in warnings
    assert len({record.invocation_id for record in backend.records()}) == len(backend.records()) == REQUESTS
    arguments = TRAVEL.arguments[0]
    for record in backend.records():
        assert (record.agent_name, record.status) == ("POST /chat", "completed")
        assert (record.input_text, record.output_text) == (TRAVEL.question, TRAVEL.answer)
        calls = [(call.name, call.arguments, call.result) for call in record.tool_calls]
        assert calls == [("zug_suchen", arguments, TRAVEL.tool(**arguments))]
        assert (record.input_tokens, record.output_tokens) == (22, 14)
    assert not any(b"CANARY" in span.SerializeToString() for span in backend.spans())
