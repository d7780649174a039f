"""The guard's decision: from a plain view of a span or log record, and where it stands, to an edit."""

from __future__ import annotations

import contextvars
import logging
from collections.abc import Iterable, Sequence

from agent_capture.core.names import is_name
from agent_capture.core.step import LogEntry, Step
from agent_capture.guard import names, values
from agent_capture.guard.ai_spans import AISpans
from agent_capture.guard.edits import (
    UNCHANGED,
    AttributeEdit,
    Attributes,
    EventEdit,
    LogEdit,
    SpanEdit,
    edit_attributes,
    has_text,
)
from agent_capture.guard.keys import AI, INSIDE_AI, NEAR_AI, OTHER, PERHAPS_AI, KeyPolicy, Row
from agent_capture.guard.run_errors import QuoteSearch, RunErrors, recorded_messages, span_messages, stack_messages
from agent_capture.readers.registry import Registry
from agent_capture.readers.vocabularies import standard

KEEP_SPAN_NAMES = "otel.span.name"
"""Among `keep_attributes`, this keeps span names as they are."""

_MAX_REPORTED_SCOPES = 1024
# How Micrometer spells a server span's route, method and outcome.
_MICROMETER_KEYS = ("uri", "method", "status", "outcome", "exception")
# They log URLs and headers, which in a run may hold a tool's arguments.
_HTTP_CLIENT_LOGGERS = ("httpx", "httpx2", "httpcore", "httpcore2", "urllib3")

