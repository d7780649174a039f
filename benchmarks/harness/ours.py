"""The plain SDK with agent_capture installed, in each of its modes."""

import logging
import os
from dataclasses import replace
from typing import Any

from opentelemetry.sdk.trace.sampling import Sampler

import agent_capture
from agent_capture import CaptureRecord, ToolActivity
from agent_capture.redactors import mask
from agent_capture.sdk.logs import (
    BatchLogRecordProcessor,
    LoggerProvider,
    get_logger_provider,
    otlp_exporter_class,
)
from benchmarks.harness.pipeline import Pipeline, exporting, loopback_url, mask_emails, plain
from benchmarks.harness.receiver import Receiver


def with_logs(pipeline: Pipeline, provider: Any = None) -> Pipeline:
    """Log records leave by the SDK's batch processor and its OTLP exporter, to a receiver in another process."""
    provider, receiver = provider or LoggerProvider(), Receiver()
    provider.add_log_record_processor(BatchLogRecordProcessor(otlp_exporter_class("http/protobuf")(receiver.url)))
    return replace(pipeline, logger_provider=provider, logs=receiver)


def not_installed(sampler: Sampler | None = None) -> Pipeline:
    return with_logs(plain(sampler))


def installed(records: str | None, sampler: Sampler | None = None, **settings: Any) -> Pipeline:
    logging.getLogger("agent_capture").setLevel(logging.ERROR)  # The checks read its losses from `stats`.
    base = not_installed(sampler)
    processor = agent_capture.install(base.provider, base.logger_provider, **settings)
    return replace(base, play=None, processor=processor, records=records, exports_payloads=False, masks=True)


def not_kept(sampler: Sampler | None = None) -> Pipeline:
    return installed(None, sampler, rule=lambda event: event.failed)


def not_suspicious() -> Pipeline:
    return installed(None, rule="suspicious")


def structure_only() -> Pipeline:
    return installed("omitted")


def masked() -> Pipeline:
    return installed("redacted", redactor=mask_record)


def built_in_mask() -> Pipeline:
    return installed("redacted", redactor=mask)


def with_conversation() -> Pipeline:
    return installed("redacted", redactor=mask, conversation=True)


def zero_code_environment() -> dict[str, str]:
    exporters = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    return {**exporters, "OTEL_EXPORTER_OTLP_ENDPOINT": loopback_url()}


def zero_code() -> Pipeline:
    """`structure_only`, set up by what `opentelemetry-instrument` runs when Python starts."""
    from opentelemetry.instrumentation.auto_instrumentation import initialize
    from opentelemetry.trace import get_tracer_provider

    os.environ.update(zero_code_environment())
    initialize(swallow_exceptions=False)
    provider = get_tracer_provider()
    return with_logs(Pipeline(provider, exporting(provider), records="omitted"), get_logger_provider())


def mask_record(record: CaptureRecord) -> CaptureRecord:
    """The peers' e-mail mask, as a redactor."""
    calls = (ToolActivity(c.name, _masked(c.arguments), _masked(c.result), c.error) for c in record.tool_calls)
    return replace(
        record,
        input_text=mask_emails(record.input_text),
        output_text=mask_emails(record.output_text),
        tool_calls=tuple(calls),
    )


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        return mask_emails(value)
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return value
