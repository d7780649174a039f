"""Puts exported spans and log records back into the order in which they happened.

Files hold spans as they ended, in batches, and log records apart from them. A temporary database sorts them by trace,
so that memory holds the ids and times of one trace and nothing more.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from hashlib import blake2b
from typing import Any

import msgspec

from agent_capture.sources import otlp
from agent_capture.sources.files import Source, SourceError

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
PRAGMA cache_size = -2048;
CREATE TABLE items (trace, start, end, identity, parent, service, is_span, scope, encoded);
"""
_encode = msgspec.json.Encoder().encode
_decode_span = msgspec.json.Decoder(otlp.Span).decode
_decode_log = msgspec.json.Decoder(otlp.Log).decode


class Phase(IntEnum):
    START = 0
    END = 1
    LOG = 2


@dataclass(slots=True)
class _Node:
    """A span, or a log record with its span as parent. Its times are moved to fit into the tree."""

    identity: str
    parent: str
    start: int
    end: int
    service: str
    is_span: bool
    row: int
    depth: int = -1
    children: list[_Node] = field(default_factory=list)


class Timeline:
    """The telemetry of a source. What was exported twice is played once."""

    def __init__(self, source: Source) -> None:
        self.spans = self.logs = self.passed = 0
        """How many were played, and how many of `size` are done with."""
        # The empty name gives a database that is in memory while small, and then in an owner-only, unlinked file.
        self._database = sqlite3.connect("")
        try:
            self._database.executescript(_SCHEMA)
            inserted = self._database.executemany("INSERT INTO items VALUES (?,?,?,?,?,?,?,?,?)", _rows(source))
            self.size = max(inserted.rowcount, 0)
            self._database.execute("CREATE INDEX by_trace ON items (trace, start)")
        except sqlite3.Error as error:
            raise SourceError(f"{source.name} cannot be sorted in the temporary directory: {error}") from None
        source.require("OTLP/JSON traces or logs")

    def close(self) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[tuple[Phase, str, Any, int]]:
        """Trace after trace: what happens, the scope's name, the `Span` or `Log`, and its encoded size."""
        query = self._database.execute
        for (trace,) in query("SELECT trace FROM items GROUP BY trace ORDER BY min(start)"):
            columns = "identity, parent, start, end, service, is_span, rowid"
            rows = query(f"SELECT {columns} FROM items WHERE trace = ?", (trace,)).fetchall()
            started: dict[int, tuple[str, otlp.Span]] = {}
            for *_, row, phase in _in_order({row[0]: _Node(*row) for row in rows}):
                if phase is Phase.END:
                    self.spans += 1
                    yield phase, *started.pop(row), 0
                    continue
                scope, encoded = query("SELECT scope, encoded FROM items WHERE rowid = ?", (row,)).fetchone()
                if phase is Phase.LOG:
                    self.logs += 1
                    yield phase, scope, _decode_log(encoded), len(encoded)
                else:
                    started[row] = scope, _decode_span(encoded)
                    yield phase, *started[row], len(encoded)
            self.passed += len(rows)


def _rows(source: Source) -> Iterator[tuple[Any, ...]]:
    for request in source.read(otlp.decode_request):
        for resource, scope, spans, logs in request.groups():
            names = (
                each.value.string_value for each in resource.attributes if each.key == "service.name" and each.value
            )
            service = next(names, None) or ""
            for span in spans:
                times = span.start_time_unix_nano, span.end_time_unix_nano
                yield span.trace_id, *times, span.span_id, span.parent_span_id, service, True, scope, _encode(span)
            for log in logs:
                encoded, time = _encode(log), log.time_unix_nano
                identity = blake2b(encoded + scope.encode(), digest_size=16).hexdigest()
                yield log.trace_id or identity, time, time, identity, log.span_id, service, False, scope, encoded


def _in_order(nodes: dict[str, _Node]) -> list[tuple[Any, ...]]:
    """One trace's moments, each ending in its row and phase.

    Each service's part comes on its own, as a processor in that service would see it. Clocks are coarse and drift, so
    the tree overrules them: a child starts after its parent, and if it starts in time, it also ends first.
    """
    roots = []
    for node in nodes.values():
        parent = nodes.get(node.parent)
        if parent is not None and (parent.service == node.service or not node.is_span):
            parent.children.append(node)
        else:
            roots.append(node)
    moments: list[tuple[Any, ...]] = []
    # What no root reaches is in a cycle of parents.
    for root in (*roots, *nodes.values()):
        if root.depth >= 0:
            continue
        for node in _fitted_tree(root):
            if node.is_span:
                moments.append((root.service, node.start, 0, node.depth, node.row, Phase.START))
            phase = Phase.END if node.is_span else Phase.LOG
            moments.append((root.service, node.end, 1, -node.depth, not node.is_span, node.row, phase))
    return sorted(moments)


def _fitted_tree(root: _Node) -> list[_Node]:
    root.depth = 0
    tree = [root]
    for node in tree:
        node.end = max(node.start, node.end)
        node.children = [child for child in node.children if child.depth < 0]
        for child in node.children:
            child.depth = node.depth + 1
            child.start = max(child.start, node.start)
        tree += node.children
    for node in reversed(tree):
        ends = [child.end for child in node.children if child.start <= node.end or not child.is_span]
        node.end = max([node.end, *ends])
    return tree
