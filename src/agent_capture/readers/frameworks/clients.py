"""The client libraries of model providers, and of the protocols between agents and tools, with their own tracing."""

from __future__ import annotations

from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Reader, words
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader


class AnthropicReader(GenAIReader):
    """The Anthropic client's requests and tool runner. Finish reasons and tool results are under keys of its own."""

    scopes = ("com.anthropic.sdk",)
    safe_keys = frozenset(
        words(
            """
            message.stop_reason message.stop_details.category request.id request.service_tier response.service_tier
            thinking.type toolset.name organization.id workspace.id environment.id environment.work.id session.id
            session.thread.id session.environment.id
            """,
            "anthropic.",
        )
    )
    numeric_prefixes = words("usage. message. thinking. content.truncated", "anthropic.")
    content_prefixes = ("anthropic.tool_result.",)

    result_keys = ("gen_ai.tool.call.result", "anthropic.tool_result.content")
    finish_reason_keys = ("gen_ai.response.finish_reasons", "anthropic.message.stop_reason")
    content_switch = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"
    traces_unknown_tools = True


def _unless_tool_result(body: Any) -> Any:
    """Return a log record's body, or None if it is a tool's result.

    Bedrock logs each result twice. This copy lacks its status, and the one in the user's message has it.
    """
    is_tool_result = isinstance(body, dict) and "id" in body
    return None if is_tool_result else body


class BedrockReader(GenAIReader):
    """Amazon Bedrock under botocore. Each AWS service has a scope of its own, so the others stay ordinary telemetry."""

    scopes = ("opentelemetry.instrumentation.botocore.bedrock-runtime",)
    numeric_prefixes = ("retry_attempts",)
    content_switch = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"
    quirks = Quirks(log_body=_unless_tool_result)


class MCPReader(GenAIReader):
    """The MCP SDK. A span's name has the method, and then the tool or the resource."""

    scopes = ("mcp-python-sdk",)
    loggers = ("mcp", "fastmcp")

    def safe_name(self, step: Step) -> str | None:
        # No attribute names the tool in `MCP send tools/call <tool>`. Other methods' targets can be URIs.
        name = step.span.name
        return name if as_given_name(name) and step.attributes.get("mcp.method.name") == "tools/call" else None


class FastMCPReader(GenAIReader):
    """FastMCP's clients and servers. A component's key is not safe, since that of a resource is its URI."""

    scopes = ("fastmcp",)
    key_prefixes = ("fastmcp.",)
    safe_keys = frozenset(words("server.name component.type provider.type span.seam link.kind", "fastmcp."))
    traces_unknown_tools = True


class A2AReader(Reader):
    """The A2A SDK, which carries a run's request, answer or error. The run is that of the agent behind the server."""

    scopes = ("a2a-python-sdk",)
    loggers = ("a2a",)
    key_prefixes = ("a2a.",)
    safe_keys = frozenset(
        words("method.name protocol.version tenant message.id message.reference_task_ids task.id task.state", "a2a.")
    )
