"""The gate between a LoggerProvider's records and all of its processors."""

from __future__ import annotations

import logging
import sys
import time
from types import FrameType
from typing import TYPE_CHECKING, Any

from agent_capture.core.feedback import EVALUATION_EVENT_NAME, read_feedback
from agent_capture.core.record import RECORD_EVENT_NAME, RECORD_SCOPE_NAME
from agent_capture.core.step import LogEntry
from agent_capture.lifecycle import GRACE_SECONDS, wait_for_all
from agent_capture.sdk import logs, spans
from agent_capture.sdk.copying import shallow_copy
from agent_capture.sdk.positions import POSITIONS, Position
from agent_capture.sdk.spans import GATE_ATTRIBUTE

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

_HANDLE = logging.Handler.handle.__code__
# A bridge from `logging` is a few calls above the gate.
_MAX_BRIDGE_FRAMES = 16


def open_log_gate(multi: Any, engine: Engine) -> None:
    """Make the gate on this multi-processor serve `engine` too."""
    gate: LogGate = getattr(multi, GATE_ATTRIBUTE, None) or LogGate(multi, engine)
    # An engine that was shut down goes on guarding only until a live one comes.
    gate.engines = (engine, *(other for other in gate.engines if other is not engine and not other.closed))


def takes_records(provider: Any) -> bool:
    """Return whether the provider is live, and has a processor that wants our log records."""
    multi = provider._multi_log_record_processor
    gate = getattr(multi, GATE_ATTRIBUTE, None)
    if not logs.log_processors(provider) or (gate is not None and gate.shut_down):
        return False
    enabled = getattr(type(multi), "enabled", None)
    about = {"instrumentation_scope": logs.RECORD_SCOPE, "event_name": RECORD_EVENT_NAME}
    return enabled is None or bool(enabled(multi, context=None, severity_number=logs.SeverityNumber.INFO, **about))


