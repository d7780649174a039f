"""Microsoft Agent Framework."""

from types import MappingProxyType

from agent_capture.conventions.genai import GenAIReader
from agent_capture.conventions.reader import words


class AgentFrameworkReader(GenAIReader):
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
    traces_tools = True
    pauses_before_tools = True
