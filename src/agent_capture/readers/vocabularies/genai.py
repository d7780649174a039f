"""OpenTelemetry's GenAI conventions, old and new: content in attributes, span events or log records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, Reader, first, first_text, in_events, name_or_title, words
from agent_capture.readers.messages import listed
from agent_capture.readers.parts import is_part
from agent_capture.readers.payloads import Decoder, member, unflatten
from agent_capture.readers.quirks import Quirks

_ROLE_OF_EVENT = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = {"gen_ai.choice": "assistant"}


class GenAIReader(Reader):
    """Reads the GenAI conventions, and the spans that no other reader claims."""

    loggers = words("opentelemetry.util.genai opentelemetry.instrumentation.genai agent_capture.manual") + words(
        "openai_v2 openai_agents_v2 google_genai", "opentelemetry.instrumentation."
    )
    key_prefixes: tuple[str, ...] = ("gen_ai.", "mcp.")
    safe_keys = frozenset(
        words(
            """
            operation.name provider.name system agent.id agent.name agent.version main_agent.id workflow.name
            conversation.id data_source.id output.type prompt.name prompt.version skill.name token.type
            tool.name tool.type tool.version tool.call.id tool.status memory.store.id memory.record.id
            evaluation.name evaluation.score.label request.model request.encoding_formats request.reasoning.level
            request.previous_response.id response.id response.model response.status response.finish_reasons
            response.finish_reason openai.request.service_tier openai.response.service_tier
            openai.response.system_fingerprint request.reasoning_effort
            """,
            "gen_ai.",
        )
        + words(
            """
            mcp.method.name mcp.session.id mcp.protocol.version openai.api.type openai.request.service_tier
            openai.response.service_tier openai.response.system_fingerprint aws.bedrock.guardrail.id
            aws.bedrock.knowledge_base.id azure.resource_provider.namespace agent_capture.status
            """
        )
    )
    numeric_prefixes = words(
        """
        usage. aggregated_usage. cost. request. response. client. server. agent. workflow. conversation. compaction.
        embeddings.dimension. evaluation.score. retrieval.top_k memory.record.count is_streaming
        """,
        "gen_ai.",
    )
    content_prefixes = words(
        """
        input. output.messages system_instructions prompt completion tool.definitions tool.call.arguments
        tool.call.result tool.description tool.json_schema agent.description agent.tools skill.description
        retrieval.query retrieval.documents memory.query memory.records evaluation.explanation request.stop_sequences
        request.structured_output_schema request.user event.content decision.
        """,
        "gen_ai.",
    )

    kind_key = "gen_ai.operation.name"
    kinds: Mapping[str, Kind] = {
        "invoke_agent": "agent",
        "invoke_workflow": "workflow",
        "execute_tool": "tool",
        "retrieval": "retriever",
        "chat": "model",
        "chat.completions": "model",
        "chat.streaming_completions": "model",
        "generate_content": "model",
        "text_completion": "model",
    }
    agent_name_keys: tuple[str, ...] = ("gen_ai.agent.name",)
    workflow_name_keys: tuple[str, ...] = ("gen_ai.workflow.name",)
    tool_name_keys: tuple[str, ...] = ("gen_ai.tool.name",)
    call_id_keys: tuple[str, ...] = ("gen_ai.tool.call.id",)
    input_keys = words("gen_ai.input.messages gen_ai.prompt")
    output_keys = words("gen_ai.output.messages gen_ai.completion gen_ai.retrieval.documents")
    instruction_keys: tuple[str, ...] = ("gen_ai.system_instructions",)
    argument_keys: tuple[str, ...] = ("gen_ai.tool.call.arguments",)
    result_keys: tuple[str, ...] = ("gen_ai.tool.call.result",)
    model_keys = words("gen_ai.request.model gen_ai.response.model")
    input_token_keys = words("usage.input_tokens usage.prompt_tokens aggregated_usage.input_tokens", "gen_ai.")
    output_token_keys = words("usage.output_tokens usage.completion_tokens aggregated_usage.output_tokens", "gen_ai.")
    cost_keys = words("gen_ai.usage.cost gen_ai.cost.total_cost operation.cost")
    finish_reason_keys = words("gen_ai.response.finish_reasons gen_ai.response.finish_reason")
    definition_prefixes = words("gen_ai.tool.definitions llm.request.functions.")
    content_switch = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
    quirks = Quirks(is_late_reply=lambda step: step.attributes.get("logfire.span_type") == "log")

    def kind(self, step: Step) -> Kind | None:
        attributes = step.attributes
        operation = attributes.get("gen_ai.operation.name")
        if isinstance(operation, str):
            return self.kinds.get(operation, "other")
        # Many spans start with nothing but their name.
        kind = self.kinds.get(step.span.name.partition(" ")[0])
        is_everyday_name = kind in ("model", "retriever")  # An application's own span may be called `chat`.
        if kind is not None and (step.is_ai or not is_everyday_name):
            return kind
        if "gen_ai.tool.name" in attributes or attributes.get("mcp.method.name") == "tools/call":
            return "tool"
        is_request = "gen_ai.request.model" in attributes or "gen_ai.prompt.0.role" in attributes
        if is_request and "embed" not in step.span.name.lower():
            return "model"
        return None

    def ending(self, step: Step) -> Ending | None:
        # opentelemetry-util-genai ends a stream that its reader has left as an error.
        if "error.type" in step.attributes and step.span.status.description == "abandoned stream":
            return "cancelled"
        if step.attributes.get("agent_capture.status") == "interrupted":
            return "interrupted"
        return None

    def agent_name(self, step: Step) -> str:
        return first_text(step.attributes, self.agent_name_keys) or _name_after(step, "invoke_agent ")

    def workflow_name(self, step: Step) -> str:
        named = first_text(step.attributes, self.workflow_name_keys)
        return named or _name_after(step, "invoke_workflow ") or super().workflow_name(step)

    def tool_name(self, step: Step) -> str:
        named = first_text(step.attributes, self.tool_name_keys)
        return (
            named or _name_after(step, "execute_tool ") or _name_after(step, "tools/call ") or super().tool_name(step)
        )

    def input(self, step: Step, decode: Decoder) -> Any:
        return (
            _decoded(first(step.attributes, self.input_keys), decode)
            or _first_decoded(in_events(step, self.input_keys), decode)
            or self._event_messages(step, _ROLE_OF_EVENT, decode)
            or _flat_messages(step, "gen_ai.prompt.", decode)
        )

    def output(self, step: Step, decode: Decoder) -> Any:
        return (
            _decoded(first(step.attributes, self.output_keys), decode)
            or _first_decoded(in_events(step, self.output_keys)[::-1], decode)
            or self._event_messages(step, _CHOICE_EVENT, decode)
            or _flat_messages(step, "gen_ai.completion.", decode)
        )

    def _event_messages(self, step: Step, roles: Mapping[str, str], decode: Decoder) -> list[Any] | None:
        """Return the messages of the older conventions, which have a log record or a span event for each."""
        logs = (log for log in step.logs if log.event_name in roles)
        bodies = [(roles[log.event_name], decode(self.quirks.log_body(log.body))) for log in logs]
        if not bodies:
            events = (event for event in step.span.events if event.name in roles)
            bodies = [(roles[event.name], _event_body(event.attributes or {}, decode)) for event in events]
        return [_with_role(role, body, decode) for role, body in bodies if body] or None


def _name_after(step: Step, operation: str) -> str:
    """Return what follows the operation in a span's name, if that is a name."""
    return name_or_title(step.span.name.partition(operation)[2])


