"""Records as JSON Lines, one file for each UTC day."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timezone
from pathlib import Path

import msgspec

from agent_capture.core.json_values import load_json
from agent_capture.core.record import CaptureRecord
from agent_capture.stores import layout
from agent_capture.stores.feedback import HeldRuns
from agent_capture.stores.files import LOCK_RETRY_SECONDS, append_lines, lines_backwards, locked

logger = logging.getLogger("agent_capture")


class LocalCaptureStore:
    """Appends records to `YYYY-MM-DD.jsonl` in `directory`. Tasks, threads and processes may share one directory."""

    def __init__(self, directory: str | Path, *, retention_days: int = 30) -> None:
        if directory == "":
            raise ValueError("directory must not be empty")
        _check_count("retention_days", retention_days)
        self.directory = Path(os.path.expanduser(directory)).absolute()
        self.retention_days = retention_days
        self._prepared_day: date | None = None

    def __repr__(self) -> str:
        return f"LocalCaptureStore({str(self.directory)!r}, retention_days={self.retention_days})"

    async def start(self) -> None:
        """Create the directory, and delete what is past retention."""
        self._prepare(layout.today())

    async def close(self) -> None:
        """Do nothing: no record is buffered, and no file is open between calls."""

    async def append(self, record: CaptureRecord) -> None:
        """Write a record. Once this returns, it is with the operating system and outlives the process."""
        # No thread is used: the hand-over costs more than the write, and Python starts none at exit.
        line = msgspec.json.encode(record.to_json()) + b"\n"
        while not self._try_append(line):
            await asyncio.sleep(LOCK_RETRY_SECONDS)

    async def list(self, *, since: datetime | None = None, limit: int = 100) -> Sequence[CaptureRecord]:
        """Return at most `limit` records captured at or after `since` (naive means UTC), last appended first."""
        _check_count("limit", limit)
        if since is not None and not isinstance(since, datetime):
            raise TypeError(f"since must be a datetime, not {type(since).__name__}")
        if since is not None:
            since = _aware(since)
        records = self._newest_first(since)
        return await asyncio.to_thread(list, itertools.islice(records, min(limit, sys.maxsize)))

    def _prepare(self, today: date) -> None:
        """Create the directory, and delete expired held runs and the day files that are past retention."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            HeldRuns(self.directory).delete_expired()
        except OSError as error:
            logger.warning("agent_capture: cannot delete expired held runs: %s", type(error).__name__)
        for day, path in layout.day_files(self.directory) + layout.day_files(self.directory / layout.FEEDBACK):
            if (today - day).days > self.retention_days:
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    logger.warning("agent_capture: cannot delete the expired %s: %s", path, type(error).__name__)

    def _try_append(self, line: bytes) -> bool:
        """Append to today's file. Return False if another writer holds its lock."""
        today = layout.today()
        path = os.path.join(self.directory, f"{today}.jsonl")
        if today != self._prepared_day or not os.path.isdir(self.directory):
            self._prepare(today)
            # It may be there already, and some file systems have no modes.
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o600)
            self._prepared_day = today
        try:
            # Opening for each record is cheap, and stays right after a fork or when the file is moved away.
            with locked(path, timeout=0) as file:
                append_lines(file, line)
        except TimeoutError:
            return False
        return True

    def _newest_first(self, since: datetime | None) -> Iterator[CaptureRecord]:
        today = layout.today()
        for day, path in reversed(layout.day_files(self.directory)):
            # A record is appended after its capture, so the files of earlier days hold no match.
            end_of_day = datetime.combine(day, datetime.max.time(), timezone.utc)
            if since is not None and day < today and end_of_day < since:
                return
            with suppress(FileNotFoundError):
                yield from _read_backwards(path, since)


def _read_backwards(path: Path, since: datetime | None) -> Iterator[CaptureRecord]:
    """Yield a file's records from `since` on, last first. Unreadable lines are skipped, with one warning."""
    warned = False
    with path.open("rb") as file:
        for line in filter(bytes.strip, lines_backwards(file)):
            try:
                data = load_json(line)
                if since is None or _aware(msgspec.convert(data["capturedAt"], datetime)) >= since:
                    yield CaptureRecord.from_json(data)
            except (ValueError, TypeError, KeyError):
                if not warned:
                    logger.warning("agent_capture: skipping lines of %s that are not readable records", path)
                warned = True


def _aware(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        return moment.replace(tzinfo=timezone.utc)
    return moment


def _check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
