"""A record as a log record, and the two ways out: a LoggerProvider, or exporters of our own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import NonRecordingSpan, SpanContext, set_span_in_context

from agent_capture.core.limits import Limits
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.pipeline.truncate import log_form
from agent_capture.sdk import logs
from agent_capture.sdk.copying import shallow_copy
from agent_capture.sdk.log_gate import RECORD_SCOPE

_MAX_BATCH_RECORDS = 512
_DEFAULT_QUEUE = 2048


class _LogRecord(logs.LogRecord):
    __slots__ = ()
    # The SDK's batch processor copies each record.
    __copy__ = shallow_copy


class Parcel(Struct, frozen=True):
    """A record, ready to leave."""

    log_record: logs.LogRecord
    size: int
    cut: bool


def pack(
    record: CaptureRecord, limits: Limits, span_context: SpanContext, timestamp: int, measures: Mapping[str, Any]
) -> Parcel:
    """Make a record's log record."""
    body, attributes, size, cut = log_form(record, limits)
    attributes.update(measures)
    log_record = _LogRecord(
        timestamp=timestamp,
        context=set_span_in_context(NonRecordingSpan(span_context), Context()),
        severity_number=logs.SeverityNumber.INFO,
        severity_text="INFO",
        body=body,
        attributes=attributes,
        event_name=RECORD_EVENT_NAME,
    )
    return Parcel(log_record, size, cut)


class ProviderOutlet:
    """Emits through the application's LoggerProvider.

    The SDK bounds its batches by count alone, and a full queue drops its oldest. So this flushes before our
    records could overfill either.
    """

    def __init__(self, provider: logs.LoggerProvider) -> None:
        self.provider = provider
        self._logger = provider.get_logger(RECORD_SCOPE.name, RECORD_SCOPE.version)
        self._blank = logs.ReadWriteLogRecord(logs.LogRecord(), provider.resource, RECORD_SCOPE)
        self._bytes = self._records = self._max_records = 0

    def send(self, parcel: Parcel, limits: Limits) -> None:
        if self._records >= self._max_records or self._bytes + parcel.size > limits.max_batch_bytes:
            self.flush()
            self._max_records = min(_MAX_BATCH_RECORDS, logs.smallest_queue(self.provider, _DEFAULT_QUEUE) // 2)
        # Our attributes are valid, so this goes round the SDK's check of them, which would double an emit's cost.
        ready = shallow_copy(self._blank)
        ready.log_record, ready.resource = parcel.log_record, self.provider.resource
        self._logger.emit(ready)
        self._bytes += parcel.size
        self._records += 1

    def flush(self) -> None:
        if self._records:
            self._bytes = self._records = 0
            self.provider.force_flush()


class ExporterOutlet:
    """Exports on the caller's thread, in batches that are bounded in bytes, and counts what was accepted."""

    def __init__(self, exporters: Sequence[Any]) -> None:
        self.exporters = exporters
        self.accepted = self.refused = 0
        self._batch: list[logs.ReadableLogRecord] = []
        self._bytes = 0

    def send(self, parcel: Parcel, limits: Limits, resource: Resource) -> None:
        if len(self._batch) >= _MAX_BATCH_RECORDS or self._bytes + parcel.size > limits.max_batch_bytes:
            self.flush()
        self._batch.append(logs.ReadableLogRecord(parcel.log_record, resource, RECORD_SCOPE))
        self._bytes += parcel.size

    def flush(self) -> None:
        batch, self._batch, self._bytes = self._batch, [], 0
        if not batch:
            return
        if all([_export(exporter, batch) for exporter in self.exporters]):  # noqa: C419
            self.accepted += len(batch)
        else:
            self.refused += len(batch)

    def close(self) -> None:
        for exporter in self.exporters:
            with suppress(Exception):
                exporter.shutdown()


def _export(exporter: Any, batch: list[logs.ReadableLogRecord]) -> bool:
    try:
        with logs.instrumentation_suppressed():
            # By name: before 1.46 there are two result enums.
            return getattr(exporter.export(batch), "name", None) != "FAILURE"
    except BaseException:
        return False
