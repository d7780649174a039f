"""The log API and SDK under one set of names. They lost their leading underscore in 1.46."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from opentelemetry import context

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
        return LoggerProvider(**options)
    finally:
        making_private_provider.reset(token)


def otlp_exporter_class(protocol: str) -> Any:
    """The OTLP log exporter for `grpc` or `http/protobuf`. It is imported only now, as that is slow."""
    transport = "grpc" if protocol == "grpc" else "http"
    return importlib.import_module(
        f"opentelemetry.exporter.otlp.proto.{transport}.{_PREFIX}log_exporter"
    ).OTLPLogExporter


def log_processors(provider: Any) -> tuple[Any, ...]:
    multi = provider._multi_log_record_processor
    return tuple(getattr(multi, "_log_record_processors", (multi,)))


def smallest_queue(provider: Any, default: int) -> int:
    """How many records fit into the smallest batch queue. A full one drops its oldest."""
    batchers = (getattr(processor, "_batch_processor", None) for processor in log_processors(provider))
    return min((getattr(batcher, "_max_queue_size", default) for batcher in batchers), default=default)


@contextmanager
def instrumentation_suppressed() -> Iterator[None]:
    """Keep an exporter's own HTTP calls from being traced."""
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)
