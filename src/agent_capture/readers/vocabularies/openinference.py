"""OpenInference's conventions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, Reader, first, text_at, words
from agent_capture.readers.payloads import Decoder, as_object, call_arguments, unflatten
from agent_capture.readers.quirks import Quirks

_WRAPPERS = ("message", "message_content", "tool_call")
# A text completion has these in the place of messages.
_COMPLETION_KEYS = {"input": ("llm.prompts.0.prompt.text",), "output": ("llm.choices.0.completion.text",)}
# Of the Responses API, and of Anthropic's own tools.
_RICH_REPLY_MARKS = ('"object":"response"', '"type":"server_tool_use"', '"type":"mcp_tool_use"')
# Inside a JSON string the quotes would be escaped.
_FINISH_REASON = re.compile(r'"finish_reason": ?"(\w+)"')


def json_metadata(step: Step) -> Mapping[str, Any]:
    """Return the JSON object in a span's `metadata` attribute, which other vocabularies have too."""
    return as_object(step.attributes.get("metadata"))


class OpenInferenceReader(Reader):
    """Model spans have an attribute for each field of each message. Other spans have one input and one output."""

    scopes: tuple[str, ...] = ("openinference",)
    key_prefixes = words("openinference. llm. input.value output.value retrieval.documents reranker. embedding.")
    safe_keys = frozenset(
        words(
            """
            openinference.span.kind openinference.project.name input.mime_type output.mime_type llm.model_name
            llm.request.model_name llm.response.model_name llm.provider llm.system llm.finish_reason
            llm.prompt_template.version tool.name tool.id agent.name graph.node.id graph.node.name
            graph.node.parent_id embedding.model_name reranker.model_name reranker.top_k prompt.id prompt.vendor
            decision.model_name decision.request.model_name decision.response.model_name decision.provider
            decision.system
            """
        )
    )
    numeric_prefixes: tuple[str, ...] = ("llm.token_count.", "llm.cost.")
    content_prefixes = words(
        """
        input.value input.images input.documents output.value output.images output.documents llm.input_messages
        llm.output_messages llm.prompts llm.choices llm.function_call llm.tools llm.invocation_parameters
        llm.prompt_template.template llm.prompt_template.variables tool.description tool.parameters tool.json_schema
        tool_call. retrieval.documents reranker.query reranker.input_documents reranker.output_documents
        embedding.embeddings embedding.invocation_parameters metadata
        """
    )

    kind_key = "openinference.span.kind"
    kinds = {
        "AGENT": "agent",
        "LLM": "model",
        "TOOL": "tool",
        "RETRIEVER": "retriever",
        "GUARDRAIL": "aside",
        "EVALUATOR": "aside",
    }
    agent_name_keys: tuple[str, ...] = ("agent.name", "gen_ai.agent.name")
    tool_name_keys = ("tool.name",)
    call_id_keys = words("tool.id tool_call.id gen_ai.tool.call.id")
    argument_keys = ("input.value",)
    result_keys = ("output.value",)
    model_keys = words("llm.request.model_name llm.model_name llm.response.model_name")
    input_token_keys = ("llm.token_count.prompt",)
    output_token_keys = ("llm.token_count.completion",)
    cost_keys = ("llm.cost.total",)
    finish_reason_keys = ("llm.finish_reason", "gen_ai.response.finish_reasons")
    definition_prefixes = ("llm.tools.",)
    content_switch = "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_*"
    says_kind_late = True
    quirks = Quirks(labels=json_metadata)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        # An application can mark one of its tools as a retriever.
        if kind == "retriever" and "tool.name" in step.attributes:
            return "tool"
        return kind

    def input(self, step: Step, decode: Decoder) -> Any:
        return self._content(step, "input", decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        kind = self.kind(step)
        if kind == "retriever":
            return unflatten(step.attributes, "retrieval.documents.")
        if kind != "model":
            return self._content(step, "output", decode)
        output = decode(_whole_response(step)) or self._content(step, "output", decode)
        if "llm.finish_reason" not in step.attributes:
            _add_finish_reason(output, step)
        return output

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return call_arguments(super().arguments(step, decode))

    def _content(self, step: Step, side: str, decode: Decoder) -> Any:
        """Return a span's "input" or "output": a model's messages, or else the value as its MIME type says."""
        attributes = step.attributes
        if self.kind(step) == "model":
            messages = unflatten(attributes, f"llm.{side}_messages.", _WRAPPERS)
            completion = first(attributes, _COMPLETION_KEYS[side])
            if messages or completion:
                return messages or decode.text(completion)
        value = attributes.get(f"{side}.value")
        mime_type = attributes.get(f"{side}.mime_type")
        if mime_type == "application/json":
            return decode.unquoted(value)
        if mime_type == "text/plain":
            return decode.text(value)
        return decode(value)


def _add_finish_reason(messages: Any, step: Step) -> None:
    """Copy the finish reason from the provider's recorded reply, for flattened messages that leave it out."""
    if isinstance(messages, list) and len(messages) == 1 and isinstance(messages[0], dict):
        found = _FINISH_REASON.search(text_at(step, "output.value"))
        if found:
            messages[0] = {"role": "assistant", "finish_reason": found[1], **messages[0]}


def _whole_response(step: Step) -> str:
    """Return the provider's own reply where the flattened messages would lack a refusal or a hosted tool's result."""
    body = text_at(step, "output.value")
    if not body.startswith('{"id":') or len(body) == step.length_limit:
        return ""
    return body if any(mark in body for mark in _RICH_REPLY_MARKS) else ""
