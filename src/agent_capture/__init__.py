"""Turn AI agent runs into eval cases, and keep prompts out of your OpenTelemetry data."""

from agent_capture.model.event import CaptureEvent, ToolActivity
from agent_capture.model.limits import Limits
from agent_capture.model.record import CAPTURE_SCHEMA_VERSION, CaptureRecord, default_redactor, redact_text
from agent_capture.model.store import CaptureStore
from agent_capture.version import __version__

__all__ = [
    "CAPTURE_SCHEMA_VERSION",
    "CaptureEvent",
    "CaptureRecord",
    "CaptureStore",
    "Limits",
    "ToolActivity",
    "__version__",
    "default_redactor",
    "redact_text",
]
