"""Where an application's normal telemetry goes. Each sets the global providers up, and sends to `url`."""

import logging

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import _logs as sdk_logs
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def otlp(url):
    """The SDK's exporters, and all of Python's logging from INFO up."""
    trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    _logs.set_logger_provider(sdk_logs.LoggerProvider())
    _logs.get_logger_provider().add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(f"{url}/v1/logs")))
    if hasattr(sdk_logs, "LoggingHandler"):
        handler = sdk_logs.LoggingHandler
    else:  # It moved in SDK 1.46.
        from opentelemetry.instrumentation.logging.handler import LoggingHandler as handler
    logging.basicConfig(level=logging.INFO, handlers=[handler()])


def logfire(url):
    import logfire

    advanced = logfire.AdvancedOptions(base_url=url)
    logfire.configure(token="not-a-real-token", console=False, fleet=False, advanced=advanced)


def langfuse(url):
    from langfuse import Langfuse

    Langfuse(public_key="not-a-real-key", secret_key="not-a-real-key", base_url=url)
