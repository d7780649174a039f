"""What the viewer keeps of a source: a small row for each run, grouped by issue, and kept up to date."""

from __future__ import annotations

import bisect
import os
import re
import sys
import time
from contextlib import ExitStack, suppress
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from agent_capture.core.feedback import Feedback, FeedbackIndex, trace_of
from agent_capture.core.json_values import load_json
from agent_capture.otlp.files import Source
from agent_capture.stores.entries import Entry, EntryDecoder, feedback_issue_id
from agent_capture.stores.feedback import FeedbackLog
from agent_capture.stores.files import Tail, stamp_of
from agent_capture.stores.issues import Issue, Title, feedback_title, title_of
from agent_capture.stores.sources import Filter, LineDecoder, stores_of

PAGE_SIZE = 50
_SEARCH_SECONDS = 0.1
# Up to this many new rows are put in their places one by one, as sorting a million again would take 0.4 s.
_FEW_ROWS = 200
_MAX_FIRST_LINE_BYTES = 16 << 20
_PLAIN_WORD = re.compile(r"[0-9a-z]+")
# A shorter search is not taken for an id, as words such as "bad" are hex too.
_MIN_ID_CHARACTERS = 8


class Row(msgspec.Struct, gc=False):
    """One run. Its record is read again when a page shows it."""

    id: str
    run_id: str
    seconds: float
    agent: str
    release: str | None
    user_hash: str | None
    fault_id: str | None
    has_content: bool
    is_disliked: bool
    place: Path | bytes
    """The file in which its line starts at `offset`, or its JSON if it has no line to itself."""
    offset: int


_row_order = attrgetter("seconds", "id")


class Group(Issue):
    """An issue with its runs."""

    def __init__(self, issue_id: str, title: Title) -> None:
        super().__init__(issue_id, title)
        self.runs_with_content = 0
        self._rows: list[Row] = []
        self._new_rows: list[Row] = []

    def add_row(self, row: Row) -> None:
        self.add(row.seconds, row.release, row.user_hash)
        self.runs_with_content += row.has_content
        self._new_rows.append(row)

    def rows(self) -> list[Row]:
        """Return its runs, oldest first."""
        if len(self._new_rows) <= _FEW_ROWS:
            for row in self._new_rows:
                bisect.insort(self._rows, row, key=_row_order)
        else:
            self._rows = sorted(self._rows + self._new_rows, key=_row_order)
        self._new_rows.clear()
        return self._rows

    def position(self, row: Row) -> int:
        """How many of its runs are older than `row`."""
        return bisect.bisect_left(self.rows(), _row_order(row), key=_row_order)

    def neighbour(self, row: Row, step: int) -> Row | None:
        """The next newer (1) or older (-1) run. From one with content, those without are passed over."""
        rows = self.rows()
        end = len(rows) if step > 0 else -1
        others = (rows[position] for position in range(self.position(row) + step, end, step))
        return next((other for other in others if other.has_content or not row.has_content), None)


class Query(NamedTuple):
    """Which of a group's runs to list."""

    text: str
    release: str | None
    needs_content: bool

    def admits(self, row: Row) -> bool:
        """Whether a run passes all but the search for `text`, which needs its record."""
        return self.release in (None, row.release) and (row.has_content or not self.needs_content)


class Page(NamedTuple):
    """Some of a group's runs, newest first."""

    entries: list[Entry]
    continue_before: str | None
    """The id of the last run that was looked at, if there are older ones."""


