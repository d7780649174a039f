"""OpenLLMetry (Traceloop): the GenAI conventions, plus its own workflow, task, agent and tool spans."""

from __future__ import annotations

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, text_at, under_prefix, words
from agent_capture.readers.payloads import Decoder, call_arguments
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

_SPAN_KINDS: dict[str, Kind] = {"workflow": "workflow", "agent": "agent", "tool": "tool", "guardrail": "aside"}
_PROPERTY = "traceloop.association.properties."


class OpenLLMetryReader(GenAIReader):
    """Reads the spans of its decorators, and of its instrumentations of model clients and vector stores."""

    scopes = words("traceloop") + words(
        """
        agno alephalpha anthropic bedrock chromadb cohere google_generativeai groq haystack lancedb
        marqo mcp milvus mistralai ollama openai pinecone qdrant replicate sagemaker together
        transformers vertexai voyageai watsonx weaviate writer
        """,
        "opentelemetry.instrumentation.",
    )
    # Its SDK also puts workflow names and association properties on ordinary spans.
    key_prefixes = words("span.kind entity.input entity.output prompt.", "traceloop.")
    safe_keys = frozenset(
        words("span.kind workflow.name entity.name entity.path entity.version prompt.key prompt.version", "traceloop.")
        + words("task.id task.name task.kind task.status task.parent.id workflow.nodes workflow.edges", "gen_ai.")
        + words("handoff.from_agent handoff.to_agent agent.handoff_parent", "gen_ai.")
        + words("llm.request.type llm.is_streaming llm.response.finish_reason llm.response.stop_reason")
        + words("response.reasoning_effort openai.system_fingerprint", "gen_ai.")
    )
    numeric_prefixes = words(
        """
        llm.usage. llm.top_k llm.frequency_penalty llm.presence_penalty pinecone.query.top_k db.query.result.score
        db.query.result.distance db.search.result.score db.search.result.distance db.marqo.search.processing_time
        """
    )
    content_prefixes = words(
        """
        traceloop.entity.input traceloop.entity.output traceloop.prompt.template gen_ai.task.input gen_ai.task.output
        llm.request.functions llm.headers gen_ai.headers mcp.request.argument mcp.response.value openai.agent.handoffs
        """
    )

    kind_key = "traceloop.span.kind"
    kinds = {**GenAIReader.kinds, "vector_db_retrieve": "retriever"}
    workflow_name_keys = words("gen_ai.workflow.name traceloop.entity.name traceloop.workflow.name")
    tool_name_keys = words("gen_ai.tool.name traceloop.entity.name")
    argument_keys = words("gen_ai.tool.call.arguments traceloop.entity.input")
    result_keys = words("gen_ai.tool.call.result traceloop.entity.output")
    user_keys = words("user_id user.id", _PROPERTY)
    session_keys = words("session_id conversation_id thread_id", _PROPERTY)
    content_switch = "TRACELOOP_TRACE_CONTENT=true"
    says_kind_late = True
    quirks = Quirks(labels=lambda step: under_prefix(step.attributes, _PROPERTY))

    def kind(self, step: Step) -> Kind | None:
        attributes = step.attributes
        traceloop_kind = text_at(step, "traceloop.span.kind")
        if traceloop_kind and "gen_ai.operation.name" not in attributes:
            return _SPAN_KINDS.get(traceloop_kind, "other")
        if "llm.request.type" in attributes and not traceloop_kind:
            return "model" if attributes["llm.request.type"] in ("chat", "completion") else "other"
        kind = super().kind(step)
        return _SPAN_KINDS.get(traceloop_kind, kind) if kind == "other" else kind

    def agent_name(self, step: Step) -> str:
        name = super().agent_name(step)
        if not name and step.attributes.get("traceloop.span.kind") == "agent":
            return text_at(step, "traceloop.entity.name")
        return name

    def input(self, step: Step, decode: Decoder) -> Any:
        return super().input(step, decode) or decode.value(step.attributes.get("traceloop.entity.input"))

    def output(self, step: Step, decode: Decoder) -> Any:
        return super().output(step, decode) or decode.value(step.attributes.get("traceloop.entity.output"))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return call_arguments(super().arguments(step, decode))
