"""Reading and rewriting the SDK's span objects."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import get_current
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util import BoundedList
from opentelemetry.trace import Link, Status, StatusCode

from agent_capture.core.step import Step
from agent_capture.guard import errors
from agent_capture.guard.known_errors import KnownErrors
from agent_capture.guard.names import is_identifier
from agent_capture.guard.policy import Policy
from agent_capture.sdk.copying import shallow_copy

GATE_ATTRIBUTE = "_agent_capture_gate"
RUN_NAMES = ("invoke_agent", "invoke_workflow", "execute_tool")
"""How the names of hand-written agent and tool spans begin. Their attributes may come later."""

_EVENT_BYTES = 512
_BARE_ERROR = Status(StatusCode.ERROR)


def is_guarded(span: object) -> bool:
    """Whether content that is put on this live span passes a guard before any exporter."""
    # Logfire hands out a wrapper, which forwards attribute reads.
    return hasattr(getattr(span, "_span_processor", None), GATE_ATTRIBUTE)


def attribute_dict(attributes: Any) -> dict[str, Any]:
    """The dict behind the attributes of a span, event, link or log record. Not a copy, where that can be avoided."""
    return attributes._dict if type(attributes) is BoundedAttributes else dict(attributes or ())


def baggage_of(context: Any) -> Any:
    """The baggage in a span's parent context, or else in the current one. Unlike the API, this copies nothing."""
    # There is none before its module is imported.
    key: Any = getattr(sys.modules.get("opentelemetry.baggage"), "_BAGGAGE_KEY", None)
    return (context and context.get(key)) or get_current().get(key) or {}


def new_step(span: Any, is_ai: bool = False) -> Step:
    attributes = span._attributes
    length_limit = getattr(attributes, "max_value_len", None)
    scope = span._instrumentation_scope.name
    return Step(span, span._context.span_id, scope, attribute_dict(attributes), None, is_ai, length_limit)


def is_ai(span: Any, policy: Policy) -> bool:
    """Whether the span, open or ended, is AI telemetry by all that it holds now."""
    keys = [*attribute_dict(span._attributes)]
    names = []
    for event in span._events:
        names.append(event._name)
        keys += attribute_dict(event._attributes)
    for link in span._links:
        keys += attribute_dict(link.attributes)
    return policy.is_ai(span._instrumentation_scope.name, keys, names)


def bounded(kept: dict[str, Any], dropped: int, limit: int | None = None) -> Mapping[str, Any]:
    """A plain dict is the cheapest to export, but only `BoundedAttributes` can report the SDK's own drops."""
    if not dropped and (limit is None or len(kept) <= limit):
        return kept
    attributes = BoundedAttributes(limit, kept)
    attributes.dropped += dropped
    return attributes


def snapshot(span: Any) -> Any:
    """A copy that can be rewritten, of a span that is open or has ended."""
    return shallow_copy(span) if type(span) is ReadableSpan else span._readable_span()


def strip(span: Any, step: Step, policy: Policy, attribute_limit: int | None) -> int:
    """Rewrite an AI span's `ReadableSpan` to its payload-free form, and return the bytes that were taken out.

    The live span keeps its own objects.
    """
    attributes = span._attributes
    kept, size = policy.split(attribute_dict(attributes))
    span._name = policy.rename(step, span._name, kept)
    span._attributes = bounded(kept, getattr(attributes, "dropped", 0), attribute_limit)
    events = []
    for event in span._events:
        kept, event_size = policy.split(attribute_dict(event._attributes))
        shown = bounded(_with_frames(kept), getattr(event._attributes, "dropped", 0))
        events.append(Event(policy.event_name(event._name), shown, event._timestamp))
        size += event_size + _EVENT_BYTES
    span._events = _like(span._events, events)
    links = [Link(link.context, policy.split(attribute_dict(link.attributes))[0]) for link in span._links]
    span._links = _like(span._links, links)
    if description := span._status.description:
        span._status = _BARE_ERROR
        size += len(description)
    return size


def strip_error(span: Any, texts: list[str], known: Sequence[KnownErrors]) -> None:
    """Rewrite an ordinary span so that it keeps all but an error's text."""
    span._attributes = bounded(without_error(span._attributes, texts, known), span.dropped_attributes)
    events = [
        Event(
            event.name if is_identifier(event.name) else errors.without_quotes(event.name, texts, known),
            _with_frames(without_error(event.attributes, texts, known)),
            event.timestamp,
        )
        for event in span._events
    ]
    span._events = _like(span._events, events)
    links = [Link(link.context, without_error(link.attributes, texts, known)) for link in span._links]
    span._links = _like(span._links, links)
    if span._status.description:
        span._status = _BARE_ERROR


def without_error(attributes: Any, texts: list[str], known: Sequence[KnownErrors]) -> dict[str, Any]:
    """A copy of ordinary telemetry's attributes, without error messages and quotes of them."""
    return {
        key: value if key in errors.PLACE_KEYS else errors.without_quotes(value, texts, known)
        for key, value in attribute_dict(attributes).items()
        if key not in errors.ERROR_TEXT_KEYS
    }


def error_texts(span: Any) -> list[str]:
    """The error messages that a span has recorded."""
    texts = errors.description_texts(span._status.description)
    for event in span._events:
        texts += errors.recorded_texts(attribute_dict(event._attributes))
    return texts


def bare(span: Any) -> ReadableSpan:
    """Ids, times and the status code alone: what is exported when the guard itself fails."""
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
    """Make a live span look like its `guarded` snapshot. What a processor changes meanwhile is carried over."""
    store = span._attributes
    real = store._dict, span._name, span._events, span._links, span._status
    shown = dict(guarded._attributes)
    store._dict = shown.copy()
    span._name, span._status = guarded._name, guarded._status
    span._events = BoundedList.from_seq(None, guarded._events)
    span._links = BoundedList.from_seq(None, guarded._links)
    try:
        yield
    finally:
        attributes, name, events, links, status = real
        changed, store._dict = store._dict, attributes
        attributes.update((key, value) for key, value in changed.items() if shown.get(key) is not value)
        for key in shown.keys() - changed.keys():
            attributes.pop(key, None)
        events.extend(list(span._events)[len(guarded._events) :])
        links.extend(list(span._links)[len(guarded._links) :])
        span._events, span._links = events, links
        if span._name is guarded._name:
            span._name = name
        if span._status is guarded._status:
            span._status = status


def _with_frames(attributes: dict[str, Any]) -> dict[str, Any]:
    if "exception.type" in attributes and (frames := errors.frames(sys.exc_info()[1], attributes["exception.type"])):
        attributes.setdefault("exception.stacktrace", frames)
    return attributes


def _like(original: Any, items: list[Any]) -> Any:
    """`items` as a span's events or links, with the count of those that the SDK had dropped."""
    if not getattr(original, "dropped", 0):
        return tuple(items)
    counted: BoundedList[Any] = BoundedList.from_seq(None, items)
    counted.dropped = original.dropped
    return counted
