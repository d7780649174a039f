"""A function's arguments, and any value, as the JSON text of a GenAI attribute."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agent_capture.core.json_values import as_text, clean_text, json_safe, json_text

_INPUT_PARAMETERS = ("input", "user_input", "user_message", "message", "prompt", "question", "query", "messages")
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_MESSAGE_KEYS = ("content", "parts", "tool_calls")


def named_arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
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
    by_name = (arguments[name] for name in _INPUT_PARAMETERS if name in arguments)
    texts = (value for value in arguments.values() if isinstance(value, str))
    return next(by_name, next(texts, next(iter(arguments.values()), None)))


def safely(encode: Callable[[Any], str], value: Any) -> str:
    """The application's objects may raise when they are read."""
    try:
        return encode(value)
    except Exception:
        return encode(f"<{type(value).__name__}>")


def input_messages(value: Any) -> str:
    return _messages(_chat(value) or [{"role": "user", "content": text(value)}])


def output_messages(value: Any) -> str:
    chat = _chat(value)
    is_answer = chat and chat[-1]["role"] in ("assistant", "model")
    return _messages(chat if is_answer else [{"role": "assistant", "content": text(value)}])


def text(value: Any) -> str:
    """JSON, unless that would only put quotes around the value."""
    if value is None or isinstance(value, str) or (encoded := as_json(value)).startswith('"'):
        return as_text(value)
    return encoded


def as_json(value: Any) -> str:
    """Encoded at once, as the application may change the value later."""
    if not isinstance(value, str):
        with suppress(TypeError, ValueError, RecursionError):
            return clean_text(_encode(value))
    return json_text(json_safe(value))


def _chat(value: Any) -> list[Any]:
    """The chat messages that `value` is, if any. Other data can have a `role` too."""
    items = value if isinstance(value, (list, tuple)) else [value]
    if not all(isinstance(item, Mapping) or getattr(item, "role", None) for item in items):
        return []
    messages = [item if isinstance(item, Mapping) else _plain(item) for item in items]
    return messages if all(map(_is_message, messages)) else []


def _is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and value.get("role") in _ROLES and any(key in value for key in _MESSAGE_KEYS)


def _messages(chat: list[Any]) -> str:
    return f"[{','.join(map(_message, chat))}]"


def _message(message: Mapping[str, Any]) -> str:
    if not isinstance(message.get("content"), str):
        return as_json(message)
    role, parts = as_text(message["role"]), [{"type": "text", "content": as_text(message["content"])}]
    return json_text({"role": role, "parts": parts} | ({"finish_reason": "stop"} if role == "assistant" else {}))


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else json_safe(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode
