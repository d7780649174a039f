"""Records from a store directory, a record file or the Collector's output, and the filters on them."""

from __future__ import annotations

import heapq
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from agent_capture.core.feedback import Feedback, FeedbackIndex
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.otlp import formats
from agent_capture.otlp.files import Source, SourceError
from agent_capture.otlp.spans import Batch
from agent_capture.stores import layout
from agent_capture.stores.entries import Entry, EntryDecoder
from agent_capture.stores.feedback import decode_feedback

_SPOOL_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True)
class Filter:
    """An entry passes if it meets every field that is set, and any one of that field's values."""

    since: datetime | None = None
    until: datetime | None = None
    agents: Collection[str] = ()
    statuses: Collection[str] = ()
    tools: Collection[str] = ()
    ids: tuple[str, ...] = ()
    """Beginnings of record ids or invocation ids."""
    issues: tuple[str, ...] = ()
    """Beginnings of issue ids."""
    releases: Collection[str] = ()
    signals: Collection[str] = ()
    error_types: Collection[str] = ()
    """Classes that the run or one of its tools raised."""
    texts: Collection[str] = ()
    """Pieces of content, in any case."""

    def passes(self, entry: Entry) -> bool:
        return (
            (self.since is None or entry.time >= self.since)
            and (self.until is None or entry.time < self.until)
            and (not self.agents or entry.agent_name in self.agents)
            and (not self.statuses or entry.status in self.statuses)
            and (not self.tools or any(call.name in self.tools for call in entry.tool_calls))
            and (not self.ids or entry.id.startswith(self.ids) or entry.invocation_id.startswith(self.ids))
            and (not self.issues or (entry.issue_id or "").startswith(self.issues))
            and (not self.releases or entry.release in self.releases)
            and (not self.signals or any(signal in self.signals for signal in entry.known_signals))
            and (not self.error_types or self._has_error_type(entry))
            and (not self.texts or self._has_text(entry))
        )

    def _has_error_type(self, entry: Entry) -> bool:
        raised = [entry.error_type, *(call.error_type for call in entry.tool_calls)]
        return any(error_type in self.error_types for error_type in raised)

    def _has_text(self, entry: Entry) -> bool:
        content = "\0".join(entry.texts()).casefold()
        return any(text.casefold() in content for text in self.texts)


class LineDecoder:
    """Reads one JSON object of a source: a record, or an OTLP request with records and feedback events in it."""

    def __init__(
        self, with_content: bool, add_feedback: Callable[[Feedback], None], skip_part: Callable[[str, str], None]
    ) -> None:
        self.entries = EntryDecoder(with_content)
        self.requests_without_logs = 0
        self._add_feedback = add_feedback
        self._skip_part = skip_part

    def decode(self, text: bytes) -> Entry | list[Entry]:
        """Return a record, or the list of those in a request. Raises `ValueError` for anything else."""
        try:
            return self.entries.from_line(text)
        except msgspec.ValidationError:
            pass
        try:
            batch = formats.read_json(text, self._skip_part)
        except formats.NotTelemetryError:
            return self.entries.from_json(msgspec.json.decode(text))
        return list(self._entries_in(batch))

    def decode_protobuf(self, data: bytes) -> Entry | list[Entry]:
        return list(self._entries_in(formats.read_protobuf(data)))

    def _entries_in(self, batch: Batch) -> Iterator[Entry]:
        """Yield the records among a request's logs, and pass its feedback events to `add_feedback`."""
        if not batch.logs:
            self.requests_without_logs += 1
        for log in batch.logs:
            if log.event_name != RECORD_EVENT_NAME and not log.is_record:
                feedback = log.feedback()
                if feedback is not None:
                    self._add_feedback(feedback)
                continue
            try:
                entry = self.entries.from_record(CaptureRecord.from_log_body(log.body or {}))
            except ValueError as error:
                self._skip_part("log record", str(error))
            else:
                entry.attributes, entry.resource = log.attributes, log.resource.attributes
                yield entry


