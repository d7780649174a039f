"""`list`, `show` and `view`: the commands for reading records."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent_capture.cli.options import AsJson, RecordSource, check_id, with_filters
from agent_capture.cli.output import FAILED, CommandError, console, counted, note, print_json_lines, reading
from agent_capture.core.feedback import trace_of
from agent_capture.otlp.files import Source
from agent_capture.stores.entries import Entry
from agent_capture.stores.sources import Filter, RecordReader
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
    files = Source([source])
    reader = RecordReader(files, wanted)
    print_entries = print_json_lines if as_json else _print_rows
    has_default_limit = limit is None and sys.stdout.isatty() and not as_json
    if has_default_limit:
        limit = _TERMINAL_LIMIT
    if not limit:
        with reading(files, quiet=sys.stdout.isatty()):
            print_entries(reader.unique())
        return
    with reading(files):
        newest = reader.newest(limit)
    print_entries(newest)
    if has_default_limit and len(newest) == limit:
        note(f"These are the newest {limit}. Use --limit 0 for all.")


@with_filters
def show(
    source: RecordSource,
    wanted: Filter,
    identifier: Annotated[str, Argument(metavar="ID", help="A record id or trace id, or the start of one.")],
    as_json: AsJson = False,
) -> None:
    """Show a record: its conversation, input, tool calls, answer and feedback. `--json` has every field.

    Example: `agent-capture show captures 3f9a1c`
    """
    asked = check_id(identifier)
    if wanted.ids:
        raise CommandError("show takes one id, as its second argument, and no --id")
    found = _find(Source([source]), replace(wanted, ids=(asked,)), asked)
    if as_json:
        print_json_lines(found)
    else:
        _print_in_full(found)
    if len(found) == _MAX_SHOWN:
        note(f"These are the first {_MAX_SHOWN:,}. `list --id {asked}` gives all.")


def view(
    source: RecordSource,
    cases: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Where to save pytest cases. Without it nothing is written."),
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="By default any free port.")] = 0,
) -> None:
    """Review issues and runs in a browser, and save runs as test cases.

    It listens on this machine only, and prints an address with a token in it.

    Example: `agent-capture view captures --cases tests/cases`
    """
    try:
        from agent_capture import viewer
    except ModuleNotFoundError as error:
        raise CommandError(f"view needs {error.name}: install otel-agent-capture with the extra [view]") from None

    def announce(address: str, records: int) -> None:
        print(address, flush=True)
        note(f"Open that address to see {counted(records, 'record')}. Ctrl+C stops the viewer.")

    try:
        listener = viewer.listen(port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = "is already in use"
        else:
            # Not `error.strerror`, to which the socket module adds the address.
            problem = f"cannot be opened ({os.strerror(error.errno or 0)})"
        raise CommandError(f"port {port} {problem}: choose another, or leave out --port") from None
    with listener:
        viewer.serve(listener, source, cases, announce)


def _find(source: Source, wanted: Filter, asked: str) -> list[Entry]:
    """Return the one record, or the records of the one trace, whose id starts with `asked`."""
    found: list[Entry] = []
    with reading(source):
        for entry in RecordReader(source, wanted).unique():
            if entry.id == asked:
                return [entry]
            if len(found) < _MAX_SHOWN:
                found.append(entry)
    if not found:
        raise CommandError(f"{source.name} has no record with the id {asked}", FAILED)
    matched_ids = {_matched_id(entry, asked) for entry in found}
    if len(matched_ids) > 1:
        first, second, *_ = sorted(matched_ids)
        raise CommandError(f"{asked} fits more than one record or trace, such as {first} and {second}")
    return found


def _matched_id(entry: Entry, asked: str) -> str:
    """Return the entry's own id if `asked` is the start of that, and otherwise the id of its trace."""
    return entry.id if entry.id.startswith(asked) else trace_of(entry.invocation_id)


def _print_in_full(entries: Iterable[Entry]) -> None:
    # Imported here because it loads Rich, which `list` does without.
    from agent_capture.record_view import RecordView, write

    for entry in entries:
        record = replace(entry.record(), captured_at=entry.time.isoformat(), issue=entry.issue_id)
        view = RecordView(
            record, entry.attributes, max_characters=None, feedback=entry.feedback, whole_conversation=True
        )
        write([view], sys.stdout)


def _print_rows(entries: Iterable[Entry]) -> None:
    """Print a row for each entry as it is read. On a terminal, ids are shortened and long lines are cut."""
    on_terminal = sys.stdout.isatty()
    id_length = _SHORT_ID if on_terminal else None
    rows = (_row(entry, id_length) for entry in entries)
    first_rows = list(islice(rows, _MEASURED_ROWS))
    if not first_rows:
        note("No records.")
        return
    columns = list(zip(_HEADINGS, *first_rows, strict=True))
    widths = [min(_MAX_COLUMN, max(map(_width, column))) for column in columns[:-1]]
    lines = (_aligned(row, widths) for row in chain([_HEADINGS], first_rows, rows))
    if on_terminal:
        terminal = console()
        terminal.print(next(lines), style="bold", no_wrap=True, overflow="ellipsis")
        for line in lines:
            terminal.print(line, no_wrap=True, overflow="ellipsis")
    else:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()


def _aligned(row: tuple[str, ...], widths: list[int]) -> str:
    """Join a row's cells, with each but the last padded to its column's width."""
    padded = [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False)]
    return "  ".join([*padded, row[-1]])


def _width(cell: str) -> int:
    """Return the columns that a text takes on a terminal, where a Chinese character takes two."""
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def _row(entry: Entry, id_length: int | None) -> tuple[str, ...]:
    time = entry.time.isoformat(" ")[:19]
    cells = (entry.id[:id_length], time, entry.agent_name, _status(entry), _tools(entry), _input(entry))
    # One check of the row is eight times as fast as escaping each cell.
    if "".join(cells).isprintable():
        return cells
    return tuple(map(one_line, cells))


def _status(entry: Entry) -> str:
    """The status, with the error's class or else the signals, and whether the user disliked it."""
    details = [entry.error_type] if entry.error_type else list(entry.signals or ())
    if entry.is_disliked:
        details.append("disliked")
    if not details:
        return entry.status
    return f"{entry.status} ({', '.join(details)})"


def _tools(entry: Entry) -> str:
    """The names of the first few tool calls, with `!` after each that failed."""
    calls = entry.tool_calls
    names = [f"{call.name}!" if call.error else call.name for call in calls[:_MAX_TOOLS]]
    if len(calls) > _MAX_TOOLS:
        names.append(f"+{len(calls) - _MAX_TOOLS}")
    return ",".join(names) or "-"


def _input(entry: Entry) -> str:
    if entry.content != "redacted":
        return "(structure only)"
    if len(entry.input_text) > _INPUT_CHARACTERS:
        return entry.input_text[:_INPUT_CHARACTERS] + "..."
    return entry.input_text
