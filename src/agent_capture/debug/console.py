"""Raw turns as a conversation on the terminal, whichever provider or instrumentation wrote their bodies."""

import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from rich.segment import Segment, Segments
from rich.style import Style

from agent_capture.core.json_values import as_text, load_json
from agent_capture.debug.bodies import read_reply, recorded_reply
from agent_capture.debug.sinks import MAX_QUEUE_BYTES, Entry, QueuedSink
from agent_capture.readers.messages import listed, read_message
from agent_capture.readers.parts import Message
from agent_capture.record_view import write
from agent_capture.terminal import one_line, printable

_MAX_CHARACTERS = 4000
_LABEL_WIDTH = 10
_REMEMBERED_CONVERSATIONS = 256
_STYLES = {"user": "green", "assistant": "cyan", "call": "yellow", "tool": "yellow", "reasoning": "magenta"}
_SYSTEM_KEYS = ("system", "instructions", "system_instructions", "systemInstruction", "system_instruction")


class Line(NamedTuple):
    """A text, and the role or kind that it is shown under."""

    label: str
    text: str


class ConsoleDebugCapture(QueuedSink):
    """Prints each turn to `out`, by default standard error, without the messages that an earlier turn has shown.

    A text is shortened to `max_characters`. None shows everything.
    """

    destination = "the console"

    def __init__(
        self,
        out: IO[str] | None = None,
        *,
        max_characters: int | None = _MAX_CHARACTERS,
        max_queue_bytes: int = MAX_QUEUE_BYTES,
    ) -> None:
        if out is not None and not callable(getattr(out, "write", None)):
            raise TypeError(f"out must be a text stream, not {type(out).__name__}")
        if max_characters is not None and (type(max_characters) is not int or max_characters < 1):
            raise ValueError(f"max_characters must be an int above 0 or None, not {max_characters!r}")
        super().__init__(max_queue_bytes)
        self._out = out
        self._max_characters = max_characters
        self._shown: OrderedDict[tuple[str, str], list[int]] = OrderedDict()
        self._last_turn: tuple[str, int] | None = None

    def _write(self, entries: list[Entry]) -> None:
        [entry] = entries
        lines = self._request(entry) if entry.kind == "request" else _response(entry)
        # Another run's turn may have come between a request and its response.
        turn = (entry.execution, entry.turn_index)
        heading = ""
        if turn != self._last_turn:
            parts = (f"turn {entry.turn_index}", entry.section, entry.execution, f"({entry.source})")
            heading = "\n" + one_line("  ".join(filter(None, parts)))
        self._last_turn = turn
        self._print(heading, lines)

    def _request(self, entry: Entry) -> list[Line]:
        """Return a request's lines, without those that the same agent's previous request has shown."""
        lines = request_lines(load_json(entry.body))
        key = (entry.execution, entry.section)
        hashes = [hash(line) for line in lines]
        earlier = self._shown.pop(key, [])
        self._shown[key] = hashes
        if len(self._shown) > _REMEMBERED_CONVERSATIONS:
            self._shown.popitem(last=False)
        if earlier and hashes[: len(earlier)] == earlier:
            return [Line("...", "the previous request's messages"), *lines[len(earlier) :]]
        return lines

    def _print(self, heading: str, lines: list[Line]) -> None:
        segments = [Segment(heading, Style(bold=True)), Segment.line()] if heading else []
        for label, text in lines:
            head = text[: self._max_characters]
            shown = printable(head).replace("\n", "\n" + " " * (_LABEL_WIDTH + 3))
            if len(head) < len(text):
                shown += f"... ({len(text):,} characters in all)"
            style = Style.parse(_STYLES.get(label, "dim"))
            segments += [Segment(f"  {one_line(label):{_LABEL_WIDTH}} ", style), Segment(shown + "\n")]
        write([Segments(segments)], self._out or sys.stderr)


def _response(entry: Entry) -> list[Line]:
    """Return a response's lines, between its reasoning and its finish reason."""
    reasoning = Line("reasoning", entry.reasoning_content or "")
    finish = Line("finish", entry.finish_reason or "")
    lines = [reasoning, *response_lines(load_json(entry.body)), finish]
    return [line for line in lines if line.text]


def request_lines(body: Any) -> list[Line]:
    """Return a request's messages. A body in which none is found is shown as it is."""
    fields = body if isinstance(body, dict) else {}
    messages = [read_message(raw, "system") for key in _SYSTEM_KEYS for raw in _listed(fields.get(key))]
    prompt = fields.get("input") or fields.get("prompt") or fields.get("text")
    conversation = listed(body) or _listed(prompt)
    messages += [read_message(raw, "user") for raw in conversation]
    if not conversation:
        return _as_it_is("request", body)
    return [line for message in messages for line in _lines(message)]


def response_lines(body: Any) -> list[Line]:
    """Return a response's answer and tool calls, without the reasoning, which an event has beside its body."""
    reply = read_reply(body)
    message = reply.message() if reply.recognised else recorded_reply(body)
    lines = [line for line in _lines(message) if line.label != "reasoning"]
    return lines or _as_it_is("response", body)


def _listed(value: Any) -> list[Any]:
    """Return the raw messages in a value. A text is one message."""
    if value and isinstance(value, str):
        return [value]
    return list(listed(value))


def _lines(message: Message) -> Iterator[Line]:
    yield from (Line("reasoning", text) for text in message.reasoning)
    if not (message.role == "tool" and message.results):
        yield from (Line(message.role, text) for text in message.texts)
    yield from (Line("call", f"{call.name} {as_text(call.value)}".rstrip()) for call in message.calls)
    yield from (Line("tool", as_text(result.value)) for result in message.results)


def _as_it_is(label: str, body: Any) -> list[Line]:
    return [Line(label, as_text(body) or "(no content)")]
