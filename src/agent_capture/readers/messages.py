"""Chat messages in every common shape: GenAI, OpenAI's two APIs, Anthropic, Gemini, Bedrock, LangChain and others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agent_capture.readers.base import first_text, words
from agent_capture.readers.parts import CALL_TYPES, RESULT_TYPES, Message, ToolPart
from agent_capture.readers.payloads import from_repr, member

# In lower case. LangChain's classes stand for roles too.
_ROLES = {
    **dict.fromkeys(words("user human humanmessage usermessage"), "user"),
    **dict.fromkeys(words("assistant ai model agent aimessage aimessagechunk assistantmessage"), "assistant"),
    **dict.fromkeys(words("tool toolmessage"), "tool"),
    **dict.fromkeys(words("system developer systemmessage"), "system"),
}
# The Responses API has these in the place of messages.
_ITEM_ROLES = dict.fromkeys(("reasoning", *CALL_TYPES), "assistant") | dict.fromkeys(RESULT_TYPES, "tool")
_LIST_KEYS = words("messages contents choices candidates generations replies output input")
_BODY_KEYS = frozenset(words("content contents blocks tool_calls"))
_FINISH_KEYS = words("finish_reason finishReason stop_reason stopReason")
_FINISH_HOLDERS = words("response_metadata generation_info meta")
_FINISH_PLACES = frozenset(_FINISH_KEYS + _FINISH_HOLDERS)
_SIDE_FIELDS = frozenset(words("refusal additional_kwargs reasoning_content reasoning audio tool_calls function_call"))
# These vocabularies have an attribute for each field of each message.
_FLAT_INPUT_PREFIXES = ("llm.input_messages.", "gen_ai.prompt.")
_MAX_WRAPPING = 6


def listed(value: Any) -> Sequence[Any]:
    """Return the raw messages in a list of them, a single one, a request, a response or a graph's state."""
    for _ in range(_MAX_WRAPPING):
        if isinstance(value, dict):
            if _is_message(value):
                return [value]
            key = next((key for key in _LIST_KEYS if value.get(key)), "")
            value = value.get(key)
            if isinstance(value, str) and key in ("messages", "contents"):
                return [value]  # A prompt in the place of messages.
        elif not value or not isinstance(value, (list, tuple)):
            break
        elif _is_message(value[0]) or _is_message(value[-1]):
            return value
        elif _is_message(value):
            return [value]  # A pair of role and content.
        elif any(map(_is_text_part, value)):
            return [{"content": value}]  # The parts of one message.
        elif len(value) == 1 and isinstance(value[0], str):
            return value
        else:
            value = value[0]  # A batch, or a list of arguments.
    return ()


def newest_first(value: Any, role: str) -> Iterator[Message]:
    """Yield the messages in `value`, reading only as far as they are asked for. `role` is for those that name none."""
    raw_messages = [value] if isinstance(value, str) else listed(value)
    for raw in reversed(raw_messages):
        # Choices after the first are alternatives that the application did not ask to see first.
        is_later_choice = isinstance(raw, dict) and raw.get("index") and "message" in raw
        if not is_later_choice:
            yield read_message(raw, role)


def last_question(value: Any) -> str:
    """Return the last thing that the user said. Tool results often come under the user's role too."""
    said_nothing = False
    for message in newest_first(value, "user"):
        if message.role == "user":
            if message.texts:
                return message.text
            said_nothing = not message.results
        elif said_nothing and message.role == "assistant" and message.texts and not message.calls:
            break  # The new message is empty, and what came before this answer is history.
    return ""


def lacks_first_message(attributes: Mapping[str, Any]) -> bool:
    """Return whether a span has lost its oldest messages, as it does past the SDK's limit on attributes."""
    for prefix in _FLAT_INPUT_PREFIXES:
        keys = [key for key in attributes if key.startswith(prefix) and key.endswith(".role")]
        # Some keep the first place for a system prompt, whether there is one or not.
        if keys and not any(key.startswith((f"{prefix}0.", f"{prefix}1.")) for key in keys):
            return True
    return False


def whole_reply(value: Any) -> Message:
    """Return one model call's output as one message."""
    raw = value[0] if type(value) is list and len(value) == 1 else None
    # Every reply of a run is read for its signals. Taking the conventions' own shape first halves the time for it.
    if type(raw) is dict and raw.get("role") == "assistant" and raw.get("parts"):
        reply = Message("assistant", finish_reason=raw.get("finish_reason"))
        reply.add(raw["parts"])
    else:
        reply = _merged(list(newest_first(value, "assistant")))
    if reply.results:
        _move_answered_calls(reply)
    if isinstance(value, dict):
        _add_body_fields(value, reply)
    return reply


def _move_answered_calls(reply: Message) -> None:
    """Move the calls that are answered within the reply to `provider_calls`, as the provider has run those."""
    answered = {result.id for result in reply.results if result.id}
    reply.provider_calls += [call for call in reply.calls if call.id in answered]
    reply.calls = [call for call in reply.calls if call.id not in answered]


def _add_body_fields(body: dict[str, Any], reply: Message) -> None:
    """Add to `reply` what a provider's response says outside its messages."""
    candidates = body.get("candidates")
    candidate = candidates[0] if candidates and isinstance(candidates, list) else body
    if not isinstance(candidate, dict):
        return
    reply.finish_reason = reply.finish_reason or _finish_reason_of_body(body) or _finish_reason_in(candidate)
    reply.follows_response = bool(body.get("previous_response_id") or body.get("conversation"))
    _add_google_search(candidate, reply)


def _add_google_search(candidate: dict[str, Any], reply: Message) -> None:
    """Add Gemini's own search, which is no part of the message, as a call and its result."""
    grounding = candidate.get("grounding_metadata") or candidate.get("groundingMetadata")
    queries = member(grounding, "web_search_queries") or member(grounding, "webSearchQueries")
    if queries:
        sources = member(grounding, "grounding_chunks") or member(grounding, "groundingChunks")
        reply.provider_calls.append(ToolPart("", "google_search", {"queries": queries}))
        reply.results.append(ToolPart("", "google_search", sources))


def _merged(newest_to_oldest: list[Message]) -> Message:
    """Merge the items of one reply. A stream may be recorded as its chunks, followed by the whole message."""
    if len(newest_to_oldest) == 1 and newest_to_oldest[0].role == "assistant":
        return newest_to_oldest[0]
    # Answers that have each come to an end are alternatives, and the first is the one that applications use.
    if all(message.finish_reason and message.texts and not message.calls for message in newest_to_oldest):
        newest_to_oldest = newest_to_oldest[-1:]
    reply = Message("assistant")
    seen_ids: set[str] = set()
    for message in newest_to_oldest:
        reply.results[:0] = message.results
        if message.role != "assistant":
            continue
        reply.texts = reply.texts or message.texts
        reply.reasoning = reply.reasoning or message.reasoning
        reply.finish_reason = reply.finish_reason or message.finish_reason
        reply.is_refusal |= message.is_refusal
        reply.has_other_content |= message.has_other_content
        reply.asks_for_approval |= message.asks_for_approval
        reply.calls[:0] = [call for call in message.calls if call.id not in seen_ids]
        reply.provider_calls[:0] = [call for call in message.provider_calls if call.id not in seen_ids]
        seen_ids.update(call.id for call in message.calls + message.provider_calls if call.id)
    return reply


def _finish_reason_of_body(body: dict[str, Any]) -> Any:
    """Return the finish reason that a response gives at its top level."""
    if body.get("object") == "response":
        return member(body.get("incomplete_details"), "reason") or body.get("status")
    # Gemini says there that it has refused the prompt.
    feedback = body.get("prompt_feedback") or body.get("promptFeedback")
    if member(feedback, "block_reason") or member(feedback, "blockReason"):
        return "content_filter"
    return _finish_reason_in(body)


def read_message(raw: Any, role: str) -> Message:
    """Read one of the raw messages from `listed`. It has `role` if it names none."""
    if not isinstance(raw, dict):
        raw = _as_fields(raw)
    message = Message(role)
    if "parts" in raw:
        message.finish_reason = raw.get("finish_reason")
    else:
        raw = _unwrapped(raw, message)
    named = raw.get("role") or raw.get("type")
    if isinstance(named, str):
        if named in _ITEM_ROLES and "role" not in raw:
            message.role = _ITEM_ROLES[named]
            message.add(raw)
            return message
        message.role = _ROLES.get(named) or _role_of(named, named)
    message.add(raw.get("parts") or raw.get("contents") or raw.get("content") or raw.get("blocks"))
    if "parts" in raw:
        return message
    # Most of a history has none of these, and seeing that at once saves 0.7 µs of 3 a message.
    if not _SIDE_FIELDS.isdisjoint(raw):
        _add_side_fields(raw, message)
    if message.role == "tool" and not message.results:
        message.add_result(raw)
    return message