class RecordReader:
    """One pass over a source, which gives each record that passes `wanted` with its feedback.

    Pass `with_content=False` if only structure is needed: content is then skipped unread.
    """

    def __init__(self, source: Source, wanted: Filter, *, with_content: bool = True) -> None:
        self.duplicates = 0
        self._source = source
        self._wanted = wanted
        self._feedback = FeedbackIndex()
        self._decoder = LineDecoder(with_content or bool(wanted.texts), self._feedback.add, source.skip_part)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries in the files' order, repeats included. Those from the Collector's output come last."""
        self._read_store_feedback()
        yield from self._read([file for file in self._source.files if _may_reach(file, self._wanted.since)])
        self._check_kind()

    def unique(self, entries: Iterable[Entry] | None = None) -> Iterator[Entry]:
        """The first entry of each id."""
        seen: set[str] = set()
        for entry in self.entries() if entries is None else entries:
            if entry.id in seen:
                self.duplicates += 1
            else:
                seen.add(entry.id)
                yield entry

    def newest(self, limit: int) -> list[Entry]:
        """The last `limit` by their time, oldest first. A store's older day files are not opened."""
        self._read_store_feedback()
        days = [[file] for file in self._source.files if layout.day_of(file)]
        others = [file for file in self._source.files if not layout.day_of(file)]
        newest: list[Entry] = []
        for files in reversed([*days, others]):
            since = newest[0].time if len(newest) == limit else self._wanted.since
            earlier = self._read([file for file in files if _may_reach(file, since)])
            newest = _latest(self.unique(chain(earlier, newest)), limit)
        self._check_kind()
        return newest

    def _read_store_feedback(self) -> None:
        """Index the feedback of each store in the source, and its runs if any feedback may name any span."""
        days = [layout.day_files(directory / layout.FEEDBACK) for directory in stores_of(self._source)]
        notes = Source([path for _, path in chain.from_iterable(days)])
        for feedback in notes.read(decode_feedback):
            self._feedback.add(feedback)
        self._source.skipped.update(notes.skipped)
        if self._feedback.has_any_span:
            # A source of its own, so that no bad line is counted twice.
            records = Source([file for file in self._source.files if layout.day_of(file)])
            for entry in records.read(EntryDecoder(with_content=False).from_line):
                self._feedback.note_run(entry.invocation_id)

    def _read(self, files: Sequence[Path]) -> Iterator[Entry]:
        return filter(self._wanted.passes, self._with_feedback(files))

    def _with_feedback(self, files: Sequence[Path]) -> Iterator[Entry]:
        """Yield each entry of these files with its feedback.

        Feedback can stand anywhere in the Collector's output, so records from there wait in a spool until all is read.
        """
        feedback_for = self._feedback.for_run
        with tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES) as spool:
            decoded = self._source.read(self._decoder.decode, files, self._decoder.decode_protobuf)
            for entry in chain(decoded, self._drain(spool)):
                if isinstance(entry, list):
                    spool.writelines(map(_pack, entry))
                else:
                    entry.feedback = feedback_for(entry.invocation_id) or entry.feedback
                    yield entry

    def _drain(self, spool: IO[bytes]) -> Iterator[Entry]:
        """Yield the spooled entries, once the feedback index knows of their runs."""
        if self._feedback.has_any_span:
            for entry in self._spooled(spool):
                self._feedback.note_run(entry.invocation_id)
        yield from self._spooled(spool)

    def _spooled(self, spool: IO[bytes]) -> Iterator[Entry]:
        spool.seek(0)
        return (_unpack(line, self._decoder.entries) for line in spool)

    def _check_kind(self) -> None:
        """Raise `SourceError` if what was read is another kind of file than records."""
        self._source.require("capture records")
        objects = self._source.objects
        if objects > 0 and objects == self._decoder.requests_without_logs:
            raise SourceError(f"{self._source.name} holds OTLP traces or metrics, not capture records: try `replay`")


def _latest(entries: Iterable[Entry], limit: int) -> list[Entry]:
    """The last `limit` by their time, oldest first. Those of one time keep their order."""
    ranked = ((entry.time, position, entry) for position, entry in enumerate(entries))
    return [entry for _, _, entry in reversed(heapq.nlargest(limit, ranked))]


def stores_of(source: Source) -> set[Path]:
    """The stores whose day files are in a source. Their feedback counts even if only one day file was named."""
    return {file.parent for file in source.files if layout.day_of(file)}


def _pack(entry: Entry) -> bytes:
    """One line with an entry and what its log record added."""
    return msgspec.json.encode([entry, entry.attributes, entry.resource]) + b"\n"


_split_packed = msgspec.json.Decoder(tuple[msgspec.Raw, dict[str, Any], dict[str, Any] | None]).decode


def _unpack(line: bytes, decoder: EntryDecoder) -> Entry:
    record, attributes, resource = _split_packed(line)
    entry = decoder.from_line(bytes(record))
    entry.attributes, entry.resource = attributes, resource
    return entry


def _may_reach(file: Path, moment: datetime | None) -> bool:
    """Return whether a file can hold a record from `moment` or later."""
    # A record is appended after its run has ended, so a store's file of an earlier day cannot.
    day = layout.day_of(file)
    return moment is None or day is None or day >= moment.date()
