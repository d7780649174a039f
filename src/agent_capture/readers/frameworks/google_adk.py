"""Google's Agent Development Kit for Python and Java, in both of its telemetry schemas and under OpenInference."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, Reader, first_text, words
from agent_capture.readers.messages import listed, read_message
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

_ADK = "gcp.vertex.agent."
_KIND_OF_NAME: dict[str, Kind] = {"invocation": "workflow", "call_llm": "model", "execute_tool (merged)": "other"}
_JAVA_CALL_ID = "gen_ai.tool_call.id"
_UNSET = "<not specified>"
_ASKS_FOR_CONFIRMATION = '{"error": "This tool call requires confirmation'


class _GoogleADK(Reader):
    """What holds of ADK under any instrumentation."""

    traces_unknown_tools = True
    quirks = Quirks(call_id=lambda step, found: found.replace(_UNSET, ""), traces_tools=True, is_closed_early=True)

    def ending(self, step: Step) -> Ending | None:
        result = first_text(step.attributes, ("gen_ai.tool.call.result", f"{_ADK}tool_response"))
        return "interrupted" if result.startswith(_ASKS_FOR_CONFIRMATION) else None

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        description = first_text(step.attributes, ("gen_ai.tool.description", "tool.description"))
        if description == "Tool not found":
            return True
        return self.kind(step) == "tool" and super().is_unknown_tool(step, failed)

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        if not isinstance(result, dict) or result.keys() != {"result"}:
            return result
        return None if result["result"] == _UNSET else result["result"]


class GoogleADKReader(_GoogleADK, GenAIReader):
    """Reads ADK's own spans. The older schema has whole requests and responses under keys of its own."""

    scopes = ("gcp.vertex.agent",)
    loggers = ("google_adk", "google.adk", "com.google.adk")
    key_prefixes = (_ADK,)
    safe_keys = frozenset((*words("invocation_id session_id event_id associated_event_ids", _ADK), _JAVA_CALL_ID))
    numeric_prefixes = ("adk.experimental.",)
    content_prefixes = words("llm_request llm_response tool_call_args tool_response data", _ADK)

    call_id_keys = ("gen_ai.tool.call.id", _JAVA_CALL_ID)
    argument_keys = ("gen_ai.tool.call.arguments", f"{_ADK}tool_call_args")
    result_keys = ("gen_ai.tool.call.result", f"{_ADK}tool_response")
    session_keys = (f"{_ADK}session_id",)

    def kind(self, step: Step) -> Kind | None:
        return _KIND_OF_NAME.get(step.span.name) or super().kind(step)

    def input(self, step: Step, decode: Decoder) -> Any:
        return decode(step.attributes.get(f"{_ADK}llm_request")) or super().input(step, decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        response = decode(step.attributes.get(f"{_ADK}llm_response"))
        # Each chunk of a stream overwrites the last, and in Java the final one may hold only the token counts.
        if response and not member(response, "partial"):
            return response
        return _with_whole_reply(super().output(step, decode))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return None if _is_hidden(step) else super().arguments(step, decode)

    def result(self, step: Step, decode: Decoder) -> Any:
        return None if _is_hidden(step) else super().result(step, decode)


class GoogleADKOpenInferenceReader(_GoogleADK, OpenInferenceReader):
    """Reads ADK under OpenInference, whose spans replace ADK's own."""

    scopes = ("openinference.instrumentation.google_adk",)

    def kind(self, step: Step) -> Kind | None:
        return _KIND_OF_NAME.get(step.span.name.partition(" [")[0]) or super().kind(step)

    def supersedes(self, step: Step, run: Iterable[Step]) -> bool:
        # Breaking out of a run's events leaves its span current. An agent that is a tool has the tool's span above it.
        if self.kind(step) != "workflow" or step.parent is None:
            return False
        return self.kind(step.parent) == "workflow"

    def safe_name(self, step: Step) -> str | None:
        name = step.span.name
        return name if name.startswith(("invocation [", "agent_run [")) else None

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        return member(value, "new_message") if self.kind(step) == "workflow" else value

    def result(self, step: Step, decode: Decoder) -> Any:
        result = super().result(step, decode)
        is_function_response = member(result, "name") and "response" in result
        return result["response"] if is_function_response else result


def _with_whole_reply(output: Any) -> Any:
    """Add the whole reply to a stream's messages, one for each chunk, unless the last already repeats them all."""
    *earlier, last = listed(output) or [None]
    if not earlier or any(member(chunk, "finish_reason") != "" for chunk in earlier):
        return output
    chunks = [text for chunk in earlier for text in read_message(chunk, "assistant").texts]
    last_text = "".join(read_message(last, "assistant").texts)
    if last_text.startswith("".join(chunks)):
        return output
    whole = {"role": "assistant", "parts": [{"type": "text", "content": "".join([*chunks, last_text])}]}
    return [*earlier, last, whole]


def _is_hidden(step: Step) -> bool:
    """Return whether a tool's content is switched off, in which case the older schema writes empty objects."""
    return step.attributes.get(f"{_ADK}tool_call_args") == step.attributes.get(f"{_ADK}tool_response") == "{}"