class Index:
    """The runs of a source. Call `refresh` first, and use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.version = 0
        """It goes up with every change."""
        self._decoder = LineDecoder(True, self._add_feedback, self._skip_part)
        self._clear()

    def _clear(self) -> None:
        self.issues: dict[str, Group] = {}
        self.all_runs = Group("all", Title("", "All runs"))
        self.bad_lines = 0
        self.version += 1
        self._rows: dict[str, Row] = {}
        self._rows_by_trace: dict[str, list[Row]] = {}
        self._feedback = FeedbackIndex()
        self._changed_traces: set[str] = set()
        self._feedback_logs: dict[Path, FeedbackLog] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._tails: dict[Path, Tail] = {}

    def refresh(self) -> None:
        """Read what was appended. If anything was rewritten or deleted, as by `forget`, read all again."""
        source = Source([self.path])
        stamps = {file: stamp_of(file) for file in source.files}
        if self._was_rewritten(stamps):
            self._clear()
        try:
            for file, stamp in stamps.items():
                if stamp != self._stamps.get(file):
                    self._read(file)
                    self._stamps[file] = stamp
            for directory in stores_of(source):
                log = self._feedback_logs.setdefault(directory, FeedbackLog(directory))
                for feedback in log.read_new():
                    self._add_feedback(feedback)
        finally:
            self._apply_feedback()

    def sort(self) -> None:
        """Do now the sorting that the first page would otherwise wait for."""
        for group in (self.all_runs, *self.issues.values()):
            group.rows()
            group.trend(())

    def row(self, record_id: str) -> Row | None:
        return self._rows.get(record_id)

    def entry(self, row: Row) -> Entry | None:
        """Return a run's whole record with its feedback, or None if its file has just changed."""
        with _Lines() as lines:
            return self._decode(row, lines.read(row))

    def page(self, group: Group, before: Row | None, query: Query) -> Page:
        """Find a page of runs. A search that takes long stops early, and says where to go on."""
        rows = group.rows()
        end = len(rows) if before is None else group.position(before)
        search = _Search(query.text)
        deadline = time.monotonic() + _SEARCH_SECONDS
        entries: list[Entry] = []
        with _Lines() as lines:
            for position in reversed(range(end)):
                row = rows[position]
                if query.admits(row):
                    entry = self._matching_entry(row, lines.read(row), search)
                    if entry is not None:
                        entries.append(entry)
                must_stop = len(entries) == PAGE_SIZE or time.monotonic() > deadline
                if must_stop and position > 0:
                    return Page(entries, row.id)
        return Page(entries, None)

    def _matching_entry(self, row: Row, line: bytes, search: _Search) -> Entry | None:
        """Return a row's entry if it matches the search, in its own line or in its feedback's comment."""
        if not search.may_match(line) and not self._has_comment(row):
            return None
        entry = self._decode(row, line)
        if entry is None or not search.matches(entry):
            return None
        return entry

    def _has_comment(self, row: Row) -> bool:
        feedback = self._feedback.for_run(row.run_id)
        return feedback is not None and feedback.comment is not None

    def _decode(self, row: Row, line: bytes) -> Entry | None:
        """Return the entry in a row's line, with its feedback. None if the line is no longer that record."""
        entry = self._decode_any(line)
        if not isinstance(entry, Entry) or entry.id != row.id:
            return None
        entry.feedback = self._feedback.for_run(row.run_id) or entry.feedback
        return entry

    def _was_rewritten(self, stamps: dict[Path, tuple[int, ...]]) -> bool:
        """Return whether a file that was read has since changed in any other way than by growing."""
        for file, stamp in self._stamps.items():
            has_only_grown = file in self._tails and not self._tails[file].was_rewritten()
            if stamps.get(file) != stamp and not has_only_grown:
                return True
        return any(log.was_rewritten() for log in self._feedback_logs.values())

    def _read(self, file: Path) -> None:
        if file not in self._tails and _has_object_on_each_line(file):
            self._tails[file] = Tail(file)
        if file in self._tails:
            self._read_new_lines(self._tails[file])
        else:
            self._read_whole(Source([file]))

    def _read_whole(self, source: Source) -> None:
        for decoded in source.read(self._decoder.decode, decode_protobuf=self._decoder.decode_protobuf):
            self._add_in_memory(decoded)
        source.require("capture records")
        self.bad_lines += sum(skipped.count for skipped in source.skipped.values())

    def _read_new_lines(self, tail: Tail) -> None:
        """Add the runs that were appended to a file. Only a record that is no plain line is kept in memory."""
        structure = EntryDecoder(with_content=False)
        for offset, line in tail.new_lines():
            try:
                self._add(structure.from_line(line), tail.path, offset)
            except (ValueError, RecursionError):
                decoded = self._decode_any(line)
                if decoded is not None:
                    self._add_in_memory(decoded)
                elif not line.isspace():
                    self.bad_lines += 1

    def _decode_any(self, line: bytes) -> Entry | list[Entry] | None:
        """Read a record or an OTLP request, even as a less strict writer has spelt it. None for a bad line."""
        with suppress(ValueError, RecursionError):
            return self._decoder.decode(line)
        with suppress(ValueError, RecursionError):
            return self._decoder.decode(msgspec.json.encode(load_json(line)))
        return None

    def _skip_part(self, noun: str, cause: str) -> None:
        self.bad_lines += 1

    def _add_in_memory(self, decoded: Entry | list[Entry]) -> None:
        entries = decoded if isinstance(decoded, list) else [decoded]
        for entry in entries:
            self._add(entry, msgspec.json.encode(entry), 0)

    def _add(self, entry: Entry, place: Path | bytes, offset: int) -> None:
        """Add a run's row to the index and to its issue, unless its id is known."""
        if entry.id in self._rows:
            return
        fault_id = entry.fault_id
        row = Row(
            id=entry.id,
            run_id=entry.invocation_id,
            seconds=entry.time.timestamp(),
            agent=sys.intern(entry.agent_name),
            release=entry.release and sys.intern(entry.release),
            user_hash=entry.user_hash and sys.intern(entry.user_hash),
            fault_id=fault_id and sys.intern(fault_id),
            has_content=entry.content == "redacted",
            is_disliked=False,
            place=place,
            offset=offset,
        )
        self.version += 1
        self._rows[row.id] = row
        self.all_runs.add_row(row)
        trace_id = trace_of(row.run_id)
        self._rows_by_trace.setdefault(trace_id, []).append(row)
        if self._feedback.has_trace(trace_id):
            self._changed_traces.add(trace_id)
        if fault_id is not None:
            if fault_id not in self.issues:
                self.issues[fault_id] = Group(fault_id, title_of(entry))
            self.issues[fault_id].add_row(row)
        elif entry.is_disliked:
            self._dislike(row)

    def _add_feedback(self, feedback: Feedback) -> None:
        self.version += 1
        self._feedback.add(feedback)
        self._changed_traces.add(feedback.trace_id)

    def _apply_feedback(self) -> None:
        """Move runs into and out of their agent's issue for bad feedback."""
        rows = [row for trace_id in self._changed_traces for row in self._rows_by_trace.get(trace_id, ())]
        self._changed_traces.clear()
        for row in rows:
            self._feedback.note_run(row.run_id)
        agents_to_regroup = set()
        for row in rows:
            feedback = self._feedback.for_run(row.run_id)
            is_disliked = feedback is not None and not feedback.good
            if row.fault_id is None and is_disliked and not row.is_disliked:
                self._dislike(row)
            elif row.is_disliked and not is_disliked:
                row.is_disliked = False
                agents_to_regroup.add(row.agent)
        for issue_id in set(map(feedback_issue_id, agents_to_regroup)):
            self._regroup_disliked(issue_id)

    def _regroup_disliked(self, issue_id: str) -> None:
        """Build an issue for bad feedback anew from its runs that are still disliked, as a group cannot lose a run."""
        for row in self.issues.pop(issue_id).rows():
            if row.is_disliked:
                self._dislike(row)

    def _dislike(self, row: Row) -> None:
        """Mark a run as disliked, and add it to its agent's issue for bad feedback."""
        row.is_disliked = True
        issue_id = feedback_issue_id(row.agent)
        if issue_id not in self.issues:
            self.issues[issue_id] = Group(issue_id, feedback_title(row.agent))
        self.issues[issue_id].add_row(row)


