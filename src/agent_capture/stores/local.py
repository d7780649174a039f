"""Records as JSON Lines, one file for each UTC day."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timezone
from pathlib import Path
from typing import BinaryIO

import msgspec

from agent_capture.core.record import CaptureRecord
from agent_capture.stores.files import LOCK_RETRY_SECONDS, append_lines, locked

_DAY_FILE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.jsonl"
_BLOCK_BYTES = 64 * 1024

logger = logging.getLogger("agent_capture")


class LocalCaptureStore:
    """Appends records to `YYYY-MM-DD.jsonl` in `directory`. Tasks, threads and processes may share one directory."""

    def __init__(self, directory: str | Path, *, retention_days: int = 30) -> None:
        if directory == "":
            raise ValueError("directory must not be empty")
        self.directory = Path(os.path.expanduser(directory)).absolute()
        self.retention_days = _at_least_one("retention_days", retention_days)
        self._prepared_day: date | None = None

    def __repr__(self) -> str:
        return f"LocalCaptureStore({str(self.directory)!r}, retention_days={self.retention_days})"

    async def start(self) -> None:
        """Create the directory and delete the day files that are past retention."""
        self._prepare(_today())

    async def close(self) -> None:
        """Nothing is buffered or held open between calls."""

    async def append(self, record: CaptureRecord) -> None:
        """Once this returns, the record is with the operating system and outlives the process."""
        # No thread is used: the hand-over costs more than the write, and Python starts none at exit.
        line = msgspec.json.encode(record.to_json()) + b"\n"
        while not self._try_append(line):
            import asyncio

            await asyncio.sleep(LOCK_RETRY_SECONDS)

    async def list(self, *, since: datetime | None = None, limit: int = 100) -> Sequence[CaptureRecord]:
        """At most `limit` records captured at or after `since` (naive means UTC), last appended first."""
        import asyncio

        _at_least_one("limit", limit)
        if since is not None and not isinstance(since, datetime):
            raise TypeError(f"since must be a datetime, not {type(since).__name__}")
        records = self._newest_first(since and _aware(since))
        return await asyncio.to_thread(lambda: [record for _, record in zip(range(limit), records, strict=False)])

    def _prepare(self, today: date) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for day, path in day_files(self.directory):
            if (today - day).days > self.retention_days:
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    logger.warning("agent_capture: cannot delete the expired %s: %s", path, type(error).__name__)

    def _try_append(self, line: bytes) -> bool:
        """Append to today's file. Return False if another writer holds its lock."""
        today = _today()
        path = self.directory / f"{today}.jsonl"
        if today != self._prepared_day or not self.directory.is_dir():
            self._prepare(today)
            # It may be there already, and some file systems have no modes.
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o600)
            self._prepared_day = today
        try:
            # Opening for each record is cheap, and stays right after a fork or when the file is moved away.
            with locked(path, timeout=0) as file:
                append_lines(file, line)
        except TimeoutError:
            return False
        return True

    def _newest_first(self, since: datetime | None) -> Iterator[CaptureRecord]:
        today = _today()
        for day, path in reversed(day_files(self.directory)):
            # A record is appended after its capture, so the files of earlier days hold no match.
            if since is not None and day < today and datetime.combine(day, datetime.max.time(), timezone.utc) < since:
                return
            with suppress(FileNotFoundError):
                yield from _read_backwards(path, since)


def day_files(directory: Path) -> list[tuple[date, Path]]:
    """A store's files with their days, oldest first."""
    found = []
    with suppress(FileNotFoundError):
        for path in directory.iterdir():
            if re.fullmatch(_DAY_FILE, path.name) and path.is_file():
                with suppress(ValueError):
                    found.append((date.fromisoformat(path.stem), path))
    return sorted(found)


def _read_backwards(path: Path, since: datetime | None) -> Iterator[CaptureRecord]:
    warned = False
    with path.open("rb") as file:
        for line in filter(bytes.strip, lines_backwards(file)):
            try:
                # Unlike msgspec, this takes a byte order mark, and the NaN and lone surrogates of other writers.
                data = json.loads(line)
                if since is None or _aware(msgspec.convert(data["capturedAt"], datetime)) >= since:
                    yield CaptureRecord.from_json(data)
            except (ValueError, TypeError, KeyError, RecursionError):
                if not warned:
                    logger.warning("agent_capture: skipping lines of %s that are not readable records", path)
                warned = True


def lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    """Each line without its line feed, last first. Only one block and one line are held at a time."""
    position = file.seek(0, os.SEEK_END)
    unfinished: list[bytes] = []
    while position:
        size = min(position, _BLOCK_BYTES)
        position = file.seek(position - size)
        first, *lines = file.read(size).split(b"\n")
        if lines:
            lines[-1] = b"".join([lines[-1], *reversed(unfinished)])
            unfinished.clear()
            yield from reversed(lines)
        unfinished.append(first)
    yield b"".join(reversed(unfinished))


def _today() -> date:
    return datetime.now(timezone.utc).date()


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _at_least_one(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return value
