"""Records for people to read: `OTEL_LOGS_EXPORTER=agent_capture_console`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import IO, Any

from rich.console import RenderableType
from rich.text import Text

from agent_capture.core.json_values import as_text
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.record_view import MAX_CHARACTERS, RecordView, write
from agent_capture.sdk.logs import LogRecordExporter, LogRecordExportResult
from agent_capture.terminal import one_line, shortened


class ConsoleRecordExporter(LogRecordExporter):
    """Prints each record as one block, and any other log record as one line. Plain text unless `out` is a terminal."""

    def __init__(self, out: IO[str] | None = None, max_characters: int | None = MAX_CHARACTERS) -> None:
        self._out = out
        self._max_characters = max_characters

    def export(self, batch: Sequence[Any]) -> LogRecordExportResult:
        try:
            write([self._view(item.log_record) for item in batch], self._out or sys.stdout)
        except (OSError, ValueError):
            return LogRecordExportResult.FAILURE
        return LogRecordExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 30_000, **kwargs: Any) -> None:
        pass

    def _view(self, log: Any) -> RenderableType:
        """Return a record's block, or one line for any other log record."""
        if log.event_name == RECORD_EVENT_NAME:
            try:
                return RecordView(CaptureRecord.from_log_body(log.body), log.attributes or {}, self._max_characters)
            except ValueError as error:
                return Text(f"{RECORD_EVENT_NAME} cannot be read: {error}", "red")
        parts = (log.severity_text, log.event_name, log.body)
        line = " ".join(shortened(as_text(part), self._max_characters) for part in parts if part)
        return Text(one_line(line), "dim")
