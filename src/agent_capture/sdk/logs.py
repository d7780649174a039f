"""The log API and SDK under one set of names. They lost their leading underscore in 1.46."""

import importlib
from collections.abc import Sequence
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.core.span import ResourceView
from agent_capture.otlp.encoding import LogData
from agent_capture.sdk.copying import shallow_copy
from agent_capture.version import __version__

_PREFIX = "" if find_spec("opentelemetry.sdk.logs") else "_"

if TYPE_CHECKING or not _PREFIX:
    from opentelemetry.logs import LogRecord, SeverityNumber, get_logger_provider, set_logger_provider
    from opentelemetry.sdk.logs import LoggerProvider, LogRecordProcessor, ReadableLogRecord, ReadWriteLogRecord
    from opentelemetry.sdk.logs.export import (
        BatchLogRecordProcessor,
        ConsoleLogRecordExporter,
        InMemoryLogRecordExporter,
        LogRecordExporter,
        LogRecordExportResult,
        SimpleLogRecordProcessor,
    )
else:
    from opentelemetry._logs import LogRecord, SeverityNumber, get_logger_provider, set_logger_provider
    from opentelemetry.sdk._logs import LoggerProvider, LogRecordProcessor, ReadableLogRecord, ReadWriteLogRecord
    from opentelemetry.sdk._logs.export import (
        BatchLogRecordProcessor,
        ConsoleLogRecordExporter,
        InMemoryLogRecordExporter,
        LogRecordExporter,
        LogRecordExportResult,
        SimpleLogRecordProcessor,
    )

__all__ = [
    "BatchLogRecordProcessor",
    "ConsoleLogRecordExporter",
    "InMemoryLogRecordExporter",
    "LogRecord",
    "LogRecordExportResult",
    "LogRecordExporter",
    "LogRecordProcessor",
    "LoggerProvider",
    "ReadWriteLogRecord",
    "ReadableLogRecord",
    "SeverityNumber",
    "SimpleLogRecordProcessor",
    "get_logger_provider",
    "otlp_exporter_class",
    "private_logger_provider",
    "set_logger_provider",
]

API_MODULE = f"opentelemetry.{_PREFIX}logs._internal"

making_private_provider: ContextVar[bool] = ContextVar("agent_capture.making_private_provider", default=False)


def private_logger_provider(**options: Any) -> LoggerProvider:
    """A `LoggerProvider` that no guard adopts."""
    token = making_private_provider.set(True)
    try:
        provider = LoggerProvider(**options)
    finally:
        making_private_provider.reset(token)
    vars(provider._multi_log_record_processor)["_agent_capture_private"] = True
    return provider


def otlp_exporter_class(protocol: str) -> Any:
    """The OTLP log exporter for `grpc` or `http/protobuf`. It is imported only now, as that is slow."""
    transport = "grpc" if protocol == "grpc" else "http"
    return importlib.import_module(
        f"opentelemetry.exporter.otlp.proto.{transport}.{_PREFIX}log_exporter"
    ).OTLPLogExporter


def log_processors(provider: Any) -> tuple[Any, ...]:
    multi = provider._multi_log_record_processor
    return tuple(getattr(multi, "_log_record_processors", (multi,)))


def is_shut_down(processor: Any) -> bool:
    """Whether one of the SDK's own log record processors has been shut down."""
    return bool(getattr(processor, "_batch_processor", processor)._shutdown)


# Between our own log records and the SDK's

RECORD_SCOPE = InstrumentationScope(RECORD_SCOPE_NAME, __version__)


class Emitter:
    """Emits our log records through a provider's processors, with that provider's resource."""

    def __init__(self, provider: Any) -> None:
        self._logger = provider.get_logger(RECORD_SCOPE.name, RECORD_SCOPE.version)
        self._blank = ReadWriteLogRecord(LogRecord(), provider.resource, RECORD_SCOPE)

    @property
    def is_disabled(self) -> bool:
        if not hasattr(self._logger, "_multi_log_record_processor"):
            return True  # The SDK is switched off.
        config = getattr(self._logger, "_logger_config", None)
        return config is not None and not config.is_enabled

    def emit(self, log: LogData) -> None:
        # Our attributes are valid, so this goes round the SDK's check of them, which would double an emit's cost.
        ready = shallow_copy(self._blank)
        ready.log_record = _log_record(log)
        self._logger.emit(ready)


def readable_log_records(logs: Sequence[LogData]) -> list[ReadableLogRecord]:
    """What an exporter takes."""
    resources = {id(log.resource): log.resource for log in logs}
    converted = {key: _sdk_resource(resource) for key, resource in resources.items()}
    return [ReadableLogRecord(_log_record(log), converted[id(log.resource)], RECORD_SCOPE) for log in logs]


def log_data(log_record: Any, size: int) -> LogData:
    """One of our log records, as the application's processors have left it."""
    record = log_record.log_record
    return LogData(
        record.event_name or "",
        record.body,
        dict(record.attributes or {}),
        log_record.resource or Resource.get_empty(),
        record.timestamp,
        size,
        record.trace_id,
        record.span_id,
        int(record.trace_flags),
        getattr(record.severity_number, "value", 0),
        record.severity_text or "",
        record.observed_timestamp,
    )


def _log_record(log: LogData) -> LogRecord:
    span = NonRecordingSpan(SpanContext(log.trace_id, log.span_id, False, TraceFlags(log.trace_flags)))
    return LogRecord(
        timestamp=log.timestamp,
        observed_timestamp=log.observed_timestamp or None,
        context=set_span_in_context(span, Context()),
        severity_number=SeverityNumber(log.severity_number),
        severity_text=log.severity_text,
        body=log.body,
        attributes=log.attributes,
        event_name=log.event_name,
    )


def _sdk_resource(resource: ResourceView) -> Resource:
    if isinstance(resource, Resource):
        return resource
    return Resource(resource.attributes, getattr(resource, "schema_url", ""))
