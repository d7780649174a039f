"""The files that a command was given, read as one stream of JSON objects and protobuf messages."""

from __future__ import annotations

import codecs
import gzip
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from agent_capture.otlp.lenient_json import cause_of, decode_leniently
from agent_capture.otlp.splitting import MAX_OBJECT_BYTES, Splitter

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")

STANDARD_INPUT = Path("-")
_RECORD_FILE_NAME = re.compile(r".*\.(jsonl?|ndjson|pb|binpb|proto)(\.gz|\.zstd?)?", re.IGNORECASE)
_STORE_FOLDERS = ("held", "feedback", "outbox")
_OPENING_BRACE = ord("{")
_BUFFER_BYTES = 1 << 20
_MAX_LISTED_LINES = 10
_MAX_CAUSES = 3
# A power cut or a log rotation can leave NULs in place of a good file's first lines.
_ZEROED_START = re.compile(rb'\0+\s*(?:\{"|\Z)')
_GZIP_START = b"\x1f\x8b"
_ZSTD_START = b"\x28\xb5\x2f\xfd"
# The Collector's file exporter puts four bytes of length before each protobuf message, and each compressed batch.
_FRAMED_START = re.compile(rb"(?!\0{4})[\0-\x08]...(?:\n|%b)" % re.escape(_ZSTD_START), re.DOTALL)
_UNREADABLE_STARTS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text: save it as UTF-8",
    (b"PK\x03\x04",): "is a zip archive: unpack it first",
}


class SourceError(Exception):
    """A source cannot be used at all. The message is one line for the user, and quotes no content."""


@dataclass
class Skipped:
    """The lines of one file that could not be read, or the parts of one kind within its lines."""

    noun: str
    count: int = 0
    lines: list[int] = field(default_factory=list)
    causes: dict[str, int] = field(default_factory=dict)

    def add(self, line: int, cause: str) -> None:
        """Count one more. Only the first few lines and causes are kept."""
        self.count += 1
        if len(self.lines) <= _MAX_LISTED_LINES and line not in self.lines:
            self.lines.append(line)
        if len(self.causes) < _MAX_CAUSES:
            self.causes.setdefault(cause, line)

    def __str__(self) -> str:
        causes = "; ".join(f"line {line}: {cause}" for cause, line in self.causes.items())
        what = f"skipped {self.count:,} bad {self.noun}"
        if self.count > 1:
            what += "s"
        if len(self.lines) == 1:
            return f"{what} ({causes})"
        lines = ", ".join(map(str, self.lines[:_MAX_LISTED_LINES]))
        if len(self.lines) > _MAX_LISTED_LINES:
            lines += ", ..."
        if self.noun == "line":
            return f"{what}: {lines} ({causes})"
        return f"{what} on lines {lines} ({causes})"


