"""What `audit` looks for in exported telemetry: whatever the guard would remove, and known test values."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from agent_capture.core.names import is_name
from agent_capture.guard.edits import AttributeEdit, LogEdit, SpanEdit
from agent_capture.guard.guard import Guard, is_http_client
from agent_capture.guard.keys import Row
from agent_capture.guard.run_errors import RunErrors
from agent_capture.otlp.spans import Attributes, Batch, Log, Span, group_copies
from agent_capture.otlp.traces import Trace, TraceStep, step_of
from agent_capture.readers.registry import registered
from agent_capture.settings import Settings

Finding = tuple[str, str, str]
"""The scope, the part of a span or log record, and the attribute's key if it is one. Never a value."""
_Place = tuple[str, str]
"""A finding without its scope."""

_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], {})


class PayloadSearch:
    """Shows each span and log record to the guard, with its place in its trace, and counts the changes."""

    def __init__(self, settings: Settings) -> None:
        self.findings: Counter[Finding] = Counter()
        self.holders = 0
        """How many spans and log records had a finding."""
        self._registry = registered()
        self._guard = Guard(self._registry, RunErrors(), settings.keep_attributes, settings.guard == "all")

    def search(self, telemetry: Batch) -> None:
        """Search one whole trace."""
        trace = Trace(telemetry, self._registry, self._guard)
        rows = self._rows(trace)
        # An error may be quoted by something that comes before it.
        for step, row in rows.items():
            if row < Row.NEAR_AI and not step.is_plain:
                self._guard.note_errors(step)

        # A clean copy must not hide one with a payload, so each is searched.
        for spans in group_copies(telemetry.spans):
            step = trace.steps[spans[0].span_id]
            findings: set[Finding] = set()
            for span in spans:
                for place, key in self._search_span(span, step, rows):
                    findings.add((span.scope, place, key))
            self._count(findings)
        for logs in group_copies(telemetry.logs):
            inside_ai = _is_logged_inside_ai(logs[0], trace, rows)
            self._count({(log.scope, *place) for log in logs for place in self._search_log(log, inside_ai)})

    def _rows(self, trace: Trace) -> dict[TraceStep, Row]:
        """Work out where each span stands from the whole tree, as the live gate does from the open spans."""
        own = {step: Row.AI if step.is_ai else self._guard.own_row(step) for step in trace.top_down}
        around_ai: set[TraceStep | None] = set()
        for step in reversed(trace.top_down):
            if own[step] is not Row.OTHER or step in around_ai:
                around_ai.add(step.parent)
        rows: dict[TraceStep, Row] = {}
        under_perhaps_ai: set[TraceStep] = set()
        for step in trace.top_down:
            parent = step.parent
            if parent is not None and (parent in under_perhaps_ai or own[parent] is Row.PERHAPS_AI):
                under_perhaps_ai.add(step)
            inside_ai = parent is not None and rows[parent] <= Row.INSIDE_AI
            near_ai = step in around_ai or step in under_perhaps_ai
            rows[step] = self._guard.row(own[step], inside_ai, near_ai)
        return rows

    def _search_span(self, span: Span, step: TraceStep, rows: dict[TraceStep, Row]) -> Iterable[_Place]:
        """Return the places that the guard would change in `span`, which is the step's own or another copy of it."""
        row = rows[step]
        enclosing = []
        if row is not Row.AI:
            enclosing = [outer.attributes for outer in step.ancestors() if rows[outer] >= Row.NEAR_AI]  # type: ignore[index]
        if span is not step.span:
            step = step_of(span)
            row = min(row, self._guard.own_row(step))
        precedent = None
        if span.has_only_attributes:
            precedent = self._guard.ai_spans.precedent(span.scope, span.name, span.attributes)
        edit = precedent.edit if precedent else self._guard.edit_span(step, row, enclosing)
        return () if edit is None else _span_changes(span, edit)

    def _search_log(self, log: Log, inside_ai: bool) -> Iterable[_Place]:
        if log.is_redacted:
            return ()
        edit = self._guard.edit_log(log.entry(), log.trace_id, inside_ai)
        return () if edit is None else _log_changes(log, edit)

    def _count(self, findings: set[Finding]) -> None:
        """Count the findings of one span or log record."""
        self.holders += bool(findings)
        for finding in findings:
            self.findings[finding] += 1


