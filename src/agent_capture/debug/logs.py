"""Raw turns as log records, for an exporter of their own. No provider of the application's sees them."""

from typing import Any

from opentelemetry.sdk.resources import Resource

from agent_capture.composing import name_of
from agent_capture.core.json_values import utf8_size
from agent_capture.core.span import ResourceView
from agent_capture.debug.bodies import TRUNCATED_KEY, cut, encode
from agent_capture.debug.queued import MAX_QUEUE_BYTES, Entry, QueuedSink
from agent_capture.otlp.client import export_all
from agent_capture.otlp.encoding import SEVERITY_DEBUG, LogData, span_ids
from agent_capture.sdk.exporters import client_for

# Together under the 4 MiB that a gRPC receiver accepts.
MAX_LOG_BODY_BYTES = 3 * 1024 * 1024
_MAX_REASONING_BYTES = 512 * 1024
_RECORD_BYTES = 1024
_RETRY_SECONDS = 3.0


class LogDebugCapture(QueuedSink):
    """Sends `agent_capture.debug.request` and `.response` log records, whose body is JSON text, to `exporter` alone."""

    batch_items = 512

    def __init__(self, exporter: Any, *, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if isinstance(exporter, type) or not callable(getattr(exporter, "export", None)):
            raise TypeError(f"exporter must be a log record exporter, not {type(exporter).__name__}")
        super().__init__(max_queue_bytes)
        self.exporter = exporter
        self.destination = name_of(exporter)
        self._client = client_for(exporter)
        self._default_resource = Resource.create()

    def _needs_native_thread(self) -> bool:
        return self._client.blocks_green_threads

    def _write(self, entries: list[Entry]) -> None:
        logs = [_log_of(entry, self.resource or self._default_resource) for entry in entries]
        cut_bodies = sum(TRUNCATED_KEY in log.attributes for log in logs)
        if cut_bodies:
            self._counters.problem("debug_body_cut", count=cut_bodies)
        result = export_all(self._client, logs, _RETRY_SECONDS)
        if result.accepted < len(logs):
            self._counters.problem("debug_export_failed", result.failure, len(logs) - result.accepted)


def _log_of(entry: Entry, resource: ResourceView) -> LogData:
    attributes: dict[str, Any] = {
        "gen_ai.agent.name": entry.section,
        "agent_capture.debug.execution": entry.execution,
        "agent_capture.debug.turn_index": entry.turn_index,
        "agent_capture.debug.source": entry.source,
    }
    body = entry.body
    if len(body) > MAX_LOG_BODY_BYTES:
        # As a JSON string the head can double in size.
        body = encode(cut(body, MAX_LOG_BODY_BYTES // 2))
        attributes[TRUNCATED_KEY] = True
    reasoning = entry.reasoning_content or ""
    if utf8_size(reasoning) > _MAX_REASONING_BYTES:
        reasoning = reasoning.encode()[:_MAX_REASONING_BYTES].decode(errors="ignore")
        attributes[TRUNCATED_KEY] = True
    if entry.finish_reason:
        attributes["agent_capture.debug.finish_reason"] = entry.finish_reason
    if reasoning:
        attributes["agent_capture.debug.reasoning_content"] = reasoning
    trace_id, span_id = span_ids(entry.execution)
    return LogData(
        f"agent_capture.debug.{entry.kind}",
        body.decode(),
        attributes,
        resource,
        entry.timestamp,
        size=len(body) + utf8_size(reasoning) + _RECORD_BYTES,
        trace_id=trace_id,
        span_id=span_id,
        severity_number=SEVERITY_DEBUG,
        severity_text="DEBUG",
    )