class Source:
    """Files, directories of files, or standard input. It notes what it had to skip.

    A directory stands for the JSON and protobuf files directly in it. With `recursive` it stands for every file below
    it that is not hidden, since the Collector names its files and folders as it is told to.
    """

    def __init__(self, paths: Sequence[Path], recursive: bool = False) -> None:
        self.name = ", ".join(map(str, paths))
        self.files = list(dict.fromkeys(file for path in paths for file in _files_at(path, recursive)))
        self._named = set(paths if recursive else self.files)
        """It is an error if one of these is of the wrong kind. Others are skipped."""
        self.skipped: dict[tuple[Path, str], Skipped] = {}
        self.objects = 0
        """How many were read."""
        self._done_bytes = self._line = 0
        self._path = Path()
        self._open: IO[bytes] | None = None

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files if file.is_file())

    @property
    def position(self) -> int:
        """How many of `size` bytes were read. Another thread may ask."""
        try:
            return self._done_bytes + (os.lseek(self._open.fileno(), 0, os.SEEK_CUR) if self._open else 0)
        except (OSError, ValueError):
            return self._done_bytes

    def read(
        self,
        decode_json: Callable[[bytes], T],
        files: Sequence[Path] | None = None,
        decode_protobuf: Callable[[bytes], T] | None = None,
    ) -> Iterator[T]:
        """Decode every object or message. One for which its decoder raises `ValueError` is counted as a bad line."""
        decode_message = partial(_decode_message, decode_json, decode_protobuf)
        for path in self.files if files is None else files:
            self._path, self._line = path, 0
            with ExitStack() as stack:
                try:
                    yield from self._read_file(self._open_decompressed(stack), decode_json, decode_message)
                except (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError):
                    self._skip(self._line + 1, "the compressed data is cut short or damaged from here on")
                self._done_bytes, self._open = self.position, None

    def require(self, expected: str) -> None:
        """After reading: fail if there were only bad lines, as then this is the wrong kind of file."""
        if self.skipped and not self.objects:
            (path, _), skipped = next(iter(self.skipped.items()))
            cause, line = next(iter(skipped.causes.items()))
            raise SourceError(f"{path} holds no {expected} (line {line}: {cause})")

    def skip_part(self, noun: str, cause: str) -> None:
        """Count a part of the object that is being read as bad. The rest of it is used."""
        self._skip(self._line, cause, noun)

    def _skip(self, line: int, cause: str, noun: str = "line") -> None:
        self.skipped.setdefault((self._path, noun), Skipped(noun)).add(line, cause)

    def _open_decompressed(self, stack: ExitStack) -> BufferedReader:
        file: Any = sys.stdin.buffer
        if self._path != STANDARD_INPUT:
            file = stack.enter_context(self._path.open("rb", _BUFFER_BYTES))
        self._open = file
        head = file.peek(len(_ZSTD_START))
        if head.startswith(_GZIP_START):
            file = stack.enter_context(gzip.open(file))  # noqa: SIM115
        elif head.startswith(_ZSTD_START):
            file = stack.enter_context(zstd.open(file))
        return cast(BufferedReader, file)

    def _read_file(
        self, file: BufferedReader, decode_json: Callable[[bytes], T], decode_message: Callable[[bytes], T]
    ) -> Iterator[T]:
        """Read a file as framed messages or as JSON text, whichever its first bytes show."""
        head = file.peek(_BUFFER_BYTES)
        if _FRAMED_START.match(head):
            return self._read_frames(file, decode_message)
        complaint = _why_unreadable(head)
        if complaint is None:
            return self._read_lines(file, decode_json)
        if self._path in self._named:
            raise SourceError(f"{self._path} {complaint}")
        self._skip(1, f"it {complaint}", "file")
        return iter(())

    def _read_frames(self, file: BufferedReader, decode: Callable[[bytes], T]) -> Iterator[T]:
        """Read messages that each follow their length. In warnings, a message counts as a line."""
        for prefix in iter(partial(file.read, 4), b""):
            self._line += 1
            size = int.from_bytes(prefix, "big")
            message = file.read(min(size, MAX_OBJECT_BYTES))
            if len(prefix) < 4 or len(message) < size:
                self._skip(self._line, "the message is cut short or damaged")
                return
            if message.startswith(_ZSTD_START):
                message = zstd.open(BytesIO(message)).read(MAX_OBJECT_BYTES)
            yield from self._decode_or_skip(decode, message, self._line)

    def _read_lines(self, file: BufferedReader, decode: Callable[[bytes], T]) -> Iterator[T]:
        """Read JSON objects, whether or not they are one to a line."""
        splitter = Splitter(self._skip)
        for number, line in enumerate(iter(partial(file.readline, MAX_OBJECT_BYTES), b""), 1):
            self._line = number
            if len(line) == MAX_OBJECT_BYTES:
                raise SourceError(f"{self._path}: line {number} is longer than {MAX_OBJECT_BYTES >> 20} MiB")
            if line[0] == _OPENING_BRACE and not splitter.depth:
                # Most lines are one whole object. If this one is not, the splitter finds out what it is.
                try:
                    value = decode(line)
                except (ValueError, RecursionError):
                    pass
                else:
                    self.objects += 1
                    yield value
                    continue
            for start, text in splitter.feed(number, line.removeprefix(codecs.BOM_UTF8)):
                yield from self._decode_or_skip(partial(decode_leniently, decode), text, start)
        splitter.finish()

    def _decode_or_skip(self, decode: Callable[[bytes], T], text: bytes, line: int) -> Iterator[T]:
        self._line = line
        try:
            value = decode(text)
        except (ValueError, RecursionError) as error:
            self._skip(line, cause_of(error))
        else:
            self.objects += 1
            yield value


def _decode_message(decode_json: Callable[[bytes], T], decode_protobuf: Callable[[bytes], T] | None, data: bytes) -> T:
    if data.startswith(b"{") or decode_protobuf is None:
        return decode_leniently(decode_json, data)
    return decode_protobuf(data)


def _why_unreadable(head: bytes) -> str | None:
    """Return what is wrong with a file that starts with these bytes, or None if it may be JSON."""
    for signatures, complaint in _UNREADABLE_STARTS.items():
        if head.startswith(signatures):
            return complaint
    before_json = head.partition(b'{"')[0]
    if b"\0" in before_json and not _ZEROED_START.match(head):
        return "is a binary file, and not one that the Collector's file exporter writes"
    return None


def _files_at(path: Path, recursive: bool) -> list[Path]:
    """Return the files that a path stands for, as `Source` describes."""
    if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [path]
    if not path.is_dir():
        raise SourceError(f"{path} does not exist")
    if recursive:
        return list(_files_below(path, set()))
    return _record_files_in(path)


def _record_files_in(directory: Path) -> list[Path]:
    entries = _visible_entries(directory)
    files = [entry for entry in entries if _RECORD_FILE_NAME.fullmatch(entry.name) and entry.is_file()]
    # A store that has no record yet may still have its folders.
    if not files and any(entry.name not in _STORE_FOLDERS for entry in entries):
        raise SourceError(f"{directory} is a directory with no .jsonl or .json file in it")
    return files


def _files_below(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the visible files at any depth. `visited` keeps a symbolic link from making a loop."""
    visited.add(directory.resolve())
    for entry in _visible_entries(directory):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in visited:
            yield from _files_below(entry, visited)


def _visible_entries(directory: Path) -> list[Path]:
    return sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
