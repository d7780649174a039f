"""The OpenAI Agents SDK, under its OpenTelemetry, OpenInference, OpenLLMetry and Logfire instrumentations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, Reader, first, is_outermost, text_at, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader, json_metadata
from agent_capture.readers.vocabularies.openllmetry import OpenLLMetryReader

# By the first word of the span's name.
_LOGFIRE_KINDS: dict[str, Kind] = {
    "Task:": "workflow",
    "Agent": "agent",
    "Function:": "tool",
    "Chat": "model",
    "Responses": "model",
    "Guardrail": "aside",
}


class _OpenAIAgents(Reader):
    """What holds of the SDK under any instrumentation."""

    quirks = Quirks(traces_tools=True, hides_failure=True, pauses_before_tools=True)

    def ending(self, step: Step) -> Ending | None:
        # A call that needs approval has its span, but no result.
        attributes = step.attributes
        has_no_result = first(attributes, self.argument_keys) and first(attributes, self.result_keys) is None
        if has_no_result and self.kind(step) == "tool":
            return "interrupted"
        return super().ending(step)


class OpenAIAgentsReader(_OpenAIAgents, GenAIReader):
    """Reads the SDK under OpenTelemetry's own instrumentation."""

    scopes = ("opentelemetry.instrumentation.genai.openai_agents",)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        parent = step.parent
        if kind != "agent" or parent is None or parent.scope != step.scope:
            return kind
        # Handoffs make siblings, so an agent directly inside another is a guardrail's.
        return "aside" if super().kind(parent) == "agent" else kind


class OpenAIAgentsOpenInferenceReader(_OpenAIAgents, OpenInferenceReader):
    """Reads the SDK under OpenInference. A whole trace's span has the kind AGENT too, and a handoff's has TOOL."""

    scopes = ("openinference.instrumentation.openai_agents", "@arizeai/openinference-instrumentation-openai-agents")

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind == "tool" and "tool.name" not in step.attributes and step.span.name.startswith("handoff"):
            return "other"
        if kind == "agent" and is_outermost(step):
            return "agent" if "agent.name" in step.attributes else "workflow"
        return kind

    def agent_name(self, step: Step) -> str:
        name = super().agent_name(step)
        # The attribute comes only as the span ends.
        if not name and self.kind(step) == "agent":
            return as_given_name(step.span.name)
        return name


class OpenAIAgentsOpenLLMetryReader(_OpenAIAgents, OpenLLMetryReader):
    """Reads the SDK under OpenLLMetry, which traces all of a run's agents as siblings."""

    scopes = ("opentelemetry.instrumentation.openai_agents",)
    quirks = Quirks(flattens_agents=True)


def _logfire_labels(step: Step) -> Mapping[str, Any]:
    labels = dict(json_metadata(step))
    if step.attributes.get("group_id", "null") != "null":
        labels["session_id"] = step.attributes["group_id"]
    return labels


class OpenAIAgentsLogfireReader(_OpenAIAgents, GenAIReader):
    """Reads the SDK under Logfire. A span's name is a template, and its attributes are the SDK's fields or `null`."""

    scopes = ("logfire.openai_agents",)

    workflow_name_keys = tool_name_keys = ("name",)
    input_keys = words("raw_input input")
    output_keys = words("response output")
    argument_keys = ("input",)
    result_keys = ("output",)
    content_switch = "RunConfig(trace_include_sensitive_data=True)"
    quirks = Quirks(labels=_logfire_labels)

    def kind(self, step: Step) -> Kind | None:
        name = step.span.name
        if name.startswith("OpenAI Agents trace"):
            return "workflow"
        return _LOGFIRE_KINDS.get(name.partition(" ")[0], "other")

    def safe_name(self, step: Step) -> str | None:
        return step.span.name

    def ending(self, step: Step) -> Ending | None:
        attributes = step.attributes
        if "error" in attributes:
            return "failed"
        is_waiting = attributes.get("output") == "null" and attributes.get("input", "null") != "null"
        return "interrupted" if is_waiting and self.kind(step) == "tool" else None

    def agent_name(self, step: Step) -> str:
        return text_at(step, "name") if self.kind(step) == "agent" else ""

    def input(self, step: Step, decode: Decoder) -> Any:
        return decode.value(first(step.attributes, self.input_keys))

    def output(self, step: Step, decode: Decoder) -> Any:
        return decode.value(first(step.attributes, self.output_keys))
