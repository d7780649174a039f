"""The bodies of model calls: their size limit, a stream's events, and what a reply says.

Replies are in the wire formats of OpenAI, Anthropic and Gemini, whole or in the pieces of a stream.
"""

import base64
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent_capture.core.json_values import as_text, json_safe, load_json
from agent_capture.readers.messages import whole_reply
from agent_capture.readers.parts import Message, ToolPart

MAX_BODY_BYTES = 8 * 1024 * 1024
TRUNCATED_KEY = "agent_capture.truncated"
DONE = "[DONE]"
"""The last event of OpenAI's streams."""
AWS_EVENT_STREAM = "application/vnd.amazon.eventstream"

# A message's length, that of its headers, and a checksum. Another checksum ends the message.
_AWS_PRELUDE = struct.Struct(">III")
_AWS_CHECKSUM_BYTES = 4
_FINISHED_INTERACTION = ("completed", "requires_action", "incomplete", "budget_exceeded")


def encode(body: Any) -> bytes:
    """Return a body as JSON, whatever it holds."""
    try:
        return msgspec.json.encode(body)
    except (TypeError, ValueError, RecursionError):
        return msgspec.json.encode(json_safe(body))


def cut(data: bytes, limit: int = MAX_BODY_BYTES) -> dict[str, Any]:
    """Return what stands in for a body that is too large: a mark, and the start of its text."""
    return {TRUNCATED_KEY: True, "head": data[:limit].decode(errors="ignore")}


def bounded(value: Any) -> Any:
    """Return `value`, cut if its JSON is too large."""
    data = encode(value)
    return cut(data) if len(data) > MAX_BODY_BYTES else value


def is_cut(body: Any) -> bool:
    return isinstance(body, dict) and TRUNCATED_KEY in body


# Streams


def server_sent_events(data: bytes) -> list[Any]:
    """Return the `data` of each event: parsed where it is JSON, else as text."""
    events = []
    lines: list[bytes] = []
    for line in [*data.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line.removeprefix(b"data:").removeprefix(b" "))
        elif lines and not line:
            events.append(_parsed(b"\n".join(lines)))
            lines = []
    return events


def aws_events(data: bytes) -> list[Any]:
    """Return the model's events in Bedrock's binary stream. Any other message there reports an error."""
    events = []
    start = 0
    while start + _AWS_PRELUDE.size <= len(data):
        length, headers_length, _ = _AWS_PRELUDE.unpack_from(data, start)
        if length < _AWS_PRELUDE.size or start + length > len(data):
            break
        payload_start = start + _AWS_PRELUDE.size + headers_length
        payload_end = start + length - _AWS_CHECKSUM_BYTES
        payload = _parsed(data[payload_start:payload_end])
        if isinstance(payload, dict) and isinstance(payload.get("bytes"), str):
            events.append(_parsed(base64.b64decode(payload["bytes"])))
        else:
            events.append({"error": payload})
        start += length
    return events


def _parsed(data: bytes) -> Any:
    try:
        return load_json(data)
    except ValueError:
        return data.decode(errors="replace")


# Replies


@dataclass
class Reply:
    """The first choice of a reply, with a stream's pieces in order."""

    id: str | None = None
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: dict[Any, ToolPart] = field(default_factory=dict)
    """By their place in the reply, which a stream's pieces repeat. Each value is the list of its arguments' pieces."""
    finish_reason: str | None = None
    recognised: bool = False
    """It is in one of the formats that models answer in."""
    failed: bool = False
    finished_at: int | None = None
    """The position of the first event that says the reply is over."""

    @property
    def reasoning(self) -> str | None:
        return "".join(self.thoughts) or None

    def message(self) -> Message:
        """Return the answer and the tool calls, as the readers give those of a span."""
        message = Message("assistant")
        message.add_text("".join(self.texts))
        for call in self.calls.values():
            message.calls.append(ToolPart(call.id, call.name, "".join(map(as_text, call.value))))
        return message

    def add_call(self, key: Any, id: Any, name: Any, arguments: Any) -> None:
        """Add a tool call, or a piece of one."""
        call = self.calls.setdefault(key, ToolPart("", "", []))
        call.id = call.id or _text(id)
        call.name = call.name or _text(name)
        if arguments:
            call.value.append(arguments)


def recorded_reply(body: Any) -> Message:
    """Return the answer in a body that came from a span."""
    return whole_reply(_object(body).get("text") or body)


def read_reply(body: Any) -> Reply:
    """Read a whole response, or the list of a stream's events."""
    reply = Reply()
    events = body if isinstance(body, list) else [body]
    for position, event in enumerate(events):
        if isinstance(event, dict):
            _read_event(event, reply)
        if reply.finished_at is None and (reply.finish_reason or event == DONE):
            reply.finished_at = position
    return reply


def _read_event(event: dict[str, Any], reply: Reply) -> None:
    if event.get("error") or event.get("type") in ("error", "response.failed"):
        reply.failed = reply.recognised = True
        return
    read = _reader_for(event)
    if read is not None:
        reply.recognised = True
        read(event, reply)


