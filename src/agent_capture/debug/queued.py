"""What the built-in sinks share: a queue that is bounded in bytes, and the thread that empties it."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource

from agent_capture.core.debug import DebugEvent, DebugRequest, DebugResponse
from agent_capture.core.json_values import clean_text
from agent_capture.debug.bodies import encode
from agent_capture.lifecycle import GRACE_SECONDS
from agent_capture.pipeline.batcher import Pump
from agent_capture.pipeline.counters import Counters

MAX_QUEUE_BYTES = 64 * 1024 * 1024
_ENTRY_BYTES = 512
_LINGER_SECONDS = 0.05

_sinks: weakref.WeakSet[QueuedSink] = weakref.WeakSet()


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

    def __init__(self, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if isinstance(max_queue_bytes, bool) or not isinstance(max_queue_bytes, int):
            raise TypeError(f"max_queue_bytes must be an int, not {type(max_queue_bytes).__name__}")
        if max_queue_bytes < 1:
            raise ValueError(f"max_queue_bytes must be above 0, not {max_queue_bytes}")
        self._max_queue_bytes = max_queue_bytes
        self.resource: Resource | None = None
        """That of the application's spans."""
        # A sink that is wrapped in another is attached to no processor, and keeps its own books.
        self._ledger = self._own_ledger = Counters()
        self._reset()
        _sinks.add(self)

    def on_event(self, execution: str, section: str, turn_index: int, event: DebugEvent) -> None:
        if isinstance(event, DebugRequest):
            kind, finish_reason, reasoning = "request", None, None
        elif isinstance(event, DebugResponse):
            kind, finish_reason, reasoning = "response", event.finish_reason, event.reasoning_content
        else:
            return
        self._put(
            Entry(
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
        )

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        """Wait until all that was queued is written or given up. Returns False if the time runs out first."""
        with self._lock:
            if self._pump is None or not self._unfinished:
                return True
            done = threading.Event()
            self._pump.put(done)
            self._pump.hurry()
        self._behind = not done.wait(max(0, timeout_millis) / 1000)
        return not self._behind

    def attach(self, ledger: Counters) -> None:
        """Count losses in a processor's books."""
        self._ledger, self._retiring = ledger, False

    def detach(self, ledger: Counters) -> None:
        """The processor is done with this sink. What is queued is still written, and then the thread ends."""
        with self._lock:
            self._given_up = self._behind
            if self._behind and self._unfinished:
                self._count("debug_unflushed", count=self._unfinished)
            if self._ledger is ledger:
                self._ledger = self._own_ledger
            self._retiring = True
            if self._pump is not None:
                self._pump.hurry()

    @abstractmethod
    def _write(self, entry: Entry) -> None:
        """Called on the sink's own thread."""

    def _end_batch(self) -> None:  # noqa: B027
        """Push out what `_write` has held back."""

    def _count(self, reason: str, detail: str = "", count: int = 1) -> None:
        self._ledger.problem(reason, detail, count)

    def _reset(self) -> None:
        # Reentrant: the garbage collector can end a span in the middle of `_put`.
        self._lock = threading.RLock()
        self._pump: Pump[Entry | threading.Event] | None = None
        self._queued_bytes = self._unfinished = self._handled = 0
        self._behind = self._given_up = self._retiring = False
        self._own_ledger.reset()

    def _put(self, entry: Entry) -> None:
        with self._lock:
            if self._queued_bytes + entry.size > self._max_queue_bytes:
                self._count("debug_queue_full")
                return
            if self._pump is None:
                pump: Pump[Entry | threading.Event]
                pump = Pump("agent-capture-debug", self._handle, self._after_batch, _LINGER_SECONDS)
                pump.start()
                self._pump = pump
            self._queued_bytes += entry.size
            self._unfinished += 1
            self._pump.put(entry)
            if self._queued_bytes > self._max_queue_bytes // 8:
                self._pump.hurry()

    def _handle(self, item: Entry | threading.Event) -> None:
        if isinstance(item, threading.Event):
            self._push_out()
            item.set()
            return
        try:
            self._write(item)
        except Exception as error:
            self._count("debug_write_failed", _cause(error))
        with self._lock:
            self._queued_bytes -= item.size
            self._handled += 1

    def _push_out(self) -> None:
        try:
            self._end_batch()
        except Exception as error:
            self._count("debug_write_failed", _cause(error))
        with self._lock:
            self._unfinished, self._handled = self._unfinished - self._handled, 0
            self._behind = self._behind and self._unfinished > 0
        self._ledger.report()

    def _after_batch(self) -> None:
        self._push_out()
        with self._lock:
            if self._retiring and self._pump is not None and not self._pump.queue:
                self._pump.stop()
                self._pump = None


def _cause(error: Exception) -> str:
    """Never the exception's own text, which may quote a body."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__


def _forget_parents_work() -> None:
    for sink in _sinks:
        sink._reset()


@atexit.register
def _flush_at_exit() -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for sink in list(_sinks):
        # A processor's shutdown may already have waited for it in vain.
        if not sink._given_up:
            sink.force_flush((deadline - time.monotonic()) * 1000)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_work)
