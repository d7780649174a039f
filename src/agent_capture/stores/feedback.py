"""A store's `feedback/` and `held/`: users' verdicts, and the redacted runs that wait in case a bad one comes."""

from __future__ import annotations

import codecs
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agent_capture.core.feedback import Feedback
from agent_capture.core.record import CaptureRecord
from agent_capture.stores import layout
from agent_capture.stores.files import WRITER_TIMEOUT_SECONDS, Tail, append_lines, atomic_write, locked

# A file of held runs takes them for this part of the hold, which is how long an expired run can stay on disk.
_FILE_SHARE_OF_HOLD = 1 / 32
_MAX_FILE_SECONDS = 60
_FILE_SHARE_OF_LIMIT = 1 / 128
_MAX_FILE_BYTES = 2 << 20
# Room is made only when a file is started, so it is made for the current files of this many processes.
_WRITERS = 8
_RUN_ID = re.compile(rb'"invocationId":"([0-9a-f-]+)"')

decode_feedback = msgspec.json.Decoder(Feedback).decode


class FeedbackLog:
    """Appends to the feedback of the store in `store_directory`, and follows what any process appends."""

    def __init__(self, store_directory: Path) -> None:
        self.directory = store_directory / layout.FEEDBACK
        self._tails: dict[date, Tail] = {}

    def append(self, feedback: Feedback) -> None:
        layout.make_directory(self.directory)
        with locked(self._path(layout.today()), timeout=WRITER_TIMEOUT_SECONDS) as file:
            append_lines(file, msgspec.json.encode(feedback) + b"\n")

    def read_new(self, days: list[date] | None = None) -> Iterator[Feedback]:
        """Yield what was appended since the last call, on these days or on any. A rewritten file is read again."""
        if days is None:
            days = [day for day, _ in layout.day_files(self.directory)]
        self._tails = {day: self._tail(day) for day in days}
        for tail in self._tails.values():
            for _, line in tail.new_lines():
                with suppress(ValueError):
                    yield decode_feedback(line.removeprefix(codecs.BOM_UTF8))

    def was_rewritten(self) -> bool:
        """Whether any feedback that was read has been changed or deleted since."""
        return any(tail.was_rewritten() for tail in self._tails.values())

    def _path(self, day: date) -> Path:
        return self.directory / f"{day}.jsonl"

    def _tail(self, day: date) -> Tail:
        """Return the `Tail` of a day's file: the one in use, or a new one if the file was rewritten."""
        tail = self._tails.get(day)
        if tail is None or tail.was_rewritten():
            return Tail(self._path(day))
        return tail


class _HeldLine(msgspec.Struct):
    """A held run, as its file has it."""

    expires: float
    """In seconds since 1970."""
    record: dict[str, Any]


class HeldRun(NamedTuple):
    """Where a run waits."""

    run_id: str
    path: Path
    has_expired: bool


_decode_held = msgspec.json.Decoder(_HeldLine).decode


class HeldRuns:
    """The held runs of the store in `store_directory`. Processes may share it, each with one object on one thread.

    Each process appends to a small file of its own, whose name starts with the time by which all its runs have expired.
    So the names sort by age, and both expiry and the size limit are met by deleting whole files.
    """

    def __init__(self, store_directory: Path) -> None:
        self.directory = store_directory / layout.HELD
        self._file: Path | None = None
        self._file_expires = 0.0
        self._file_bytes = 0

    def add(self, record: CaptureRecord, seconds: float, max_bytes: int) -> int:
        """Hold a run. Return how many were given up to stay within `max_bytes`: the oldest, or else this one."""
        expires = time.time() + seconds
        line = msgspec.json.encode(_HeldLine(expires, record.to_json())) + b"\n"
        if len(line) > max_bytes:
            return 1
        file_limit = min(_MAX_FILE_BYTES, max_bytes * _FILE_SHARE_OF_LIMIT)
        given_up = 0
        is_full = self._file_bytes + len(line) > file_limit or expires > self._file_expires
        if self._file is None or is_full or not self.directory.is_dir():
            layout.make_directory(self.directory)
            self.delete_expired()
            room_needed = max(len(line), _WRITERS * file_limit)
            given_up = self._shrink_to(max_bytes - room_needed)
            self._file_expires = expires + min(_MAX_FILE_SECONDS, seconds * _FILE_SHARE_OF_HOLD)
            self._file = self.directory / f"{self._file_expires:020.6f}-{os.getpid()}.jsonl"
            self._file_bytes = 0
        with locked(self._file, timeout=WRITER_TIMEOUT_SECONDS) as file:
            append_lines(file, line)
            self._file_bytes = file.tell()
        return given_up

    def find(self, id_start: str) -> list[HeldRun]:
        """Return the held runs that have this run id or trace id."""
        found = []
        for path in self._files():
            with suppress(FileNotFoundError):
                for _, held in _lines_with(id_start, path.read_bytes()):
                    found.append(HeldRun(held.record["invocationId"], path, held.expires < time.time()))
        return found

    def run_ids(self) -> Iterator[str]:
        """Yield the id of each held run. No line is parsed, so an id that a run only quotes is among them."""
        for path in self._files():
            with suppress(FileNotFoundError):
                yield from map(bytes.decode, _RUN_ID.findall(path.read_bytes()))

    def take(self, run: HeldRun, keep: Callable[[CaptureRecord], object]) -> None:
        """Give a run to `keep`, and only then remove it, so that a kill loses nothing.

        Of several processes that try, one gets it.
        """
        with suppress(FileNotFoundError), locked(run.path, timeout=WRITER_TIMEOUT_SECONDS, create=False) as file:
            content = file.read()
            for line, held in _lines_with(run.run_id, content):
                keep(CaptureRecord.from_json(held.record))
                with atomic_write(run.path) as rest:
                    rest.write(content.replace(line, b""))
                return

    def delete_expired(self) -> None:
        now = f"{time.time():020.6f}"
        for path in self._files():
            if path.name < now:
                _delete(path)

    def _shrink_to(self, max_bytes: float) -> int:
        """Delete the oldest files until the rest fit. Return how many runs they held."""
        total = runs = 0
        for path in reversed(self._files()):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
            if total > max_bytes:
                runs += _delete(path)
        return runs

    def _files(self) -> list[Path]:
        """The files of held runs, oldest first."""
        return sorted(self.directory.glob("[0-9]*.jsonl"))


def _lines_with(id_start: str, content: bytes) -> Iterator[tuple[bytes, _HeldLine]]:
    """Yield each readable line whose run id starts so, as written and as decoded. No other line is parsed."""
    wanted = id_start.encode()
    if wanted not in content:
        return
    for line in content.splitlines(keepends=True):
        if wanted in line:
            with suppress(ValueError):
                held = _decode_held(line)
                if str(held.record.get("invocationId")).startswith(id_start):
                    yield line, held


def _delete(path: Path) -> int:
    """Delete a file, and return how many runs it held. The lock keeps a rewrite from bringing it back."""
    with suppress(FileNotFoundError), locked(path, timeout=WRITER_TIMEOUT_SECONDS, create=False) as file:
        runs = file.read().count(b"\n")
        path.unlink()
        return runs
    return 0
