"""Real SDK providers that export to memory, and a leak check on the bytes that would go on the wire.

pipeline = Pipeline(rule=..., redactor=...)
with pipeline.tracer().start_as_current_span(...): ...
pipeline.records(); pipeline.assert_no_leak("secret")
"""

import json

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agent_capture
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.sdk.logs import InMemoryLogRecordExporter, LoggerProvider, SimpleLogRecordProcessor

try:
    from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
except ImportError:
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs

open_pipelines = []


class Pipeline:
    """Each signal has one exporter added before `install()` and one after. `settings` are those of `install()`."""

    def __init__(self, *, guarded=True, sampler=None, span_limits=None, **settings):
        self.tracer_provider = TracerProvider(sampler, shutdown_on_exit=False, span_limits=span_limits)
        self.logger_provider = LoggerProvider(shutdown_on_exit=False)
        self._span_exporters, self._log_exporters = [], []
        self._add_exporters()
        self.processor = None
        if guarded:
            self.processor = agent_capture.install(self.tracer_provider, self.logger_provider, **settings)
        self._add_exporters()
        open_pipelines.append(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _add_exporters(self):
        self._span_exporters.append(InMemorySpanExporter())
        self._log_exporters.append(InMemoryLogRecordExporter())
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self._span_exporters[-1]))
        self.logger_provider.add_log_record_processor(SimpleLogRecordProcessor(self._log_exporters[-1]))

    def tracer(self, scope="app"):
        return self.tracer_provider.get_tracer(scope)

    def logger(self, scope="app"):
        return self.logger_provider.get_logger(scope)

    def flush(self):
        assert self.tracer_provider.force_flush(20_000), "runs are still being captured"

    def spans(self):
        return list(self._span_exporters[0].get_finished_spans())

    def span(self, name):
        [span] = [span for span in self.spans() if span.name == name]
        return span

    def logs(self):
        """The exported log records, without capture's own."""
        return [item.log_record for item in self._log_exporters[0].get_finished_logs() if not _is_record(item)]

    def record_logs(self):
        self.flush()
        return [item.log_record for item in self._log_exporters[0].get_finished_logs() if _is_record(item)]

    def records(self):
        return [CaptureRecord.from_log_body(log.body) for log in self.record_logs()]

    def stats(self):
        self.flush()
        return self.processor.stats

    def wire_bytes(self, with_records=True):
        """OTLP protobuf of all that any exporter was given."""
        self.flush()
        messages = [encode_spans(exporter.get_finished_spans()) for exporter in self._span_exporters]
        for exporter in self._log_exporters:
            messages.append(encode_logs([i for i in exporter.get_finished_logs() if with_records or not _is_record(i)]))
        return b"".join(message.SerializeToString() for message in messages)

    def assert_no_leak(self, *texts, with_records=True):
        wire = self.wire_bytes(with_records)
        assert texts and wire, "there is nothing to check"
        leaked = [text for text in texts if text.encode() in wire or json.dumps(text)[1:-1].encode() in wire]
        assert not leaked, f"{leaked} reached an exporter"

    def close(self):
        if self in open_pipelines:
            open_pipelines.remove(self)
            self.tracer_provider.shutdown()
            self.logger_provider.shutdown()


def _is_record(item):
    return item.log_record.event_name == RECORD_EVENT_NAME
