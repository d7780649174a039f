"""A record as a block of text for people to read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from agent_capture.core.conversation import Conversation, Message, ToolCall, Turn
from agent_capture.core.event import ToolActivity
from agent_capture.core.feedback import Feedback
from agent_capture.core.json_values import as_text
from agent_capture.core.record import CaptureRecord
from agent_capture.terminal import format_duration, further_fields, one_line, printable, shortened

MAX_CHARACTERS = 400

_STATUS_STYLES = {"completed": "green", "failed": "red", "interrupted": "cyan"}
_MIN_TEXT_WIDTH = 20
_ASCII_GUIDES = str.maketrans("├└│─", "|`|-")

_Piece = tuple[str, str]
"""A text and its style."""


def write(views: Sequence[RenderableType], out: IO[str]) -> None:
    """Print in one write, so that blocks from several threads do not mix. What `out` cannot encode is escaped."""
    console = Console(file=out, soft_wrap=True)
    text = "".join([_rendered(view, console) for view in views])
    out.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
    out.flush()


def _rendered(view: RenderableType, console: Console) -> str:
    """Return a view as the text that `console` would print."""
    # Rich takes 400 µs for a record, and a file or a pipe needs none of its styles and folding.
    is_file_or_pipe = not console.is_terminal and not console.is_jupyter
    if isinstance(view, RecordView) and not view.wrap and is_file_or_pipe:
        return view.plain(ascii_only=not console.encoding.startswith("utf"))
    with console.capture() as capture:
        console.print(view)
    return capture.get()


class _Row(NamedTuple):
    """A text with its label to the left."""

    label: str
    pieces: Sequence[_Piece]
    guide: str = ""
    """What stands under the label, if the text takes further lines."""

    def margins(self, ascii_only: bool) -> tuple[str, str]:
        """Return what stands before the first line, and before each further one."""
        label, guide = self.label, self.guide.ljust(len(self.label))
        if ascii_only:
            return label.translate(_ASCII_GUIDES), guide.translate(_ASCII_GUIDES)
        return label, guide


@dataclass(frozen=True)
class RecordView:
    """One record as a Rich renderable: status, agent, duration, tokens, issue, texts, the tool tree and feedback."""

    record: CaptureRecord
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Those of its log record. They have the number of turns, and in release 0.1 the duration and the tokens."""
    max_characters: int | None = MAX_CHARACTERS
    """Each longer text is cut. None shows everything."""
    wrap: bool = False
    """Fold long lines everywhere. By default only a terminal does, so that piped text can be searched."""
    feedback: Feedback | None = None
    whole_conversation: bool = False
    """Whether to show instructions, earlier tool calls, turns and documents. The texts of the history always show."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        wrap = self.wrap or options.is_terminal
        for row in self._rows():
            margin, guide = row.margins(options.ascii_only)
            text = Text.assemble(*row.pieces)
            width = max(options.max_width - cell_len(margin), _MIN_TEXT_WIDTH)
            lines = text.wrap(console, width, tab_size=4) if wrap else text.split()
            for line in lines:
                line.rstrip()
                yield Text.assemble((margin, "dim"), line, no_wrap=True)
                margin = guide
        yield Text()

    def plain(self, ascii_only: bool) -> str:
        """Return the block with no style, and with no line folded."""
        lines = []
        for row in self._rows():
            margin, guide = row.margins(ascii_only)
            text = "".join([text for text, _ in row.pieces])
            for line in text.removesuffix("\n").split("\n"):
                lines.append(margin + line.rstrip())
                margin = guide
        return "\n".join(lines).expandtabs() + "\n\n"

    @property
    def _has_content(self) -> bool:
        return self.record.content == "redacted"

    def _rows(self) -> Iterator[_Row]:
        yield from self._summary_rows()
        yield from self._run_rows()
        if self.feedback is not None:
            verdict = ("good", "green") if self.feedback.good else ("bad", "red")
            comment = self._content(self.feedback.comment or "")
            yield _Row(_label("rated"), [verdict, ("  ", ""), comment])

    def _summary_rows(self) -> Iterator[_Row]:
        """Yield the heading, and the rows that say which run this is and why it was kept."""
        record = self.record
        yield _Row("", self._heading())
        yield _Row(_label("run"), [(one_line(record.invocation_id), "dim")])
        yield _Row(_label("kept"), [(one_line(", ".join(self._notes())), "dim")])
        if record.issue:
            details = [record.issue, *(record.signals or ()), record.error_site]
            yield _Row(_label("issue"), [(one_line(", ".join(filter(None, details))), "yellow")])
        for name, text in further_fields(record):
            yield _Row(_label(name), [self._content(text)])

    def _run_rows(self) -> Iterator[_Row]:
        """Yield what happened in the run, from the earlier messages to the output."""
        record, conversation = self.record, self._conversation()
        yield from self._earlier_rows(conversation)
        if self._has_content and record.input_text:
            yield _Row(_label("input"), [self._content(record.input_text)])
        for number, turn in enumerate(conversation.turns, 1):
            yield from self._turn_rows(number, turn)
        yield from self._tool_rows("tools", record.tool_calls)
        for number, document in enumerate(conversation.documents, 1):
            yield _Row(_label(f"doc {number}"), [self._content(document)])
        if self._has_content and record.output_text:
            yield _Row(_label("output"), [self._content(record.output_text)])

    def _heading(self) -> list[_Piece]:
        record = self.record
        status = record.status
        if record.error_type:
            status += f" ({record.error_type})"
        style = f"bold {_STATUS_STYLES.get(record.status, 'yellow')}"
        figures = "".join(f"  {one_line(figure)}" for figure in self._figures())
        return [(one_line(status), style), ("  ", ""), (one_line(record.agent_name), "bold"), (figures, "")]

    def _figures(self) -> Iterator[str]:
        """Yield the heading's duration, turns, tokens and release, where they are known."""
        record, attributes = self.record, self.attributes
        duration = attributes.get("agent_capture.duration_ms", record.duration_ms)
        if isinstance(duration, (int, float)) and 0 <= duration < 2**63:
            yield format_duration(duration)
        turns = attributes.get("agent_capture.model_turns")
        if turns:
            yield "1 turn" if turns == 1 else f"{turns} turns"
        input_tokens = attributes.get("gen_ai.usage.input_tokens", record.input_tokens) or 0
        output_tokens = attributes.get("gen_ai.usage.output_tokens", record.output_tokens) or 0
        if input_tokens or output_tokens:
            yield f"tokens {input_tokens} in, {output_tokens} out"
        if record.release:
            yield f"release {record.release}"

    def _notes(self) -> Iterator[str]:
        """Yield when and why the record was kept, and what it holds."""
        record = self.record
        yield record.captured_at[:19].replace("T", " ") + " UTC"
        if record.reasons:
            yield "by " + " and ".join(record.reasons)
        # Not "redacted": the redactor may have been `keep_all`.
        yield "with content" if self._has_content else "structure only"
        if record.truncated:
            yield "truncated"
        if record.user_hash:
            yield f"user {record.user_hash}"

    def _conversation(self) -> Conversation:
        """Return as much of the conversation as is shown."""
        conversation = self.record.conversation
        if conversation is None or not self._has_content:
            return Conversation()
        if self.whole_conversation:
            return conversation
        texts = [Message(message.role, message.text) for message in conversation.history if message.text]
        return Conversation(history=tuple(texts))

    def _earlier_rows(self, conversation: Conversation) -> Iterator[_Row]:
        if conversation.instructions:
            yield _Row(_label("system"), [self._content(conversation.instructions, "dim")])
        if conversation.history_cut:
            yield _Row(_label("earlier"), [("(older messages were cut)", "yellow")])
        for message in conversation.history:
            yield _Row(_label("earlier"), [self._content(f"{message.role}: {message.text}", "dim")])
            yield from self._tool_rows("", _as_activities(message.tool_calls))

    def _turn_rows(self, number: int, turn: Turn) -> Iterator[_Row]:
        line = [(one_line(turn.agent or self.record.agent_name), "bold")]
        if turn.finish_reason:
            line.append((one_line(f" ({turn.finish_reason})"), "dim"))
        if turn.error_type:
            line.append((one_line(f" ({turn.error_type})"), "red"))
        if turn.text:
            line += [(": ", ""), self._content(turn.text)]
        yield _Row(_label(f"turn {number}"), line)
        yield from self._tool_rows("", _as_activities(turn.tool_calls))

    def _tool_rows(self, name: str, calls: Sequence[ToolActivity]) -> Iterator[_Row]:
        for number, call in enumerate(calls, 1):
            label = _label(name if number == 1 else "")
            yield from self._call_rows(call, label, is_last=number == len(calls))

    def _call_rows(self, call: ToolActivity, label: str, is_last: bool) -> Iterator[_Row]:
        """Yield one branch of the tool tree: the call, and below it the result."""
        branch, trunk = ("└─ ", "   ") if is_last else ("├─ ", "│  ")
        guide = " " * len(label) + trunk
        line = [(one_line(call.name), "cyan")]
        if call.agent:
            line.append((one_line(f" by {call.agent}"), "dim"))
        if call.error:
            line.append((one_line(f" ({call.error_type or 'error'})"), "red"))
        if self._has_content and call.arguments is not None:
            line += [(" ", ""), self._content(call.arguments)]
        yield _Row(label + branch, line, guide)
        if self._has_content and call.result is not None:
            yield _Row(guide + "-> ", [self._content(call.result)], guide)

    def _content(self, value: Any, style: str = "") -> _Piece:
        """Return a value as text that is cut to `max_characters` and safe to print."""
        return printable(shortened(as_text(value), self.max_characters)), style


def _label(name: str) -> str:
    return f"  {name:<7} "


def _as_activities(calls: Sequence[ToolCall]) -> list[ToolActivity]:
    return [ToolActivity(call.name, call.arguments, call.result) for call in calls]
