"""The messages in a body as lines for people, whichever provider or instrumentation wrote it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_capture.debug.bodies import encode, is_cut
from agent_capture.debug.replies import read_reply

_SYSTEM_KEYS = ("system", "instructions", "system_instructions", "systemInstruction", "system_instruction")
_MESSAGE_KEYS = ("messages", "contents", "input", "prompt")
_ROLES = {"model": "assistant", "developer": "system"}
_CALLS = ("tool_call", "tool_use", "function_call", "function")
_RESULTS = ("tool_call_response", "tool_result", "function_call_output")
_THOUGHTS = ("reasoning", "thinking")


class Line(NamedTuple):
    label: str
    text: str


def request_lines(body: Any) -> list[Line]:
    if not isinstance(body, dict):
        return list(_lines("user", body))
    lines = [line for key in _SYSTEM_KEYS for line in _lines("system", body.get(key))]
    lines += [line for key in _MESSAGE_KEYS for line in _lines("user", body.get(key))]
    return lines or [Line("request", _text(body))]


def response_lines(body: Any) -> list[Line]:
    """Without the reasoning, which an event has beside its body."""
    reply = read_reply(body)
    if reply.recognised:
        calls = [_call(call.name, "".join(map(_text, call.arguments))) for call in reply.calls.values()]
        return [*_lines("assistant", reply.text), *calls]
    if is_cut(body):
        return [Line("response", _text(body))]
    messages = body.get("messages", body) if isinstance(body, dict) else body
    return [line for line in _lines("assistant", messages) if line.label != "reasoning"]


def _lines(role: str, value: Any) -> Iterator[Line]:
    if isinstance(value, list):
        for item in value:
            yield from _lines(role, item)
    elif isinstance(value, dict):
        own = value.get("role")
        yield from _object_lines(_ROLES.get(own, own) if isinstance(own, str) else role, value)
    elif value not in (None, ""):
        yield Line(role, _text(value))


def _object_lines(role: str, value: dict[str, Any]) -> Iterator[Line]:
    kind = value.get("type")
    if kind in _CALLS or "functionCall" in value or "function" in value:
        call = _first(value, "function", "functionCall")
        call = call if isinstance(call, dict) else value
        yield _call(_text(call.get("name")), _text(_first(call, "arguments", "args", "input")))
    elif "functionResponse" in value:
        yield Line("tool", _text(value["functionResponse"]))
    elif kind in _RESULTS:
        yield Line("tool", _text(_first(value, "response", "result", "output", "content")))
    elif kind in _THOUGHTS or value.get("thought"):
        yield from _lines("reasoning", _first(value, "thinking", "text", "content", "summary"))
    elif isinstance(kind, str) and "text" not in kind and "role" not in value:
        yield Line(role, f"[{kind}]")
    elif keys := [key for key in ("text", "content", "parts", "tool_calls") if key in value]:
        yield from _lines(role, [value[key] for key in keys])
    else:
        yield Line(role, "[media]" if "inlineData" in value else _text(value))


def _call(name: str, arguments: str) -> Line:
    return Line("call", f"{name} {arguments}".rstrip())


def _first(value: dict[str, Any], *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()
