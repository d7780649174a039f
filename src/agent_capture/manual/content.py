"""A function's arguments, and any value, as the JSON text of a GenAI attribute."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agent_capture.core.json_values import as_text, clean_text, json_safe, json_text
from agent_capture.interrupts import reraise_interrupt

_INPUT_PARAMETERS = ("input", "user_input", "user_message", "message", "prompt", "question", "query", "messages")
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_MESSAGE_KEYS = ("content", "parts", "tool_calls")


def named_arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments by parameter name, without `self` and `cls`."""
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:
        # The call itself is about to say what is wrong.
        return dict(kwargs)
    named: dict[str, Any] = {}
    for name, value in bound.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif name not in ("self", "cls"):
            named[name] = value
    return named


def input_among(arguments: dict[str, Any]) -> Any:
    """Pick the user's message: the argument with a usual name, else the first text, else the first argument."""
    for name in _INPUT_PARAMETERS:
        if name in arguments:
            return arguments[name]
    for value in arguments.values():
        if isinstance(value, str):
            return value
    return next(iter(arguments.values()), None)


def safely(encode: Callable[[Any], str], value: Any) -> str:
    """Encode `value`, or its class's name if the application's object raises when it is read."""
    try:
        return encode(value)
    except Exception as error:
        reraise_interrupt(error)
        return encode(f"<{type(value).__name__}>")


def input_messages(value: Any) -> str:
    """Encode chat messages as they are, and anything else as one message of the user."""
    return _encode_messages(_as_chat(value) or [{"role": "user", "content": text(value)}])


def output_messages(value: Any) -> str:
    """Encode chat messages that end in an answer as they are, and anything else as one answer."""
    chat = _as_chat(value)
    if chat and chat[-1]["role"] in ("assistant", "model"):
        return _encode_messages(chat)
    return _encode_messages([{"role": "assistant", "content": text(value)}])


def text(value: Any) -> str:
    """Encode as JSON, unless that would only put quotes around the value."""
    if value is None or isinstance(value, str):
        return as_text(value)
    encoded = as_json(value)
    if encoded.startswith('"'):
        return as_text(value)
    return encoded


def as_json(value: Any) -> str:
    """Encode as JSON. It is done at once, as the application may change the value later."""
    if not isinstance(value, str):
        with suppress(TypeError, ValueError, RecursionError):
            return clean_text(_ENCODER.encode(value))
    return json_text(json_safe(value))


def plain(value: Any) -> Any:
    """Return a Pydantic model as a dict, and any other object in JSON's types."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return json_safe(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain)


def _as_chat(value: Any) -> list[Mapping[str, Any]]:
    """Return the chat messages that `value` is, or none if any item is something else."""
    items = value if isinstance(value, (list, tuple)) else [value]
    messages = []
    for item in items:
        if not isinstance(item, Mapping) and getattr(item, "role", None):
            item = plain(item)
        if not _is_message(item):
            return []
        messages.append(item)
    return messages


def _is_message(value: Any) -> bool:
    # Other data can have a `role` too.
    return isinstance(value, Mapping) and value.get("role") in _ROLES and any(key in value for key in _MESSAGE_KEYS)


def _encode_messages(chat: list[Mapping[str, Any]]) -> str:
    return f"[{','.join(map(_encode_message, chat))}]"


def _encode_message(message: Mapping[str, Any]) -> str:
    """Encode a plain text message in the form of the GenAI conventions, and any other as it is."""
    is_plain_text = isinstance(message.get("content"), str) and message["role"] != "tool"
    if not is_plain_text or message.get("tool_calls"):
        return as_json(message)
    role = as_text(message["role"])
    converted = {"role": role, "parts": [{"type": "text", "content": as_text(message["content"])}]}
    if role == "assistant":
        converted["finish_reason"] = "stop"
    return json_text(converted)
