"""Debug capture: raw model turns, sent to a sink of their own and nowhere else."""

from agent_capture.debug.console import ConsoleDebugCapture
from agent_capture.debug.sinks import FileDebugCapture, LogDebugCapture

__all__ = ["ConsoleDebugCapture", "FileDebugCapture", "LogDebugCapture"]
