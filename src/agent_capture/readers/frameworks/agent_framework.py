"""Microsoft Agent Framework."""

import re
from types import MappingProxyType

from agent_capture.core.step import Step
from agent_capture.readers.base import UUID, Ending, first, words
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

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

    kinds = MappingProxyType({**GenAIReader.kinds, "workflow.run": "workflow"})
    workflow_name_keys = ("gen_ai.workflow.name", "workflow.name")
    content_switch = "ENABLE_SENSITIVE_DATA=true"
    quirks = Quirks(traces_tools=True, pauses_before_tools=True)

    def ending(self, step: Step) -> Ending | None:
        if self.kind(step) == "agent" and _is_left_stream(step):
            return "cancelled"
        return super().ending(step)

    def agent_name(self, step: Step) -> str:
        # An agent or workflow with no name is called by its id, which is new for each object.
        return re.sub(_GENERATED_ID, "", super().agent_name(step))

    def workflow_name(self, step: Step) -> str:
        return re.sub(_GENERATED_ID, "", super().workflow_name(step))


def _is_left_stream(step: Step) -> bool:
    """Garbage collection ends the span of a stream that its reader has left, with no word of a reply or an error."""
    attributes = step.attributes
    if not step.span.status.is_ok or first(attributes, _OUTCOME_KEYS) is not None:
        return False
    # A stand-in for a client reports no reply either, but it names no model.
    return "gen_ai.input.messages" in attributes or attributes.get("gen_ai.request.model", _NO_MODEL) != _NO_MODEL
