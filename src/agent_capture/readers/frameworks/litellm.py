"""LiteLLM's `otel` callback, in its first and second versions."""

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, is_outermost, tokens_in, words
from agent_capture.readers.messages import listed
from agent_capture.readers.payloads import Decoder, member, unflatten
from agent_capture.readers.quirks import Marks, Quirks, Tokens
from agent_capture.readers.vocabularies.genai import GenAIReader

_RAW_REQUEST = "raw_gen_ai_request"
_MODEL_CALLS = words(
    """
    completion acompletion text_completion atext_completion responses aresponses anthropic_messages generate_content
    agenerate_content generate_content_stream agenerate_content_stream
    """
)


def _model(step: Step, found: str) -> str:
    return found or str(_raw_field(step, "model") or "")


def _tokens(step: Step, found: Tokens) -> Tokens:
    return tokens_in(_raw_field(step, "usage")) if step.span.name == _RAW_REQUEST else found


class LiteLLMReader(GenAIReader):
    """Reads LiteLLM's spans, and the application's spans that it has written a call onto.

    The first version writes onto the current span, unless it is told to make a span for each call. Either way it adds
    a span with the provider's own request and response, as reprs under `llm.<provider>.`.
    """

    scopes = ("litellm",)
    key_prefixes = ("litellm.",)
    safe_keys = frozenset(
        words(
            """
            call_id call_type model_group provider.model provider.error.code provider.error.llm_provider
            usage.provider_status request.route team.id team.alias api_key.hash mcp.server.name service.name
            service.call_type guardrail.id guardrail.name guardrail.mode guardrail.status guardrail.action
            guardrail.provider
            """,
            "litellm.",
        )
        + words("hash org_id team_id team_alias", "metadata.user_api_key_")
        + words("metadata.usage_object llm.openai.usage llm.azure.usage llm.anthropic.usage")
        + words("error.llm_provider guardrail_name guardrail_mode guardrail_status guardrail_cost")
    )
    numeric_prefixes = words(
        """
        cost. usage. cache_hit saved_cache_cost preprocessing. request.streaming request.tools. guardrail.duration
        guardrail.confidence_score guardrail.risk_score guardrail.masked_entity_count
        """,
        "litellm.",
    )

    cost_keys = ("litellm.cost.total", "gen_ai.cost.total_cost")
    user_keys = ("litellm.end_user.id", "llm.user")
    quirks = Quirks(marks=Marks(keys=("litellm.call_id",)), model=_model, tokens=_tokens, reports_late=True)

    def kind(self, step: Step) -> Kind | None:
        if step.span.name == _RAW_REQUEST:
            is_chat = _raw_field(step, "messages", "contents") is not None
            # Under a span of LiteLLM's own, that one is the call.
            return "model" if is_chat and is_outermost(step) else "other"
        # On the application's span LiteLLM has overwritten the operation, but not the name.
        named = self.kinds.get(step.span.name.partition(" ")[0])
        if named:
            return named
        if "llm.request.type" not in step.attributes:
            return super().kind(step)
        return "model" if step.attributes["llm.request.type"] in _MODEL_CALLS else "other"

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode) or decode(_raw_field(step, "messages", "contents"))
        return [_as_sent(message) for message in listed(value)] or value

    def output(self, step: Step, decode: Decoder) -> Any:
        if step.span.name == _RAW_REQUEST:
            return decode(_raw_field(step, "choices", "candidates", "content"))
        reply = super().output(step, decode)
        # The first version leaves tool requests out of the message, and numbers them like choices.
        choices = unflatten(step.attributes, "gen_ai.completion.") or ()
        requests = [member(choice, "function_call") for choice in choices]
        calls = [{"type": "tool_call", **request} for request in requests if isinstance(request, dict)]
        match listed(reply):
            case [{"parts": list(parts)} as message, *_] if calls:
                return [{**message, "parts": parts + calls}]
        return reply


def _as_sent(message: Any) -> Any:
    """Return a message of a tool call in OpenAI's shape. The first version converts only its content, into parts."""
    match message:
        case {"parts": [{"content": result}], "tool_call_id": call_id}:
            return {"role": "tool", "tool_call_id": call_id, "content": result}
        case {"parts": parts, "tool_calls": calls}:
            return {"role": "assistant", "content": parts, "tool_calls": calls}
    return message


def _raw_field(step: Step, *fields: str) -> Any:
    """Return the first of these fields of the provider's request or response, whichever provider it is."""
    for key, value in step.attributes.items():
        if key.startswith("llm.") and key.rpartition(".")[2] in fields:
            return value
    return None
