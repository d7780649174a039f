"""MLflow Tracing, with its autologging of LangChain, LangGraph and the model clients."""

from types import MappingProxyType
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, first, first_text, tokens_in, words
from agent_capture.readers.frameworks.langchain import LangChainMixin, structured_or_state, tool_message, unquoted
from agent_capture.readers.payloads import Decoder, as_object
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.openinference import json_metadata


class MLflowReader(LangChainMixin):
    """Every value is JSON, so a text is in quotes. The outermost agent, workflow or chain is the run."""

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
    kinds = MappingProxyType(
        {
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
    )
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
        if f'"lc_agent_name": "{step.span.name}"' in first_text(step.attributes, ("metadata",)):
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
