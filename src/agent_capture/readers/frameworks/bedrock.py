"""Amazon Bedrock, under OpenTelemetry's botocore instrumentation."""

from typing import Any

from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader


def _unless_tool_result(body: Any) -> Any:
    """Each tool result is logged twice. This copy lacks its status, and the one in the user's message has it."""
    is_tool_result = isinstance(body, dict) and "id" in body
    return None if is_tool_result else body


class BedrockReader(GenAIReader):
    """Each AWS service has a scope of its own, so the others stay ordinary telemetry."""

    scopes = ("opentelemetry.instrumentation.botocore.bedrock-runtime",)
    numeric_prefixes = ("retry_attempts",)
    content_switch = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"
    quirks = Quirks(log_body=_unless_tool_result)
