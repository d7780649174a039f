"""An application with its own providers, the SDK's stock batch processors, and capture installed."""

import json
import random
from contextlib import suppress
from pydoc_data.topics import topics

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpanExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import agent_capture
from agent_capture.sdk import logs
from tests.collector.servers import wait_until
from tests.support.pipeline import encode_logs

CANARY = "CANARY"
SPANS_PER_RUN = 4

_WORDS = [word for word in " ".join(topics.values()).split() if len(word) < 20]
_random = random.Random(0)


def prose(length):
    """Words drawn at random from Python's manual. Nothing repeats, so it compresses less than real text does."""
    return " ".join(_random.choices(_WORDS, k=length // 3 + 1))[:length]


def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def log_exporter(collector, protocol, **options):
    url = collector.endpoints[protocol] + ("" if protocol == "grpc" else "/v1/logs")
    return logs.otlp_exporter_class(protocol)(endpoint=url, **options)


def span_exporter(collector, protocol):
    url = collector.endpoints[protocol]
    return GrpcSpanExporter(url) if protocol == "grpc" else HttpSpanExporter(f"{url}/v1/traces")


class Application:
    """Its redactor changes nothing, so records hold the canary, and nothing else may."""

    def __init__(self, collector, protocol="grpc", version="1", **settings):
        resource = Resource.create({"service.version": version})
        self.tracers, self.loggers = TracerProvider(resource=resource), logs.LoggerProvider()
        self.tracers.add_span_processor(BatchSpanProcessor(span_exporter(collector, protocol), max_queue_size=50_000))
        self.loggers.add_log_record_processor(logs.BatchLogRecordProcessor(log_exporter(collector, protocol)))
        self._emitted = logs.InMemoryLogRecordExporter()
        self.loggers.add_log_record_processor(logs.SimpleLogRecordProcessor(self._emitted))
        settings.setdefault("redactor", lambda record: record)
        self.capture = agent_capture.install(self.tracers, self.loggers, **settings)
        self._tracer, self._logger = self.tracers.get_tracer("shop"), self.loggers.get_logger("shop")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        flushed = self.tracers.force_flush(120_000)
        self.tracers.shutdown()
        self.loggers.shutdown()
        assert flushed

    def run(self, question, answer="Tomorrow.", result=None, fail=False):
        """One request: a server span, an agent, a model call and a tool call."""
        # A loop like ours outruns any exporter, and past the memory limit content would rightly be dropped.
        wait_until(lambda: self.capture.stats.held_bytes < 24 * 2**20, "the backlog to shrink")
        question = f"{CANARY} {question}"
        with (
            suppress(ValueError),
            self._tracer.start_as_current_span("POST /chat"),
            agent_capture.invocation("support", question, tracer_provider=self.tracers) as run,
        ):
            with agent_capture.tool("lookup_order", {"order": f"{CANARY}-1", "depth": 2**70}) as call:
                call.set_result(result or {"status": f"{CANARY} shipped", "weight": 1.5, "notes": [None, "é🙂"]})
            with self._tracer.start_as_current_span("chat small") as chat:
                chat.set_attribute("gen_ai.operation.name", "chat")
                chat.set_attribute("gen_ai.input.messages", messages("user", question))
                if fail:
                    raise ValueError(f"The model refused: {question}")
                chat.set_attribute("gen_ai.output.messages", messages("assistant", answer))
            run.set_output(answer)

    def log(self, text):
        self._logger.emit(body=text, severity_number=logs.SeverityNumber.INFO)

    def otlp_requests(self):
        """The logs that were emitted, encoded in batches of the SDK's default size."""
        emitted = self._emitted.get_finished_logs()
        return [encode_logs(emitted[start : start + 512]).SerializeToString() for start in range(0, len(emitted), 512)]

    def records(self):
        """Those that were emitted, in order."""
        emitted = (item.log_record for item in self._emitted.get_finished_logs())
        return [agent_capture.CaptureRecord.from_log_body(log.body) for log in emitted if log.event_name]
