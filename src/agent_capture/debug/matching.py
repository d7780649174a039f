"""Tell from content which HTTP exchange a model span describes, where the context does not say."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from agent_capture.core.step import Step
from agent_capture.debug.bodies import decode
from agent_capture.debug.exchange import Exchange, Outcome
from agent_capture.debug.replies import Call, Reply
from agent_capture.readers.parts import Message, ToolPart

# Shorter response ids are counters, which local model servers repeat.
_MIN_UNIQUE_ID_LENGTH = 16
_CONVERSATION_KEYS = ("messages", "input", "contents", "system", "instructions", "systemInstruction")
_TEXT_KEYS = ("content", "parts", "text", "output")


class Delivered(NamedTuple):
    """A turn that was delivered from the wire before any span had claimed it."""

    started: int
    ended: int | None
    reply: Reply

    def is_described_by(self, step: Step, response: Any) -> bool:
        """Some instrumentations make their span only after the call, so times alone cannot tell."""
        start, end = step.span.start_time or 0, step.span.end_time or 0
        if self.started <= end and start <= (self.ended or self.started):
            return True
        return _has_answer(set(_strings_in([response])) - {""}, self.reply)


class Told(NamedTuple):
    """A turn that was delivered, which another instrumentation's span, anywhere in its run, may describe again."""

    scopes: set[str]
    started: int
    ended: int
    on_wire: bool
    model: str
    answer: int
    """A hash, or 0 if the answer is not known."""

    def is_same_call(self, other: "Told") -> bool:
        return (
            0 != self.answer == other.answer
            and not (self.on_wire and other.on_wire)
            and self.scopes.isdisjoint(other.scopes)
            and max(self.started, other.started) <= min(self.ended, other.ended)
            # A router puts the provider before the model's name, and Gemini's body has none.
            and (self.model.endswith(other.model) or other.model.endswith(self.model))
        )


def told(step: Step, request: Any, answer: Reply | Message, exchange: Exchange | None = None) -> Told:
    started, ended = (exchange.started, exchange.ended) if exchange else (step.span.start_time, step.span.end_time)
    calls: Iterable[Call | ToolPart] = answer.calls.values() if isinstance(answer, Reply) else answer.calls
    marks = tuple(call.id or call.name for call in calls) or answer.text.strip()
    model = request.get("model", "") if isinstance(request, dict) else ""
    return Told({step.scope}, started or 0, ended or time.time_ns(), bool(exchange), str(model), hash(marks))


def described_by(step: Step, exchanges: Sequence[Exchange], likely: Sequence[Exchange]) -> list[Exchange]:
    """The exchanges that the span's content vouches for. More than one means that it cannot be told.

    For those that the context makes `likely`, even a short response id is enough.
    """
    known = _strings_of(step)
    by_id = [exchange for exchange in exchanges if exchange.read().reply.id in known]
    if len(by_id) == 1 and (by_id[0] in likely or len(by_id[0].read().reply.id or "") >= _MIN_UNIQUE_ID_LENGTH):
        return by_id
    answered = by_id or [exchange for exchange in exchanges if _has_answer(known, exchange.read().reply)]
    unfinished = [exchange for exchange in exchanges if exchange.read().outcome is not Outcome.COMPLETE]
    return _with_request_in(known, answered) or _with_request_in(known, unfinished)


def _has_answer(known: set[str], reply: Reply) -> bool:
    marks = [call.id or call.name for call in reply.calls.values()]
    return all(mark in known for mark in marks) if marks else reply.text in known or reply.text.strip() in known


def _with_request_in(known: set[str], exchanges: list[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if (texts := _texts_sent(exchange.request())) and texts <= known]


def _texts_sent(request: Any) -> set[str]:
    """The text of every message in a request."""
    waiting = [request.get(key) for key in _CONVERSATION_KEYS] if isinstance(request, dict) else []
    for value in waiting:
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += [value[key] for key in _TEXT_KEYS if key in value]
    return {value for value in waiting if isinstance(value, str) and value}


def _strings_of(step: Step) -> set[str]:
    """Every string that the span holds, in any vocabulary, also inside JSON text."""
    places: list[Any] = [step.attributes, *(event.attributes for event in step.span.events)]
    places += [part for log in step.logs for part in (log.body, log.attributes)]
    strings = set(_strings_in(places))
    for text in [text for text in strings if text.startswith(("{", "["))]:
        with suppress(ValueError):
            strings.update(_strings_in([decode(text)]))
    return strings - {""}


def _strings_in(values: list[Any]) -> Iterator[str]:
    seen = set()
    for value in values:
        if isinstance(value, str):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, (list, tuple)):
                values += value
            elif hasattr(value, "keys"):
                values += value.values()
