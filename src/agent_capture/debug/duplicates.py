"""Recognises a model call that is reported twice: on the wire and by a span, or by two instrumentations."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from agent_capture.core.step import Step
from agent_capture.debug.exchange import Exchange
from agent_capture.debug.replies import Reply
from agent_capture.readers.parts import Message


class TurnKey(NamedTuple):
    """What a turn is compared by. It holds none of the turn's content."""

    scopes: set[str]
    """The instrumentations that have reported it."""
    started: int
    ended: int
    on_wire: bool
    model: str
    answer: int
    """A hash, or 0 if the answer is not known."""

    @classmethod
    def of_wire(cls, step: Step, request: Any, reply: Reply, exchange: Exchange) -> TurnKey:
        answer = _hash_of(reply.text, (call.id or call.name for call in reply.calls.values()))
        return cls({step.scope}, exchange.started, exchange.ended or time.time_ns(), True, _model_of(request), answer)

    @classmethod
    def of_span(cls, step: Step, request: Any, reply: Message) -> TurnKey:
        answer = _hash_of(reply.text, (call.id or call.name for call in reply.calls))
        return cls({step.scope}, step.span.start_time or 0, step.span.end_time or 0, False, _model_of(request), answer)

    def is_described_by(self, span_turn: TurnKey) -> bool:
        """Return whether a model span, below the span that this wire turn was made under, reports the same call.

        Some instrumentations make their span only after the call, so times alone cannot tell.
        """
        return self._overlaps(span_turn) or self._has_answer_of(span_turn)

    def is_twin_of(self, other: TurnKey) -> bool:
        """Return whether another instrumentation, anywhere in the run, reports the same call."""
        if (self.on_wire and other.on_wire) or not self.scopes.isdisjoint(other.scopes):
            return False
        # A router puts the provider before the model's name, and Gemini's body has none.
        same_model = self.model.endswith(other.model) or other.model.endswith(self.model)
        return same_model and self._overlaps(other) and self._has_answer_of(other)

    def _overlaps(self, other: TurnKey) -> bool:
        return max(self.started, other.started) <= min(self.ended, other.ended)

    def _has_answer_of(self, other: TurnKey) -> bool:
        return self.answer != 0 and self.answer == other.answer


def _hash_of(text: str, call_ids: Iterable[str]) -> int:
    """The empty text's hash is 0."""
    return hash(tuple(call_ids) or text.strip())


def _model_of(request: Any) -> str:
    if isinstance(request, dict):
        return str(request.get("model", ""))
    return ""
