"""Start-up time, each sample in a fresh interpreter."""

import os
import subprocess
import sys

from benchmarks.harness.ours import zero_code_environment

_BY_CODE = """
import time
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor, InMemoryLogRecordExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

tracer_provider, logger_provider = TracerProvider(), LoggerProvider()
tracer_provider.add_span_processor(BatchSpanProcessor(InMemorySpanExporter()))
logger_provider.add_log_record_processor(BatchLogRecordProcessor(InMemoryLogRecordExporter()))
sdk = time.process_time()
import agent_capture
imported = time.process_time()
agent_capture.install(tracer_provider, logger_provider)
print(sdk, imported - sdk, time.process_time() - imported)
"""
_ZERO_CODE = "import time; print(time.process_time())"


def startup_ms() -> dict[str, float]:
    sdk, importing, installing = _milliseconds([sys.executable, "-c", _BY_CODE])
    command = ["opentelemetry-instrument", sys.executable, "-c", _ZERO_CODE]
    (without,) = _milliseconds(
        command, **zero_code_environment(), OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="agent_capture"
    )
    (with_us,) = _milliseconds(command, **zero_code_environment())
    return {
        "sdk": sdk,
        "import": importing,
        "install": installing,
        "launcher": without,
        "zero-code": with_us - without,
    }


def _milliseconds(command: list[str], **variables: str) -> list[float]:
    # An installed package has its bytecode cached.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [float(seconds) * 1000 for seconds in printed.split()]
