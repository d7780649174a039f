"""Microsoft's Agent Framework, and the two that it grew from: AutoGen and Semantic Kernel."""

from __future__ import annotations

import re
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import UUID, Ending, Kind, first, first_text, words
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

# Agent Framework

_OUTCOME_KEYS = (
    *words("response.finish_reasons response.id usage.input_tokens usage.output_tokens output.messages", "gen_ai."),
    "error.type",
)
_NO_MODEL = "unknown"
_GENERATED_ID = rf"(^|(?<=^WorkflowBuilder)-){UUID}$"


class AgentFrameworkReader(GenAIReader):
    """The GenAI conventions, with spans of its own for workflows."""

    scopes = ("agent_framework",)
    safe_keys = frozenset(
        words(
            """
            workflow.id workflow.name workflow_builder.name executor.id executor.type edge_group.id edge_group.type
            edge_group.delivered edge_group.delivery_status message.source_id message.target_id message.type
            message.payload_type message.destination_executor_id build.error.type agent_framework.function.name
            """
        )
    )
    numeric_prefixes = ("agent_framework.function.invocation.",)
    content_prefixes = words("workflow.definition workflow.description")

    kinds = {**GenAIReader.kinds, "workflow.run": "workflow"}
    workflow_name_keys = ("gen_ai.workflow.name", "workflow.name")
    content_switch = "ENABLE_SENSITIVE_DATA=true"
    quirks = Quirks(traces_tools=True, pauses_before_tools=True)

    def ending(self, step: Step) -> Ending | None:
        if self.kind(step) == "agent" and _is_abandoned_stream(step):
            return "cancelled"
        return super().ending(step)

    def agent_name(self, step: Step) -> str:
        # An agent or workflow with no name is called by its id, which is new for each object.
        return re.sub(_GENERATED_ID, "", super().agent_name(step))

    def workflow_name(self, step: Step) -> str:
        return re.sub(_GENERATED_ID, "", super().workflow_name(step))


def _is_abandoned_stream(step: Step) -> bool:
    """Return whether the application stopped reading an agent's stream.

    Garbage collection then ends the span, with neither a reply nor an error.
    """
    attributes = step.attributes
    if not step.span.status.is_ok or first(attributes, _OUTCOME_KEYS) is not None:
        return False
    # A stand-in for a client reports no reply either, but it names no model.
    return "gen_ai.input.messages" in attributes or attributes.get("gen_ai.request.model", _NO_MODEL) != _NO_MODEL


# AutoGen AgentChat, with its own spans and under OpenInference


class AutoGenReader(GenAIReader):
    """Reads AutoGen's own agent and tool spans, which hold no content."""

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
    """Reads spans named `<agent or team>.<method>`. Only model spans hold messages that can be read."""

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


# Semantic Kernel


def _json_in(body: Any) -> Any:
    """Return the JSON in a log body, without the level and whatever else a formatter has put around it."""
    if not isinstance(body, str) or '{"' not in body:
        return body
    return body[body.find('{"') : body.rfind("}") + 1] or body


class SemanticKernelReader(GenAIReader):
    """Reads messages as JSON from Python's log records. Its scopes, and most loggers, are named after its modules."""

    scopes = ("semantic_kernel",)
    loggers = words("in_process_runtime agent_runtime.core agent_runtime.events")
    safe_keys = frozenset(words("sk.available_functions CHAT_MESSAGE_INDEX"))

    content_switch = "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"
    traces_unknown_tools = True
    # A tool span also has the arguments that its agent was called with.
    quirks = Quirks(log_body=_json_in, traces_tools=True, alters_arguments=True)
