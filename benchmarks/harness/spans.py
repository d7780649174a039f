"""The workload's steps as the calls that an instrumentation makes."""

from typing import Any, NamedTuple

from opentelemetry.trace import Tracer

from benchmarks.harness.workload import Step

INPUT_TOKENS, OUTPUT_TOKENS = 120, 30
CONTENT_KEYS = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
)


class Calls(NamedTuple):
    """What is passed when a span starts and before it ends. It is built outside the timed region."""

    name: str
    at_start: dict[str, Any]
    at_end: dict[str, Any]
    children: tuple["Calls", ...] = ()


def play(tracer: Tracer, calls: Calls) -> None:
    with tracer.start_as_current_span(calls.name, attributes=calls.at_start) as span:
        for child in calls.children:
            play(tracer, child)
        span.set_attributes(calls.at_end)


def genai(step: Step) -> Calls:
    """A step in OpenTelemetry's GenAI conventions."""
    at_start: dict[str, Any] = {"gen_ai.input.messages": step.input}
    at_end: dict[str, Any] = {"gen_ai.output.messages": step.output}
    if step.kind == "agent":
        operation = "invoke_agent"
        at_start |= {"gen_ai.agent.name": step.name, "gen_ai.conversation.id": "session-1"}
    elif step.kind == "model":
        operation = "chat"
        at_start |= {"gen_ai.request.model": step.name, "gen_ai.provider.name": "openai"}
        at_end |= {"gen_ai.usage.input_tokens": INPUT_TOKENS, "gen_ai.usage.output_tokens": OUTPUT_TOKENS}
    else:
        operation = "execute_tool"
        at_start = {
            "gen_ai.tool.name": step.name,
            "gen_ai.tool.call.id": step.call_id,
            "gen_ai.tool.call.arguments": step.input,
        }
        at_end = {"gen_ai.tool.call.result": step.output}
    at_start["gen_ai.operation.name"] = operation
    return Calls(f"{operation} {step.name}", at_start, at_end, tuple(map(genai, step.children)))


def without_payload(step: Step) -> Calls:
    calls = genai(step)
    at_start, at_end = (
        {key: value for key, value in attributes.items() if key not in CONTENT_KEYS}
        for attributes in (calls.at_start, calls.at_end)
    )
    return Calls(calls.name, at_start, at_end, tuple(map(without_payload, step.children)))
