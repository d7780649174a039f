"""Files that several threads and processes share: locking, appending, replacing and following them."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import IO

LOCK_RETRY_SECONDS = 0.001
WRITER_TIMEOUT_SECONDS = 2.0
"""How long a background thread waits for a lock. Other work queues behind it."""
_LOCK_TIMEOUT_SECONDS = 30.0
DRAFT_PATTERN = ".draft-*.tmp"
"""The name that `atomic_write` gives a file until it is complete."""
_BUFFER_BYTES = 1 << 20
_BLOCK_BYTES = 64 * 1024

if sys.platform == "win32":
    import msvcrt

    # Windows keeps readers out of a locked range, so the range lies beyond the data.
    _LOCKED_BYTE = 2**40

    def _try_lock(descriptor: int) -> bool:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path | str, *, timeout: float = _LOCK_TIMEOUT_SECONDS, create: bool = True) -> Iterator[FileIO]:
    """Open `path` for reading and appending, with an exclusive lock between threads and processes.

    The holder may delete the file, or replace it with `atomic_write`: whoever waited then gets the file that is at
    `path` by that time. A new file is for its owner only, and a symbolic link is refused.

    Raises `TimeoutError` after `timeout` seconds; 0 tries once. The lock ends with its process.
    """

    def opener(name: str, flags: int) -> int:
        if not create:
            flags &= ~os.O_CREAT
        return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)

    deadline = time.monotonic() + timeout
    while True:
        with FileIO(path, "a+", opener=opener) as file:
            if _try_lock(file.fileno()):
                try:
                    if _is_still_at(path, file):
                        file.seek(0)
                        yield file
                        return
                finally:
                    # Closing would not release it if a child was forked meanwhile.
                    _unlock(file.fileno())
                continue
        if time.monotonic() >= deadline:
            raise TimeoutError(errno.ETIMEDOUT, "another writer holds the lock", str(path))
        # Polling, because a blocking `flock` has no time limit and would stop every greenlet.
        time.sleep(LOCK_RETRY_SECONDS)


def _is_still_at(path: Path | str, file: FileIO) -> bool:
    """Return whether `path` still names this open file, which may have been deleted or replaced."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except FileNotFoundError:
        return False


def append_lines(file: FileIO, lines: bytes) -> None:
    """Append `lines`, which end in a line feed, to a `locked` file. A line that was left torn is ended first."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 1))
    if file.read(1) not in (b"", b"\n"):
        lines = b"\n" + lines
    rest = memoryview(lines)
    while rest:
        rest = rest[file.write(rest) :]


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` if the block ends without an exception.

    Missing directories are made. A new file is for its owner only, and a replaced one keeps its mode and owner.
    """
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    try:
        with suppress(FileExistsError):
            target.parent.mkdir(parents=True)
        prefix, suffix = DRAFT_PATTERN.split("*")
        descriptor, draft = tempfile.mkstemp(suffix, prefix, target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb", _BUFFER_BYTES) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            _copy_access(target, draft)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def _copy_access(original: Path, draft: str) -> None:
    """Give a draft the mode and the owner of the file that it replaces."""
    shutil.copymode(original, draft)
    if sys.platform != "win32":
        # Without its owner, a file that root rewrote would be closed to the service that appends to it.
        status = original.stat()
        with suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)


def lines_backwards(file: IO[bytes]) -> Iterator[bytes]:
    """Yield each line without its line feed, last first. Only one block and one line are held at a time."""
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


def stamp_of(path: Path) -> tuple[int, ...]:
    """Return something that changes with a file, and starts with its inode. It is empty for a pipe or no file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    if not stat.S_ISREG(status.st_mode):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Tail:
    """Follows a file that grows by whole lines, as `tail -f` does. While it is unchanged, it is not even opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp: tuple[int, ...] = ()
        self._offset = 0
        self._last_line = b""

    def new_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line that was finished since the last call, with its offset. A missing file has none."""
        stamp = stamp_of(self.path)
        if stamp == self._stamp:
            return
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                start = self._offset
                self._offset += len(line)
                self._last_line = line
                yield start, line
        self._stamp = stamp

    def was_rewritten(self) -> bool:
        """Whether the lines that were read may have moved or gone. To go on, start a new `Tail`."""
        stamp = stamp_of(self.path)
        if self._offset == 0 or stamp == self._stamp:
            return False
        has_same_inode = stamp[:1] == self._stamp[:1]
        if not has_same_inode:
            return True
        # The inode is the same, but those are reused, and an editor may write in place.
        with self.path.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            return file.read(len(self._last_line)) != self._last_line
