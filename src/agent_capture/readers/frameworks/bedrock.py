"""Amazon Bedrock, under OpenTelemetry's botocore instrumentation."""

from agent_capture.readers.vocabularies.genai import GenAIReader


class BedrockReader(GenAIReader):
    """Each AWS service has a scope of its own, so the others stay ordinary telemetry."""

    scopes = ("opentelemetry.instrumentation.botocore.bedrock-runtime",)
    numeric_prefixes = ("retry_attempts",)
    content_switch = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"
