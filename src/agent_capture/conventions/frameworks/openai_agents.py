"""The OpenAI Agents SDK, under its OpenTelemetry, OpenInference and OpenLLMetry instrumentations."""

from __future__ import annotations

from agent_capture.conventions.genai import GenAIReader
from agent_capture.conventions.openinference import OpenInferenceReader
from agent_capture.conventions.openllmetry import OpenLLMetryReader
from agent_capture.conventions.reader import Ending, Kind, Reader, first
from agent_capture.model.step import Step


class _OpenAIAgents(Reader):
    traces_tools = True
    hides_failure = True
    pauses_before_tools = True

    def ending(self, step: Step) -> Ending | None:
        # A call that needs approval has its span, but no result.
        attributes = step.attributes
        has_no_result = first(attributes, self.argument_keys) and first(attributes, self.result_keys) is None
        return "interrupted" if has_no_result and self.kind(step) == "tool" else super().ending(step)


class OpenAIAgentsReader(_OpenAIAgents, GenAIReader):
    scopes = ("opentelemetry.instrumentation.genai.openai_agents",)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        # Handoffs make siblings, so an agent directly inside another is a guardrail's.
        parent = step.parent
        nested = kind == "agent" and parent is not None and parent.scope == step.scope
        return "aside" if nested and parent is not None and super().kind(parent) == "agent" else kind


class OpenAIAgentsOpenInferenceReader(_OpenAIAgents, OpenInferenceReader):
    scopes = ("openinference.instrumentation.openai_agents",)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind == "tool" and "tool.name" not in step.attributes and step.span.name.startswith("handoff"):
            return "other"
        if kind == "agent" and (step.parent is None or step.parent.scope != step.scope):
            return "agent" if "agent.name" in step.attributes else "workflow"
        return kind

    def agent_name(self, step: Step) -> str:
        # The attribute comes only as the span ends.
        return super().agent_name(step) or (self.workflow_name(step) if self.kind(step) == "agent" else "")


class OpenAIAgentsOpenLLMetryReader(_OpenAIAgents, OpenLLMetryReader):
    scopes = ("opentelemetry.instrumentation.openai_agents",)
