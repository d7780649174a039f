"""Turn AI agent runs into eval cases, and keep prompts out of your OpenTelemetry data."""

import importlib
from typing import TYPE_CHECKING, Any

from agent_capture.model.event import CaptureEvent, ToolActivity
from agent_capture.model.limits import Limits
from agent_capture.model.record import CAPTURE_SCHEMA_VERSION, CaptureRecord, default_redactor, redact_text
from agent_capture.model.store import CaptureStore
from agent_capture.version import __version__

if TYPE_CHECKING:
    from agent_capture import redactors, rules
    from agent_capture.capture.stats import Stats
    from agent_capture.config.install import install
    from agent_capture.conventions.reader import Reader
    from agent_capture.conventions.registry import register_reader
    from agent_capture.manual import invocation, tool
    from agent_capture.model.debug import DebugCapture, DebugEvent
    from agent_capture.processor import CaptureSpanProcessor
    from agent_capture.stores.local import LocalCaptureStore

__all__ = [
    "CAPTURE_SCHEMA_VERSION",
    "CaptureEvent",
    "CaptureRecord",
    "CaptureSpanProcessor",
    "CaptureStore",
    "DebugCapture",
    "DebugEvent",
    "Limits",
    "LocalCaptureStore",
    "Reader",
    "Stats",
    "ToolActivity",
    "__version__",
    "default_redactor",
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
    "DebugCapture": "model.debug",
    "DebugEvent": "model.debug",
    "LocalCaptureStore": "stores.local",
    "Reader": "conventions.reader",
    "Stats": "capture.stats",
    "install": "config.install",
    "invocation": "manual",
    "register_reader": "conventions.registry",
    "tool": "manual",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
        globals()[name] = value = getattr(module, name) if name in _HOMES else module
        return value

    def __dir__() -> list[str]:
        return __all__
