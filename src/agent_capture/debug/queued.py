"""What the built-in sinks share: turns wait in a queue, and are written on a thread of the sink's own."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from agent_capture import lifecycle
from agent_capture.core.debug import DebugEvent, DebugRequest, DebugResponse
from agent_capture.core.json_values import clean_text
from agent_capture.core.limits import Limits
from agent_capture.core.span import ResourceView
from agent_capture.debug.bodies import encode
from agent_capture.lifecycle import Wait
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Quota
from agent_capture.pipeline.counters import Counters

MAX_QUEUE_BYTES = 64 * 1024 * 1024
_ENTRY_BYTES = 512
_LINGER_SECONDS = 0.05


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
    """A `DebugCapture` whose `on_event` only enqueues."""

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
        """The set-up is done with this sink. What is queued is still written, and then the thread ends."""
        if self._is_behind and self._unwritten:
            self._counters.problem("debug_unflushed", count=self._unwritten)
        if self._counters is counters:
            self._counters = self._own_counters
        if self._batcher.is_running:
            self._batcher.call(self._end_thread_if_idle)

    @abstractmethod
    def _write(self, entries: list[Entry]) -> None:
        """Called on the sink's own thread."""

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
    """Never the exception's own text, which may quote a body."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__