class LogGate:
    """Stands in for the hooks of one multi-processor. Several set-ups may share it: `engines` has the newest first."""

    def __init__(self, multi: Any, engine: Engine) -> None:
        self.engines: tuple[Engine, ...] = (engine,)
        self.shut_down = False
        self._has_overruled = False
        """`enabled` has had a log record made that no processor wanted."""
        self._emit, self._flush, self._shutdown = multi.on_emit, multi.force_flush, multi.shutdown
        self._enabled: Any = getattr(multi, "enabled", None)
        multi.on_emit, multi.force_flush, multi.shutdown = self.on_emit, self.force_flush, self.shutdown
        if self._enabled is not None:
            multi.enabled = self.enabled
        setattr(multi, GATE_ATTRIBUTE, self)

    def enabled(self, **about: Any) -> bool:
        """Return whether a log record should be made: if a processor wants it, or if a run may need it.

        From SDK 1.46, one that no processor wants is otherwise not made.
        """
        if self._enabled(**about):
            return True
        if any(engine.tracker.has_steps for engine in self.engines):
            self._has_overruled = True
            return True
        return False

    def on_emit(self, log_record: Any) -> None:
        try:
            log_record = self._guarded(log_record)
        except Exception as error:
            self.engines[0].fault("guard_error", error)
            log_record = _rewritten(log_record, None, {})
        if not self._has_overruled or self._is_wanted(log_record):
            self._emit(log_record)

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        deadline = time.monotonic() + timeout_millis / 1000
        drained = wait_for_all([engine.begin_flush() for engine in self.engines], timeout_millis / 1000)
        # Even with no time left, the application's own records get their flush.
        return self._flush(max(1, int((deadline - time.monotonic()) * 1000))) is not False and drained

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        if not self.shut_down:
            wait_for_all([engine.begin_last_flush() for engine in self.engines], GRACE_SECONDS)
        self.shut_down = True
        self._shutdown(*args, **kwargs)

    def _is_wanted(self, log_record: Any) -> bool:
        """Return whether a processor wants this log record, which may have been made only for a run's sake."""
        record = log_record.log_record
        about = {"severity_number": record.severity_number, "event_name": record.event_name}
        return bool(
            self._enabled(context=record.context, instrumentation_scope=log_record.instrumentation_scope, **about)
        )

    def _guarded(self, log_record: Any) -> Any:
        """Return a log record as it may be exported. If it is AI telemetry, its run keeps the original."""
        record = log_record.log_record
        scope = getattr(log_record.instrumentation_scope, "name", "")
        if scope == RECORD_SCOPE_NAME and (record.event_name or "").startswith(f"{RECORD_SCOPE_NAME}."):
            # Our own records have been through the redactor.
            return log_record
        engine, position = self._position_of(record)
        attributes = spans.attribute_dict(record.attributes)
        event_name = str(record.event_name or attributes.get("event.name") or "")
        entry = LogEntry(event_name, scope, record.body, attributes)
        if event_name == EVALUATION_EVENT_NAME and scope != RECORD_SCOPE_NAME:
            self._take_feedback(record, scope, attributes)

        inside_ai = position is not None and position.is_in_ai()
        edit = engine.guard.edit_log(entry, record.trace_id or 0, inside_ai, _exceptions(record, position))
        if edit is None:
            return log_record
        if engine.guard.is_ai_log(entry):
            engine.tracker.add_log((record.trace_id, record.span_id), entry)
        guarded = _rewritten(log_record, edit.body, edit.attributes.apply(attributes))
        if record.event_name:
            guarded.log_record.event_name = edit.event_name
        return guarded

    def _position_of(self, record: Any) -> tuple[Engine, Position | None]:
        """Return the set-up that is to guard a log record, and the position of the span that it was emitted under."""
        newest = self.engines[0]
        if not record.span_id:
            return newest, None
        position = POSITIONS.find((record.trace_id, record.span_id), record.context, newest)
        if position is not None and position.engine in self.engines:
            return position.engine, position
        return newest, position

    def _take_feedback(self, record: Any, scope: str, attributes: dict[str, Any]) -> None:
        """Let another library's evaluation event count as feedback."""
        feedback = read_feedback(
            scope=scope,
            event_name=EVALUATION_EVENT_NAME,
            attributes=attributes,
            trace_id=f"{record.trace_id or 0:032x}",
            span_id=f"{record.span_id or 0:016x}",
            time_ns=record.timestamp or time.time_ns(),
        )
        if feedback is not None:
            for engine in self.engines:
                engine.start()
                engine.pipeline.feedback(feedback)


def _exceptions(record: Any, position: Position | None) -> list[BaseException]:
    """Return the exception that a log record carries, and the one that is being handled, which it may quote."""
    found = []
    carried = getattr(record, "exception", None)
    if carried is None and "exception.type" in (record.attributes or ()):
        carried = _exception_being_logged()
    if isinstance(carried, BaseException):
        found.append(carried)
    handled = sys.exc_info()[1]
    if handled is None or handled is carried:
        return found
    began_before_run = position is not None and position.in_ai and id(handled) == position.handling_before_run()
    if not began_before_run:
        found.append(handled)
    return found


def _exception_being_logged() -> object:
    """Return the exception of the `logging` record that this thread is handling. Bridges pass on only its text."""
    frame: FrameType | None = sys._getframe()
    for _ in range(_MAX_BRIDGE_FRAMES):
        if frame is None:
            break
        if frame.f_code is _HANDLE:
            exc_info = frame.f_locals["record"].exc_info
            return exc_info[1] if isinstance(exc_info, tuple) else None
        frame = frame.f_back
    return None


def _rewritten(log_record: Any, body: Any, attributes: dict[str, Any]) -> Any:
    """Return a copy with this body and these attributes. The original and its body are the caller's objects."""
    record = shallow_copy(log_record.log_record)
    record.body = body
    record.attributes = spans.with_drop_count(attributes, getattr(record.attributes, "dropped", 0))
    if hasattr(record, "exception"):
        record.exception = None
    rewritten = shallow_copy(log_record)
    rewritten.log_record = record
    return rewritten
