"""Sorts the telemetry in files by trace, so that memory holds one trace at a time."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import msgspec

from agent_capture.otlp import formats
from agent_capture.otlp.files import Source, SourceError
from agent_capture.otlp.spans import Batch, Log, Part, Resource, Span, by_trace, unpack

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
PRAGMA cache_size = -2048;
CREATE TABLE parts (trace, start, resource, data);
"""


class SortedTraces:
    """The traces of a source, by their start. Files hold spans as they ended, and log records apart from them.

    `inspect` is shown each object or message of the files as it is read, beside the telemetry in it.
    """

    def __init__(self, source: Source, inspect: Callable[[bytes, Batch], None] | None = None) -> None:
        self._inspect = inspect
        self.spans = self.logs = 0
        """How many the source has."""
        self.passed = 0
        """How many of both have been handed out. Another thread may ask."""
        # The empty name gives a database that is in memory while small, and then in an owner-only, unlinked file.
        self._database = sqlite3.connect("")
        try:
            self._database.executescript(_SCHEMA)
            self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", self._rows(source))
            self._database.execute("CREATE INDEX by_trace ON parts (trace, start)")
        except sqlite3.Error as error:
            raise SourceError(f"{source.name} cannot be sorted in the temporary directory: {error}") from None
        source.require("traces or logs")

    def close(self) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[Batch]:
        """Yield each trace. The log records that are in none come between them, by their time."""
        query = self._database.execute
        for (trace,) in query("SELECT trace FROM parts GROUP BY trace ORDER BY min(start)"):
            rows = query("SELECT resource, data FROM parts WHERE trace = ? ORDER BY rowid", (trace,))
            whole = unpack([Part(_decode_resource(resource), data) for resource, data in rows])
            self.passed += len(whole.spans) + len(whole.logs)
            yield whole

    def _rows(self, source: Source) -> Iterator[tuple[bytes | int, int, bytes, bytes]]:
        read_json = partial(self._decode, partial(formats.read_json, skip=source.skip_part))
        read_protobuf = partial(self._decode, formats.read_protobuf)
        for batch in source.read(read_json, decode_protobuf=read_protobuf):
            self.spans += len(batch.spans)
            self.logs += len(batch.logs)
            for items in by_trace(batch.items()):
                start = min(map(_time_of, items))
                try:
                    yield items[0].trace or start, start, _encode_resource(items[0].resource), Part.of(items).data
                except OverflowError:
                    source.skip_part("span", "a number does not fit into 64 bits")

    def _decode(self, read: Callable[[bytes], Batch], data: bytes) -> Batch:
        batch = read(data)
        if self._inspect is not None:
            self._inspect(data, batch)
        return batch


def _time_of(item: Span | Log) -> int:
    return item.start_time if isinstance(item, Span) else item.time


@lru_cache(maxsize=64)
def _encode_resource(resource: Resource) -> bytes:
    return msgspec.msgpack.encode(resource.attributes)


@lru_cache(maxsize=64)
def _decode_resource(data: bytes) -> Resource:
    return Resource(msgspec.msgpack.decode(data))
