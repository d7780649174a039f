"""Edits AI spans: applies the allow-list, makes names safe, and hides tool names that a model made up."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, ItemsView, Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from agent_capture.core.names import is_name
from agent_capture.core.step import Step
from agent_capture.guard import names
from agent_capture.guard.edits import AttributeEdit, Attributes, EventEdit, SpanEdit, edit_attributes
from agent_capture.guard.keys import AI, MAX_CACHED_KEYS, KeyPolicy, Keys, Memo, Signs
from agent_capture.interrupts import reraise_interrupt
from agent_capture.readers.base import UNNAMED_TOOL, Reader, called_tool, first_text, overriding
from agent_capture.readers.registry import Registry

_MAX_REMEMBERED = 4096
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name")
_NAME_IN_JSON = re.compile(r'"name": ?("(?:[^"\\]|\\.){1,512}")')
_MAX_REPLY = 65_536


class _Scope(Struct, frozen=True):
    """What the readers know of one instrumentation scope, logger or module."""

    is_ai: bool
    namers: tuple[Reader, ...]
    """The readers that take users' text out of its span names."""
    value_cleaners: tuple[Reader, ...]
    """The readers that take users' text out of its allowed attributes."""
    key_removers: tuple[Callable[[Step], Keys], ...]
    """Each returns the allowed keys that hold content on a given span."""
    tool_judges: tuple[Reader, ...]
    """The readers whose instrumentation traces calls to tools that do not exist."""
    safe_names: set[str]
    """Span names that have passed the check before."""


class Precedent(Struct, frozen=True):
    """The edit of a span that had no event, link or error, and what another such span must have in common with it."""

    edit: SpanEdit
    reader: Reader
    signs: Signs
    deciding: ItemsView[str, object]
    """The values on which the edit depended."""
    measures: tuple[tuple[str, object], ...]
    """The values that were checked and stayed. Any number would have done as well."""


class WatchedAttributes(Mapping[str, Any]):
    """A view of a span's attributes that notes, in `read`, each value that is read."""

    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes
        self.read: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        self.read[key] = self._attributes[key]
        return self.read[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._attributes else default

    def __contains__(self, key: object) -> bool:
        return key in self._attributes

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)


class AISpans:
    """Edits AI spans. It remembers its answers, since an application makes the same few spans again and again."""

    def __init__(self, registry: Registry, keys: KeyPolicy, keeps_names: bool) -> None:
        self._registry = registry
        self._keys = keys
        self._plans = keys.plans[AI]
        self._keeps_names = keeps_names
        self.scopes = Memo(self._read_scope)
        self._precedents: dict[tuple[str, str, Keys], Precedent] = {}
        self._made_up = _MadeUpNames()

    def precedent(self, scope: str, name: str, attributes: Attributes) -> Precedent | None:
        """For a span with no event, link or error, return the precedent that an AI span just like it has set, if any.

        This takes 1 µs, and `edit` 8.
        """
        precedent = self._precedents.get((scope, name, tuple(attributes)))
        if precedent is None or not precedent.deciding <= attributes.items():
            return None
        for key, accepted in precedent.measures:
            value = attributes[key]
            # Any number will do. Anything else must be the value that was checked.
            if type(value) is not int and value != accepted and type(value) is not float:
                return None
        if precedent.signs.reply_keys:
            self._made_up.note(attributes, precedent.signs)
        return precedent

    def edit(self, step: Step) -> SpanEdit:
        """Return the changes to an AI span."""
        span, scope = step.span, self.scopes[step.scope]
        signs = self._keys.signs[tuple(step.attributes)]
        # A precedent holds only for spans with the same values under the keys that the readers look at.
        watched = WatchedAttributes(step.attributes) if _may_repeat(step, scope, signs) else None
        readers_view = structs.replace(step, attributes=watched or step.attributes, is_ai=True, reader=None)

        attributes = self._edit_own_attributes(step, scope)
        if self._has_made_up_name(readers_view, scope):
            name = f"execute_tool {UNNAMED_TOOL}"
            attributes = _without_tool_name(step.attributes, attributes)
        else:
            name = self._name(step, scope, attributes)
        if signs.reply_keys:
            self._made_up.note(step.attributes, signs)

        events = [
            EventEdit(names.ai_event_name(event.name), edit_attributes(event.attributes or {}, self._plans))
            for event in span.events
        ]
        links = [edit_attributes(link.attributes or {}, self._plans) for link in span.links]
        has_description = bool(span.status.description)
        try:
            reader = self._registry.reader_for(readers_view)
            is_run = reader.kind(readers_view) in ("agent", "workflow") or bool(reader.is_run(readers_view, ()))
        except Exception as error:
            reraise_interrupt(error)
            # Capture reports a team's broken reader. Here it only decides a mark, and must not cost the span.
            return SpanEdit(name, attributes, events, links, has_description, marks_as_guarded=False)
        edit = SpanEdit(name, attributes, events, links, has_description, is_run)
        if watched is not None and name == span.name:
            self._set_precedent(step, signs, edit, reader, watched.read)
        return edit

    def _edit_own_attributes(self, step: Step, scope: _Scope) -> AttributeEdit:
        """Return the changes that the allow-list asks for, and then those of the scope's readers."""
        attributes = step.attributes
        edit = edit_attributes(attributes, self._plans)
        for unsafe_keys in scope.key_removers:
            unsafe = [key for key in unsafe_keys(step) if key in attributes]
            edit = edit.without(key for key in unsafe if not self._keys.is_kept(key))
        for reader in scope.value_cleaners:
            texts = {key: value for key, value in edit.apply(attributes).items() if isinstance(value, str)}
            cleaned = {key: reader.safe_value(text) for key, text in texts.items()}
            edit = edit.replacing({key: text for key, text in cleaned.items() if text != texts[key]})
        return edit

    def _has_made_up_name(self, step: Step, scope: _Scope) -> bool:
        """Return whether this is a call to a tool that does not exist, or an open one that may turn out to be."""
        if any(reader.is_unknown_tool(step) for reader in scope.tool_judges):
            return True
        span, name = step.span, called_tool(step, _TOOL_NAME_KEYS)
        if not name:
            return False
        if span.end_time is None:
            may_prove_unknown = bool(scope.tool_judges) and span.name not in scope.safe_names
            return name in self._made_up or may_prove_unknown
        # A tool that works may be one that the application runs for the model under another name.
        has_failed = not span.status.is_ok or "error.type" in step.attributes
        return name in self._made_up and (has_failed or not is_name(name))

    def _name(self, step: Step, scope: _Scope, edit: AttributeEdit) -> str:
        """Return the name to export, and remember the span's own name if that is safe on any span."""
        name = step.span.name
        if self._keeps_names or name in scope.safe_names:
            return name
        for reader in scope.namers:
            safe_name = reader.safe_name(step)
            if safe_name is not None and "://" not in safe_name:
                return safe_name
        safe_name, is_lasting = names.ai_span_name(name, edit.apply(step.attributes), edit.originals(step.attributes))
        # A namer judges each span anew, and an open span may yet get the value that its name holds.
        if is_lasting and not scope.namers and step.span.end_time is not None:
            if len(scope.safe_names) >= _MAX_REMEMBERED:
                scope.safe_names.clear()
            scope.safe_names.add(name)
        return safe_name

    def _set_precedent(self, step: Step, signs: Signs, edit: SpanEdit, reader: Reader, deciding: Attributes) -> None:
        """Keep this edit for later spans, unless one with the same keys could need another."""
        attributes = step.attributes
        plan = self._plans[tuple(attributes)]
        changes_values = edit.attributes.replaced or edit.attributes.removed != plan.removed
        # Content is seldom the same twice, and must not be held here.
        depends_on_content = any(key in deciding for key in plan.removed)
        # Such a name goes as soon as a model is seen to have made it up.
        has_odd_tool_name = not is_name(called_tool(step, _TOOL_NAME_KEYS) or UNNAMED_TOOL)
        if changes_values or depends_on_content or has_odd_tool_name:
            return
        measures = tuple((key, attributes[key]) for key, _ in plan.checked)
        if len(self._precedents) >= _MAX_REMEMBERED:
            self._precedents.clear()
        precedent = Precedent(edit, reader, signs, deciding.items(), measures)
        self._precedents[step.scope, edit.name, tuple(attributes)] = precedent

    def _read_scope(self, scope: str) -> _Scope:
        readers = self._registry.scope_readers(scope)
        return _Scope(
            is_ai=bool(readers),
            namers=overriding(readers, "safe_name"),
            value_cleaners=overriding(readers, "safe_value"),
            key_removers=tuple(reader.quirks.unsafe_keys for reader in readers if reader.quirks.unsafe_keys),
            tool_judges=tuple(reader for reader in readers if reader.traces_unknown_tools),
            safe_names=set(),
        )