class _Search:
    """What someone typed: a piece of content in any case, or the start of an id or of a user's hash."""

    def __init__(self, query: str) -> None:
        self._query = query
        self._by_text = Filter(texts=[query])
        self._longest_word = max(_PLAIN_WORD.findall(query.lower()), key=len, default="").encode()

    def may_match(self, line: bytes) -> bool:
        """Rule out most lines without decoding them, which makes a search ten times as fast."""
        return self._longest_word in line.lower()

    def matches(self, entry: Entry) -> bool:
        ids = (entry.id, entry.invocation_id, entry.user_hash or "")
        is_id = len(self._query) >= _MIN_ID_CHARACTERS and any(each.startswith(self._query) for each in ids)
        return not self._query or is_id or self._by_text.passes(entry)


class _Lines(ExitStack):
    """Reads rows' lines, and keeps their files open until its block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, IO[bytes]] = {}

    def read(self, row: Row) -> bytes:
        if isinstance(row.place, bytes):
            return row.place
        file = self._files.get(row.place)
        if file is None:
            file = self._files[row.place] = self.enter_context(row.place.open("rb"))
        file.seek(row.offset)
        return file.readline()


def _has_object_on_each_line(file: Path) -> bool:
    """Whether a file is plain JSON Lines, as a store and the Collector write. Any other is read whole."""
    if not file.is_file():
        return False
    with file.open("rb") as lines:
        first = lines.readline(_MAX_FIRST_LINE_BYTES)
        if not first:
            return True
        lines.seek(-1, os.SEEK_END)
        is_finished = lines.read() == b"\n"
    with suppress(ValueError, RecursionError):
        msgspec.json.decode(first, type=dict[str, msgspec.Raw])
        return is_finished
    return False
