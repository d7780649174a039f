"""Applies the guard's edits to an export request, in the encoding that it came in.

This loop is most of the gateway's time. benchmarks/gateway.py measures it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from agent_capture.guard.edits import AttributeEdit, SpanEdit
from agent_capture.guard.guard import Guard
from agent_capture.guard.keys import GUARDED_KEY, Row
from agent_capture.otlp.gateway.export_requests import JSON, JsonRequest, Message, ProtobufRequest, Request, Signal
from agent_capture.otlp.spans import Attributes, Event, Link, Log, Span
from agent_capture.otlp.traces import step_of


class Guarded(NamedTuple):
    """A request after the guard."""

    body: bytes
    """What may be forwarded."""
    originals: list[Span | Log]


class RequestGuard:
    """Guards requests as `guard="all"` does, since a span's parents have not come yet.

    Args:
        passed_services: Their telemetry is left alone unless it is AI telemetry.
        on_fault: Is told of an exception in the guard or in a reader. The item is then forwarded with no text at all.
    """

    def __init__(self, guard: Guard, passed_services: Collection[str], on_fault: Callable[[Exception], None]) -> None:
        self._guard = guard
        self._passed_services = frozenset(passed_services)
        self._on_fault = on_fault

    def apply(self, signal: Signal, content_type: str, body: bytes) -> Guarded:
        """Guard one request.

        Raises `TooManyItemsError`, or a `ValueError` that quotes no content if the body cannot be parsed.
        """
        request = JsonRequest(signal, body) if content_type == JSON else ProtobufRequest(signal, body)
        originals = []
        for item, message in request.read():
            originals.append(item)
            try:
                if len(message.attributes) != len(item.attributes):
                    _remove_shadowed(item.attributes, message)
                if isinstance(item, Span):
                    self._edit_span(item, message, request)
                else:
                    self._edit_log(item, message, request)
            except Exception as error:
                self._on_fault(error)
                _remove_all_text(item, message, request)
        return Guarded(request.encode(), originals)

    def _edit_span(self, span: Span, message: Message, request: Request) -> None:
        """Apply the guard's edit to a span's message. A plain span like an earlier one reuses that one's edit."""
        precedent = None
        if span.has_only_attributes:
            precedent = self._guard.ai_spans.precedent(span.scope, span.name, span.attributes)
            span.is_known_ai = precedent is not None
        edit = precedent.edit if precedent else self._judge_span(span, message)
        if edit is None:
            return
        if edit.name != span.name:
            message.name = edit.name
        if edit.removes_description:
            message.status.message = ""
        _edit_attributes(span.attributes, edit.attributes, message, request)
        if edit.marks_as_guarded and GUARDED_KEY not in span.attributes:
            request.add_attribute(message, GUARDED_KEY, True)
        if span.events:
            for event, event_edit, event_message in zip(span.events, edit.events, message.events, strict=True):
                event_message.name = event_edit.name
                _edit_attributes(event.attributes, event_edit.attributes, event_message, request)
        if span.links:
            for link, link_edit, link_message in zip(span.links, edit.links, message.links, strict=True):
                _edit_attributes(link.attributes, link_edit, link_message, request)

    def _judge_span(self, span: Span, message: Message) -> SpanEdit | None:
        """Return the guard's edit for a span, or None if it passes as it is."""
        step = step_of(span)
        own_row = self._guard.own_row(step)
        if own_row is not Row.AI and span.resource.service in self._passed_services:
            return None
        if span.events or span.links:
            parts: list[Event | Link] = [*span.events, *span.links]
            for part, part_message in zip(parts, (*message.events, *message.links), strict=True):
                if len(part_message.attributes) != len(part.attributes):
                    _remove_shadowed(part.attributes, part_message)
        return self._guard.edit_span(step, self._guard.row(own_row))

    def _edit_log(self, log: Log, message: Message, request: Request) -> None:
        entry = log.entry()
        if log.is_redacted:
            return
        if log.resource.service in self._passed_services and not self._guard.is_ai_log(entry):
            return
        edit = self._guard.edit_log(entry, log.trace_id)
        if edit is None:
            return
        if log.event_name:
            message.event_name = edit.event_name
        if edit.changes_body:
            request.set_value(message, "body", edit.body)
        _edit_attributes(log.attributes, edit.attributes, message, request)


def _edit_attributes(attributes: Attributes, edit: AttributeEdit, message: Message, request: Request) -> None:
    """Replace and remove a message's attributes as the edit says."""
    # `attributes` has the message's keys in the message's order, so no key is decoded a second time.
    pairs = message.attributes
    if edit.replaced:
        for index, key in enumerate(attributes):
            if key in edit.replaced:
                request.set_value(pairs[index], "value", edit.replaced[key])
    if edit.removed:
        removed = set(edit.removed)
        index = len(attributes)
        for key in reversed(attributes):
            index -= 1
            if key in removed:
                del pairs[index]


def _remove_shadowed(attributes: Attributes, message: Message) -> None:
    """Keep only the last value of a repeated key, as the guard sees no other. Put `attributes` in the same order."""
    pairs = message.attributes
    last = {pair.key: index for index, pair in enumerate(pairs)}
    for index in reversed(range(len(pairs))):
        if last[pairs[index].key] != index:
            del pairs[index]
    for pair in pairs:
        attributes[pair.key] = attributes.pop(pair.key)


def _remove_all_text(item: Span | Log, message: Message, request: Request) -> None:
    del message.attributes[:]
    if isinstance(item, Span):
        message.name, message.status.message = "span", ""
        del message.events[:], message.links[:]
    else:
        message.event_name = ""
        request.set_value(message, "body", None)
