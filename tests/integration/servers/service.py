"""An agent behind WSGI, ASGI and Celery. It does nothing of its own to flush or shut down.

The `OTEL_*` variables configure it. Each process leaves its final counts in the working directory.
"""

import dataclasses
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import agent_capture
from agent_capture import lifecycle
from agent_capture.sdk import logs
from agent_capture.sdk.engine import live_engines

if not live_engines():  # It is not under `opentelemetry-instrument`.
    tracers, loggers = TracerProvider(), logs.LoggerProvider()
    tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    loggers.add_log_record_processor(logs.BatchLogRecordProcessor(logs.otlp_exporter_class("http/protobuf")()))
    trace.set_tracer_provider(tracers)
    logs.set_logger_provider(loggers)
    agent_capture.install()


class FinalCounts:
    def __init__(self):
        [self.engine] = live_engines()
        lifecycle.on_exit(self.begin)

    def begin(self):
        # The engine registered first, so its wait is over when this one is called.
        return self.write

    def write(self, timeout):
        Path(f"counts-{os.getpid()}.json").write_text(json.dumps(dataclasses.asdict(self.engine.stats)))
        return True


final_counts = FinalCounts()


def answer(number):
    question = f"I am canary@example.com, about order {number}"
    with suppress(KeyError), agent_capture.invocation("support", question):
        with agent_capture.tool("lookup", {"question": question}):
            time.sleep(0.002)
            if int(number) % 3 == 0:
                raise KeyError(question)


def wsgi(environ, start_response):
    answer(environ["PATH_INFO"][1:])
    start_response("200 OK", [])
    return [b"ok"]


async def asgi(scope, receive, send):
    answer(scope["path"][1:])
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"ok"})
