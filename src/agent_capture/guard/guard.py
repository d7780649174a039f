"""The guard's decision: from a plain view of a span or log record, and where it stands, to an edit."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from agent_capture.core.names import is_name
from agent_capture.core.step import LogEntry, Step
from agent_capture.guard import names, values
from agent_capture.guard.edits import UNCHANGED, AttributeEdit, EventEdit, LogEdit, SpanEdit
from agent_capture.guard.keys import (
    AI,
    INSIDE_AI,
    MAX_CACHED_KEYS,
    NEAR_AI,
    OTHER,
    PERHAPS_AI,
    KeyPolicy,
    Memo,
    Row,
    Signs,
    Treatment,
)
from agent_capture.guard.run_errors import (
    QuoteSearch,
    RunErrors,
    described_messages,
    recorded_messages,
    stack_messages,
)
from agent_capture.guard.tool_names import MadeUpNames
from agent_capture.readers.base import UNNAMED_TOOL, Reader, first_text, overriding
from agent_capture.readers.registry import Registry
from agent_capture.readers.vocabularies import standard

KEEP_SPAN_NAMES = "otel.span.name"
"""Among `keep_attributes`, this keeps span names as they are."""

OTHER_TYPE = "_OTHER"
"""What is exported in place of an error's type that is prose."""

TYPE_PATTERN = r"(<class ')?[\w.:/<>$-]{1,200}('>)?"
NUMBER_PATTERN = r"-?\d{1,9}(?:\.\d{1,24})?(?:[eE]-\d{1,2})?"
"""Too short for a card, account or telephone number."""

Attributes = Mapping[str, Any]

_NUMBERS = (int, float)
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name")
_FINISH_REASON = r"[A-Za-z_.-]{1,40}"
# A longer list of numbers is an embedding, or a text as tokens.
_MAX_NUMBERS = 32
_MAX_REMEMBERED = 4096
_MAX_REPORTED_SCOPES = 1024
# How Micrometer spells a server span's route, method and outcome.
_MICROMETER_KEYS = ("uri", "method", "status", "outcome", "exception")

logger = logging.getLogger("agent_capture")


class _Scope(Struct, frozen=True):
    """What the readers know of one instrumentation scope."""

    is_ai: bool
    namers: tuple[Reader, ...]
    """They know of users' text in this scope's span names."""
    value_cleaners: tuple[Reader, ...]
    """They know of it under allowed keys too."""
    key_removers: tuple[Reader, ...]
    """They know of allowed keys that hold content on some of its spans."""
    tool_judges: tuple[Reader, ...]
    """Their instrumentation traces calls to tools that do not exist."""
    safe_names: set[str]
    """Span names that have passed the check before."""


class _Precedent(Struct, frozen=True):
    """The edit of an AI span that had no event, link or error, and what another such span must have in common."""

    edit: SpanEdit
    signs: Signs
    kind_key: str
    kind: object
    checked: tuple[tuple[str, object], ...]
    """The values that were let through on inspection. A number would have been too."""


