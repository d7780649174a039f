"""Small programs, run in a fresh process."""

import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """
import os, sys, time
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
import agent_capture
from agent_capture.sdk import logs
from tests.support import runs

class Printing(logs.InMemoryLogRecordExporter):
    def export(self, batch):
        os.write(1, "".join("{agentName}:{status}\\n".format(**item.log_record.body) for item in batch).encode())

def set_providers():
    trace.set_tracer_provider(TracerProvider())
    logger_provider = logs.LoggerProvider()
    logger_provider.add_log_record_processor(logs.BatchLogRecordProcessor(Printing(), schedule_delay_millis=60_000))
    logs.set_logger_provider(logger_provider)

def slow(event):
    time.sleep(0.02)
    return True

tracer = trace.get_tracer("app")
"""


def program(source, returncode=0, first=""):
    """The lines that a fresh process prints: `agent:status` for each exported record.

    `first` runs before any import.
    """
    command = [sys.executable, "-c", first + PRELUDE + textwrap.dedent(source)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)
    assert done.returncode == returncode, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout.split()
