"""`replay` and `audit`: the commands that read exported traces and logs."""

from __future__ import annotations

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agent_capture.cli.options import AsJson
from agent_capture.cli.output import (
    FAILED,
    CommandError,
    counted,
    note,
    print_json_lines,
    print_table,
    progress,
    reading,
)
from agent_capture.cli.settings import command_settings, settings_of, with_settings
from agent_capture.core.limits import Limits
from agent_capture.otlp.files import Source, SourceError
from agent_capture.settings import PREFIX

if TYPE_CHECKING:
    from agent_capture.core.record import CaptureRecord
    from agent_capture.otlp.replay import Replay
    from agent_capture.otlp.sorting import SortedTraces
    from agent_capture.otlp.spans import Batch

# The limits protect a live application. Here memory holds one trace, so nothing need be cut.
_NO_LIMITS = Limits(max_memory_bytes=1 << 40, max_record_bytes=1 << 40, max_tool_calls=10**9)
# A store's retention is its owner's business: a replay deletes nothing.
_KEEP_ALL_DAYS = 10**7
_RECORDS_AT_A_TIME = 64
_LONG_JOB_ITEMS = 20_000
_FINDING_COLUMNS = ("scope", "place", "key", "count")

TelemetryFiles = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="Traces and logs as OTLP, Jaeger's or Tempo's JSON or span dumps, or directories of them. - is stdin.",
        readable=False,
    ),
]


