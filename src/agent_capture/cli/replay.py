"""`replay`: the capture pipeline over exported telemetry."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agent_capture.cli.options import AsJson, TelemetryFiles
from agent_capture.cli.output import FAILED, CommandError, counted, note, print_json_lines
from agent_capture.cli.playback import Playback, playing
from agent_capture.core.limits import Limits
from agent_capture.core.record import CaptureRecord
from agent_capture.otlp.files import Source, SourceError
from agent_capture.stores.layout import day_files
from agent_capture.stores.local import LocalCaptureStore
from agent_capture.stores.sources import Filter, RecordReader

# The limits protect a live application. Here memory is bounded by waiting for the worker, so nothing need be cut.
_LIMITS = Limits(
    max_memory_bytes=4 << 30,
    max_open_runs=10**7,
    run_timeout_seconds=10**9,
    max_record_bytes=4 << 30,
    max_tool_calls=10**9,
)
_BYTES_BETWEEN_FLUSHES = 4 << 20
# A store's retention is its owner's business: a replay deletes nothing.
_KEEP_ALL_DAYS = 10**7


class _Collected:
    """A log record exporter that holds records until the main thread takes them."""

    def __init__(self) -> None:
        self.logs: list[Any] = []

    def export(self, batch: Sequence[Any]) -> None:
        self.logs += [item.log_record for item in batch]

    def shutdown(self) -> None:
        pass


def replay(
    files: TelemetryFiles,
    rule: Annotated[
        str | None,
        Option("--rule", metavar="RULE", help="Keep the runs that match: unsuccessful,tool_error or module:name."),
    ] = None,
    redactor: Annotated[
        str | None,
        Option("--redactor", metavar="REDACTOR", help="mask, keep_all or module:name. Without it: structure only."),
    ] = None,
    sample_rate: Annotated[
        float | None,
        Option(metavar="RATE", help="The share of other runs to keep: 0 with a rule, else 1, unless given."),
    ] = None,
    error_text: Annotated[
        bool, Option("--error-text", help="Give a failed run's error message to the redactor, as its output.")
    ] = False,
    store: Annotated[
        Path | None, Option(metavar="DIR", help="Append the records to this store, in place of showing them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run capture over exported traces and logs.

    Use it to try a policy before deploying it, or to capture from services in other languages.
    OTEL_* variables have no effect on it, and it sends nothing.

    Example: `agent-capture replay traces.jsonl logs.jsonl --rule unsuccessful --redactor mask`
    """
    policy = {"rule": rule, "redactor": redactor, "sample_rate": sample_rate, "error_text": error_text}
    replay_telemetry(Source(files), policy, store, as_json)


def replay_telemetry(source: Source, policy: dict[str, Any], directory: Path | None, as_json: bool) -> None:
    if directory is not None and directory.exists() and not directory.is_dir():
        raise CommandError(f"--store must be a directory, and {directory} is a file")
    store = None if directory is None else LocalCaptureStore(directory, retention_days=_KEEP_ALL_DAYS)
    collected, prints = _Collected(), as_json or store is None
    settings = {**policy, "store": store, "record_exporter": collected, "limits": _LIMITS}
    with playing(source, settings, quiet=prints and sys.stdout.isatty()) as playback:
        earlier, repeats = _open_store(store) if store else set(), 0
        for batch in _batches(playback, collected):
            repeats += sum(log.body["id"] in earlier for log in batch)
            if prints:
                _print(batch, as_json)
    stats, timeline = playback.processor.stats, playback.timeline
    stored = store and not any(reason.startswith("store_") for reason in stats.problems)
    note(
        f"Found {counted(stats.runs_seen, 'run')} in {counted(timeline.spans, 'span')} and "
        f"{counted(timeline.logs, 'log record')}, and kept {stats.emitted:,}{f' in {directory}' if stored else ''}."
    )
    if repeats:
        note(
            f"warning: {directory} already had {counted(repeats, 'record')} of these runs, and the first copy counts: "
            "give each rule and redactor a new directory"
        )
    if losses := {**stats.dropped, **stats.problems}:
        reasons = ", ".join(f"{reason} ({number:,})" for reason, number in losses.items())
        raise CommandError(f"not every run was captured whole: {reasons}", FAILED)


def _open_store(store: LocalCaptureStore) -> set[str]:
    """Fails before the work if the directory cannot be made. Returns the ids of the records that are there."""
    asyncio.run(store.start())
    with suppress(SourceError):
        files = Source([path for _, path in day_files(store.directory)])
        return {entry.id for entry in RecordReader(files, Filter()).entries()}
    return set()


def _batches(playback: Playback, collected: _Collected) -> Iterator[list[Any]]:
    def flushed() -> list[Any]:
        while not playback.processor.force_flush():
            pass
        batch, collected.logs = collected.logs, []
        return batch

    played = 0
    for *_, size in playback.play():
        played += size
        if played > _BYTES_BETWEEN_FLUSHES:
            played = 0
            yield flushed()
    yield flushed()


def _print(batch: list[Any], as_json: bool) -> None:
    records = [(CaptureRecord.from_log_body(log.body), log.attributes) for log in batch]
    if as_json:
        print_json_lines(record.to_json() for record, _ in records)
    else:
        from agent_capture.console import RecordView, write

        write([RecordView(record, attributes) for record, attributes in records], sys.stdout)
