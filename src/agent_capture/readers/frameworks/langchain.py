"""LangChain and LangGraph, under their OpenTelemetry, OpenInference, OpenLLMetry and Langfuse instrumentations."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from agent_capture.core.json_values import json_safe, json_text
from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, Reader, exception_text, first_text, is_outermost, text_at, words
from agent_capture.readers.messages import last_question, whole_reply
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.langfuse import LangfuseReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader, json_metadata
from agent_capture.readers.vocabularies.openllmetry import OpenLLMetryReader

_UNNAMED_GRAPH = "LangGraph"
_LANGFUSE_METADATA = "langfuse.observation.metadata."
_LANGFUSE_ROOT = f"{_LANGFUSE_METADATA}is_langchain_root"
_LANGFUSE_NODE = f"{_LANGFUSE_METADATA}langgraph_node"
_NODE_MARK = '"langgraph_node"'
# A graph's first node is among the first spans below it.
_SPANS_SEARCHED = 4


def unquoted(step: Step, found: str) -> str:
    """Return an id or a name that was recorded as a JSON string."""
    return found.strip('"')


def _call_id_in_metadata(step: Step, found: str) -> str:
    if '"lc_tool_call_id"' in text_at(step, "metadata"):
        return first_text(json_metadata(step), ("lc_tool_call_id",))
    return found


class LangChainMixin(Reader):
    """What holds of LangChain and LangGraph under any instrumentation."""

    loggers = words("langchain langchain_core langchain_community langchain_openai langchain_anthropic langgraph")
    exceptions = {"GraphInterrupt": "interrupted", "NodeInterrupt": "interrupted", "ParentCommand": "completed"}
    quirks = Quirks(traces_tools=True, pauses_before_tools=True, outputs_paused_request=True)

    def own_name(self, step: Step) -> str:
        return as_given_name(step.span.name)

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        """Return the content of a ToolMessage's fields. Any other result is returned as it is."""
        is_tool_message = member(result, "type") == "tool" and "content" in result and "tool_call_id" in result
        return decode.value(result["content"]) if is_tool_message else result


class LangChainReader(LangChainMixin, GenAIReader):
    """OpenTelemetry's own instrumentation, which records a graph's state as messages."""

    scopes = ("opentelemetry.instrumentation.genai.langchain",)

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        if self.kind(step) == "model":
            return value
        # A state without messages is recorded as the user's message.
        state = decode(last_question(value))
        return state if isinstance(state, dict) else value

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        if self.kind(step) == "model":
            return value
        calls = whole_reply(value).calls
        # Only its name, which is a class's, tells a request that is structured output from one that is waiting.
        if len(calls) == 1 and calls[0].name[:1].isupper():
            return json_text(json_safe(decode.value(calls[0].value)))
        return value


class LangChainOpenInferenceReader(LangChainMixin, OpenInferenceReader):
    """Reads LangChain under OpenInference, which gives the kind AGENT to just what has "agent" in its name."""

    scopes = ("openinference.instrumentation.langchain",)
    session_keys = ("thread_id",)
    quirks = Quirks(call_id=_call_id_in_metadata, alters_arguments=True)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        attributes = step.attributes
        if kind == "agent":
            if "tool.name" in attributes:
                return "tool"
            if "llm.model_name" in attributes or "llm.invocation_parameters" in attributes:
                return "model"
        elif kind != "other":
            return kind
        metadata = text_at(step, "metadata")
        if f'"lc_agent_name": "{step.span.name}"' in metadata:
            return "agent"
        return "other" if _NODE_MARK in metadata else kind

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        if _is_in_node(step):
            return False
        # A graph is known by its nodes.
        children = (each for each in islice(below, _SPANS_SEARCHED) if each.parent is step)
        return any(map(_is_in_node, children)) or super().is_run(step, ())

    def agent_name(self, step: Step) -> str:
        kind = self.kind(step)
        is_graph = kind in (None, "other") and is_outermost(step)
        if kind == "agent" or is_graph:
            return "" if step.span.name == _UNNAMED_GRAPH else self.own_name(step)
        return first_text(json_metadata(step), ("lc_agent_name",))

    def output(self, step: Step, decode: Decoder) -> Any:
        return structured_or_state(super().output(step, decode))

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(super().result(step, decode))


