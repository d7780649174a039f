"""LangSmith's OpenTelemetry export, for LangChain, LangGraph and `@traceable` functions."""

import re
from types import MappingProxyType
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, exception_text, first_text, under_prefix, words
from agent_capture.readers.frameworks.langchain import LangChainMixin, structured_or_state, tool_message
from agent_capture.readers.payloads import Decoder, as_object
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

_METADATA = "langsmith.metadata."
_ERROR_REPR = re.compile(r"(\w{1,100})\(")
_ENDINGS: dict[str, Ending] = {"cancelled": "cancelled", "interrupted": "interrupted"}
# LangSmith fills these from the inputs and outputs of any run, so from a tool's result too.
_COPIED_FROM_CONTENT = words("request.model response.model response.id response.finish_reasons", "gen_ai.")


def _unsafe_keys(step: Step) -> tuple[str, ...]:
    return () if step.attributes.get("langsmith.span.kind") == "llm" else _COPIED_FROM_CONTENT


def _error_type(step: Step) -> str | None:
    """What it records is a bare Exception, whose message starts with the repr of the real one."""
    match = _ERROR_REPR.match(exception_text(step))
    return match[1] if match else None


class LangSmithReader(LangChainMixin, GenAIReader):
    """The outermost chain is the run. Its spans are made afterwards, on LangSmith's thread."""

    scopes = ("langsmith",)
    key_prefixes = ("langsmith.span.kind",)
    safe_keys = frozenset(
        words("span.kind trace.session_id trace.session_name", "langsmith.")
        + words(
            """
            ls_provider ls_model_name ls_model_type ls_integration ls_run_status lc_agent_name langgraph_node
            usage_metadata
            """,
            _METADATA,
        )
        + words("usage.input_token_details usage.output_token_details", "gen_ai.")
    )
    numeric_prefixes = words("langgraph_step ls_temperature ls_max_tokens", _METADATA)

    kind_key = "langsmith.span.kind"
    kinds = MappingProxyType({"chain": "workflow", "llm": "model", "tool": "tool", "retriever": "retriever"})
    agent_name_keys = (f"{_METADATA}lc_agent_name",)
    argument_keys = ("gen_ai.prompt",)
    result_keys = ("gen_ai.completion",)
    content_switch = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    says_kind_late = True
    quirks = Quirks(
        unsafe_keys=_unsafe_keys,
        cost=lambda step, _: as_object(step.attributes.get(f"{_METADATA}usage_metadata")).get("total_cost"),
        error_type=_error_type,
        labels=lambda step: under_prefix(step.attributes, _METADATA),
        reports_late=True,
    )

    def kind(self, step: Step) -> Kind | None:
        run_type = first_text(step.attributes, (self.kind_key,))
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
        return _ENDINGS.get(first_text(step.attributes, (f"{_METADATA}ls_run_status",)))

    def output(self, step: Step, decode: Decoder) -> Any:
        return structured_or_state(_returned(super().output(step, decode)))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        # With content off, it writes empty objects.
        is_hidden = step.attributes.get("gen_ai.prompt") == step.attributes.get("gen_ai.completion", "{}") == "{}"
        return None if is_hidden else super().arguments(step, decode)

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(_returned(super().result(step, decode)))


def _returned(outputs: Any) -> Any:
    """Return a function's own value. LangSmith puts one that is no dict under `output`."""
    if isinstance(outputs, dict) and outputs.keys() == {"output"}:
        return outputs["output"]
    return outputs
