"""The demo: play the scenes of `script.py` through an agent, and show what was sent beside what left the process."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from rich import box
from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from agent_capture.core.record import CaptureRecord
from agent_capture.demo.script import PRIVATE, SCENES, Scene, hand_written_agent
from agent_capture.record_view import RecordView
from agent_capture.terminal import one_line
from agent_capture.testing import InMemoryCapture, find_payload

_SETTINGS: dict[str, Any] = {"rule": "unsuccessful,tool_error", "sample_rate": 1, "redactor": "mask"}
_MAX_WIDTH = 120
_BORDERS_WIDTH = 7
_MAX_FIELDS = 2
_PRIVATE = "|".join(map(re.escape, PRIVATE))
# The words around a customer's detail, without the JSON around those.
_PHRASE = re.compile(rf"""([^"'\\]*?)({_PRIVATE})([^"'\\]*)""")
_OF_INTEREST = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "exception.type",
    "gen_ai.tool.name",
    "gen_ai.agent.name",
)


def run() -> None:
    """`agent-capture demo`: the hand-written loop, which needs no framework."""
    present("a hand-written agent loop", hand_written_agent)


def present(
    subject: str, make_agent: Callable[[TracerProvider], Callable[[str], object]], console: Console | None = None
) -> None:
    """Play and show each scene. `make_agent` gets the provider, and returns a function that answers a question."""
    console = console or Console()
    console.width = min(console.width, _MAX_WIDTH)
    originals = InMemorySpanExporter()
    unguarded = SimpleSpanProcessor(originals)
    # The shell's own settings must not send made-up runs to a real store or endpoint.
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("OTEL_")}
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        InMemoryCapture(trusted_processors=[unguarded], **_SETTINGS) as capture,
    ):
        capture.tracer_provider.add_span_processor(unguarded)
        ask = make_agent(capture.tracer_provider)
        console.print(_introduction(subject))
        for number, scene in enumerate(SCENES, 1):
            first = len(capture.spans)
            try:
                ask(scene.question)
            except Exception:
                if scene.answer is not None:
                    raise
            console.print(_heading(number, scene))
            console.print(_comparison(originals.get_finished_spans()[first:], capture.spans[first:], console.width))
            console.print(_record(capture.record_logs[number - 1].log_record))
        console.print(_tally(originals.get_finished_spans(), capture))


def _introduction(subject: str) -> RenderableType:
    arguments = ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in _SETTINGS.items())
    return Group(
        Text.assemble(("\notel-agent-capture", "bold"), f": three runs of {subject}. The set-up:\n"),
        Text(f"  install({arguments})\n", "cyan"),
        Text("Each table shows excerpts of a run's spans, before and after the guard.\n"),
    )


def _heading(number: int, scene: Scene) -> RenderableType:
    return Rule(Text(f"{number}. {scene.title}", "bold"), align="left", style="none")


def _comparison(sent: Sequence[ReadableSpan], exported: Sequence[ReadableSpan], width: int) -> RenderableType:
    """Return a table with each span before and after the guard."""
    table = Table(box=box.ROUNDED, border_style="dim", expand=True)
    for title in ("What the agent sent", "What your telemetry now holds"):
        table.add_column(title, ratio=1, no_wrap=True, overflow="crop")
    room = (width - _BORDERS_WIDTH) // 2
    pairs = zip(sent, exported, strict=True)
    for before, after in sorted(pairs, key=lambda pair: pair[0].start_time or 0):
        table.add_row(_cell(before, _private_fields(before, room)), _cell(after, _kept_fields(after, room)))
    return table


def _cell(span: ReadableSpan, lines: Iterator[Text]) -> Text:
    status = "" if span.status.is_ok else " ERROR"
    name = Text.assemble((one_line(span.name), "bold"), (status, "red"))
    return Text("\n").join([name, *lines])


def _fields(span: ReadableSpan) -> dict[str, Any]:
    """Return the attributes of a span and of its events, and its status text."""
    fields = {key: value for event in span.events for key, value in (event.attributes or {}).items()}
    return {**fields, **(span.attributes or {}), "status description": span.status.description}


def _private_fields(span: ReadableSpan, room: int) -> Iterator[Text]:
    """Yield the first few fields that hold a customer's details, each cut to the words around them."""
    fields = _fields(span)
    fields.pop("exception.stacktrace", None)
    matches = {key: _PHRASE.search(one_line(str(value))) for key, value in fields.items()}
    phrases = [(key, match.groups()) for key, match in matches.items() if match]
    for key, (before, detail, after) in phrases[:_MAX_FIELDS]:
        label = Text(f"  {key}: ", "dim")
        if len(label) + len(f"...{detail}...") > room:
            label.append("\n    ")
        used = len(label.plain.splitlines()[-1])
        excerpt = Text(_excerpt(before, detail, after, room - used))
        excerpt.highlight_regex(_PRIVATE, "bold red")
        yield Text.assemble(label, excerpt)


def _excerpt(before: str, detail: str, after: str, room: int) -> str:
    """Drop whole words from the start, and then the end, until it fits."""
    if len(f"...{detail}{after}") > room:
        after = "..."
    while len(before + detail + after) > room and before not in ("", "..."):
        before = "..." + before.partition(" ")[2]
    return before + detail + after


def _kept_fields(span: ReadableSpan, room: int) -> Iterator[Text]:
    """Yield a few of the fields that dashboards need. Were anything private left, it would show here too."""
    yield from _private_fields(span, room)
    fields = _fields(span)
    keys = [key for key in _OF_INTEREST if key in fields]
    for key in keys[:_MAX_FIELDS]:
        value = str(fields[key]).rpartition(".")[2]
        yield Text.assemble((f"  {key}: ", "dim"), (one_line(value), "green"))


def _record(log: Any) -> RenderableType:
    view = RecordView(CaptureRecord.from_log_body(log.body), log.attributes, wrap=True)
    return Group(Text("The record", "bold"), view)


def _tally(sent: Sequence[ReadableSpan], capture: InMemoryCapture) -> RenderableType:
    """Count the customers' details in what was sent, what was exported and what was recorded."""
    groups: dict[str, Sequence[Any]] = {
        f"the {len(sent)} spans that the agent sent": sent,
        f"the {len(capture.spans)} spans in your telemetry": capture.spans + capture.logs,
        f"the {len(capture.record_logs)} records, after the redactor": capture.record_logs,
    }
    lines = [Text("Email addresses and card numbers found in:")]
    for label, telemetry in groups.items():
        found = len(find_payload(telemetry, *PRIVATE))
        style = "bold red" if found else "bold green"
        lines.append(Text.assemble(f"  {label:<36}", (f"{found:>3}", style)))
    return Group(Rule(Text("In all", "bold"), align="left", style="none"), *lines, Text())
