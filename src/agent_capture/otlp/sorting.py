"""Sorts the telemetry in files by trace, so that memory holds one trace at a time."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter

import msgspec

from agent_capture.otlp import formats
from agent_capture.otlp.files import Source, SourceError
from agent_capture.otlp.spans import Batch, Log, Part, Resource, Span, by_trace, unpack

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE parts (trace, start, offset, size);
"""
_IN_ORDER = """
SELECT trace, offset, size FROM parts ORDER BY min(start) OVER (PARTITION BY trace), trace, offset
"""
_SPOOL_BUFFER_BYTES = 64 * 1024


class SortedTraces:
    """The traces of a source, by their start. Files hold spans as they ended, and log records apart from them.

    The parts of each trace are copied to an unlinked, owner-only file, and a temporary database sorts their places.
    `inspect` is shown each object or message of the source as it is read, beside the telemetry in it.
    """

    def __init__(self, source: Source, inspect: Callable[[bytes, Batch], None] | None = None) -> None:
        self.spans = self.logs = 0
        """How many the source has."""
        self.passed = 0
        """How many of both have been handed out. Another thread may ask."""
        self._inspect = inspect
        self._spool = tempfile.TemporaryFile(buffering=_SPOOL_BUFFER_BYTES)  # noqa: SIM115
        # The empty name gives a database that is in memory while small, and then in a file like the spool.
        self._database = sqlite3.connect("")
        try:
            self._database.executescript(_SCHEMA)
            self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", self._copy(source))
            self._places = self._database.execute(_IN_ORDER)
            source.require("traces or logs")
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error):
                raise SourceError(f"{source.name} cannot be sorted in the temporary directory: {error}") from None
            raise

    def close(self) -> None:
        self._database.close()
        self._spool.close()

    def __iter__(self) -> Iterator[Batch]:
        """Yield each trace, once. The log records that are in none come between them, by their time."""
        for _, places in groupby(self._places, key=itemgetter(0)):
            parts: list[Part] = []
            for _, offset, size in places:
                self._spool.seek(offset)
                resources, packed = msgspec.msgpack.decode(self._spool.read(size))
                parts += map(Part, map(_decode_resource, resources), packed)
            trace = unpack(parts)
            self.passed += len(trace.spans) + len(trace.logs)
            yield trace

    def _copy(self, source: Source) -> Iterator[tuple[bytes | int, int, int, int]]:
        """Write the source's parts to the spool. Yield a row of the table for each stretch of one trace."""
        offset = 0
        for trace, stretch in groupby(self._parts(source), key=itemgetter(0)):
            _, starts, resources, packed = zip(*stretch, strict=True)
            size = self._spool.write(msgspec.msgpack.encode((resources, packed)))
            yield trace, min(starts), offset, size
            offset += size

    def _parts(self, source: Source) -> Iterator[tuple[bytes | int, int, bytes, bytes]]:
        """Yield each part's trace, its start, and its resource and items, packed."""
        read_json = partial(self._decode, partial(formats.read_json, skip=source.skip_part))
        read_protobuf = partial(self._decode, formats.read_protobuf)
        for batch in source.read(read_json, decode_protobuf=read_protobuf):
            self.spans += len(batch.spans)
            self.logs += len(batch.logs)
            for items in by_trace(batch.items()):
                try:
                    resource, data = _encode_resource(items[0].resource), Part.of(items).data
                except OverflowError:
                    source.skip_part("span", "a number does not fit into 64 bits")
                    continue
                start = min(map(_time_of, items))
                yield items[0].trace or start, start, resource, data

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
