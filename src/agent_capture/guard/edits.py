"""The changes that the guard asks for, and how it works out those to one set of attributes.

Each front end applies them to its own kind of span and log record.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from agent_capture.guard import values
from agent_capture.guard.keys import Plan, Treatment
from agent_capture.guard.run_errors import QuoteSearch

Attributes = Mapping[str, Any]

OTHER_TYPE = "_OTHER"
"""What is exported in place of an error's type that is prose."""

TYPE_PATTERN = r"(<class ')?[\w.:/<>$-]{1,200}('>)?"
NUMBER_PATTERN = r"-?\d{1,9}(?:\.\d{1,24})?(?:[eE]-\d{1,2})?"
"""Too short for a card, account or telephone number."""

_FINISH_REASON_PATTERN = r"[A-Za-z_.-]{1,40}"
_NUMBERS = (int, float)
# A longer list of numbers is an embedding, or a text as tokens.
_MAX_NUMBERS = 32


class AttributeEdit(Struct, frozen=True):
    """The changes to one set of attributes. It is false if there are none."""

    removed: Sequence[str]
    replaced: Mapping[str, Any]

    def __bool__(self) -> bool:
        return bool(self.removed or self.replaced)

    def without(self, keys: Iterable[str]) -> AttributeEdit:
        """Return an edit that removes these attributes as well."""
        removed = dict.fromkeys((*self.removed, *keys))
        replaced = {key: value for key, value in self.replaced.items() if key not in removed}
        return AttributeEdit(tuple(removed), replaced)

    def replacing(self, values: Attributes) -> AttributeEdit:
        """Return an edit that replaces these values as well."""
        return AttributeEdit(self.removed, {**self.replaced, **values})

    def originals(self, attributes: Attributes) -> dict[str, Any]:
        """Return those of `attributes` that this removes or replaces."""
        return {key: attributes[key] for key in (*self.removed, *self.replaced)}

    def apply(self, attributes: Attributes) -> dict[str, Any]:
        """Return a copy of `attributes` with these changes."""
        kept = {**attributes, **self.replaced}
        for key in self.removed:
            del kept[key]
        return kept


UNCHANGED = AttributeEdit((), MappingProxyType({}))


class EventEdit(Struct, frozen=True):
    """The name under which an event is exported, and the changes to its attributes."""

    name: str
    attributes: AttributeEdit


class SpanEdit(Struct, frozen=True):
    """The changes to a span. `events` and `links` have one entry for each of the span's own."""

    name: str
    attributes: AttributeEdit
    events: Sequence[EventEdit]
    links: Sequence[AttributeEdit]
    removes_description: bool
    """The status keeps its code and loses its text."""
    marks_as_guarded: bool
    """The span is an agent or a workflow, and gets the attribute `keys.GUARDED_KEY`."""


class LogEdit(Struct, frozen=True):
    """The changes to a log record."""

    event_name: str
    attributes: AttributeEdit
    changes_body: bool
    body: Any
    """With `changes_body`: what takes the body's place, which may be None."""


def edit_attributes(
    attributes: Attributes,
    plans: Mapping[tuple[str, ...], Plan],
    enclosing: Sequence[Attributes] = (),
    search: QuoteSearch | None = None,
) -> AttributeEdit:
    """Return the changes to these attributes.

    Args:
        attributes: Those of a span, an event, a link or a log record.
        plans: Its row's entry in `KeyPolicy.plans`.
        enclosing: Attributes that are exported anyway. A value that one of them has under the same key stays.
        search: Finds quotes of runs' errors, if there can be any.
    """
    plan = plans[tuple(attributes)]
    removed, replaced = [], {}
    for key, treatment in plan.checked:
        if search is None and treatment is Treatment.NO_QUOTES:
            continue
        value = attributes[key]
        if value is None or isinstance(value, _NUMBERS):
            continue
        is_shared = treatment is not Treatment.STACK and any(outer.get(key) == value for outer in enclosing)
        if treatment is not Treatment.NO_QUOTES and not is_shared:
            safe = _safe_part(treatment, value, attributes)
        elif search is not None:
            # The value may stay, but for any quote of a run's error.
            safe = search.cut(value)
        else:
            continue
        if safe is None:
            removed.append(key)
        elif safe is not value and safe != value:
            replaced[key] = safe
    return AttributeEdit((*plan.removed, *removed), replaced)


def has_text(value: object) -> bool:
    """Return whether a value holds anything but numbers and booleans."""
    if isinstance(value, (list, tuple)):
        return any(map(has_text, value))
    return bool(value) and not isinstance(value, _NUMBERS)


def _safe_part(treatment: Treatment, value: Any, attributes: Attributes) -> Any:
    """Return what stays of a value that is no number, or None if nothing does."""
    match treatment:
        case Treatment.NO_TEXT if _is_few_numbers(value):
            return value
        case Treatment.FINISH_REASON if _is_finish_reason(value):
            return value
        case Treatment.ERROR_TYPE:
            return value if _is_error_type(value) else OTHER_TYPE
        case _ if not isinstance(value, str):
            return None
        case Treatment.NUMBER if re.fullmatch(NUMBER_PATTERN, value, re.ASCII):
            return value
        case Treatment.URL:
            return values.url_origin(value)
        case Treatment.STATEMENT:
            system = attributes.get("db.system.name") or attributes.get("db.system")
            return values.sql_without_literals(value, system)
        case Treatment.STACK:
            return values.frames_only(value, attributes.get("exception.message"), attributes.get("exception.type"))
    return None


def _is_few_numbers(value: object) -> bool:
    is_vector = isinstance(value, (list, tuple)) and len(value) > _MAX_NUMBERS
    return not is_vector and not has_text(value)


def _is_error_type(value: object) -> bool:
    return value == "" or re.fullmatch(TYPE_PATTERN, str(value), re.ASCII) is not None


def _is_finish_reason(value: object) -> bool:
    reasons = value if isinstance(value, (list, tuple)) else (value,)
    return all(re.fullmatch(_FINISH_REASON_PATTERN, str(reason)) for reason in reasons)