class Guard:
    """Decides what a span or log record may keep. It changes neither, and reads a value only where it has to.

    Args:
        registry: The readers, which know the AI libraries' scopes and keys.
        errors: What is known of runs' errors. The guard adds to it, so guards that share it follow each other's.
        keep_attributes: Globs of attributes that stay whole.
        everywhere: Treat every span as inside a run, and every logged exception as a run's. This is `guard="all"`.
    """

    def __init__(
        self, registry: Registry, errors: RunErrors, keep_attributes: Iterable[str] = (), everywhere: bool = False
    ) -> None:
        keep_attributes = tuple(keep_attributes)
        self.errors = errors
        self.everywhere = everywhere
        self.keys = KeyPolicy(registry, keep_attributes)
        self._registry = registry
        self._keeps_names = KEEP_SPAN_NAMES in keep_attributes
        self.scopes = Memo(self._read_scope)
        self._precedents: dict[tuple[str, ...], _Precedent] = {}
        self._made_up = MadeUpNames()
        self._reported_scopes: set[str] = set()

    # Where a span stands

    def is_ai_scope(self, scope: str) -> bool:
        """Return whether this scope, logger or module is an AI library's."""
        return self.scopes[scope].is_ai

    def is_ai_log(self, log: LogEntry) -> bool:
        """Return whether a log record is AI telemetry."""
        return (
            self.scopes[log.scope].is_ai
            or self.keys.signs[tuple(log.attributes)].is_ai
            or log.event_name.startswith(self._registry.key_prefixes)
        )

    def own_row(self, step: Step) -> Row:
        """Return what a span shows by itself: `Row.AI`, `Row.PERHAPS_AI` or `Row.OTHER`."""
        if self.scopes[step.scope].is_ai:
            return AI
        row = self.row_by_attributes(step.attributes)
        span = step.span
        for event in span.events:
            if event.name.startswith(self._registry.key_prefixes):
                return AI
            row = min(row, self.row_by_attributes(event.attributes or {}))
        for link in span.links:
            row = min(row, self.row_by_attributes(link.attributes or {}))
        return row

    def row_by_attributes(self, attributes: Attributes) -> Row:
        """Return what one set of attributes shows."""
        signs = self.keys.signs[tuple(attributes)]
        if signs.is_ai:
            return AI
        for key in signs.content_like:
            if _has_text(attributes[key]):
                return PERHAPS_AI
        return OTHER

    def row(self, own_row: Row, inside_ai: bool = False, near_ai: bool = False) -> Row:
        """Return the first row that fits a span, given what the front end knows of the spans around and under it."""
        if own_row is AI:
            return own_row
        if inside_ai or self.everywhere:
            return INSIDE_AI
        if own_row is OTHER and near_ai:
            return NEAR_AI
        return own_row

    # Spans

    def note_errors(self, step: Step) -> None:
        """Remember a span's errors as a run's. `edit_span` does so too, but their quotes may be judged before that."""
        self.errors.note_messages(_error_messages(step), step.span.context.trace_id)

    def passes_whole(self, attributes: Attributes, trace_id: int) -> bool:
        """For a span of row 4 or 5 with no event, link or error, return True if it surely needs no edit."""
        return self.keys.signs[tuple(attributes)].is_innocent and not self.errors.may_show_in(trace_id)

    def repeated_edit(self, scope: str, name: str, attributes: Attributes) -> SpanEdit | None:
        """For a span with no event, link or error, return the edit of an earlier AI span just like it, if any.

        Most AI spans are such repeats. This takes 1 µs, and `edit_span` 8.
        """
        precedent = self._precedents.get((scope, name, *attributes))
        if precedent is None or attributes.get(precedent.kind_key) != precedent.kind:
            return None
        for key, accepted in precedent.checked:
            value = attributes[key]
            if type(value) is not int and value != accepted and type(value) is not float:
                return None
        if precedent.signs.reply_keys:
            self._made_up.note(attributes, precedent.signs.definition_keys, precedent.signs.reply_keys)
        return precedent.edit

    def edit_span(
        self, step: Step, row: Row, enclosing: Sequence[Attributes] = (), exceptions: Sequence[BaseException] = ()
    ) -> SpanEdit | None:
        """Return the changes to a span of this row, or None if there are none to make.

        Args:
            step: The span, unguarded.
            row: From `row`.
            enclosing: The attributes of the spans around it that keep theirs. What they have too, it keeps.
            exceptions: The exceptions that were recorded on it, where those are at hand.
        """
        span = step.span
        if row is AI:
            return self._edit_ai_span(step)
        trace_id = span.context.trace_id
        messages = _error_messages(step)
        search = None
        if row < NEAR_AI:
            self.errors.note_messages(messages, trace_id)
        if row is OTHER:
            if self._has_runs_error(messages, exceptions, trace_id):
                row = NEAR_AI
            elif self.errors.may_show_in(trace_id):
                messages = []
            else:
                return None
        if messages or self.errors.may_show_in(trace_id):
            search = self.errors.search(trace_id, messages, exceptions)
        if row is INSIDE_AI and "outcome" in step.attributes and span.kind.name == "SERVER":
            enclosing = [*enclosing, {key: step.attributes.get(key) for key in _MICROMETER_KEYS}]
        return self._edit_ordinary_span(step, row, enclosing, search)

    def _edit_ai_span(self, step: Step) -> SpanEdit:
        span = step.span
        attributes = self._edit_attributes(step.attributes, AI)
        scope = self.scopes[step.scope]
        for reader in scope.key_removers:
            unsafe = [key for key in reader.unsafe_keys(step) if key in step.attributes]
            attributes = attributes.without(key for key in unsafe if not self.keys.is_kept(key))
        name = span.name
        if self._has_made_up_name(step, scope):
            name, attributes = f"execute_tool {UNNAMED_TOOL}", _without_tool_name(step.attributes, attributes)
        elif name not in scope.safe_names or scope.value_cleaners:
            name, attributes = self._edit_ai_names(step, scope, attributes)
        signs = self.keys.signs[tuple(step.attributes)]
        if signs.reply_keys:
            self._made_up.note(step.attributes, signs.definition_keys, signs.reply_keys)
        events = []
        for event in span.events:
            event_name = event.name if is_name(event.name) else "event"
            events.append(EventEdit(event_name, self._edit_attributes(event.attributes or {}, AI)))
        links = [self._edit_attributes(link.attributes or {}, AI) for link in span.links]
        has_description = bool(span.status.description)
        if events or has_description or signs.has_error_text:
            self.note_errors(step)
        try:
            reader = self._registry.reader_for(step)
            kind = reader.kind(step)
            is_run = kind in ("agent", "workflow") or bool(reader.is_run(step, ()))
        except Exception:
            # Capture reports a team's broken reader. Here it only decides a mark, and must not cost the span.
            return SpanEdit(name, attributes, events, links, has_description, False)
        edit = SpanEdit(name, attributes, events, links, has_description, is_run)
        is_plain = not (events or links or has_description) and name == span.name and name in scope.safe_names
        asks_readers = scope.value_cleaners or scope.key_removers or (scope.tool_judges and kind == "tool")
        if is_plain and span.status.is_ok and not asks_readers and not overriding([reader], "is_run"):
            self._set_precedent(step, reader.kind_key, edit)
        return edit

    def _set_precedent(self, step: Step, kind_key: str, edit: SpanEdit) -> None:
        attributes = step.attributes
        keys = tuple(attributes)
        plan = self.keys.plans[AI][keys]
        signs = self.keys.signs[keys]
        depends_on_values = edit.attributes.replaced or edit.attributes.removed != plan.removed
        has_error = signs.has_error_text or "error.type" in attributes
        if depends_on_values or has_error or len(keys) > MAX_CACHED_KEYS:
            return
        if len(self._precedents) >= _MAX_REMEMBERED:
            self._precedents.clear()
        inspected = [*(key for key, _ in plan.checked), *filter(attributes.__contains__, _TOOL_NAME_KEYS)]
        checked = tuple((key, attributes[key]) for key in inspected)
        precedent = _Precedent(edit, signs, kind_key, attributes.get(kind_key), checked)
        self._precedents[(step.scope, edit.name, *keys)] = precedent

    def _has_made_up_name(self, step: Step, scope: _Scope) -> bool:
        """Return whether this is a call to a tool that does not exist, or an open one that may turn out to be."""
        if any(reader.is_unknown_tool(step) for reader in scope.tool_judges):
            return True
        span = step.span
        name = first_text(step.attributes, _TOOL_NAME_KEYS)
        if not name and span.name.startswith("execute_tool "):
            name = span.name.removeprefix("execute_tool ")
        if not name:
            return False
        if span.end_time is None:
            return name in self._made_up or (bool(scope.tool_judges) and span.name not in scope.safe_names)
        # A tool that works may be one that the application runs for the model under another name.
        has_failed = not span.status.is_ok or "error.type" in step.attributes
        return name in self._made_up and (has_failed or not is_name(name))

    def _edit_ai_names(self, step: Step, scope: _Scope, edit: AttributeEdit) -> tuple[str, AttributeEdit]:
        """Return an AI span's name, and `edit` with the changes to names that stand in its allowed attributes."""
        attributes, name = step.attributes, step.span.name
        for reader in scope.value_cleaners:
            texts = {key: value for key, value in edit.apply(attributes).items() if isinstance(value, str)}
            cleaned = {key: reader.safe_value(text) for key, text in texts.items() if reader.safe_value(text) != text}
            edit = AttributeEdit(edit.removed, {**edit.replaced, **cleaned})
        if self._keeps_names or name in scope.safe_names:
            return name, edit
        for reader in scope.namers:
            safe_name = reader.safe_name(step)
            if safe_name is not None and "://" not in safe_name:
                return safe_name, edit
        safe_name, is_lasting = names.ai_span_name(name, edit.apply(attributes), _originals(attributes, edit))
        # A namer judges each span anew, and an open span may yet get the value that its name holds.
        if is_lasting and not scope.namers and step.span.end_time is not None:
            if len(scope.safe_names) >= _MAX_REMEMBERED:
                scope.safe_names.clear()
            scope.safe_names.add(name)
        return safe_name, edit

    def _edit_ordinary_span(
        self, step: Step, row: Row, enclosing: Sequence[Attributes], search: QuoteSearch | None
    ) -> SpanEdit | None:
        span = step.span
        edit_attributes = functools.partial(self._edit_attributes, row=row, enclosing=enclosing, search=search)
        attributes = edit_attributes(step.attributes)
        name = span.name
        if row < NEAR_AI and not self._keeps_names and (attributes or "://" in name):
            name = names.ordinary_span_name(
                name, attributes.apply(step.attributes), _originals(step.attributes, attributes)
            )
        events = []
        for event in span.events:
            event_name = event.name
            if row < NEAR_AI and not names.is_label(event_name):
                event_name = "event"
            if search is not None and not is_name(event_name):
                event_name = search.cut(event_name)
            events.append(EventEdit(event_name, edit_attributes(event.attributes or {})))
        if search is not None and not is_name(name):
            name = search.cut(name)
        links = [edit_attributes(link.attributes or {}) for link in span.links]
        removes_description = row is not OTHER and bool(span.status.description)
        parts = [attributes, *(event.attributes for event in events), *links]
        is_renamed = name != span.name or any(
            new.name != old.name for new, old in zip(events, span.events, strict=False)
        )
        if not (any(parts) or is_renamed or removes_description):
            return None
        if row < NEAR_AI and span.end_time is not None:
            self._report(step.scope, parts)
        return SpanEdit(name, attributes, events, links, removes_description, False)

    def _has_runs_error(self, messages: list[str], exceptions: Sequence[BaseException], trace_id: int) -> bool:
        """Return whether one of these exceptions is a run's, or one of these messages quotes a run's."""
        verdicts = [self.errors.is_runs(exception, trace_id, self.is_ai_scope) for exception in exceptions]
        if any(verdicts):
            return True
        if not messages or not self.errors.may_show_in(trace_id):
            return False
        search = self.errors.search(trace_id, (), exceptions)
        return any(search.position_in(message) is not None for message in messages)

    # Log records

    def edit_log(
        self, log: LogEntry, trace_id: int = 0, inside_ai: bool = False, exceptions: Sequence[BaseException] = ()
    ) -> LogEdit | None:
        """Return the changes to a log record, or None if there are none to make.

        Args:
            log: The record, unguarded.
            trace_id: Of its span, or 0.
            inside_ai: It was written under an AI span. An exception that is logged there may be about to fail the run.
            exceptions: The exceptions that it carries, or that were being handled, where those are at hand.
        """
        attributes = log.attributes
        signs = self.keys.signs[tuple(attributes)]
        messages = recorded_messages(attributes) if signs.has_error_text else []
        if self.is_ai_log(log):
            self.errors.note_messages(messages, trace_id)
            event_name = log.event_name if not log.event_name or is_name(log.event_name) else "event"
            return LogEdit(event_name, self._edit_attributes(attributes, AI), True, None)

        if self.everywhere and isinstance(log.body, str) and values.has_frames(log.body):
            messages += stack_messages(log.body)
        loses_error = inside_ai or self.everywhere
        if loses_error:
            self.errors.note_messages(messages, trace_id)
            for exception in exceptions:
                self.errors.note_exception(exception, trace_id)
        elif messages or exceptions:
            loses_error = self._has_runs_error(messages, exceptions, trace_id)

        edit, body = UNCHANGED, log.body
        if self.errors.may_show_in(trace_id) or (loses_error and (messages or exceptions or signs.has_error_text)):
            search = self.errors.search(trace_id, messages if loses_error else (), exceptions)
            edit = self._edit_attributes(attributes, NEAR_AI if loses_error else OTHER, search=search)
            body = search.cut(body)
        content_keys = [key for key in signs.content_like if _has_text(attributes[key])]
        if content_keys:
            self._report(log.scope, [AttributeEdit(content_keys, {})])
            edit = edit.without(content_keys)
        if not edit and body is log.body and not (loses_error and exceptions):
            return None
        return LogEdit(log.event_name, edit, body is not log.body, body)

    # Attributes

    def _edit_attributes(
        self,
        attributes: Attributes,
        row: Row,
        enclosing: Sequence[Attributes] = (),
        search: QuoteSearch | None = None,
    ) -> AttributeEdit:
        plan = self.keys.plans[row][tuple(attributes)]
        removed, replaced = plan.removed, {}
        for key, treatment in plan.checked:
            if search is None and treatment is Treatment.NO_QUOTES:
                continue
            value = attributes[key]
            if value is None or isinstance(value, _NUMBERS):
                continue
            is_shared = treatment is not Treatment.STACK and any(outer.get(key) == value for outer in enclosing)
            if treatment is Treatment.NO_QUOTES or is_shared:
                safe = value if search is None else search.cut(value)
            else:
                safe = _safe_part(treatment, value, attributes)
            if safe is None:
                removed += (key,)
            elif safe is not value and safe != value:
                replaced[key] = safe
        return AttributeEdit(removed, replaced)

    def _report(self, scope: str, edits: Sequence[AttributeEdit]) -> None:
        """Say once for each scope which of its ordinary attributes were removed, so that a team can bring them back."""
        if scope in self._reported_scopes or len(self._reported_scopes) >= _MAX_REPORTED_SCOPES:
            return
        keys = {key for edit in edits for key in (*edit.removed, *edit.replaced)} - standard.ERROR_TEXT_KEYS
        shown = sorted(filter(names.is_label, keys))
        if shown:
            self._reported_scopes.add(scope)
            logger.warning(
                "agent_capture: the guard removes text that may be a user's from these attributes of the scope %r: %s. "
                "To keep one whole, name it in keep_attributes.",
                scope,
                ", ".join(shown),
            )

    def _read_scope(self, scope: str) -> _Scope:
        readers = self._registry.scope_readers(scope)
        tool_judges = tuple(reader for reader in readers if reader.traces_unknown_tools)
        namers, value_cleaners = overriding(readers, "safe_name"), overriding(readers, "safe_value")
        return _Scope(bool(readers), namers, value_cleaners, overriding(readers, "unsafe_keys"), tool_judges, set())


