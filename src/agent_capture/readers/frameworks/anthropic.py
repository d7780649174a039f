"""The Anthropic client's own tracing: its requests, and its tool runner."""

from agent_capture.readers.base import words
from agent_capture.readers.vocabularies.genai import GenAIReader


class AnthropicReader(GenAIReader):
    """The GenAI conventions, with finish reasons and tool results under keys of its own."""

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
