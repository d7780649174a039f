"""Sorts the telemetry in files by trace, so that memory holds one trace at a time."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, count, groupby
from operator import itemgetter

from agent_capture.otlp import formats
from agent_capture.otlp.files import Source, SourceError
from agent_capture.otlp.spans import Batch, Log, Part, Resource, Span, by_trace, pack, unpack, unpack_attributes

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE parts (trace, start, offset, resource_size, size);
"""
_IN_ORDER = """
SELECT trace, offset, resource_size, size FROM parts ORDER BY min(start) OVER (PARTITION BY trace), trace, offset
"""
_BUFFER_BYTES = 64 * 1024

_PartKey = tuple[bytes | int, Resource]


class SortedTraces:
    """The traces of a source, by their start. Files hold spans as they ended, and log records apart from them.

    The parts of each trace are copied to an unlinked, owner-only file, and a temporary database sorts their places.
    `inspect` is shown each object or message of the source as it is read, beside the telemetry in it.
    """

    def __init__(self, source: Source, inspect: Callable[[bytes, Batch], None] | None = None) -> None:
        self.spans = self.logs = 0
        """How many have been handed out. What was exported more than once counts once."""
        self.total = self.passed = 0
        """Progress, which another thread may read: the items in the source, and those handed out. Copies count."""
        self._inspect = inspect
        self._spool = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        # The empty name gives a database that is in memory while small, and then in a file like the spool.
        self._database = sqlite3.connect("")
        try:
            self._database.executescript(_SCHEMA)
            self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", self._copy(source))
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
        """Yield each trace, once. The log records that are in none come between them, batched as they were exported."""
        return chain.from_iterable(self.in_groups())

    def in_groups(self) -> Iterator[list[Batch]]:
        """Yield the same, as they are held in memory: a large trace, or several small ones."""
        for group in _in_groups(self._traces()):
            for trace in group:
                span_ids = {span.span_id for span in trace.spans}
                if len(span_ids) < len(trace.spans):
                    _fill_in_scopes(trace.spans)
                self.spans += len(span_ids)
                self.logs += len({log.identity for log in trace.logs})
                self.passed += len(trace.spans) + len(trace.logs)
            yield group

    def _traces(self) -> Iterator[tuple[Batch, int]]:
        """Yield each trace from the spool, with its size in bytes."""
        for _, places in groupby(self._places, key=itemgetter(0)):
            parts, total = [], 0
            for _, offset, resource_size, size in places:
                self._spool.seek(offset)
                resource = _decode_resource(self._spool.read(resource_size))
                parts.append(Part(resource, self._spool.read(size)))
                total += size
            yield unpack(parts), total

    def _copy(self, source: Source) -> Iterator[tuple[bytes | int, int, int, int, int]]:
        """Write the source's parts to the spool, and yield a row of the table for each."""
        offset = 0
        # Many files have a span on each line. Taking a trace's adjacent lines as one part saves a tenth of the time.
        for (trace, resource), adjacent in groupby(self._read(source), key=itemgetter(0)):
            items = [item for _, group in adjacent for item in group]
            resource_size = self._spool.write(_encode_resource(resource))
            size = self._spool.write(pack(items))
            yield trace, _sorting_time(items), offset, resource_size, size
            offset += resource_size + size

    def _read(self, source: Source) -> Iterator[tuple[_PartKey, list[Span | Log]]]:
        """Yield what each object or message has of each trace and resource. What is in no trace gets a number."""
        numbers = count()
        read_json = partial(self._decode, partial(formats.read_json, skip=source.skip_part))
        read_protobuf = partial(self._decode, formats.read_protobuf)
        for batch in chain.from_iterable(_in_groups(source.read(read_json, decode_protobuf=read_protobuf))):
            self.total += len(batch.spans) + len(batch.logs)
            for group in by_trace(batch.items()):
                trace = group[0].trace or next(numbers)
                yield (trace, group[0].resource), group

    def _decode(self, read: Callable[[bytes], Batch], data: bytes) -> tuple[Batch, int]:
        batch = read(data)
        if self._inspect is not None:
            self._inspect(data, batch)
        return batch, len(data)


def _in_groups(sized: Iterable[tuple[Batch, int]]) -> Iterator[list[Batch]]:
    """Yield the batches, several small ones at once. That keeps the CPU's caches warm, and saves a tenth."""
    taken, total = [], 0
    for batch, size in sized:
        taken.append(batch)
        total += size
        if total >= _BUFFER_BYTES:
            yield taken
            taken, total = [], 0
    yield taken


def _fill_in_scopes(spans: list[Span]) -> None:
    """Give each span from a dump with no scope that of its copy in another format."""
    scopes = {span.span_id: span.scope for span in spans if span.scope}
    for span in spans:
        span.scope = span.scope or scopes.get(span.span_id, "")


def _sorting_time(items: list[Span | Log]) -> int:
    """Return the time by which a part is sorted."""
    if items[0].trace:
        return min(map(_time_of, items))
    # Any of these log records may quote a run's error, which `audit` must have seen by then.
    return max(map(_time_of, items))


def _time_of(item: Span | Log) -> int:
    return item.start_time if isinstance(item, Span) else item.time


@lru_cache(maxsize=64)
def _encode_resource(resource: Resource) -> bytes:
    return pack(resource.attributes)


@lru_cache(maxsize=64)
def _decode_resource(data: bytes) -> Resource:
    return Resource(unpack_attributes(data))