def _safe_part(treatment: Treatment, value: Any, attributes: Attributes) -> Any:
    """Return what stays of a value that is no number, or None if nothing does."""
    if treatment is Treatment.NO_TEXT:
        is_vector = isinstance(value, (list, tuple)) and len(value) > _MAX_NUMBERS
        return None if is_vector or _has_text(value) else value
    if treatment is Treatment.ERROR_TYPE:
        return value if value == "" or re.fullmatch(TYPE_PATTERN, str(value), re.ASCII) else OTHER_TYPE
    if treatment is Treatment.FINISH_REASON:
        reasons = value if isinstance(value, (list, tuple)) else (value,)
        return value if all(re.fullmatch(_FINISH_REASON, str(reason)) for reason in reasons) else None
    if not isinstance(value, str):
        return None
    if treatment is Treatment.NUMBER:
        return value if re.fullmatch(NUMBER_PATTERN, value, re.ASCII) else None
    if treatment is Treatment.URL:
        return values.url_origin(value)
    if treatment is Treatment.STATEMENT:
        return values.sql_without_literals(value, attributes.get("db.system.name") or attributes.get("db.system"))
    return values.frames_only(value, attributes.get("exception.message"), attributes.get("exception.type"))


def _without_tool_name(attributes: Attributes, edit: AttributeEdit) -> AttributeEdit:
    """Return `edit`, with the tool's name replaced in every attribute that holds it."""
    name = first_text(attributes, _TOOL_NAME_KEYS)
    if not name or name == UNNAMED_TOOL:
        return edit
    kept = edit.apply(attributes)
    return AttributeEdit(edit.removed, {**edit.replaced, **{key: UNNAMED_TOOL for key in kept if kept[key] == name}})


def _has_text(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_has_text, value))
    return bool(value) and not isinstance(value, _NUMBERS)


def _originals(attributes: Attributes, edit: AttributeEdit) -> dict[str, Any]:
    """Return the attributes that an edit removes or replaces, as they were."""
    return {key: attributes[key] for key in (*edit.removed, *edit.replaced)}


def _error_messages(step: Step) -> list[str]:
    """Return the error messages that a span has recorded."""
    messages = described_messages(step.span.status.description)
    for attributes in _attribute_sets(step):
        if not standard.ERROR_TEXT_KEYS.isdisjoint(attributes):
            messages += recorded_messages(attributes)
    return messages


def _attribute_sets(step: Step) -> Iterator[Attributes]:
    yield step.attributes
    for event in step.span.events:
        yield event.attributes or {}