def _decoded(payload: Any, decode: Decoder) -> Any:
    """Decode a payload, or each item of an array: an attribute cannot hold maps, so each may be a message's JSON."""
    if isinstance(payload, (list, tuple)):
        return [decode(item) for item in payload]
    return decode(payload)


def _first_decoded(payloads: list[Any], decode: Decoder) -> Any:
    return next(filter(None, map(decode, payloads)), None)


def _flat_messages(step: Step, prefix: str, decode: Decoder) -> list[Any] | None:
    """Return the messages that have an attribute for each field. Content of several parts is JSON there."""
    messages = unflatten(step.attributes, prefix)
    for message in messages or ():
        content = member(message, "content")
        if isinstance(content, str) and content.startswith("[{") and message.get("role") != "tool":
            parts = decode(content)
            if isinstance(parts, list) and all(is_part(part) for part in parts):
                message["content"] = parts
    return messages


def _with_role(role: str, body: Any, decode: Decoder) -> dict[str, Any]:
    """Return an event's body as a message, which has `role` if it names none."""
    if not isinstance(body, dict):
        body = {"content": body}
    return {"role": role, **body, "content": decode.text(body.get("content"))}


def _event_body(attributes: Mapping[str, Any], decode: Decoder) -> Any:
    """Return the message in a span event, whose fields are attributes, each a plain text or JSON."""
    if "gen_ai.event.content" in attributes:
        return decode(attributes["gen_ai.event.content"])
    body = dict(attributes)
    recorded = body.pop("message", None) or body.get("content")
    value = decode(recorded)
    is_message = isinstance(value, dict) and (listed(value) or "content" in value or "tool_calls" in value)
    if is_message:
        return body | {"message": value}
    is_parts = isinstance(value, list) and all(isinstance(part, dict) for part in value)
    body["content"] = value if is_parts else recorded
    if "tool_calls" in body:
        body["tool_calls"] = decode(body["tool_calls"])
    return body
