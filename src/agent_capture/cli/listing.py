"""`list` and `show`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated

from typer import Argument, Option

from agent_capture.cli.options import AsJson, RecordSource, check_id, with_filters
from agent_capture.cli.output import FAILED, CommandError, console, note, print_json_lines, reading
from agent_capture.otlp import decoding as otlp
from agent_capture.otlp.files import Source
from agent_capture.stores.sources import Entry, Filter, RecordReader
from agent_capture.terminal import one_line

_TERMINAL_LIMIT = 50
_HEADINGS = ("ID", "TIME (UTC)", "AGENT", "STATUS", "TOOLS", "INPUT")
_SHORT_ID = 12
_INPUT_CHARACTERS = 80
_MAX_COLUMN = 40
_MAX_TOOLS = 3
# The first rows set the columns' widths, so that the rest can be printed as they are read.
_MEASURED_ROWS = 200
_MAX_SHOWN = 1000


@with_filters
def list_records(
    source: RecordSource,
    wanted: Filter,
    limit: Annotated[
        int | None,
        Option(
            "--limit", "-n", min=0, metavar="N", help="Only the newest N; 0 is all. A terminal gets 50, a pipe all."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List records, one to a line, oldest first.

    Example: `agent-capture list captures --since 12h --status failed`
    """
    _list(Source([source]), wanted, limit, as_json)


@with_filters
def show(
    source: RecordSource,
    wanted: Filter,
    identifier: Annotated[str, Argument(metavar="ID", help="A record id or trace id, or the start of one.")],
    as_json: AsJson = False,
) -> None:
    """Show a record in full: its input, tool calls and answer.

    Example: `agent-capture show captures 3f9a1c`
    """
    show_records(Source([source]), replace(wanted, ids=(check_id(identifier),)), as_json)


def _list(source: Source, wanted: Filter, limit: int | None, as_json: bool) -> None:
    reader, on_terminal = RecordReader(source, wanted), sys.stdout.isatty()
    by_default = limit is None and on_terminal and not as_json
    limit = _TERMINAL_LIMIT if by_default else limit
    with reading(source, quiet=on_terminal and not limit):
        entries = reader.newest(limit) if limit else reader.unique()
        if not limit:
            _print(entries, as_json)
    if limit:
        _print(entries, as_json)
    if by_default and len(list(entries)) == limit:
        note(f"These are the newest {limit}. Use --limit 0 for all.")


def show_records(source: Source, wanted: Filter, as_json: bool) -> None:
    (asked,) = wanted.ids
    found: list[Entry] = []
    with reading(source):
        for entry in RecordReader(source, wanted).unique():
            if entry.id == asked:
                found = [entry]
                break
            if len(found) < _MAX_SHOWN:
                found.append(entry)
    if not found:
        raise CommandError(f"{source.name} has no record with the id {asked}", FAILED)
    # The runs of one trace belong together. Any other two are different answers.
    if len({entry.id if entry.id.startswith(asked) else entry.invocation_id[:32] for entry in found}) > 1:
        raise CommandError(f"{asked} fits more than one record, such as {found[0].id} and {found[-1].id}")
    if as_json:
        print_json_lines(found)
    else:
        from agent_capture.console import RecordView, write

        for entry in found:
            in_utc = replace(entry.record(), captured_at=entry.time.isoformat())
            write([RecordView(in_utc, otlp.plain(entry.attributes), max_characters=None)], sys.stdout)
    if len(found) == _MAX_SHOWN:
        note(f"These are the first {_MAX_SHOWN:,}. `list --id {asked}` gives all.")


def _print(entries: Iterable[Entry], as_json: bool) -> None:
    if as_json:
        print_json_lines(entries)
        return
    on_terminal = sys.stdout.isatty()
    rows = (_row(entry, _SHORT_ID if on_terminal else None) for entry in entries)
    first = list(islice(rows, _MEASURED_ROWS))
    if not first:
        note("No records.")
        return
    *widths, _ = (min(_MAX_COLUMN, max(map(len, column))) for column in zip(_HEADINGS, *first, strict=True))
    template = "".join(f"{{:{width}}}  " for width in widths) + "{}\n"
    lines = (template.format(*row) for row in chain([_HEADINGS], first, rows))
    if on_terminal:
        terminal = console()
        for number, line in enumerate(lines):
            terminal.print(line[:-1], style=None if number else "bold", no_wrap=True, overflow="ellipsis")
    else:
        sys.stdout.writelines(lines)
        sys.stdout.flush()


def _row(entry: Entry, id_length: int | None) -> tuple[str, ...]:
    calls = entry.tool_calls
    tools = [call.name + ("!" if call.error else "") for call in calls[:_MAX_TOOLS]]
    if len(calls) > _MAX_TOOLS:
        tools.append(f"+{len(calls) - _MAX_TOOLS}")
    text = entry.input_text if entry.content == "redacted" else "(structure only)"
    cells = (
        entry.id[:id_length],
        entry.time.isoformat(" ")[:19],
        entry.agent_name,
        f"{entry.status} ({entry.error_type})" if entry.error_type else entry.status,
        ",".join(tools) or "-",
        text if len(text) <= _INPUT_CHARACTERS else text[:_INPUT_CHARACTERS] + "...",
    )
    return cells if "".join(cells).isprintable() else tuple(map(one_line, cells))
