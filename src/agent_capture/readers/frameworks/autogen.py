"""AutoGen AgentChat, with its own spans and under OpenInference."""

from __future__ import annotations

from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, first_text, words
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader


class AutoGenReader(GenAIReader):
    """Its own agent and tool spans hold no content."""

    # The runtime's spans, in scopes like "autogen SingleThreadedAgentRuntime", hold whole messages.
    scopes = ("autogen-core", "autogen")
    loggers = words("autogen_core autogen_agentchat autogen_ext")
    safe_keys = frozenset(
        words("messaging.message.type sender_agent_type sender_agent_class recipient_agent_type recipient_agent_class")
    )

    content_switch = "AutoGen records none, so also instrument its model client, with content on"
    traces_unknown_tools = True
    quirks = Quirks(traces_tools=True, joins_results=True)


class AutoGenOpenInferenceReader(OpenInferenceReader):
    """Spans are named `<agent or team>.<method>`. Only model spans hold messages that can be read."""

    scopes = ("openinference.instrumentation.autogen_agentchat",)
    traces_unknown_tools = True
    quirks = Quirks(traces_tools=True, joins_results=True)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind == "other" and step.span.name.endswith(".run_stream"):
            return "workflow"
        return kind

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        result = first_text(step.attributes, self.result_keys)
        return result.startswith("Error: tool '") and result.endswith("' not found in any workbench")

    def ending(self, step: Step) -> Ending | None:
        return "failed" if self.is_unknown_tool(step) and self.kind(step) == "tool" else None

    def agent_name(self, step: Step) -> str:
        return as_given_name(step.span.name.rpartition(".")[0]) if self.kind(step) == "agent" else ""

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        kind = self.kind(step)
        if kind == "model":
            return value
        if kind == "workflow" and isinstance(member(value, "task"), str):
            return value["task"]
        return None  # An agent's is a dump of message objects, and the model's input has the same.

    def output(self, step: Step, decode: Decoder) -> Any:
        return super().output(step, decode) if self.kind(step) == "model" else None
