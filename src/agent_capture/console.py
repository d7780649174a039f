"""Records for people to read: `OTEL_LOGS_EXPORTER=agent_capture_console`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import as_text
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.sdk.logs import LogRecordExporter, LogRecordExportResult
from agent_capture.terminal import one_line, printable

_STATUS_STYLES = {"completed": "green", "failed": "red", "interrupted": "cyan"}
_MAX_CHARACTERS = 400
_ASCII_GUIDES = str.maketrans("├└│─", "|`|-")


class ConsoleRecordExporter(LogRecordExporter):
    """Prints each record as one block, and any other log record as one line. Plain text unless `out` is a terminal."""

    def __init__(self, out: IO[str] | None = None, max_characters: int | None = _MAX_CHARACTERS) -> None:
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

    def _view(self, log: Any) -> RecordView | Text:
        if log.event_name == RECORD_EVENT_NAME:
            try:
                return RecordView(CaptureRecord.from_log_body(log.body), log.attributes or {}, self._max_characters)
            except ValueError as error:
                return Text(f"{RECORD_EVENT_NAME} cannot be read: {error}", "red")
        parts = (log.severity_text, log.event_name, log.body)
        line = " ".join(_shortened(as_text(part), self._max_characters) for part in parts if part)
        return Text(one_line(line), "dim")


def write(views: Sequence[Any], out: IO[str]) -> None:
    """Print in one write, so that blocks from several threads do not mix. What `out` cannot encode is escaped."""
    console = Console(file=out, soft_wrap=True)
    with console.capture() as capture:
        for view in views:
            console.print(view)
    out.write(capture.get().encode(console.encoding, "backslashreplace").decode(console.encoding))
    out.flush()


@dataclass(frozen=True)
class RecordView:
    """One record as a Rich renderable: status, agent, duration, tokens, texts and the tool tree."""

    record: CaptureRecord
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Those of its log record, for the duration and the tokens. A stored record has none."""
    max_characters: int | None = _MAX_CHARACTERS
    """Each longer text is cut. None shows everything."""
    wrap: bool | None = None
    """Whether long lines are folded. By default they are on a terminal only, so that piped text can be searched."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        wrap = options.is_terminal if self.wrap is None else self.wrap
        for label, guide, text in self._rows():
            if options.ascii_only:
                label, guide = label.translate(_ASCII_GUIDES), guide.translate(_ASCII_GUIDES)
            width = max(options.max_width - cell_len(label), 20)
            for number, line in enumerate(text.wrap(console, width, tab_size=4) if wrap else text.split()):
                line.rstrip()
                yield Text.assemble((guide.ljust(len(label)) if number else label, "dim"), line, no_wrap=True)
        yield Text()

    def _rows(self) -> Iterator[tuple[str, str, Text]]:
        """Each is a label, what stands under that label on further lines, and a text."""
        record = self.record
        yield "", "", self._heading()
        yield "  run     ", "", Text(one_line(record.invocation_id), "dim")
        yield "  kept    ", "", Text(one_line(", ".join(self._notes())), "dim")
        if record.content == "redacted" and record.input_text:
            yield "  input   ", "", self._content(record.input_text)
        for number, call in enumerate(record.tool_calls):
            yield from self._call_rows(call, "  tools   " if number == 0 else " " * 10, number + 1)
        if record.content == "redacted" and record.output_text:
            yield "  output  ", "", self._content(record.output_text)

    def _heading(self) -> Text:
        record = self.record
        status = record.status + (f" ({record.error_type})" if record.error_type else "")
        style = f"bold {_STATUS_STYLES.get(record.status, 'yellow')}"
        parts = [Text(one_line(status), style), Text(one_line(record.agent_name), "bold")]
        return Text("  ").join(parts + [Text(one_line(figure)) for figure in _figures(self.attributes)])

    def _notes(self) -> Iterator[str]:
        record = self.record
        yield record.captured_at[:19].replace("T", " ") + " UTC"
        if record.reasons:
            yield "by " + " and ".join(record.reasons)
        yield "redacted" if record.content == "redacted" else "structure only"
        if record.truncated:
            yield "truncated"

    def _call_rows(self, call: ToolActivity, label: str, position: int) -> Iterator[tuple[str, str, Text]]:
        branch, trunk = ("└─ ", "   ") if position == len(self.record.tool_calls) else ("├─ ", "│  ")
        guide = " " * len(label) + trunk
        line = Text.assemble((one_line(call.name), "cyan"), (" (error)" if call.error else "", "red"))
        shown = self.record.content == "redacted"
        if shown and call.arguments is not None:
            line.append(" ").append(self._content(call.arguments))
        yield label + branch, guide, line
        if shown and call.result is not None:
            yield guide + "-> ", guide, self._content(call.result)

    def _content(self, value: Any) -> Text:
        return Text(printable(_shortened(as_text(value), self.max_characters)))


def _figures(attributes: Mapping[str, Any]) -> Iterator[str]:
    duration = attributes.get("agent_capture.duration_ms")
    if isinstance(duration, (int, float)) and 0 <= duration < 2**63:
        yield f"{duration:.0f} ms" if duration < 999.5 else f"{duration / 1000:.1f} s"
    if turns := attributes.get("agent_capture.model_turns"):
        yield f"{turns} turn" if turns == 1 else f"{turns} turns"
    used, made = (attributes.get(f"gen_ai.usage.{kind}_tokens") or 0 for kind in ("input", "output"))
    if used or made:
        yield f"tokens {used} in, {made} out"


def _shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}... ({len(text) - limit:,} more characters)"
