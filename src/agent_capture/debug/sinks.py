"""The queue of the built-in sinks, and the two that keep whole bodies: as files, and as log records."""

from __future__ import annotations

import hashlib
import os
import re
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from opentelemetry.sdk.resources import Resource

from agent_capture import background, lifecycle
from agent_capture.composing import name_of
from agent_capture.core.debug import DebugEvent, DebugRequest, DebugResponse
from agent_capture.core.json_values import clean_text, utf8_size
from agent_capture.core.limits import Limits
from agent_capture.core.span import ResourceView
from agent_capture.debug.bodies import TRUNCATED_KEY, cut, encode
from agent_capture.lifecycle import Wait
from agent_capture.otlp.client import export_all
from agent_capture.otlp.encoding import SEVERITY_DEBUG, LogData, span_ids
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Quota
from agent_capture.pipeline.counters import Counters
from agent_capture.sdk.exporters import client_for
from agent_capture.stores.files import append_lines, atomic_write, locked
from agent_capture.stores.layout import make_directory

MAX_QUEUE_BYTES = 64 * 1024 * 1024
_ENTRY_BYTES = 512
_LINGER_SECONDS = 0.05
_PLAIN_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")
# Together under the 4 MiB that a gRPC receiver accepts.
MAX_LOG_BODY_BYTES = 3 * 1024 * 1024
_MAX_REASONING_BYTES = 512 * 1024
_RECORD_BYTES = 1024
_RETRY_SECONDS = 3.0


class Entry(NamedTuple):
    """An event as it waits. JSON text has a known size, and nobody can change it meanwhile."""

    execution: str
    section: str
    turn_index: int
    kind: str
    source: str
    body: bytes
    finish_reason: str | None
    reasoning_content: str | None
    timestamp: int

    @property
    def size(self) -> int:
        return len(self.body) + self.reasoning_content.__sizeof__() + _ENTRY_BYTES


