"""Debug capture: raw model turns, sent to a sink of their own and nowhere else."""

from agent_capture.debug.console import ConsoleDebugCapture
from agent_capture.debug.files import FileDebugCapture
from agent_capture.debug.logs import LogDebugCapture

__all__ = ["ConsoleDebugCapture", "FileDebugCapture", "LogDebugCapture"]