@with_settings
def replay(
    files: TelemetryFiles,
    flags: dict[str, object],
    store: Annotated[
        Path | None, Option(metavar="DIR", help="Append the records to this store, in place of showing them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run capture over exported traces and logs.

    Use it to try a policy before deploying it, or to capture from services in other languages.
    OTEL_* variables have no effect on it, and it sends nothing.

    Example: `agent-capture replay traces.jsonl logs.jsonl --rule suspicious --redactor mask`
    """
    from agent_capture.otlp.replay import Replay

    capture = Replay(command_settings(flags, {}, limits=_NO_LIMITS))
    source = Source(files, recursive=True)
    destination = None if store is None else _Store(store, capture.losses)
    prints = as_json or store is None

    with _sorted_traces(source, "Replaying", quiet=prints and sys.stdout.isatty()) as traces:
        records = capture.records(traces.in_groups())
        while batch := list(islice(records, _RECORDS_AT_A_TIME)):
            if destination is not None:
                destination.append(batch)
            if prints:
                _print(batch, as_json)

    _report_replay(capture, traces, destination)


def _report_replay(capture: Replay, traces: SortedTraces, store: _Store | None) -> None:
    """Say what a replay found and kept. Raises `CommandError` if any of a run was lost."""
    where = ""
    if store is not None and "store_error" not in capture.losses:
        where = f" in {store.directory}"
    note(
        f"Found {counted(capture.runs, 'run')} in {counted(traces.spans, 'span')} and "
        f"{counted(traces.logs, 'log record')}, and kept {capture.kept:,}{where}."
    )
    for remark in capture.remarks(traces.spans):
        note(remark)
    if store is not None and store.repeats:
        note(
            f"warning: {store.directory} already had {counted(store.repeats, 'record')} of these runs, and the first "
            "copy counts: give each rule and redactor a new directory"
        )
    if capture.losses:
        reasons = ", ".join(f"{reason} ({number:,})" for reason, number in capture.losses.items())
        raise CommandError(f"not every run was captured whole: {reasons}", FAILED)


class _Store:
    """The store that records are appended to. It is opened first, so that a bad directory fails before the work."""

    def __init__(self, directory: Path, losses: Counter[str]) -> None:
        import asyncio

        from agent_capture.stores.layout import day_files
        from agent_capture.stores.local import LocalCaptureStore
        from agent_capture.stores.sources import Filter, RecordReader

        if directory.exists() and not directory.is_dir():
            raise CommandError(f"--store must be a directory, and {directory} is a file")
        self.directory = directory
        self.repeats = 0
        """How many of the records it already had."""
        self._losses = losses
        self._run = asyncio.run
        self._store = LocalCaptureStore(directory, retention_days=_KEEP_ALL_DAYS)
        self._run(self._store.start())
        self._earlier: set[str] = set()
        with suppress(SourceError):
            days = Source([path for _, path in day_files(self._store.directory)])
            self._earlier = {entry.id for entry in RecordReader(days, Filter()).entries()}

    def append(self, records: list[CaptureRecord]) -> None:
        self.repeats += sum(record.id in self._earlier for record in records)
        self._run(self._append(records))

    async def _append(self, records: list[CaptureRecord]) -> None:
        for record in records:
            try:
                await self._store.append(record)
            except OSError:
                self._losses["store_error"] += 1


def _print(records: list[CaptureRecord], as_json: bool) -> None:
    if as_json:
        print_json_lines(record.to_json() for record in records)
    else:
        from agent_capture.record_view import RecordView, write

        write([RecordView(record) for record in records], sys.stdout)


@with_settings
def audit(
    files: TelemetryFiles,
    flags: dict[str, object],
    text: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="Also search all telemetry for this test value. Repeat it for several."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find payloads in exported traces and logs.

    It names the scope and key of all that the guard would remove, and never a value. It exits with 1 if there is any.
    """
    from agent_capture.otlp.findings import PayloadSearch, TextSearch

    if not all(word.strip() for word in text or ()):
        raise CommandError("--text must not be empty")
    payloads = PayloadSearch(command_settings(flags, _audit_variables()))
    words = TextSearch(text or [])
    source = Source(files, recursive=True)
    inspect = words.search_other_fields if text else None
    with _no_warnings(), _sorted_traces(source, "Checking", inspect=inspect) as traces:
        for trace in traces:
            payloads.search(trace)
            if text:
                words.search(trace)

    findings = payloads.findings + words.findings
    _print_findings([[*map(words.hide, finding), number] for finding, number in sorted(findings.items())], as_json)

    checked = f"{counted(traces.spans, 'span')} and {counted(traces.logs, 'log record')}"
    if findings:
        also = f", and the text in {counted(words.findings.total(), 'place')}" if text else ""
        note(f"Checked {checked}, and found payloads in {payloads.holders:,}{also}.")
        raise SystemExit(FAILED)
    if source.skipped:
        raise CommandError(f"there is no payload in {checked}, but what was skipped could not be checked")
    if not traces.spans and not traces.logs:
        raise CommandError(f"{source.name} holds no span and no log record, so nothing was checked")
    note(f"Checked {checked}, and found no payload.")


def _audit_variables() -> dict[str, str]:
    """Return the environment variables of those settings that `audit` has as flags. It ignores all others."""
    names = [PREFIX + name.upper() for name in settings_of("audit")]
    return {name: os.environ[name] for name in names if name in os.environ}


def _print_findings(rows: list[list[str | int]], as_json: bool) -> None:
    if as_json:
        print_json_lines(dict(zip(_FINDING_COLUMNS, row, strict=True)) for row in rows)
    elif rows:
        print_table([column.upper() for column in _FINDING_COLUMNS], rows)


@contextmanager
def _no_warnings() -> Iterator[None]:
    """Silence the guard's warnings of the keys that it removes, since the report has those."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _sorted_traces(
    source: Source, label: str, quiet: bool = False, inspect: Callable[[bytes, Batch], None] | None = None
) -> Iterator[SortedTraces]:
    """Read and sort a source. A terminal shows the progress of that, and then of the work on its traces."""
    from agent_capture.otlp.sorting import SortedTraces

    with reading(source):
        traces = SortedTraces(source, inspect)
    quiet = quiet or traces.total < _LONG_JOB_ITEMS
    with closing(traces), progress(label, traces.total, lambda: traces.passed, quiet):
        yield traces
