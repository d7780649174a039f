"""LangSmith, MLflow and OpenLIT: tracing platforms that instrument LangChain and the model clients themselves."""

from __future__ import annotations

import re
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import (
    Ending,
    Kind,
    exception_text,
    first,
    first_text,
    text_at,
    tokens_in,
    under_prefix,
    words,
)
from agent_capture.readers.frameworks.langchain import LangChainMixin, structured_or_state, tool_message, unquoted
from agent_capture.readers.payloads import Decoder, as_object, from_repr, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import json_metadata

# LangSmith's OpenTelemetry export, for LangChain, LangGraph and `@traceable` functions

_LANGSMITH_METADATA = "langsmith.metadata."
_ERROR_REPR = re.compile(r"(\w{1,100})\(")
_LANGSMITH_ENDINGS: dict[str, Ending] = {"cancelled": "cancelled", "interrupted": "interrupted"}
# LangSmith fills these from the inputs and outputs of any run, so from a tool's result too.
_COPIED_FROM_CONTENT = words("request.model response.model response.id response.finish_reasons", "gen_ai.")


def _copied_keys(step: Step) -> tuple[str, ...]:
    """Return the keys that hold content on this span. Only on a model's span are they what they say."""
    return () if step.attributes.get("langsmith.span.kind") == "llm" else _COPIED_FROM_CONTENT


def _error_type(step: Step) -> str | None:
    """Return the class of a span's error. LangSmith records a bare Exception, starting with the real one's repr."""
    match = _ERROR_REPR.match(exception_text(step))
    return match[1] if match else None


class LangSmithReader(LangChainMixin, GenAIReader):
    """Reads LangSmith, where the outermost chain is the run. Its spans are made afterwards, on its own thread."""

    scopes = ("langsmith",)
    key_prefixes = ("langsmith.span.kind",)
    safe_keys = frozenset(
        words("span.kind trace.session_id trace.session_name", "langsmith.")
        + words(
            """
            ls_provider ls_model_name ls_model_type ls_integration ls_run_status lc_agent_name langgraph_node
            usage_metadata
            """,
            _LANGSMITH_METADATA,
        )
        + words("usage.input_token_details usage.output_token_details", "gen_ai.")
    )
    numeric_prefixes = words("langgraph_step ls_temperature ls_max_tokens", _LANGSMITH_METADATA)

    kind_key = "langsmith.span.kind"
    kinds = {"chain": "workflow", "llm": "model", "tool": "tool", "retriever": "retriever"}
    agent_name_keys = (f"{_LANGSMITH_METADATA}lc_agent_name",)
    argument_keys = ("gen_ai.prompt",)
    result_keys = ("gen_ai.completion",)
    content_switch = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    says_kind_late = True
    quirks = Quirks(
        unsafe_keys=_copied_keys,
        cost=lambda step, _: as_object(step.attributes.get(f"{_LANGSMITH_METADATA}usage_metadata")).get("total_cost"),
        error_type=_error_type,
        labels=lambda step: under_prefix(step.attributes, _LANGSMITH_METADATA),
        reports_late=True,
    )

    def kind(self, step: Step) -> Kind | None:
        run_type = text_at(step, self.kind_key)
        if not run_type:
            return None
        if run_type != "chain":
            return self.kinds.get(run_type, "other")
        if step.span.name == first_text(step.attributes, self.agent_name_keys):
            return "agent"
        is_nested = step.parent is not None and step.parent.attributes.get(self.kind_key) == "chain"
        return "other" if is_nested else "workflow"

    def ending(self, step: Step) -> Ending | None:
        # The status may have been set to OK when the run started, and OK is final.
        if exception_text(step):
            return "failed"
        return _LANGSMITH_ENDINGS.get(text_at(step, f"{_LANGSMITH_METADATA}ls_run_status"))

    def output(self, step: Step, decode: Decoder) -> Any:
        return structured_or_state(_returned(super().output(step, decode)))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        # With content off, it writes empty objects.
        attributes = step.attributes
        is_hidden = attributes.get("gen_ai.prompt") == "{}" and attributes.get("gen_ai.completion", "{}") == "{}"
        return None if is_hidden else super().arguments(step, decode)

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(_returned(super().result(step, decode)))


def _returned(outputs: Any) -> Any:
    """Return a function's own value. LangSmith puts one that is no dict under `output`."""
    if isinstance(outputs, dict) and outputs.keys() == {"output"}:
        return outputs["output"]
    return outputs


# MLflow Tracing, with its autologging