logger = logging.getLogger("agent_capture")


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
        self.ai_spans = AISpans(registry, self.keys, self._keeps_names)
        self.scopes = self.ai_spans.scopes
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
        """Return the row that one set of attributes shows by itself."""
        signs = self.keys.signs[tuple(attributes)]
        if signs.is_ai:
            return AI
        for key in signs.content_like:
            if has_text(attributes[key]):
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
        self.errors.note_messages(span_messages(step), step.span.context.trace_id)

    def passes_whole(self, attributes: Attributes, trace_id: int) -> bool:
        """Return whether a span of `NEAR_AI` or `OTHER`, with no event, link or error, surely needs no edit."""
        return self.keys.signs[tuple(attributes)].is_ordinary and not self.errors.may_show_in(trace_id)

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
        trace_id = span.context.trace_id
        messages = span_messages(step)
        if messages and row < NEAR_AI:  # An error on these rows is a run's.
            self.errors.note_messages(messages, trace_id)
        if row is AI:
            return self.ai_spans.edit(step)
        if row is OTHER and self._has_run_error(messages, exceptions, trace_id):
            row = NEAR_AI
        elif row is OTHER:
            if not self.errors.may_show_in(trace_id):
                return None
            messages = []  # They are the application's own, and stay.
        search = None
        if messages or self.errors.may_show_in(trace_id):
            search = self.errors.search(trace_id, messages, exceptions)
        is_micrometer_server = row is INSIDE_AI and "outcome" in step.attributes and span.kind.name == "SERVER"
        if is_micrometer_server:
            enclosing = [*enclosing, {key: step.attributes.get(key) for key in _MICROMETER_KEYS}]
        return self._edit_ordinary_span(step, row, enclosing, search)

    def _edit_ordinary_span(
        self, step: Step, row: Row, enclosing: Sequence[Attributes], search: QuoteSearch | None
    ) -> SpanEdit | None:
        """Return the changes to a span that is not AI telemetry, or None if there are none to make."""
        span, plans = step.span, self.keys.plans[row]
        loses_text = row < NEAR_AI
        attributes = edit_attributes(step.attributes, plans, enclosing, search)
        name = span.name
        may_rename = loses_text and not self._keeps_names
        if may_rename and (attributes or "://" in name):
            name = self._ordinary_name(step, row, attributes)
        name = _without_quotes(name, search)
        is_renamed = name != span.name

        events = []
        for event in span.events:
            event_attributes = event.attributes or {}
            event_edit = edit_attributes(event_attributes, plans, enclosing, search)
            event_name = _without_quotes(event.name, search)
            if loses_text:
                event_name = names.ordinary_event_name(event_name, event_edit.originals(event_attributes))
            is_renamed = is_renamed or event_name != event.name
            events.append(EventEdit(event_name, event_edit))
        links = [edit_attributes(link.attributes or {}, plans, enclosing, search) for link in span.links]

        removes_description = row is not OTHER and bool(span.status.description)
        edits = [attributes, *(event.attributes for event in events), *links]
        if not (any(edits) or is_renamed or removes_description):
            return None
        if loses_text and span.end_time is not None:
            self._report(step.scope, (key for edit in edits for key in (*edit.removed, *edit.replaced)))
        return SpanEdit(name, attributes, events, links, removes_description, marks_as_guarded=False)

    def _ordinary_name(self, step: Step, row: Row, edit: AttributeEdit) -> str:
        """Return a name for the span that shows none of the values that `edit` takes out."""
        removed = edit.originals(step.attributes)
        if row is PERHAPS_AI:
            # Such a library often repeats the name of its step in an attribute.
            content_keys = self.keys.signs[tuple(step.attributes)].content_like
            removed = {key: value for key, value in removed.items() if key in content_keys or not is_name(str(value))}
        return names.ordinary_span_name(step.span.name, edit.apply(step.attributes), removed)

    def _has_run_error(self, messages: list[str], exceptions: Sequence[BaseException], trace_id: int) -> bool:
        """Return whether one of these exceptions is a run's, or one of these messages quotes a run's."""
        # Each exception is asked about, since asking also remembers it.
        verdicts = [self.errors.is_from_run(exception, trace_id, self.is_ai_scope) for exception in exceptions]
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
            edit = edit_attributes(attributes, self.keys.plans[AI])
            return LogEdit(names.ai_event_name(log.event_name), edit, changes_body=True, body=None)

        # A structured logger puts the stack trace under a key of its own choice.
        stacks = list(values.stacks_in((log.body, attributes))) if self.everywhere else []
        for stack in stacks:
            messages += stack_messages(stack)
        is_inside = inside_ai or self.everywhere
        loses_error = is_inside
        if is_inside:
            self.errors.note_messages(messages, trace_id)
            for exception in exceptions:
                self.errors.note_exception(exception, trace_id)
        elif messages or exceptions:
            loses_error = self._has_run_error(messages, exceptions, trace_id)

        edit, body = UNCHANGED, log.body
        carries_error = messages or exceptions or stacks or signs.has_error_text
        if self.errors.may_show_in(trace_id) or (loses_error and carries_error):
            row = NEAR_AI if loses_error else OTHER
            lost_messages = messages if loses_error else ()
            search = self.errors.search(trace_id, lost_messages, exceptions)
            search.cuts_stacks = bool(stacks)
            edit = edit_attributes(attributes, self.keys.plans[row], search=search)
            body = search.cut(body)
        if is_inside and isinstance(body, str) and is_http_client(log.scope):
            body = values.before_request_text(body)
        content_keys = [key for key in signs.content_like if has_text(attributes[key])]
        if content_keys:
            self._report(log.scope, content_keys)
            edit = edit.without(content_keys)

        changes_body = body is not log.body
        loses_exception = loses_error and exceptions
        if edit or changes_body or loses_exception:
            return LogEdit(log.event_name, edit, changes_body, body)
        return None

    def _report(self, scope: str, keys: Iterable[str]) -> None:
        """Say once for each scope which of its ordinary attributes were removed, so that a team can bring them back."""
        if scope in self._reported_scopes or len(self._reported_scopes) >= _MAX_REPORTED_SCOPES:
            return
        shown = sorted(filter(names.is_label, set(keys) - standard.ERROR_TEXT_KEYS))
        if shown:
            self._reported_scopes.add(scope)
            # A logging bridge may be in the middle of a record, and in that context it would drop this one.
            contextvars.Context().run(
                logger.warning,
                "agent_capture: the guard removes text that may be a user's from these attributes of the scope %r: %s. "
                "To keep one whole, name it in keep_attributes.",
                scope,
                ", ".join(shown),
            )


def is_http_client(logger_name: str) -> bool:
    """Return whether this is a logger of an HTTP client that logs its requests."""
    return logger_name.partition(".")[0] in _HTTP_CLIENT_LOGGERS


def _without_quotes(name: str, search: QuoteSearch | None) -> str:
    """Return a span's or an event's name, cut where it quotes a run's error."""
    if search is None or is_name(name):
        return name
    return str(search.cut(name))
