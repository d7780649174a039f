"""Pydantic AI."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, exception_text, first, first_count, words
from agent_capture.readers.messages import listed, read_message
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.openinference import json_metadata


def _messages(step: Step, decode: Decoder) -> tuple[Sequence[Any], int]:
    """Return an agent span's messages, and the index of the first that is this run's."""
    messages = listed(decode(step.attributes.get("pydantic_ai.all_messages")))
    return messages, first_count(step.attributes, ("pydantic_ai.new_message_index",)) or 0


def _history(step: Step, decode: Decoder) -> Sequence[Any]:
    """Return the messages that an agent's span has from earlier runs."""
    if not step.attributes.get("pydantic_ai.new_message_index"):
        return ()
    messages, first_new = _messages(step, decode)
    return messages[:first_new]


class PydanticAIReader(GenAIReader):
    """Reads each version of its telemetry. An agent's span has all of its messages, the history too."""

    scopes = ("pydantic-ai",)
    loggers = ("pydantic_ai",)
    key_prefixes = ("pydantic_ai.",)
    safe_keys = frozenset(
        words("agent_name model_name operation.cost gen_ai.agent.call.id")
        + words("root_conversation_id new_message_index tool.deferral.name tool.failure_stage", "pydantic_ai.")
    )
    numeric_prefixes = words("cache. model_request. tool.retry. output.retry. decision.usage.", "pydantic_ai.")
    content_prefixes = words(
        "final_result model_request_parameters tool_arguments tool_response events all_messages_events"
    ) + words("all_messages instructions capabilities toolsets tool.deferral.metadata", "pydantic_ai.")

    argument_keys = ("gen_ai.tool.call.arguments", "tool_arguments")
    result_keys = ("gen_ai.tool.call.result", "tool_response")
    exceptions = {"ApprovalRequired": "interrupted", "CallDeferred": "interrupted"}
    content_switch = "InstrumentationSettings(include_content=True)"
    traces_unknown_tools = True
    quirks = Quirks(labels=json_metadata, traces_tools=True, history_of=_history)

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        # Only early versions give such a call a span.
        return self.kind(step) == "tool" and exception_text(step).startswith("Unknown tool name: ")

    def ending(self, step: Step) -> Ending | None:
        result = step.attributes.get("final_result")
        # The run's output is a DeferredToolRequests.
        is_deferred = isinstance(result, str) and result.startswith('{"calls":[') and '],"approvals":[' in result
        if is_deferred or "pydantic_ai.tool.deferral.name" in step.attributes:
            return "interrupted"
        return None

    def input(self, step: Step, decode: Decoder) -> Any:
        # A failed model call has no input. Later user messages are the framework's, asking for a retry.
        messages, first_new = _messages(step, decode)
        for raw in messages[first_new:]:
            message = read_message(raw, "user")
            if message.role != "system":
                return [raw] if message.role == "user" else None
        # The first format has the older conventions' events in one attribute.
        events = decode(first(step.attributes, ("events", "all_messages_events")))
        return super().input(step, decode) or [event for event in listed(events) if not member(event, "message")]

    def output(self, step: Step, decode: Decoder) -> Any:
        value = decode.text(step.attributes.get("final_result")) or super().output(step, decode)
        if value:
            return value
        return [event for event in listed(decode(step.attributes.get("events"))) if member(event, "message")]

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        return result.get("return_value") if member(result, "kind") == "tool-return" else result