class MLflowReader(LangChainMixin):
    """Reads MLflow, where every value is JSON. The outermost agent, workflow or chain is the run."""

    scopes = ("mlflow",)
    # It also puts its request id and a span type on ordinary spans.
    key_prefixes = words("spanInputs spanOutputs chat. llm. chunk.", "mlflow.")
    safe_keys = frozenset(
        words(
            """
            traceRequestId experimentId spanType spanLogLevel spanFunctionName spanStartTimeNs message.format
            chat.tokenUsage llm.cost llm.model llm.provider llm.region gateway.linkedTraceId
            """,
            "mlflow.",
        )
    )

    kind_key = "mlflow.spanType"
    kinds = {  # These values are JSON too, so they are in quotes.
        '"AGENT"': "agent",
        '"WORKFLOW"': "workflow",
        '"CHAIN"': "workflow",
        '"LLM"': "model",
        '"CHAT_MODEL"': "model",
        '"TOOL"': "tool",
        '"RETRIEVER"': "retriever",
        '"GUARDRAIL"': "aside",
        '"EVALUATOR"': "aside",
    }
    call_id_keys = ("tool_call_id",)
    input_keys = argument_keys = ("mlflow.spanInputs",)
    output_keys = result_keys = ("mlflow.spanOutputs",)
    model_keys = ("mlflow.llm.model",)
    definition_prefixes = ("mlflow.chat.tools",)
    says_kind_late = True
    quirks = Quirks(
        call_id=unquoted,
        model=unquoted,
        tokens=lambda step, _: tokens_in(step.attributes.get("mlflow.chat.tokenUsage")),
        cost=lambda step, _: as_object(step.attributes.get("mlflow.llm.cost")).get("total_cost"),
        labels=json_metadata,
    )

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind != "workflow":
            return kind
        if f'"lc_agent_name": "{step.span.name}"' in text_at(step, "metadata"):
            return "agent"
        is_nested = step.parent is not None and super().kind(step.parent) in ("agent", "workflow")
        return "other" if is_nested else "workflow"

    def agent_name(self, step: Step) -> str:
        return self.own_name(step) if self.kind(step) == "agent" else ""

    def input(self, step: Step, decode: Decoder) -> Any:
        return decode.unquoted(first(step.attributes, self.input_keys))

    def output(self, step: Step, decode: Decoder) -> Any:
        return structured_or_state(decode.unquoted(first(step.attributes, self.output_keys)))

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(super().result(step, decode))


# OpenLIT


def _requested_tool_key(step: Step) -> tuple[str, ...]:
    """Return the key of the tool's name on a model's span. The model wrote that, and the tool may not exist."""
    return ("gen_ai.tool.name",) if GenAIReader().kind(step) == "model" else ()


class OpenLITReader(GenAIReader):
    """The GenAI conventions, and many keys of its own. A vector store's query and summary hold documents."""

    scopes: tuple[str, ...] = ("openlit",)
    safe_keys = frozenset(
        words(
            """
            application_name environment sdk.version execution.mode execution.status graph.status graph.nodes
            graph.executed_nodes framework.error.class framework.error.type team.name
            """,
            "gen_ai.",
        )
        + words("db.sdk.version db.operation.status db.search.similarity_metric openlit.agent.version_hash")
        + words("name phase action verdict validator", "guard.")
    )
    numeric_prefixes = words(
        """
        gen_ai.token. gen_ai.graph. gen_ai.eval. gen_ai.streaming. gen_ai.performance. gen_ai.moderation.
        gen_ai.retrieval.document_count gen_ai.tool.execution. gen_ai.team.execution. gen_ai.framework.documents.
        gen_ai.framework.nodes. gen_ai.vectordb.operation. gen_ai.memory.operation. db.client. db.operation.cost
        db.vector.count db.vector.query.top_k db.response.returned_rows db.n_results db.ids_count db.documents_count
        db.payload_count guard.score guard.latency_ms guard.denied mcp.client.operation.duration
        """
    )
    content_prefixes = words("workflow.input workflow.output response.audio.text request.speech.prompt", "gen_ai.")
    content_switch = "openlit.init(capture_message_content=True)"
    quirks = Quirks(unsafe_keys=_requested_tool_key)


class OpenLITLangChainReader(LangChainMixin, OpenLITReader):
    """Two instrumentations trace one graph. LangGraph's has the run, and LangChain's the agents and calls in it."""

    scopes = words("langchain langgraph", "openlit.instrumentation.")
    input_keys = ("gen_ai.input.messages", "gen_ai.workflow.input")

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        is_node = kind == "agent" and step.scope.endswith("langgraph")
        return "other" if is_node else kind

    def output(self, step: Step, decode: Decoder) -> Any:
        # A graph's output is all that the model has said in the conversation, which need not end with the answer.
        return None if self.kind(step) == "workflow" else super().output(step, decode)

    def result(self, step: Step, decode: Decoder) -> Any:
        result = super().result(step, decode)
        if not (isinstance(result, str) and result.startswith("content=")):
            return result
        message = from_repr(result)
        return {**message, "type": "tool"} if member(message, "tool_call_id") else result
