"""A user's verdict on a run: its standard log event, and which verdict counts for which run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any

import msgspec

from agent_capture.core.record import RECORD_SCOPE_NAME

EVALUATION_EVENT_NAME = "gen_ai.evaluation.result"
"""The standard event. It is ordinary telemetry, and never has the comment."""
FEEDBACK_EVENT_NAME = "agent_capture.feedback"
"""The same attributes with the redacted comment as the body, for a destination that takes records only."""
EVALUATION_NAME = "user_feedback"
FEEDBACK_REASON = "feedback"
"""In the `reasons` of a held run that bad feedback made a record."""

_NAME_KEY = "gen_ai.evaluation.name"
_LABEL_KEY = "gen_ai.evaluation.score.label"
_VALUE_KEY = "gen_ai.evaluation.score.value"
_ANY_SPAN_KEY = "agent_capture.any_span"
_LABELS = {"good": True, "bad": False}
_RUN_ID = re.compile(r"(?!0{32})[0-9a-f]{32}(-(?!0{16})[0-9a-f]{16})?")
_TRACE_ID_DIGITS = 32
EPOCH = datetime.fromtimestamp(0, timezone.utc)


class Feedback(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """One verdict, as a line in a store's `feedback/` has it."""

    run_id: str
    """A run's invocation id, or a trace id for all the runs of that trace."""
    good: bool
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    comment: str | None = None
    """Content, after the redactor."""
    any_span: bool = False
    """Another library gave the id, from whatever span was current. Unless that span is a run's, it means the trace."""

    @property
    def trace_id(self) -> str:
        return trace_of(self.run_id)

    @property
    def span_ids(self) -> tuple[int, int]:
        """Its trace id and span id as numbers. The second is 0 for a whole trace."""
        trace_id, _, span_id = self.run_id.partition("-")
        return int(trace_id, 16), int(span_id or "0", 16)

    def attributes(self) -> dict[str, str | float | bool]:
        """The attributes of its log record."""
        attributes: dict[str, str | float | bool] = {
            _NAME_KEY: EVALUATION_NAME,
            _LABEL_KEY: "good" if self.good else "bad",
            _VALUE_KEY: float(self.good),
            # A back end that merges repeats must not take the copy with the comment for one.
            "log.record.uid": f"{self.run_id}-{self.time.timestamp():.6f}-{int(self.comment is not None)}",
        }
        if self.any_span:
            attributes[_ANY_SPAN_KEY] = True
        return attributes


def trace_of(run_id: str) -> str:
    return run_id[:_TRACE_ID_DIGITS]


def is_run_id(text: str) -> bool:
    """Whether `text` is a valid trace id, with or without `-` and a span id after it."""
    return _RUN_ID.fullmatch(text) is not None


def read_feedback(
    *,
    scope: str,
    event_name: str,
    attributes: Mapping[str, Any],
    trace_id: str,
    span_id: str,
    time_ns: int,
    body: Any = None,
) -> Feedback | None:
    """Return the verdict in a log record of any library, or None if it has none. Ids are in hex, or empty."""
    event_name = event_name or attributes.get("event.name", "")
    if event_name not in (EVALUATION_EVENT_NAME, FEEDBACK_EVENT_NAME) or attributes.get(_NAME_KEY) != EVALUATION_NAME:
        return None
    good = _is_good(attributes)
    has_span = bool(span_id.strip("0"))
    run_id = f"{trace_id}-{span_id}" if has_span else trace_id
    if good is None or not is_run_id(run_id):
        return None
    # Any other body or explanation has passed no redactor.
    comment = body if event_name == FEEDBACK_EVENT_NAME and isinstance(body, str) else None
    time = EPOCH + timedelta(microseconds=time_ns // 1000)
    is_foreign = scope != RECORD_SCOPE_NAME or _ANY_SPAN_KEY in attributes
    return Feedback(run_id, good, time, comment or None, any_span=has_span and is_foreign)


def _is_good(attributes: Mapping[str, Any]) -> bool | None:
    """Return an event's verdict, from its label or else its value. None if neither is one that we know."""
    label = str(attributes.get(_LABEL_KEY)).lower()
    if label in _LABELS:
        return _LABELS[label]
    value = attributes.get(_VALUE_KEY)
    if isinstance(value, (int, float)) and value in (0, 1):
        return value == 1
    return None


class FeedbackIndex:
    """Finds the feedback that counts for a run: the latest that names it or its trace."""

    def __init__(self) -> None:
        self._by_trace: dict[str, dict[str, Feedback]] = {}
        self._known_runs: set[str] = set()
        self.has_any_span = False
        """Some feedback may name a span that is no run's, so `note_run` should be told of every run first."""

    def __len__(self) -> int:
        return len(self._by_trace)

    def add(self, feedback: Feedback) -> None:
        by_run = self._by_trace.setdefault(feedback.trace_id, {})
        earlier = by_run.get(feedback.run_id)
        if earlier is None or _recency(feedback) >= _recency(earlier):
            by_run[feedback.run_id] = feedback
        self.has_any_span |= feedback.any_span

    def has_trace(self, trace_id: str) -> bool:
        return trace_id in self._by_trace

    def note_run(self, run_id: str) -> None:
        """Take note that `run_id` is a run's, so that feedback which names it counts for that run alone."""
        if run_id in self._by_trace.get(trace_of(run_id), ()):
            self._known_runs.add(run_id)

    def for_run(self, run_id: str) -> Feedback | None:
        """Return the feedback that counts for this run, if there is any."""
        trace_id = trace_of(run_id)
        if trace_id not in self._by_trace:
            return None
        by_run = self._by_trace[trace_id]
        if len(by_run) == 1 and run_id in by_run:
            return by_run[run_id]
        fitting = [each for each in by_run.values() if each.run_id in (run_id, trace_id) or self._means_trace(each)]
        return max(fitting, key=_recency, default=None)

    def keep_newest(self, traces: int) -> None:
        """Forget all but the traces that were added last."""
        for trace_id in list(self._by_trace)[:-traces]:
            self._known_runs.difference_update(self._by_trace.pop(trace_id))

    def _means_trace(self, feedback: Feedback) -> bool:
        return feedback.any_span and feedback.run_id not in self._known_runs


def _recency(feedback: Feedback) -> tuple[datetime, bool]:
    """Return the key that sorts the latest feedback last.

    One verdict can arrive twice, with its comment and without, and then the one with the comment counts.
    """
    return feedback.time, feedback.comment is not None