class TextSearch:
    """Looks for words in every part of the telemetry, in any case, also where JSON has escaped them."""

    def __init__(self, words: Sequence[str]) -> None:
        self.findings: Counter[Finding] = Counter()
        escaped = [json.dumps(word, ensure_ascii=ascii_only)[1:-1] for word in words for ascii_only in (True, False)]
        self._spellings = {spelling.casefold() for spelling in (*words, *escaped)}
        self._counted_digests: set[bytes] = set()

    def search(self, telemetry: Batch) -> None:
        """Search the spans and log records of one whole trace."""
        for spans in group_copies(telemetry.spans):
            self.findings.update(self._found_in(spans))
        for logs in group_copies(telemetry.logs):
            self.findings.update(self._found_in(logs))

    def search_other_fields(self, data: bytes, telemetry: Batch) -> None:
        """Search one object or message of a file, unless `search` will find the words in its telemetry."""
        if not self._has_word(data) or self._found_in(telemetry.items()):
            return
        digest = hashlib.sha256(data.strip()).digest()
        if digest not in self._counted_digests:
            self._counted_digests.add(digest)
            self.findings["", "text in a metric or other field", ""] += 1

    def hide(self, label: str) -> str:
        """Return a scope or key for the report, unless it holds a word itself."""
        return "(holds the text)" if self._has_word(label) else label

    def _found_in(self, items: Iterable[Span | Log]) -> set[Finding]:
        return {
            (item.scope, f"text in {place}", key)
            for item in items
            for place, key, value in _parts(item)
            if self._has_word(value)
        }

    def _has_word(self, value: Any) -> bool:
        """Return whether one of the words is anywhere in a value, keys included."""
        if isinstance(value, dict):
            return any(map(self._has_word, value.items()))
        if isinstance(value, (list, tuple)):
            return any(map(self._has_word, value))
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        text = str(value).casefold()
        return value is not None and any(spelling in text for spelling in self._spellings)


def _is_logged_inside_ai(log: Log, trace: Trace, rows: dict[TraceStep, Row]) -> bool:
    """Return whether a log record is to be judged as one that was emitted inside an AI span."""
    step = trace.steps.get(log.span_id)
    if step is None:
        return False
    if is_http_client(log.scope) and trace.is_model_call(step):
        # A model's URL holds no content, and LiteLLM makes the span a model call only after the line is logged.
        return False
    return rows[step] <= Row.INSIDE_AI


def _parts(item: Span | Log) -> Iterator[tuple[str, str, Any]]:
    """Yield each place of a span or log record with its key, and what stands there."""
    attribute_sets = [("resource attribute", item.resource.attributes)]
    if isinstance(item, Log):
        yield "log event name", "", item.event_name
        yield "log body", _as_name(item.event_name), item.body
        attribute_sets.append(("log attribute", item.attributes))
    else:
        yield "span name", "", item.name
        yield "span status description", "", item.status.description
        yield "span event name", "", [event.name for event in item.events]
        attribute_sets.append(("span attribute", item.attributes))
        attribute_sets += [(f"span event {_as_name(event.name)}", event.attributes) for event in item.events]
        attribute_sets += [("span link", link.attributes) for link in item.links]
    for place, attributes in attribute_sets:
        for key, value in attributes.items():
            yield place, _as_name(key), (key, value)


def _span_changes(span: Span, edit: SpanEdit) -> Iterator[_Place]:
    if edit.name != span.name:
        yield "span name", ""
    if edit.removes_description:
        yield "span status description", ""
    yield from _attribute_changes("span attribute", span.attributes, edit.attributes)
    if span.events or span.links:
        yield from _event_and_link_changes(span, edit)


def _event_and_link_changes(span: Span, edit: SpanEdit) -> Iterator[_Place]:
    for event, event_edit in zip(span.events, edit.events, strict=True):
        if event.name and event.name != event_edit.name:
            yield "span event name", ""
        yield from _attribute_changes(
            f"span event {_as_name(event_edit.name)}", event.attributes, event_edit.attributes
        )
    for link, link_edit in zip(span.links, edit.links, strict=True):
        yield from _attribute_changes("span link", link.attributes, link_edit)


def _log_changes(log: Log, edit: LogEdit) -> Iterator[_Place]:
    if log.event_name and log.event_name != edit.event_name:
        yield "log event name", ""
    if edit.changes_body and log.body not in _EMPTY_VALUES and log.body != edit.body:
        yield "log body", _as_name(edit.event_name)
    yield from _attribute_changes("log attribute", log.attributes, edit.attributes)


def _attribute_changes(place: str, attributes: Attributes, edit: AttributeEdit) -> list[_Place]:
    """Return the place and key of each attribute that the edit changes. An empty value is no payload."""
    return [(place, _as_name(key)) for key in (*edit.removed, *edit.replaced) if attributes[key] not in _EMPTY_VALUES]


@lru_cache(4096)
def _as_name(key: str) -> str:
    """Return a key for the report, unless it may be users' text. Indexes become `N`, so a conversation is one row."""
    if key and not is_name(key):
        return "(not an identifier)"
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "N", key)