class QueuedSink(ABC):
    """The base of the built-in sinks. `on_event` only enqueues, and a thread of the sink's own writes."""

    destination: str
    """For the start-up warning."""
    batch_items = 1
    """How many entries `_write` is given at most."""

    def __init__(self, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if isinstance(max_queue_bytes, bool) or not isinstance(max_queue_bytes, int):
            raise TypeError(f"max_queue_bytes must be an int, not {type(max_queue_bytes).__name__}")
        if max_queue_bytes < 1:
            raise ValueError(f"max_queue_bytes must be above 0, not {max_queue_bytes}")
        self._max_queue_bytes = max_queue_bytes
        self.resource: ResourceView | None = None
        """That of the application's spans."""
        # A sink that is wrapped in another is attached to no set-up, and counts for itself.
        self._counters = self._own_counters = Counters()
        self._make_queue()
        lifecycle.on_fork(self._make_queue)
        lifecycle.on_exit(self._begin_flush)

    def on_event(self, execution: str, section: str, turn_index: int, event: DebugEvent) -> None:
        """Queue a request or a response. If the queue is full, it is counted as lost."""
        if isinstance(event, DebugRequest):
            kind, finish_reason, reasoning = "request", None, None
        elif isinstance(event, DebugResponse):
            kind, finish_reason, reasoning = "response", event.finish_reason, event.reasoning_content
        else:
            return
        entry = Entry(
            clean_text(execution),
            clean_text(section),
            int(turn_index),
            kind,
            event.source,
            encode(event.body),
            finish_reason and clean_text(finish_reason),
            reasoning and clean_text(reasoning),
            time.time_ns(),
        )
        with self._batcher.quota.lock:
            if not self._batcher.is_running:
                self._batcher.start()
            if self._batcher.put(entry, entry.size):
                self._unwritten += 1
            else:
                self._counters.problem("debug_queue_full")

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        """Wait until all that was queued is written or given up. Returns False if the time runs out first."""
        self._is_behind = not self._begin_flush()(timeout_millis / 1000)
        return not self._is_behind

    def attach(self, counters: Counters) -> None:
        """Count losses with a set-up's own."""
        self._counters = counters

    def detach(self, counters: Counters) -> None:
        """Undo `attach`. What is queued is still written, and then the thread ends."""
        if self._is_behind and self._unwritten:
            self._counters.problem("debug_unflushed", count=self._unwritten)
        if self._counters is counters:
            self._counters = self._own_counters
        if self._batcher.is_running:
            self._batcher.call(self._end_thread_if_idle)

    @abstractmethod
    def _write(self, entries: list[Entry]) -> None:
        """Write a batch. This runs on the sink's own thread."""

    def _needs_native_thread(self) -> bool:
        return False

    def _make_queue(self) -> None:
        self._own_counters.reset()
        self._unwritten = 0
        self._is_behind = False
        self._batcher: Batcher[Entry] = Batcher(
            "agent-capture-debug",
            self._handle,
            self._on_error,
            Quota(self._max_queue_bytes),
            linger=_LINGER_SECONDS,
            batch_bytes=Limits.max_batch_bytes,
            batch_items=self.batch_items,
            native=self._needs_native_thread,
        )

    def _begin_flush(self) -> Wait:
        with self._batcher.quota.lock:
            if not self._unwritten:
                return lifecycle.nothing_to_wait_for
            return self._batcher.begin_flush()

    def _handle(self, entries: list[Entry]) -> None:
        self._write(entries)
        self._count_as_done(entries)

    def _on_error(self, error: BaseException, entries: list[Entry]) -> None:
        self._counters.problem("debug_write_failed", _cause(error), len(entries))
        self._count_as_done(entries)

    def _count_as_done(self, entries: list[Entry]) -> None:
        self._own_counters.report()
        with self._batcher.quota.lock:
            self._unwritten -= len(entries)

    def _end_thread_if_idle(self) -> None:
        with self._batcher.quota.lock:
            if len(self._batcher) == 0:
                self._batcher.stop()


def _cause(error: BaseException) -> str:
    """Name an error's cause without its own text, which may quote a body."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__


# Files


class FileDebugCapture(QueuedSink):
    """Writes `<directory>/<execution>/turn-N-request.json` and `turn-N-response.json`, for the owner only.

    Each holds the body alone. `index.jsonl` beside them has a line for each turn, with its agent and the rest.
    """

    def __init__(self, directory: str | os.PathLike[str], *, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if not isinstance(directory, (str, os.PathLike)):
            raise TypeError(f"directory must be a path, not {type(directory).__name__}")
        if not os.fspath(directory):
            raise ValueError("directory must not be empty")
        super().__init__(max_queue_bytes)
        self.directory = Path(directory).expanduser().absolute()
        self.destination = f"files under {self.directory}"

    def _needs_native_thread(self) -> bool:
        return background.computes_natively()

    def _write(self, entries: list[Entry]) -> None:
        [entry] = entries
        folder = self.directory / _folder_name(entry.execution)
        make_directory(folder)
        with atomic_write(folder / f"turn-{entry.turn_index}-{entry.kind}.json") as file:
            file.write(msgspec.json.format(entry.body) + b"\n")
        if entry.kind == "response":
            _add_to_index(folder / "index.jsonl", entry)


def _folder_name(execution: str) -> str:
    """Return a run's id, or a hash of it if it is not safe as a file name."""
    if _PLAIN_NAME.fullmatch(execution):
        return execution
    return hashlib.sha256(execution.encode()).hexdigest()[:32]


def _add_to_index(path: Path, entry: Entry) -> None:
    line = {
        "turn": entry.turn_index,
        "section": entry.section,
        "source": entry.source,
        "finishReason": entry.finish_reason,
        "reasoningContent": entry.reasoning_content,
    }
    with locked(path) as file:
        append_lines(file, msgspec.json.encode(line) + b"\n")


# Log records


class LogDebugCapture(QueuedSink):
    """Sends `agent_capture.debug.request` and `.response` log records, whose body is JSON text, to `exporter` alone.

    No provider of the application's sees them.
    """

    batch_items = 512

    def __init__(self, exporter: Any, *, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if isinstance(exporter, type) or not callable(getattr(exporter, "export", None)):
            raise TypeError(f"exporter must be a log record exporter, not {type(exporter).__name__}")
        super().__init__(max_queue_bytes)
        self.exporter = exporter
        self.destination = name_of(exporter)
        self._client = client_for(exporter)
        self._default_resource = Resource.create()

    def _needs_native_thread(self) -> bool:
        return self._client.blocks_green_threads

    def _write(self, entries: list[Entry]) -> None:
        logs = [_log_of(entry, self.resource or self._default_resource) for entry in entries]
        cut_bodies = sum(TRUNCATED_KEY in log.attributes for log in logs)
        if cut_bodies:
            self._counters.problem("debug_body_cut", count=cut_bodies)
        result = export_all(self._client, logs, _RETRY_SECONDS)
        if result.accepted < len(logs):
            self._counters.problem("debug_export_failed", result.failure, len(logs) - result.accepted)


def _log_of(entry: Entry, resource: ResourceView) -> LogData:
    """Return an entry as a log record, with its body and reasoning cut to fit a request."""
    attributes: dict[str, Any] = {
        "gen_ai.agent.name": entry.section,
        "agent_capture.debug.execution": entry.execution,
        "agent_capture.debug.turn_index": entry.turn_index,
        "agent_capture.debug.source": entry.source,
    }
    body = entry.body
    if len(body) > MAX_LOG_BODY_BYTES:
        # As a JSON string the head can double in size.
        body = encode(cut(body, MAX_LOG_BODY_BYTES // 2))
        attributes[TRUNCATED_KEY] = True
    reasoning = entry.reasoning_content or ""
    if utf8_size(reasoning) > _MAX_REASONING_BYTES:
        reasoning = reasoning.encode()[:_MAX_REASONING_BYTES].decode(errors="ignore")
        attributes[TRUNCATED_KEY] = True
    if entry.finish_reason:
        attributes["agent_capture.debug.finish_reason"] = entry.finish_reason
    if reasoning:
        attributes["agent_capture.debug.reasoning_content"] = reasoning
    trace_id, span_id = span_ids(entry.execution)
    return LogData(
        f"agent_capture.debug.{entry.kind}",
        body.decode(),
        attributes,
        resource,
        entry.timestamp,
        size=len(body) + utf8_size(reasoning) + _RECORD_BYTES,
        trace_id=trace_id,
        span_id=span_id,
        severity_number=SEVERITY_DEBUG,
        severity_text="DEBUG",
    )