# In JavaScript an error is recorded as its message, an empty line and its stack, which starts with its name.
_STACK_START = re.compile(r"\n\n(\w{1,100}): ")


def _js_error_type(step: Step) -> str | None:
    match = _STACK_START.search(exception_text(step))
    return match[1] if match else None


class LangChainJSReader(LangChainOpenInferenceReader):
    """Reads the same instrumentation in JavaScript, whose JSON has no spaces and whose errors have no type."""

    scopes = ("@arizeai/openinference-instrumentation-langchain",)
    quirks = Quirks(error_type=_js_error_type)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        is_agent = f'"lc_agent_name":"{step.span.name}"' in text_at(step, "metadata")
        return "agent" if is_agent and kind == "other" else kind

    def result(self, step: Step, decode: Decoder) -> Any:
        match super().result(step, decode):
            case {"output": {"kwargs": {"tool_call_id": _} as message}}:
                return {**message, "type": "tool"}
            case {"output": returned, **others} if not others:
                return returned
            case result:
                return result


class LangChainOpenLLMetryReader(LangChainMixin, OpenLLMetryReader):
    """Reads LangChain under OpenLLMetry, which wraps each payload in the arguments of the callback that saw it."""

    scopes = ("opentelemetry.instrumentation.langchain",)
    call_id_keys = ("gen_ai.tool.call.id", "traceloop.association.properties.lc_tool_call_id")

    def input(self, step: Step, decode: Decoder) -> Any:
        return _inside(super().input(step, decode), "inputs")

    def output(self, step: Step, decode: Decoder) -> Any:
        return structured_or_state(_inside(super().output(step, decode), "outputs"))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        envelope = decode.value(first_text(step.attributes, self.argument_keys) or None)
        if member(envelope, "input_str") is None:
            return envelope
        if envelope.get("inputs") is not None:
            return envelope["inputs"]
        return decode.value(envelope["input_str"])

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(_inside(super().result(step, decode), "output"))


class LangChainLangfuseReader(LangfuseReader):
    """Reads the spans of Langfuse's callback handler, and as usual the other observations, which share its scope."""

    call_id_keys = (f"{_LANGFUSE_METADATA}tool_call_id",)
    quirks = Quirks(call_id=unquoted, outputs_finish_reason=True)

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        nodes = (_LANGFUSE_NODE in each.attributes for each in islice(below, _SPANS_SEARCHED))
        if _LANGFUSE_ROOT in step.attributes and any(nodes):
            return True
        return super().is_run(step, ())

    def ending(self, step: Step) -> Ending | None:
        paused = text_at(step, "langfuse.observation.status_message").startswith("(Interrupt(")
        return "interrupted" if paused else super().ending(step)

    def agent_name(self, step: Step) -> str:
        if _LANGFUSE_ROOT in step.attributes:
            return as_given_name(step.span.name)
        return super().agent_name(step)

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        return structured_or_state(value) if _LANGFUSE_ROOT in step.attributes else value

    def result(self, step: Step, decode: Decoder) -> Any:
        return tool_message(super().result(step, decode))

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        return LangChainMixin().unwrap(result, decode)


def _is_in_node(step: Step) -> bool:
    return _NODE_MARK in text_at(step, "metadata")


def _inside(envelope: Any, key: str) -> Any:
    """Return what an envelope holds under `key`. Anything else is returned as it is."""
    return envelope[key] if isinstance(envelope, dict) and key in envelope else envelope


def structured_or_state(state: Any) -> Any:
    """Return an agent's structured answer as a text, or else its state as it is."""
    structured = member(state, "structured_response")
    if structured is None:
        return state
    return structured if isinstance(structured, str) else json_text(json_safe(structured))


def tool_message(result: Any) -> Any:
    """Return the fields of a serialised ToolMessage, or of the one in a Command. Any other result stays as it is."""
    updated = member(member(result, "update"), "messages")
    message = updated[-1] if updated and isinstance(updated, list) else result
    fields = member(message, "data") or member(message, "kwargs") or message
    return fields if member(fields, "type") == "tool" else result
