"""Chat messages in every common shape: GenAI, OpenAI's two APIs, Anthropic, Gemini, Bedrock and LangChain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from agent_capture.readers.parts import CALL_TYPES, RESULT_TYPES, Message

_ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "tool": "tool",
    "system": "system",
    "developer": "system",
}
# The Responses API has these in the place of messages.
_ITEM_ROLES = {"reasoning": "assistant"} | dict.fromkeys(CALL_TYPES, "assistant") | dict.fromkeys(RESULT_TYPES, "tool")
_LIST_KEYS = ("messages", "contents", "choices", "candidates", "generations", "output", "input")
_BODY_KEYS = frozenset({"content", "contents", "blocks", "tool_calls"})
_MAX_WRAPPING = 6


def listed(value: Any) -> Sequence[Any]:
    """The raw messages in a list of them, a single one, a request, a response or a graph's state. Else none."""
    for _ in range(_MAX_WRAPPING):
        if isinstance(value, dict):
            if _is_message(value):
                return [value]
            key = next((key for key in _LIST_KEYS if value.get(key)), "")
            value = value.get(key)
            if isinstance(value, str) and key in ("messages", "contents"):
                return [value]
        elif not value or not isinstance(value, (list, tuple)):
            break
        elif _is_message(value[0]) or _is_message(value[-1]):
            return value
        elif _is_message(value):
            return [value]
        elif any(map(_is_text_part, value)):
            return [{"content": value}]
        elif len(value) == 1 and isinstance(value[0], str):
            return value
        else:
            value = value[0]
    return ()


def newest_first(value: Any, role: str) -> Iterator[Message]:
    """The messages in `value`, read only as far as they are needed. `role` is for those that name none."""
    for raw in reversed([value] if isinstance(value, str) else listed(value)):
        # Other choices are alternatives that the application did not ask to see first.
        if not (isinstance(raw, dict) and raw.get("index") and "message" in raw):
            yield read_message(raw, role)


def last_question(value: Any) -> str:
    """The last thing that the user said. Tool results often come under the user's role too."""
    said_nothing = False
    for message in newest_first(value, "user"):
        if message.role == "user":
            if message.texts:
                return message.text
            said_nothing = not message.results
        elif said_nothing and message.role == "assistant" and message.texts and not message.calls:
            break  # The new message is empty, and what came before this answer is history.
    return ""


def whole_reply(value: Any) -> Message:
    """One model call's output. A stream may be recorded as its chunks followed by the whole message."""
    reply = Message("assistant")
    messages = list(newest_first(value, "assistant"))
    # Answers that have each come to an end are alternatives, and the first is the one that applications use.
    if all(message.finish_reason and message.texts and not message.calls for message in messages):
        messages = messages[-1:]
    for message in messages:
        if message.role == "assistant":
            reply.texts = reply.texts or message.texts
            reply.reasoning = reply.reasoning or message.reasoning
            reply.finish_reason = reply.finish_reason or message.finish_reason
            known = {call.id for call in reply.calls}
            reply.calls[:0] = [call for call in message.calls if not call.id or call.id not in known]
    return reply


def read_message(raw: Any, role: str) -> Message:
    if not isinstance(raw, dict):
        role, raw = (_ROLES[raw[0]], raw[1]) if _is_message(raw) else (role, raw)
        raw = {"content": raw}
    message = Message(role)
    if "parts" not in raw:
        raw = _opened(raw, message)
    named = raw.get("role") or raw.get("type")
    if isinstance(named, str):
        if named in _ITEM_ROLES and "role" not in raw:
            message.role = _ITEM_ROLES[named]
            message.add(raw)
            return message
        message.role = _ROLES.get(named) or _ROLES.get(named.lower().rpartition(".")[2], named)
    message.finish_reason = raw.get("finish_reason") or message.finish_reason
    message.add(raw.get("parts") or raw.get("contents") or raw.get("content") or raw.get("blocks"))
    message.add(raw.get("refusal"))
    if "parts" not in raw:
        _add_fields(raw, message)
    return message


def _opened(raw: dict[str, Any], message: Message) -> dict[str, Any]:
    """The message inside a choice, a candidate or a serialised object."""
    for _ in range(_MAX_WRAPPING):
        message.finish_reason = raw.get("finish_reason") or raw.get("finishReason") or message.finish_reason
        inner = raw.get("message") or raw.get("kwargs") or raw.get("data")
        if not isinstance(inner, dict):
            inner = raw.get("content")
            if not isinstance(inner, dict) or "parts" not in inner:
                break
        outer = raw.get("role") or raw.get("type")
        message.role = _ROLES.get(outer, message.role) if isinstance(outer, str) else message.role
        raw = inner
    return raw


def _add_fields(raw: dict[str, Any], message: Message) -> None:
    """What the Chat Completions shape keeps beside a message's content."""
    calls = raw.get("tool_calls")
    # The content of a streamed message may have the calls too, but with no arguments.
    if calls and isinstance(calls, (list, tuple)) and not any(call.value for call in message.calls):
        message.calls = []
        for call in calls:
            if isinstance(call, dict):
                message.add_call(call)
    if thought := raw.get("reasoning_content") or raw.get("reasoning"):
        message.add({"type": "reasoning", "content": thought})
    if message.role == "tool" and not message.results:
        message.add_result(raw)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, (list, tuple)) and len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    if "parts" in value:
        return True
    kind = value.get("type")
    if isinstance(kind, str) and (kind.lower() in _ROLES or kind in _ITEM_ROLES or kind == "constructor"):
        return not value.keys().isdisjoint(("name", "id", "call_id", "content", "data", "kwargs"))
    if "role" in value:
        return len(value) == 1 or "message" in value or not _BODY_KEYS.isdisjoint(value)
    inner = value.get("message") or value.get("content")
    if isinstance(inner, dict):
        return not inner.keys().isdisjoint(("role", "parts", "lc", *_BODY_KEYS))
    return bool(value) and value.keys() <= _BODY_KEYS


def _is_text_part(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("type") in ("text", "input_text") or value.keys() == {"text"})
