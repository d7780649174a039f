"""Read a model's reply in the wire formats of OpenAI (chat completions, responses), Anthropic and Gemini."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from agent_capture.debug.bodies import decode

DONE = "[DONE]"


@dataclass
class Reply:
    """The first choice of a reply, with a stream's pieces in order."""

    id: str | None = None
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: dict[Any, "Call"] = field(default_factory=dict)
    finish_reason: str | None = None
    recognised: bool = False
    failed: bool = False
    finished_at: int | None = None
    """The position of the first event that says the reply is over."""

    @property
    def text(self) -> str:
        return "".join(self.texts)

    @property
    def reasoning(self) -> str | None:
        return "".join(self.thoughts) or None

    def call(self, key: Any, id: Any, name: Any, arguments: Any) -> None:
        call = self.calls.setdefault(key, Call())
        call.id = call.id or _text(id)
        call.name = call.name or _text(name)
        if arguments:
            call.arguments.append(arguments)


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: list[Any] = field(default_factory=list)
    """Pieces of JSON text, or one whole value."""


def stream_events(data: bytes) -> list[Any]:
    """The `data` of each server-sent event: parsed where it is JSON, else as text."""
    events = []
    lines: list[bytes] = []
    for line in [*data.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:].removeprefix(b" "))
        elif lines and not line:
            events.append(_event(b"\n".join(lines)))
            lines = []
    return events


def read_reply(body: Any) -> Reply:
    """Read a whole response, or the list of a stream's events."""
    reply = Reply()
    for position, event in enumerate(body if isinstance(body, list) else [body]):
        if isinstance(event, dict):
            _read_event(event, reply)
        if reply.finished_at is None and (reply.finish_reason or event == DONE):
            reply.finished_at = position
    return reply


def _event(data: bytes) -> Any:
    if data == b"[DONE]":
        return DONE
    try:
        return decode(data)
    except ValueError:
        return data.decode(errors="replace")


def _read_event(event: dict[str, Any], reply: Reply) -> None:
    if event.get("error") or event.get("type") in ("error", "response.failed"):
        reply.failed = reply.recognised = True
    elif read := _reader(event):
        reply.recognised = True
        read(event, reply)


def _reader(event: dict[str, Any]) -> Callable[[dict[str, Any], Reply], None] | None:
    if "choices" in event:
        return _chat_completion
    if "candidates" in event or "promptFeedback" in event:
        return _gemini
    kind = _text(event.get("type"))
    if kind.startswith("response.") or event.get("object") == "response" or ("output" in event and "status" in event):
        return _response
    if kind.startswith(("message", "content_block")) or "stop_reason" in event:
        return _anthropic
    return None


def _chat_completion(event: dict[str, Any], reply: Reply) -> None:
    reply.id = reply.id or _text(event.get("id"))
    for choice in _first_choice(event["choices"]):
        message = _object(choice.get("delta") or choice.get("message"))
        content = message.get("content") or message.get("refusal")
        reply.texts.append(_text(content) or _joined(content))
        reply.thoughts.append(_text(message.get("reasoning_content") or message.get("reasoning")))
        for position, call in enumerate(_objects(message.get("tool_calls"))):
            function = _object(call.get("function"))
            reply.call(
                str(call.get("index", position)), call.get("id"), function.get("name"), function.get("arguments")
            )
        reply.finish_reason = _text(choice.get("finish_reason")) or reply.finish_reason


def _response(event: dict[str, Any], reply: Reply) -> None:
    response = _object(event.get("response", event))
    reply.id = reply.id or _text(response.get("id"))
    # A stream's last event repeats the whole response, so its deltas need no reading.
    if response.get("status") not in ("completed", "incomplete"):
        reply.failed |= response.get("status") in ("failed", "cancelled")
        return
    reply.finish_reason = _text(_object(response.get("incomplete_details")).get("reason")) or response["status"]
    for position, item in enumerate(_objects(response.get("output"))):
        if item.get("type") == "reasoning":
            reply.thoughts.append(_joined(item.get("content"), "\n\n") or _joined(item.get("summary"), "\n\n"))
        elif item.get("type") == "message":
            reply.texts.append(_joined(item.get("content")))
        elif "call_id" in item:
            reply.call(position, item["call_id"], item.get("name"), item.get("arguments") or item.get("input"))


def _anthropic(event: dict[str, Any], reply: Reply) -> None:
    message = _object(event.get("message", event))
    delta = _object(event.get("delta"))
    reply.id = reply.id or _text(message.get("id"))
    reply.finish_reason = _text(message.get("stop_reason") or delta.get("stop_reason")) or reply.finish_reason
    for position, block in enumerate(
        _objects(message.get("content")) or [_object(event.get("content_block")) or delta]
    ):
        reply.texts.append(_text(block.get("text")))
        reply.thoughts.append(_text(block.get("thinking")))
        if "input" in block or "partial_json" in block:
            arguments = block.get("input") or block.get("partial_json")
            reply.call(str(event.get("index", position)), block.get("id"), block.get("name"), arguments)


def _gemini(event: dict[str, Any], reply: Reply) -> None:
    reply.id = reply.id or _text(event.get("responseId"))
    reply.finish_reason = _text(_object(event.get("promptFeedback")).get("blockReason")) or reply.finish_reason
    for candidate in _first_choice(event.get("candidates")):
        reply.finish_reason = _text(candidate.get("finishReason")) or reply.finish_reason
        for part in _objects(_object(candidate.get("content")).get("parts")):
            (reply.thoughts if part.get("thought") else reply.texts).append(_text(part.get("text")))
            if call := _object(part.get("functionCall")):
                reply.call(len(reply.calls), call.get("id"), call.get("name"), call.get("args"))


def _first_choice(choices: Any) -> Iterable[dict[str, Any]]:
    return [choice for choice in _objects(choices) if not choice.get("index")]


def _joined(parts: Any, separator: str = "") -> str:
    return separator.join([_text(part.get("text") or part.get("refusal")) for part in _objects(parts)]) if parts else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
