"""Hand-made agent runs in the OpenTelemetry GenAI vocabulary."""

import json
import time
from contextlib import contextmanager, suppress

SECRET = "the-customer's private words"


def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def agent_attributes(name="helper", question=SECRET):
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "gen_ai.input.messages": messages("user", question),
    }


@contextmanager
def agent(tracer, name="helper", question=SECRET, answer="an answer", **options):
    attributes = agent_attributes(name, question)
    with tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes, **options) as span:
        yield span
        span.set_attribute("gen_ai.output.messages", messages("assistant", answer))


@contextmanager
def chat(tracer, question=SECRET, **options):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small-1",
        "gen_ai.input.messages": messages("user", question),
    }
    with tracer.start_as_current_span("chat small-1", attributes=attributes, **options) as span:
        yield span
        span.set_attributes({"gen_ai.usage.input_tokens": 11, "gen_ai.usage.output_tokens": 7})


@contextmanager
def tool(tracer, name="lookup", arguments=SECRET, result=SECRET):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps({"query": arguments}),
    }
    with tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
        yield span
        span.set_attribute("gen_ai.tool.call.result", json.dumps(result))


def run(tracer, name="helper", question=SECRET, error=None):
    """A model turn and a tool call. `error` is raised by the model, and caught outside the run."""
    with suppress(type(error) if error else ()), agent(tracer, name, question):
        with chat(tracer, question):
            if error:
                raise error
        with tool(tracer, arguments=question, result=question):
            pass


def keep_all(record):
    return record


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return outcome
