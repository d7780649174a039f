"""The messages in a body as lines for people, whichever provider or instrumentation wrote it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_capture.core.json_values import as_text
from agent_capture.debug.replies import read_reply
from agent_capture.readers.messages import listed, read_message, whole_reply
from agent_capture.readers.parts import Message

_SYSTEM_KEYS = ("system", "instructions", "system_instructions", "systemInstruction", "system_instruction")


class Line(NamedTuple):
    """A text, and the role or kind that it is shown under."""

    label: str
    text: str


def request_lines(body: Any) -> list[Line]:
    """Return a request's messages. A body in which none is found is shown as it is."""
    fields = body if isinstance(body, dict) else {}
    messages = [read_message(raw, "system") for key in _SYSTEM_KEYS for raw in _listed(fields.get(key))]
    said = listed(body) or _listed(fields.get("input") or fields.get("prompt") or fields.get("text"))
    messages += [read_message(raw, "user") for raw in said]
    if not said:
        return _as_it_is("request", body)
    return [line for message in messages for line in _lines(message)]


def response_lines(body: Any) -> list[Line]:
    """Return a response's answer and tool calls, without the reasoning, which an event has beside its body."""
    reply = read_reply(body)
    if reply.recognised:
        lines = [Line("assistant", reply.text)] if reply.text else []
        lines += [_call(call.name, "".join(map(as_text, call.arguments))) for call in reply.calls.values()]
    else:
        lines = [line for line in _lines(recorded_reply(body)) if line.label != "reasoning"]
    return lines or _as_it_is("response", body)


def recorded_reply(body: Any) -> Message:
    """The answer in a body that came from a span."""
    return whole_reply((body.get("text") if isinstance(body, dict) else None) or body)


def _listed(value: Any) -> list[Any]:
    return [value] if value and isinstance(value, str) else list(listed(value))


def _lines(message: Message) -> Iterator[Line]:
    yield from (Line("reasoning", text) for text in message.reasoning)
    if not (message.role == "tool" and message.results):
        yield from (Line(message.role, text) for text in message.texts)
    yield from (_call(call.name, as_text(call.value)) for call in message.calls)
    yield from (Line("tool", as_text(result.value)) for result in message.results)


def _as_it_is(label: str, body: Any) -> list[Line]:
    return [Line(label, as_text(body) or "(no content)")]


def _call(name: str, arguments: str) -> Line:
    return Line("call", f"{name} {arguments}".rstrip())
