"""A conversation's messages in the form of each framework and eval tool."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import count
from typing import Any

from agent_capture.core.conversation import Message, ToolCall
from agent_capture.core.json_values import as_text, json_safe, json_text
from agent_capture.evals.writing import Json

_MAX_FUNCTION_NAME = 64


def openai_messages(messages: Sequence[Message]) -> list[Json]:
    """Convert messages for the Chat Completions API."""
    converted: list[Json] = []
    for message, calls in with_call_ids(messages):
        if not calls:
            converted.append({"role": message.role, "content": message.text})
            continue
        requests = [{"id": id_, "type": "function", "function": _openai_function(call)} for id_, call in calls]
        converted.append({"role": message.role, "content": message.text or None, "tool_calls": requests})
        converted += [{"role": "tool", "tool_call_id": id_, "content": as_text(call.result)} for id_, call in calls]
    return converted


def responses_items(messages: Sequence[Message]) -> list[Json]:
    """Convert messages for the Responses API and the OpenAI Agents SDK."""
    items: list[Json] = []
    for message, calls in with_call_ids(messages):
        if message.text or not calls:
            items.append({"role": message.role, "content": message.text})
        items += [{"type": "function_call", "call_id": id_, **_openai_function(call)} for id_, call in calls]
        for id_, call in calls:
            items.append({"type": "function_call_output", "call_id": id_, "output": as_text(call.result)})
    return items


def anthropic_messages(messages: Sequence[Message]) -> list[Json]:
    """Convert messages for Anthropic's Messages API."""
    converted: list[Json] = []
    for message, calls in with_call_ids(messages):
        blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
        results = []
        for id_, call in calls:
            blocks.append({"type": "tool_use", "id": id_, "name": _api_name(call), "input": arguments_object(call)})
            results.append({"type": "tool_result", "tool_use_id": id_, "content": as_text(call.result)})
        if blocks:
            converted.append({"role": message.role, "content": blocks})
        if results:
            converted.append({"role": "user", "content": results})
    return converted


def inspect_messages(messages: Sequence[Message]) -> list[Json]:
    """Convert messages for Inspect, which refuses OpenAI's form of a tool call, and a null content."""
    converted: list[Json] = []
    for message, calls in with_call_ids(messages):
        converted.append({"role": message.role, "content": message.text})
        if calls:
            requests = [{"id": id_, "function": call.name, "arguments": arguments_object(call)} for id_, call in calls]
            converted[-1]["tool_calls"] = requests
        for id_, call in calls:
            result = as_text(call.result)
            converted.append({"role": "tool", "tool_call_id": id_, "function": call.name, "content": result})
    return converted


def pydantic_ai_messages(messages: Sequence[Message]) -> list[Json]:
    """Convert messages to the JSON of Pydantic AI's `ModelMessage`."""
    converted: list[Json] = []
    for message, calls in with_call_ids(messages):
        if message.role == "user":
            converted.append({"kind": "request", "parts": [{"part_kind": "user-prompt", "content": message.text}]})
            continue
        parts: list[Json] = [{"part_kind": "text", "content": message.text}] if message.text else []
        results = []
        for id_, call in calls:
            names = {"tool_name": call.name, "tool_call_id": id_}
            parts.append({"part_kind": "tool-call", **names, "args": arguments_object(call)})
            results.append({"part_kind": "tool-return", **names, "content": json_safe(call.result)})
        converted.append({"kind": "response", "parts": parts})
        if results:
            converted.append({"kind": "request", "parts": results})
    return converted


def gemini_contents(messages: Sequence[Message]) -> list[Json]:
    """Convert messages to the JSON of the `Content` that ADK and Gemini use."""
    contents: list[Json] = []
    for message, calls in with_call_ids(messages):
        parts: list[Json] = [{"text": message.text}] if message.text or not calls else []
        parts += [{"function_call": gemini_call(id_, call)} for id_, call in calls]
        role = "user" if message.role == "user" else "model"
        contents.append({"role": role, "parts": parts})
        if calls:
            results = [{"function_response": gemini_response(id_, call)} for id_, call in calls]
            contents.append({"role": "user", "parts": results})
    return contents


def gemini_call(call_id: str, call: ToolCall) -> Json:
    return {"id": call_id, "name": call.name, "args": arguments_object(call)}


def gemini_response(call_id: str, call: ToolCall) -> Json:
    return {"id": call_id, "name": call.name, "response": _as_object(call.result, "result")}


def arguments_object(call: ToolCall) -> Json:
    """A call's arguments for a format that needs an object."""
    return _as_object(call.arguments, "input")


def native_messages(framework: str, messages: Sequence[Message]) -> list[Any]:
    """Return `messages` as a framework's own objects. That framework must be installed."""
    convert = _NATIVE.get(framework.lower().replace("_", "-"))
    if convert is None:
        raise ValueError(f"there is no history form for {framework!r}: choose from {', '.join(_NATIVE)}")
    return convert(messages)


def _pydantic_ai_objects(messages: Sequence[Message]) -> list[Any]:
    adapter = import_module("pydantic_ai.messages").ModelMessagesTypeAdapter
    return list(adapter.validate_python(pydantic_ai_messages(messages)))


def _langchain_objects(messages: Sequence[Message]) -> list[Any]:
    return list(import_module("langchain_core.messages").convert_to_messages(openai_messages(messages)))


def _gemini_objects(messages: Sequence[Message]) -> list[Any]:
    content = import_module("google.genai.types").Content
    return [content.model_validate(each) for each in gemini_contents(messages)]


_NATIVE: dict[str, Callable[[Sequence[Message]], list[Any]]] = {
    "pydantic-ai": _pydantic_ai_objects,
    "langchain": _langchain_objects,
    "langgraph": _langchain_objects,
    "openai-agents": responses_items,
    "adk": _gemini_objects,
    "google-adk": _gemini_objects,
    "openai": openai_messages,
    "anthropic": anthropic_messages,
}


def with_call_ids(messages: Sequence[Message]) -> Iterator[tuple[Message, list[tuple[str, ToolCall]]]]:
    """Yield each message with its tool calls, and a new id for each call. A record keeps no ids."""
    numbers = count(1)
    for message in messages:
        yield message, [(f"call_{next(numbers)}", call) for call in message.tool_calls]


def _openai_function(call: ToolCall) -> Json:
    return {"name": _api_name(call), "arguments": json_text(arguments_object(call))}


def _api_name(call: ToolCall) -> str:
    """The tool's name in the characters that OpenAI and Anthropic allow."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:_MAX_FUNCTION_NAME] or "tool"


def _as_object(value: Any, key: str) -> Json:
    """Return a value as a JSON object: as it is, empty for None, or else under `key`."""
    value = json_safe(value)
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    return {key: value}
