"""The changes that the guard asks for. Each front end applies them to its own kind of span and log record."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from msgspec import Struct

Attributes = Mapping[str, Any]


class AttributeEdit(Struct, frozen=True):
    """The changes to one set of attributes. It is false if there are none."""

    removed: Sequence[str]
    replaced: Mapping[str, Any]

    def __bool__(self) -> bool:
        return bool(self.removed or self.replaced)

    def without(self, keys: Iterable[str]) -> AttributeEdit:
        """Return an edit that removes these attributes as well."""
        removed = dict.fromkeys((*self.removed, *keys))
        return AttributeEdit(tuple(removed), {key: value for key, value in self.replaced.items() if key not in removed})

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
