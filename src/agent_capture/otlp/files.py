"""The files that a command was given, read as one stream of JSON objects, with the books of what was skipped."""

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
from io import BufferedReader
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from agent_capture.otlp import leniency
from agent_capture.otlp.splitting import MAX_OBJECT_BYTES, Splitter

T = TypeVar("T")

STANDARD_INPUT = Path("-")
_SUFFIXES = (".jsonl", ".ndjson", ".json")
_OPENING_BRACE = ord("{")
_BUFFER_BYTES = 1 << 20
_MAX_LISTED_LINES = 10
_MAX_CAUSES = 3
# A power cut or a log rotation can leave NULs in place of a good file's first lines.
_ZEROED_START = re.compile(rb'\0+\s*(?:\{"|\Z)')
_FOREIGN = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text: save it as UTF-8",
    (b"\x28\xb5\x2f\xfd",): "is compressed with zstd: unpack it first",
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
        self.count += 1
        if len(self.lines) <= _MAX_LISTED_LINES and line not in self.lines:
            self.lines.append(line)
        if len(self.causes) < _MAX_CAUSES:
            self.causes.setdefault(cause, line)

    def __str__(self) -> str:
        causes = "; ".join(f"line {line}: {cause}" for cause, line in self.causes.items())
        what = f"skipped {self.count:,} bad {self.noun}{'s' * (self.count > 1)}"
        if len(self.lines) == 1:
            return f"{what} ({causes})"
        lines = ", ".join(map(str, self.lines[:_MAX_LISTED_LINES])) + ", ..." * (len(self.lines) > _MAX_LISTED_LINES)
        return f"{what}{':' if self.noun == 'line' else ' on lines'} {lines} ({causes})"


class Source:
    """Files, directories of files, or standard input."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        self.files = list(dict.fromkeys(file for path in paths for file in _files_at(path)))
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

    def read(self, decode: Callable[[bytes], T], files: Sequence[Path] | None = None) -> Iterator[T]:
        """Decode every JSON object. One for which `decode` raises `ValueError` is counted as a bad line."""
        for path in self.files if files is None else files:
            with ExitStack() as stack:
                self._path = path
                yield from self._read(self._opened(path, stack), decode)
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

    def _opened(self, path: Path, stack: ExitStack) -> IO[bytes]:
        file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb", _BUFFER_BYTES))
        self._open = file
        head = cast(BufferedReader, file).peek(_BUFFER_BYTES)
        if head.startswith(b"\x1f\x8b"):
            return cast("IO[bytes]", stack.enter_context(gzip.open(file)))
        for signatures, what in _FOREIGN.items():
            if head.startswith(signatures):
                raise SourceError(f"{path} {what}")
        if b"\0" in head.partition(b'{"')[0] and not _ZEROED_START.match(head):
            raise SourceError(f"{path} is a binary file, not JSON (the Collector's file exporter needs format: json)")
        return file

    def _read(self, file: IO[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
        splitter = Splitter(self._skip)
        number = 0
        try:
            for number, line in enumerate(iter(partial(file.readline, MAX_OBJECT_BYTES), b""), 1):
                self._line = number
                if len(line) == MAX_OBJECT_BYTES:
                    raise SourceError(f"{self._path}: line {number} is longer than {MAX_OBJECT_BYTES >> 20} MiB")
                if line[0] == _OPENING_BRACE and not splitter.depth:
                    try:
                        value = decode(line)
                    except (ValueError, RecursionError):
                        pass
                    else:
                        self.objects += 1
                        yield value
                        continue
                for start, text in splitter.feed(number, line.removeprefix(codecs.BOM_UTF8)):
                    self._line = start
                    try:
                        value = _decode_leniently(decode, text)
                    except (ValueError, RecursionError) as error:
                        self._skip(start, leniency.cause_of(error))
                    else:
                        self.objects += 1
                        yield value
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self._skip(number + 1, "the gzip data is cut short or damaged from here on")
        splitter.finish()


def _files_at(path: Path) -> list[Path]:
    if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [path]
    if not path.is_dir():
        raise SourceError(f"{path} does not exist")
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    files = [each for each in entries if each.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and each.is_file()]
    if entries and not files:
        raise SourceError(f"{path} is a directory with no .jsonl or .json file in it")
    return files


def _decode_leniently(decode: Callable[[bytes], T], text: bytes) -> T:
    try:
        return decode(text)
    except msgspec.DecodeError as error:
        if isinstance(error, msgspec.ValidationError):
            raise
    return decode(msgspec.json.encode(leniency.load(text)))