def _reader_for(event: dict[str, Any]) -> Callable[[dict[str, Any], Reply], None] | None:
    """Return the function that reads this event's format."""
    if "choices" in event:
        return _read_openai_completion
    if "candidates" in event or "promptFeedback" in event:
        return _read_gemini
    if "event_type" in event or ("steps" in event and "status" in event):
        return _read_gemini_interaction
    kind = _text(event.get("type"))
    if kind.startswith("response.") or event.get("object") == "response" or ("output" in event and "status" in event):
        return _read_openai_response
    if kind.startswith(("message", "content_block")) or "stop_reason" in event:
        return _read_anthropic
    return None


def _read_openai_completion(event: dict[str, Any], reply: Reply) -> None:
    """Read a chat completion or a plain one."""
    reply.id = reply.id or _text(event.get("id"))
    for choice in _first_choice(event["choices"]):
        message = _object(choice.get("delta") or choice.get("message"))
        content = message.get("content") or message.get("refusal") or choice.get("text")
        reply.texts.append(_text(content) or _joined(content))
        reply.thoughts.append(_text(message.get("reasoning_content") or message.get("reasoning")))
        for position, call in enumerate(_objects(message.get("tool_calls"))):
            function = _object(call.get("function"))
            key = str(call.get("index", position))
            reply.add_call(key, call.get("id"), function.get("name"), function.get("arguments"))
        reply.finish_reason = _text(choice.get("finish_reason")) or reply.finish_reason


def _read_openai_response(event: dict[str, Any], reply: Reply) -> None:
    response = _object(event.get("response", event))
    reply.id = reply.id or _text(response.get("id"))
    # A stream's last event repeats the whole response, so its deltas need no reading.
    if response.get("status") not in ("completed", "incomplete"):
        reply.failed |= response.get("status") in ("failed", "cancelled")
        return
    details = _object(response.get("incomplete_details"))
    reply.finish_reason = _text(details.get("reason")) or response["status"]
    for position, item in enumerate(_objects(response.get("output"))):
        if item.get("type") == "reasoning":
            reply.thoughts.append(_joined(item.get("content"), "\n\n") or _joined(item.get("summary"), "\n\n"))
        elif item.get("type") == "message":
            reply.texts.append(_joined(item.get("content")))
        elif "call_id" in item:
            reply.add_call(position, item["call_id"], item.get("name"), item.get("arguments") or item.get("input"))


def _read_anthropic(event: dict[str, Any], reply: Reply) -> None:
    message = _object(event.get("message", event))
    delta = _object(event.get("delta"))
    reply.id = reply.id or _text(message.get("id"))
    reply.finish_reason = _text(message.get("stop_reason") or delta.get("stop_reason")) or reply.finish_reason
    streamed_block = _object(event.get("content_block")) or delta
    blocks = _objects(message.get("content")) or [streamed_block]
    for position, block in enumerate(blocks):
        reply.texts.append(_text(block.get("text")))
        reply.thoughts.append(_text(block.get("thinking")))
        if "input" in block or "partial_json" in block:
            arguments = block.get("input") or block.get("partial_json")
            reply.add_call(str(event.get("index", position)), block.get("id"), block.get("name"), arguments)


def _read_gemini(event: dict[str, Any], reply: Reply) -> None:
    reply.id = reply.id or _text(event.get("responseId"))
    feedback = _object(event.get("promptFeedback"))
    reply.finish_reason = _text(feedback.get("blockReason")) or reply.finish_reason
    for candidate in _first_choice(event.get("candidates")):
        reply.finish_reason = _text(candidate.get("finishReason")) or reply.finish_reason
        for part in _objects(_object(candidate.get("content")).get("parts")):
            pieces = reply.thoughts if part.get("thought") else reply.texts
            pieces.append(_text(part.get("text")))
            call = _object(part.get("functionCall"))
            if call:
                reply.add_call(len(reply.calls), call.get("id"), call.get("name"), call.get("args"))


def _read_gemini_interaction(event: dict[str, Any], reply: Reply) -> None:
    interaction = _object(event.get("interaction", event))
    reply.id = reply.id or _text(interaction.get("id"))
    status = interaction.get("status")
    reply.failed |= status in ("failed", "cancelled")
    if status in _FINISHED_INTERACTION:
        reply.finish_reason = status
    streamed_step = _object(event.get("step") or event.get("delta"))
    # A stream's last event may repeat, inside `interaction`, the steps that it has sent in pieces. Those are not read.
    steps = _objects(event.get("steps")) or [streamed_step]
    for position, step in enumerate(steps):
        kind = step.get("type")
        if kind in ("model_output", "text"):
            reply.texts.append(_text(step.get("text")) or _joined(step.get("content")))
        elif kind in ("thought", "thought_summary"):
            reply.thoughts.append(_joined(step.get("summary") or [step.get("content")]))
        elif kind in ("function_call", "arguments_delta"):
            reply.add_call(str(event.get("index", position)), step.get("id"), step.get("name"), step.get("arguments"))


def _first_choice(choices: Any) -> list[dict[str, Any]]:
    return [choice for choice in _objects(choices) if not choice.get("index")]


def _joined(parts: Any, separator: str = "") -> str:
    return separator.join([_text(part.get("text") or part.get("refusal")) for part in _objects(parts)])


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
