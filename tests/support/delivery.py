"""An application whose LoggerProvider a test fills itself, and ways for a receiver to turn records down."""

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.sdk import logs
from tests.support import runs
from tests.support.pipeline import open_pipelines
from tests.support.receivers import GrpcReceiver


class Application:
    def __init__(self, *log_processors, logger_provider=None, **settings):
        self.tracer_provider = TracerProvider(shutdown_on_exit=False)
        self.logger_provider = logger_provider or logs.LoggerProvider(shutdown_on_exit=False)
        for processor in log_processors:
            self.logger_provider.add_log_record_processor(processor)
        self.processor = agent_capture.install(self.tracer_provider, self.logger_provider, **settings)
        open_pipelines.append(self)

    def run(self, count=1, **options):
        for _ in range(count):
            runs.run(self.tracer_provider.get_tracer("app"), **options)

    def outcome(self, timeout_millis=20_000):
        """`(emitted, dropped, pending)` after a flush."""
        self.processor.force_flush(timeout_millis)
        stats = self.processor.stats
        return stats.emitted, stats.dropped, stats.pending

    def close(self):
        open_pipelines.remove(self)
        self.processor.shutdown(200)
        self.logger_provider.shutdown()


def sdk_exporter(backend, **options):
    """The SDK's own OTLP exporter to this receiver."""
    if isinstance(backend, GrpcReceiver):
        return logs.otlp_exporter_class("grpc")(endpoint=backend.endpoint, **options)
    return logs.otlp_exporter_class("http/protobuf")(endpoint=f"{backend.endpoint}/v1/logs", **options)


def batching(backend, **options):
    return logs.BatchLogRecordProcessor(sdk_exporter(backend), **options)


def answer(backend, http_status, grpc_code):
    if isinstance(backend, GrpcReceiver):
        return getattr(grpc.StatusCode, grpc_code), "", ()
    return http_status, {}, b""


def go_down(backend):
    backend.refuse = lambda request: answer(backend, 503, "UNAVAILABLE")


def come_back(backend):
    backend.refuse = lambda request: None


def partial_success(backend, rejected):
    body = ExportLogsServiceResponse(partial_success={"rejected_log_records": rejected}).SerializeToString()
    return body if isinstance(backend, GrpcReceiver) else (200, {}, body)
