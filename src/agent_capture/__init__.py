"""Turn AI agent runs into eval cases, and keep prompts out of your OpenTelemetry data.

PYTEST_DONT_REWRITE: without this word, pytest warns if a package that has a plug-in was imported before it started.
"""

import importlib
from typing import TYPE_CHECKING, Any

from agent_capture.background import importing
from agent_capture.core.conversation import Conversation
from agent_capture.core.event import CaptureEvent, ToolActivity
from agent_capture.core.limits import Limits
from agent_capture.core.record import CAPTURE_SCHEMA_VERSION, CaptureRecord, default_redactor, redact_text
from agent_capture.core.store import CaptureStore
from agent_capture.version import __version__

if TYPE_CHECKING:
    from agent_capture import redactors, rules
    from agent_capture.core.debug import DebugCapture, DebugEvent
    from agent_capture.installation import install
    from agent_capture.manual import invocation, tool
    from agent_capture.pipeline.counters import Stats
    from agent_capture.processor import CaptureSpanProcessor
    from agent_capture.readers.base import Reader
    from agent_capture.readers.registry import register_reader
    from agent_capture.sdk.feedback import current_run_id, feedback
    from agent_capture.stores.local import LocalCaptureStore

__all__ = [
    "CAPTURE_SCHEMA_VERSION",
    "CaptureEvent",
    "CaptureRecord",
    "CaptureSpanProcessor",
    "CaptureStore",
    "Conversation",
    "DebugCapture",
    "DebugEvent",
    "Limits",
    "LocalCaptureStore",
    "Reader",
    "Stats",
    "ToolActivity",
    "__version__",
    "current_run_id",
    "default_redactor",
    "feedback",
    "install",
    "invocation",
    "redact_text",
    "redactors",
    "register_reader",
    "rules",
    "tool",
]

# Loaded on first use: a program that only reads records needs no SDK, and one that only captures needs no store.
_HOMES = {
    "CaptureSpanProcessor": "processor",
    "DebugCapture": "core.debug",
    "DebugEvent": "core.debug",
    "LocalCaptureStore": "stores.local",
    "Reader": "readers.base",
    "Stats": "pipeline.counters",
    "current_run_id": "sdk.feedback",
    "feedback": "sdk.feedback",
    "install": "installation",
    "invocation": "manual",
    "register_reader": "readers.registry",
    "tool": "manual",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with importing():
            module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
        value = getattr(module, name) if name in _HOMES else module
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