def _may_repeat(step: Step, scope: _Scope, signs: Signs) -> bool:
    """Return whether this span's edit may serve for later ones: it has ended, with a known name and nothing odd."""
    span = step.span
    if span.name not in scope.safe_names or span.end_time is None or len(step.attributes) > MAX_CACHED_KEYS:
        return False
    has_error_status = not span.status.is_ok or span.status.description
    has_error_attribute = signs.has_error_text or "error.type" in step.attributes
    has_reader_edits = scope.value_cleaners or scope.key_removers
    return not (has_error_status or has_error_attribute or span.events or span.links or has_reader_edits)


class _MadeUpNames:
    """The names that models have lately asked for without having been offered them. Only their hashes are kept.

    They are a model's own words, but the span of the failed call is named after them.
    """

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def __contains__(self, name: str) -> bool:
        return hash(name) in self._hashes

    def note(self, attributes: Attributes, signs: Signs) -> None:
        """Remember the tools that a model span asks for but does not list, and forget those that it does list."""
        requested = [name for key in signs.reply_keys for name in _requested_names(key, attributes[key])]
        if not requested:
            return
        definitions = [str(attributes[key]) for key in signs.definition_keys]
        if not definitions[-1].endswith(("]", "}", ")")):
            # The SDK has cut the list, or the instrumentation has hidden it.
            return
        if len(self._hashes) >= _MAX_REMEMBERED:
            self._hashes = set()
        for name in requested:
            if any(name in text or json.dumps(name) in text for text in definitions):
                self._hashes.discard(hash(name))
            else:
                self._hashes.add(hash(name))


def _without_tool_name(attributes: Attributes, edit: AttributeEdit) -> AttributeEdit:
    """Return `edit`, with the tool's name replaced in every attribute that holds it."""
    name = first_text(attributes, _TOOL_NAME_KEYS)
    if not name or name == UNNAMED_TOOL:
        return edit
    return edit.replacing({key: UNNAMED_TOOL for key, value in edit.apply(attributes).items() if value == name})


def _requested_names(key: str, value: object) -> list[str]:
    """Return the tool names in a reply. An argument that is called `name` comes along, but names no failed tool."""
    if not isinstance(value, str) or len(value) > _MAX_REPLY:
        return []
    if key.endswith("name"):
        return [value]
    with suppress(ValueError):
        return [json.loads(quoted) if "\\" in quoted else quoted[1:-1] for quoted in _NAME_IN_JSON.findall(value)]
    return []
