"""Reading and rewriting the SDK's span objects, which have no public way to do either cheaply."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import get_current
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util import BoundedList
from opentelemetry.trace import Link, SpanContext, SpanKind, Status

from agent_capture.core.step import Step
from agent_capture.guard.edits import AttributeEdit, SpanEdit
from agent_capture.guard.keys import GUARDED_KEY
from agent_capture.sdk.copying import shallow_copy

GATE_ATTRIBUTE = "_agent_capture_gate"
"""Where a provider's multi-processor has its gate."""

RUN_NAMES = ("invoke_agent", "invoke_workflow", "execute_tool")
"""How the names of hand-written agent and tool spans begin. Their attributes may come later."""


class _Part(Struct, frozen=True):
    """An event or a link, with its attributes as a plain dict."""

    name: str
    attributes: Mapping[str, Any]
    timestamp: int


class _View(Struct, frozen=True):
    """A `SpanView` that is read without the SDK's locks and copies, which cost 3 µs a span."""

    name: str
    context: SpanContext
    kind: SpanKind
    status: Status
    events: Sequence[_Part]
    links: Sequence[_Part]
    resource: Any
    start_time: int | None
    end_time: int | None


def is_guarded(span: object) -> bool:
    """Return whether content that is put on this live span passes a guard before any exporter."""
    # Logfire hands out a wrapper, which forwards attribute reads.
    return hasattr(getattr(span, "_span_processor", None), GATE_ATTRIBUTE)


def attribute_dict(attributes: Any) -> dict[str, Any]:
    """Return the dict behind the attributes of a span, event, link or log record. It may be no copy."""
    return attributes._dict if type(attributes) is BoundedAttributes else dict(attributes or ())


def baggage_of(context: Any) -> Any:
    """Return any baggage in a span's parent context, or else in the current one. Unlike the API, it copies nothing."""
    key = getattr(sys.modules.get("opentelemetry.baggage"), "_BAGGAGE_KEY", None)
    if key is None:
        return None  # There is none before its module is imported.
    return (context and context.get(key)) or get_current().get(key)


def step_of(span: Any) -> Step:
    """Return the guard's view of a span that is open or has ended."""
    events: Sequence[_Part] = ()
    links: Sequence[_Part] = ()
    if span._events._dq:
        events = [
            _Part(each._name, attribute_dict(each._attributes), each._timestamp) for each in span._events._dq.copy()
        ]
    if span._links._dq:
        links = [_Part("", attribute_dict(each._attributes), 0) for each in span._links._dq.copy()]
    context, times = span._context, (span._start_time, span._end_time)
    view = _View(span._name, context, span._kind, span._status, events, links, span._resource, *times)
    return Step(view, context.span_id, span._instrumentation_scope._name, span._attributes._dict, None, False)


def edited(span: Any, edit: SpanEdit, attribute_limit: int | None = None) -> Any:
    """Return a copy of a span with the guard's changes. The original keeps its own objects."""
    copy = shallow_copy(span)
    copy._name = edit.name
    attributes = edit.attributes.apply(span._attributes._dict)
    if edit.marks_as_guarded:
        attributes[GUARDED_KEY] = True
    copy._attributes = with_drop_count(attributes, span._attributes.dropped, attribute_limit)
    if edit.events:
        pairs = zip(span._events, edit.events, strict=False)
        events = [Event(new.name, _edited_attributes(old, new.attributes), old._timestamp) for old, new in pairs]
        copy._events = _bounded_list(events, span._events.dropped)
    if edit.links:
        links = [
            Link(old.context, _edited_attributes(old, new)) for old, new in zip(span._links, edit.links, strict=False)
        ]
        copy._links = _bounded_list(links, span._links.dropped)
    if edit.removes_description:
        copy._status = Status(span._status.status_code)
    return copy


def within_limit(span: Any, attribute_limit: int | None) -> Any:
    """Return the span, or a copy if it has more attributes than the limit."""
    attributes = span._attributes
    if attribute_limit is None or len(attributes._dict) <= attribute_limit:
        return span
    copy = shallow_copy(span)
    copy._attributes = with_drop_count(attributes._dict, attributes.dropped, attribute_limit)
    return copy


def with_drop_count(attributes: dict[str, Any], dropped: int, limit: int | None = None) -> Mapping[str, Any]:
    """Return attributes that report the SDK's own drops, and hold at most `limit`."""
    if not dropped and (limit is None or len(attributes) <= limit):
        # `BoundedAttributes` would check every value again, at about 1 µs each.
        return attributes
    bounded = BoundedAttributes(limit, attributes)
    bounded.dropped += dropped
    return bounded


def bare(span: Any) -> ReadableSpan:
    """Return the ids, times and status code alone, which is what is exported when the guard itself fails."""
    return ReadableSpan(
        name="span",
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes={},
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


@contextmanager
def disguised(span: Any, guarded: Any) -> Iterator[None]:
    """Make a live span look like its `guarded` copy. What a processor changes meanwhile is carried over."""
    store = span._attributes
    attributes, name, events, links, status = store._dict, span._name, span._events, span._links, span._status
    shown = dict(guarded._attributes)
    store._dict = shown.copy()
    span._name, span._status = guarded._name, guarded._status
    span._events = BoundedList.from_seq(None, guarded._events)
    span._links = BoundedList.from_seq(None, guarded._links)
    shown_events, shown_links = len(span._events), len(span._links)
    try:
        yield
    finally:
        changed, store._dict = store._dict, attributes
        attributes.update((key, value) for key, value in changed.items() if shown.get(key) is not value)
        for key in shown.keys() - changed.keys():
            attributes.pop(key, None)
        events.extend(list(span._events)[shown_events:])
        links.extend(list(span._links)[shown_links:])
        span._events, span._links = events, links
        if span._name is guarded._name:
            span._name = name
        if span._status is guarded._status:
            span._status = status


def _edited_attributes(part: Event | Link, edit: AttributeEdit) -> Any:
    return with_drop_count(edit.apply(attribute_dict(part._attributes)), part.dropped_attributes)


def _bounded_list(items: list[Any], dropped: int) -> BoundedList[Any]:
    bounded: BoundedList[Any] = BoundedList.from_seq(None, items)
    bounded.dropped = dropped
    return bounded
