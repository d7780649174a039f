"""Puts exported spans and log records back into the order in which they happened.

Files hold spans as they ended, in batches, and log records apart from them. A temporary database sorts them by trace,
so that memory holds the ids and times of one trace and nothing more.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import msgspec

from agent_capture.otlp import decoding as otlp
from agent_capture.otlp.files import Source, SourceError

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
PRAGMA cache_size = -2048;
CREATE TABLE items (trace, digest, start, end, identity, parent, service, is_span, scope, encoded);
"""
_OUTLINE = """
SELECT digest, identity, parent, start, end, service, is_span, rowid FROM items
WHERE trace = ? ORDER BY length(encoded) DESC
"""
_ITEM = "SELECT scope, encoded FROM items WHERE rowid = ?"
_encode = msgspec.json.Encoder().encode
_decode_span = msgspec.json.Decoder(otlp.Span).decode
_decode_log = msgspec.json.Decoder(otlp.Log).decode


class Phase(IntEnum):
    START = 0
    END = 1
    LOG = 2


Moment = tuple[Phase, str, Any, int]
"""What happens, the scope's name, the `Span` or `Log`, and its encoded size."""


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
            inserted = self._database.executemany("INSERT INTO items VALUES (?,?,?,?,?,?,?,?,?,?)", _rows(source))
            self.size = max(inserted.rowcount, 0)
            self._database.execute("CREATE INDEX by_trace ON items (trace, start)")
        except sqlite3.Error as error:
            raise SourceError(f"{source.name} cannot be sorted in the temporary directory: {error}") from None
        source.require("OTLP/JSON traces or logs")

    def close(self) -> None:
        self._database.close()

    def moments(self, every_version: bool) -> Iterator[Moment]:
        """Trace after trace. Where copies of a span differ, the longest comes with its trace, the others after."""
        query = self._database.execute
        for (trace,) in query("SELECT trace FROM items GROUP BY trace ORDER BY min(start)"):
            versions: list[dict[str, _Node]] = []
            digests: defaultdict[str, set[int]] = defaultdict(set)
            for digest, *fields in query(_OUTLINE, (trace,)):
                self.passed += 1
                node = _Node(*fields)
                seen = digests[node.identity]
                if digest not in seen:
                    if len(seen) == len(versions):
                        versions.append({})
                    versions[len(seen)][node.identity] = node
                    seen.add(digest)
            for nodes in versions if every_version else versions[:1]:
                yield from self._moments_of(nodes)

    def _moments_of(self, nodes: dict[str, _Node]) -> Iterator[Moment]:
        started: dict[int, tuple[str, otlp.Span]] = {}
        for *_, row, phase in _in_order(nodes):
            if phase is Phase.END:
                self.spans += 1
                yield phase, *started.pop(row), 0
                continue
            scope, encoded = self._database.execute(_ITEM, (row,)).fetchone()
            if phase is Phase.LOG:
                self.logs += 1
                yield phase, scope, _decode_log(encoded), len(encoded)
            else:
                started[row] = scope, _decode_span(encoded)
                yield phase, *started[row], len(encoded)


def _rows(source: Source) -> Iterator[tuple[Any, ...]]:
    for request in source.read(otlp.decode_request):
        for group in request.groups(source.skip_part):
            scope = group.scope
            service = str(otlp.plain(tuple(each for each in group.resource.attributes if each.key == "service.name")))
            items: tuple[otlp.Span | otlp.Log, ...] = (*group.spans, *group.logs)
            for item in items:
                encoded = _encode(item)
                digest = hash((scope, encoded))
                if isinstance(item, otlp.Span):
                    place = item.start_time_unix_nano, item.end_time_unix_nano, item.span_id, item.parent_span_id
                else:
                    place = item.time_unix_nano, item.time_unix_nano, f"log {digest}", item.span_id
                trace = item.trace_id or place[2]
                yield trace, digest, *place, service, isinstance(item, otlp.Span), scope, encoded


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