def _as_fields(raw: Any) -> dict[str, Any]:
    """Return a text, a pair of role and content, or a printed LangChain message, as a dict."""
    if _is_role_and_content(raw):
        return {"role": raw[0], "content": raw[1]}
    fields = from_repr(raw) if _is_printed_message(raw) else None
    if not isinstance(fields, dict):
        return {"content": raw}
    if "tool_call_id" in fields:
        return {"role": "tool", **fields}
    return {"role": "assistant" if "tool_calls" in fields else "user", **fields}


def _unwrapped(raw: dict[str, Any], message: Message) -> dict[str, Any]:
    """Return the message inside a choice, a candidate or a serialised object. Note what the wrappers say of it."""
    for _ in range(_MAX_WRAPPING):
        message.finish_reason = _finish_reason_in(raw) or message.finish_reason
        inner = raw.get("message") or raw.get("kwargs") or raw.get("data")
        if not isinstance(inner, dict):
            inner = raw.get("content")
            if not isinstance(inner, dict) or "parts" not in inner:
                break
        named = raw.get("role") or raw.get("type")
        class_path = raw.get("id")
        if named == "constructor" and class_path and isinstance(class_path, list):
            named = class_path[-1]
        if isinstance(named, str):
            message.role = _role_of(named, message.role)
        raw = inner
    return raw


def _finish_reason_in(raw: dict[str, Any]) -> str:
    """Return the finish reason in a message, a choice or their metadata, or an empty text."""
    # Most messages have none, and seeing that at once saves 0.7 µs of 3 on each.
    if _FINISH_PLACES.isdisjoint(raw):
        return ""
    for holder in (raw, *map(raw.get, _FINISH_HOLDERS)):
        if isinstance(holder, dict):
            reason = first_text(holder, _FINISH_KEYS)
            if reason:
                return reason
    return ""


def _role_of(named: str, default: str) -> str:
    """Return the role for a name in any case, or for an enum's member such as `AuthorRole.USER`."""
    return _ROLES.get(named.lower().rpartition(".")[2], default)


def _add_side_fields(raw: dict[str, Any], message: Message) -> None:
    """Add what the Chat Completions shape keeps beside a message's content: the `_SIDE_FIELDS`."""
    message.add_refusal(raw.get("refusal") or member(raw.get("additional_kwargs"), "refusal"))
    message.add_reasoning(raw.get("reasoning_content") or raw.get("reasoning"))
    if raw.get("audio") and not message.texts:
        message.add_text(member(raw["audio"], "transcript") or "[audio]")
    calls = raw.get("tool_calls")
    if not calls and raw.get("function_call"):
        calls = [raw["function_call"]]
    if not calls or not isinstance(calls, (list, tuple)):
        return
    # The content of a streamed message may have the calls too, but with no arguments.
    if not any(call.value for call in message.calls):
        message.calls = []
        for call in calls:
            if isinstance(call, dict):
                message.add_call(call)


def _is_message(value: Any) -> bool:
    """Return whether `value` has the shape of a message, as opposed to an envelope or the application's data."""
    if not isinstance(value, dict):
        return _is_role_and_content(value) or _is_printed_message(value)
    if "parts" in value or ("content" in value and "additional_kwargs" in value):
        return True
    kind = value.get("type")
    # LangChain's messages and the Responses API's items have a type in the place of a role.
    if isinstance(kind, str) and (kind.lower() in _ROLES or kind in _ITEM_ROLES or kind == "constructor"):
        return not value.keys().isdisjoint(("name", "id", "call_id", "toolCallId", "content", "data", "kwargs"))
    if "role" in value:
        return len(value) == 1 or "message" in value or not _BODY_KEYS.isdisjoint(value)
    # A choice or a candidate has its message inside.
    inner = value.get("message") or value.get("content")
    if isinstance(inner, dict):
        return not inner.keys().isdisjoint(("role", "parts", "lc", *_BODY_KEYS))
    return bool(value) and value.keys() <= _BODY_KEYS


def _is_role_and_content(value: Any) -> bool:
    is_pair = isinstance(value, (list, tuple)) and len(value) == 2
    return is_pair and isinstance(value[0], str) and value[0] in _ROLES


def _is_printed_message(value: Any) -> bool:
    """Return whether `value` is a LangChain message's `str`, as written by a JSON encoder that does not know it."""
    return isinstance(value, str) and value.startswith("content=") and " additional_kwargs={" in value


def _is_text_part(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("type") in ("text", "input_text") or value.keys() == {"text"})
