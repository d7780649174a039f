"""Raw turns as log records, for an exporter of their own. No provider of the application's sees them."""

import re
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, Span, SpanContext, set_span_in_context

from agent_capture.composing import name_of
from agent_capture.core.json_values import utf8_size
from agent_capture.core.limits import Limits
from agent_capture.debug.bodies import TRUNCATED_KEY, cut, encode
from agent_capture.debug.queued import MAX_QUEUE_BYTES, Entry, QueuedSink
from agent_capture.pipeline.delivery import ExporterOutlet, Parcel
from agent_capture.sdk.logs import LogRecord, SeverityNumber

# Together under the 4 MiB that a gRPC receiver accepts.
MAX_LOG_BODY_BYTES = 3 * 1024 * 1024
_MAX_REASONING_BYTES = 512 * 1024
_RECORD_BYTES = 1024
_LIMITS = Limits()
_INVOCATION_ID = re.compile("([0-9a-f]{32})-([0-9a-f]{16})")


class LogDebugCapture(QueuedSink):
    """Sends `agent_capture.debug.request` and `.response` log records, whose body is JSON text, to `exporter` alone."""

    def __init__(self, exporter: Any, *, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if isinstance(exporter, type) or not callable(getattr(exporter, "export", None)):
            raise TypeError(f"exporter must be a log record exporter, not {type(exporter).__name__}")
        self.exporter = exporter
        super().__init__(max_queue_bytes)
        self.destination = name_of(exporter)

    def _reset(self) -> None:
        super()._reset()
        self._outlet = ExporterOutlet([self.exporter])

    def _write(self, entry: Entry) -> None:
        parcel = _pack(entry)
        if parcel.cut:
            self._count("debug_body_cut")
        self.resource = self.resource or Resource.create()
        self._outlet.send(parcel, _LIMITS, self.resource)
        self._count_refused()

    def _end_batch(self) -> None:
        self._outlet.flush()
        self._count_refused()

    def _count_refused(self) -> None:
        refused, self._outlet.refused = self._outlet.refused, 0
        if refused:
            self._count("debug_export_failed", count=refused)


def _pack(entry: Entry) -> Parcel:
    attributes: dict[str, Any] = {
        "gen_ai.agent.name": entry.section,
        "agent_capture.debug.execution": entry.execution,
        "agent_capture.debug.turn_index": entry.turn_index,
        "agent_capture.debug.source": entry.source,
    }
    body, reasoning = entry.body, entry.reasoning_content or ""
    if len(body) > MAX_LOG_BODY_BYTES:
        # As a JSON string the head can double in size.
        body = encode(cut(body, MAX_LOG_BODY_BYTES // 2))
        attributes[TRUNCATED_KEY] = True
    if utf8_size(reasoning) > _MAX_REASONING_BYTES:
        reasoning = reasoning.encode()[:_MAX_REASONING_BYTES].decode(errors="ignore")
        attributes[TRUNCATED_KEY] = True
    if entry.finish_reason:
        attributes["agent_capture.debug.finish_reason"] = entry.finish_reason
    if reasoning:
        attributes["agent_capture.debug.reasoning_content"] = reasoning
    record = LogRecord(
        timestamp=entry.timestamp,
        context=set_span_in_context(_run_span(entry.execution), Context()),
        severity_number=SeverityNumber.DEBUG,
        severity_text="DEBUG",
        body=body.decode(),
        attributes=attributes,
        event_name=f"agent_capture.debug.{entry.kind}",
    )
    return Parcel(record, len(body) + utf8_size(reasoning) + _RECORD_BYTES, TRUNCATED_KEY in attributes)


def _run_span(execution: str) -> Span:
    ids = _INVOCATION_ID.fullmatch(execution)
    return NonRecordingSpan(SpanContext(int(ids[1], 16), int(ids[2], 16), is_remote=False)) if ids else INVALID_SPAN
