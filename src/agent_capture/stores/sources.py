"""Records from a store directory, a record file or the Collector's output, and the filters on them."""

from __future__ import annotations

import heapq
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from agent_capture.core.record import CAPTURE_SCHEMA_VERSION, RECORD_EVENT_NAME, CaptureRecord
from agent_capture.otlp import decoding as otlp
from agent_capture.otlp.files import Source, SourceError

_DAY_FILE = re.compile(r"(\d{4}-\d\d-\d\d)\.jsonl(\.gz)?")


class Call(msgspec.Struct, gc=False):
    name: str
    arguments: Any = None
    result: Any = None
    error: bool = False


class Entry(msgspec.Struct, rename="camel", kw_only=True, dict=True):
    """A record in the form of `CaptureRecord.to_json()`. It decodes and encodes several times faster than one."""

    schema_version: Annotated[int, msgspec.Meta(ge=1, le=CAPTURE_SCHEMA_VERSION)] = CAPTURE_SCHEMA_VERSION
    id: str
    captured_at: str
    agent_name: str
    invocation_id: str
    reasons: tuple[str, ...] = ()
    status: str = "completed"
    error_type: str | None = None
    input_text: str = ""
    output_text: str = ""
    tool_calls: tuple[Call, ...] = ()
    content: Literal["omitted", "redacted"] = "omitted"
    truncated: bool | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.content != "redacted":
            self.input_text = self.output_text = ""
            self.tool_calls = tuple(Call(call.name, error=call.error) for call in self.tool_calls)
        self.truncated = self.truncated is True or msgspec.UNSET
        self.time = parse_time(self.captured_at)
        self.issue: str | None = None
        self.release: str | None = None
        self.signals: tuple[str, ...] | None = None
        # From the Collector's output only.
        self.attributes: tuple[otlp.Attribute, ...] = ()
        self.resource: otlp.Resource | None = None

    def record(self) -> CaptureRecord:
        return CaptureRecord.from_json(msgspec.to_builtins(self))


_decode_entry = msgspec.json.Decoder(Entry).decode


def parse_time(text: str) -> datetime:
    """An ISO 8601 time in UTC. One without a zone is taken to be in UTC."""
    try:
        moment = msgspec.convert(text, datetime)
        if moment.tzinfo is timezone.utc:
            return moment
        return moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        raise ValueError("the record's 'capturedAt' is no ISO 8601 time") from None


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
            and (not self.issues or (entry.issue or "").startswith(self.issues))
            and (not self.releases or entry.release in self.releases)
            and (not self.signals or any(signal in self.signals for signal in entry.signals or ()))
            and (not self.error_types or entry.error_type in self.error_types)
            and (not self.texts or any(text.casefold() in entry.input_text.casefold() for text in self.texts))
        )


class RecordReader:
    """One pass over a source."""

    def __init__(self, source: Source, wanted: Filter) -> None:
        self._source = source
        self._wanted = wanted
        self._only_traces = True
        self.duplicates = 0

    def entries(self) -> Iterator[Entry]:
        """In the order of the files, repeats included."""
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
        ranks: list[tuple[datetime, int, int, str]] = []
        kept: dict[str, tuple[int, Entry]] = {}
        for position, file in reversed(list(enumerate(self._source.files))):
            if not _may_reach(file, ranks[0][0] if len(ranks) == limit else self._wanted.since):
                continue
            for order, entry in enumerate(self._read([file])):
                if entry.id not in kept:
                    kept[entry.id] = position, entry
                    heapq.heappush(ranks, (entry.time, position, order, entry.id))
                    if len(ranks) > limit:
                        del kept[heapq.heappop(ranks)[-1]]
                elif position < kept[entry.id][0]:
                    # The first copy counts, as in `unique`.
                    kept[entry.id] = position, entry
        self._check_kind()
        return [kept[rank[-1]][1] for rank in sorted(ranks)]

    def _read(self, files: Sequence[Path]) -> Iterator[Entry]:
        passes = self._wanted.passes
        for entries in self._source.read(self._decode, files):
            for entry in entries:
                if passes(entry):
                    yield entry

    def _decode(self, text: bytes) -> Sequence[Entry]:
        if not text.startswith(b'{"resource'):
            try:
                entry = _decode_entry(text)
            except msgspec.ValidationError:
                pass
            else:
                self._only_traces = False
                return (entry,)
        try:
            request = otlp.decode_request(text)
        except otlp.NotOTLPError:
            # The model has the last word on what a record is, and names what is wrong with one.
            entries = [_entry_of(CaptureRecord.from_json(msgspec.json.decode(text)))]
        else:
            if request.resource_logs is None:
                return ()
            entries = list(self._entries_in(request))
        self._only_traces = False
        return entries

    def _entries_in(self, request: otlp.Request) -> Iterator[Entry]:
        for group in request.groups(self._source.skip_part):
            for log in group.logs:
                if log.event_name == RECORD_EVENT_NAME:
                    try:
                        entry = _entry_of(CaptureRecord.from_log_body(log.body.plain() if log.body else {}))
                    except ValueError as error:
                        self._source.skip_part("log record", str(error))
                    else:
                        entry.attributes, entry.resource = log.attributes, group.resource
                        yield entry

    def _check_kind(self) -> None:
        self._source.require("capture records")
        if self._source.objects and self._only_traces:
            raise SourceError(f"{self._source.name} holds OTLP traces or metrics, not capture records: try `replay`")


def _entry_of(record: CaptureRecord) -> Entry:
    calls = tuple(Call(call.name, call.arguments, call.result, call.error) for call in record.tool_calls)
    return Entry(**{**vars(record), "tool_calls": calls})


def _may_reach(file: Path, moment: datetime | None) -> bool:
    """False if this is a store's file of an earlier day: a record is appended after its run has ended."""
    named = _DAY_FILE.fullmatch(file.name)
    return moment is None or named is None or named[1] >= moment.date().isoformat()
