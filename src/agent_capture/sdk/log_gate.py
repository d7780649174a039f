"""The gate between a LoggerProvider's records and all of its processors."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from agent_capture.core.record import RECORD_EVENT_NAME, RECORD_SCOPE_NAME
from agent_capture.core.step import LogEntry
from agent_capture.guard import errors
from agent_capture.lifecycle import GRACE_SECONDS, wait_for_all
from agent_capture.sdk import logs, spans
from agent_capture.sdk.copying import shallow_copy
from agent_capture.sdk.spans import GATE_ATTRIBUTE
from agent_capture.version import __version__

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

RECORD_SCOPE = InstrumentationScope(RECORD_SCOPE_NAME, __version__)


def open_log_gate(provider: Any, host: Engine) -> LogGate:
    multi = provider._multi_log_record_processor
    gate: LogGate = getattr(multi, GATE_ATTRIBUTE, None) or LogGate(multi)
    # A host that was shut down goes on guarding only until a live one comes.
    gate.hosts = (host, *(other for other in gate.hosts if other is not host and not other.closed))
    return gate


def is_shut_down(provider: Any) -> bool:
    gate = getattr(provider._multi_log_record_processor, GATE_ATTRIBUTE, None)
    return gate is not None and gate.shut_down


def takes_records(provider: Any) -> bool:
    """Whether the provider is live, and has a processor that wants our log records."""
    if not logs.log_processors(provider) or is_shut_down(provider):
        return False
    multi = provider._multi_log_record_processor
    enabled = getattr(type(multi), "enabled", None)
    about = {"instrumentation_scope": RECORD_SCOPE, "event_name": RECORD_EVENT_NAME}
    return enabled is None or bool(enabled(multi, context=None, severity_number=logs.SeverityNumber.INFO, **about))


class LogGate:
    """Several set-ups may share a LoggerProvider, so it has hosts, newest first."""

    def __init__(self, multi: Any) -> None:
        self.hosts: tuple[Engine, ...] = ()
        self.shut_down = False
        self._emit, self._flush, self._shutdown = multi.on_emit, multi.force_flush, multi.shutdown
        multi.on_emit, multi.force_flush, multi.shutdown = self.on_emit, self.force_flush, self.shutdown
        self._overruled = False
        self._enabled: Any = getattr(multi, "enabled", None)
        if self._enabled is not None:
            multi.enabled = self.enabled
        setattr(multi, GATE_ATTRIBUTE, self)

    def enabled(self, **about: Any) -> bool:
        """From 1.46 a record that no processor wants is not made. A run may need it."""
        if self._enabled(**about):
            return True
        if any(host.tracker.has_steps for host in self.hosts):
            self._overruled = True
            return True
        return False

    def on_emit(self, log_record: Any) -> None:
        if self.hosts:
            try:
                log_record = self._guarded(log_record)
            except Exception as error:
                self.hosts[0].fault("guard_error", error)
                log_record = _rewritten(log_record, None, {})
        record = log_record.log_record
        if not self._overruled or self._enabled(
            context=record.context,
            instrumentation_scope=log_record.instrumentation_scope,
            severity_number=record.severity_number,
            event_name=record.event_name,
        ):
            self._emit(log_record)

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        deadline = time.monotonic() + timeout_millis / 1000
        drained = self._drain(timeout_millis / 1000)
        # Even with no time left, the application's own records get their flush.
        return self._flush(max(1, int((deadline - time.monotonic()) * 1000))) is not False and drained

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        if not self.shut_down:
            self._drain(GRACE_SECONDS)
        self.shut_down = True
        self._shutdown(*args, **kwargs)

    def _drain(self, timeout: float) -> bool:
        return wait_for_all([host.begin_flush() for host in self.hosts], timeout)

    def _guarded(self, log_record: Any) -> Any:
        record = log_record.log_record
        scope = log_record.instrumentation_scope.name if log_record.instrumentation_scope else ""
        if record.event_name == RECORD_EVENT_NAME and scope == RECORD_SCOPE_NAME:
            return log_record
        host = self.hosts[0] if len(self.hosts) == 1 else self._host_of((record.trace_id, record.span_id))
        attributes = spans.attribute_dict(record.attributes)
        event_name = str(record.event_name or attributes.get("event.name") or "")
        if not host.policy.is_ai(scope, attributes, (event_name,)):
            return self._without_error_text(log_record, attributes, host)
        if texts := _error_texts(getattr(record, "exception", None), attributes):
            host.known_errors.remember(texts)
        kept, _ = host.policy.split(attributes)
        entry = LogEntry(event_name, scope, record.body, attributes)
        host.tracker.add_log((record.trace_id, record.span_id), entry)
        guarded = _rewritten(log_record, None, kept)
        if record.event_name:
            guarded.log_record.event_name = host.policy.event_name(event_name)
        return guarded

    def _without_error_text(self, log_record: Any, attributes: dict[str, Any], host: Engine) -> Any:
        record = log_record.log_record
        known = [each.known_errors for each in self.hosts if each.known_errors]
        attached, handled = getattr(record, "exception", None), sys.exc_info()[1]
        texts: list[str] = []
        if attached is not None or handled is not None or not errors.ERROR_TEXT_KEYS.isdisjoint(attributes):
            texts = _error_texts(attached, attributes) + errors.exception_texts(handled)
            in_stack = errors.stack_texts(attributes.get("exception.stacktrace"))
            texts += [text for text in in_stack if any(each.begins(text) for each in known)]
        carries = bool(texts) and (
            # An exception that is logged inside a run may be about to fail one of its spans.
            host.tracker.is_inside_ai((record.trace_id, record.span_id), lambda span: spans.is_ai(span, host.policy))
            or any(each.begins(text) for each in known for text in texts)
            # Some instrumentations never make their spans current.
            or any(host.policy.is_ai_error(error) for error in (attached, handled) if error is not None)
        )
        if not carries and not (known and errors.shows_any(_prose_of(record.body, attributes), known)):
            return log_record
        body = errors.without_quotes(record.body, texts, known)
        return _rewritten(log_record, body, spans.without_error(attributes, texts, known))

    def _host_of(self, key: tuple[int, int]) -> Engine:
        for host in self.hosts:
            if host.tracker.find(key) or host.tracker.is_ordinary(key):
                return host
        return self.hosts[0]


def _prose_of(body: Any, attributes: dict[str, Any]) -> list[Any]:
    return [body, *[value for key, value in attributes.items() if key not in errors.PLACE_KEYS]]


def _error_texts(exception: BaseException | None, attributes: dict[str, Any]) -> list[str]:
    return errors.exception_texts(exception) + errors.recorded_texts(attributes)


def _rewritten(log_record: Any, body: Any, attributes: dict[str, Any]) -> Any:
    """A copy: the record and its body are the caller's objects."""
    record = shallow_copy(log_record.log_record)
    record.body = body
    record.attributes = spans.bounded(attributes, getattr(record.attributes, "dropped", 0))
    if hasattr(record, "exception"):
        record.exception = None
    rewritten = shallow_copy(log_record)
    rewritten.log_record = record
    return rewritten
