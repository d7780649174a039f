"""HTTP attempts at a model endpoint: their bytes as they pass, and what those say once somebody asks."""

import re
import time
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from agent_capture import background
from agent_capture.core.json_values import load_json
from agent_capture.core.step import Step
from agent_capture.debug.bodies import DONE, MAX_BODY_BYTES, Reply, cut, read_reply, server_sent_events
from agent_capture.interrupts import suppress_faults
from agent_capture.pipeline.counters import Counters

_JSON_START = re.compile(rb"\s*[{\[]")
_REPORT_GROWTH_BYTES = 256 * 1024
MAX_POOL_BYTES = 64 * 1024 * 1024
MAX_EXCHANGES = 2048
# A model span ends soon after its reply. What lies this long was a call that nothing traces.
_STALE_NANOSECONDS = 60 * 10**9


class Outcome(Enum):
    """How far a reply got."""

    COMPLETE = auto()
    UNREAD = auto()
    """The reply's end has arrived, but the application may have stopped before it."""
    PARTIAL = auto()
    FAILED = auto()
    FOREIGN = auto()
    """Not a model's reply, although the path looked like it."""


class Reading(NamedTuple):
    """A reply as it stands: its JSON, or for a stream the list of its events, and what that says."""

    outcome: Outcome
    body: Any
    reply: Reply


class Exchange:
    """A request and its reply. The tap writes to it on the application's thread, so writing only keeps references."""

    def __init__(self, request: bytes, on_growth: Callable[[], None]) -> None:
        self.started = time.time_ns()
        self.ended: int | None = None
        self.inflate: Callable[[list[bytes]], Iterator[bytes]] | None = None
        """Undoes the response's `Content-Encoding`."""
        self.split_events: Callable[[bytes], list[Any]] = server_sent_events
        self._request = request[: MAX_BODY_BYTES + 1]
        self._on_growth = on_growth
        self._on_end: list[Callable[[], None]] = []
        self._chunks: list[bytes] = []
        self._last_chunk = b""
        self._received = 0
        self._next_report = _REPORT_GROWTH_BYTES
        self._exhausted = self._failed = self._released = self._tail_is_unread = False
        self._reading: Reading | None = None

    @property
    def size(self) -> int:
        return len(self._request) + min(self._received, MAX_BODY_BYTES)

    def add(self, chunk: bytes, *, is_head: bool = False) -> None:
        """Add a chunk of the reply. `is_head` says that more came with it, which the application has yet to ask for."""
        if self._released or not chunk:
            return
        if self._received <= MAX_BODY_BYTES:
            self._chunks.append(chunk)
        self._last_chunk, self._tail_is_unread = chunk, is_head
        self._received += len(chunk)
        self._reading = None
        if self._received > self._next_report:
            self._next_report = self._received + _REPORT_GROWTH_BYTES
            self._on_growth()

    def end(self, *, exhausted: bool = False, failed: bool = False) -> None:
        """Note that the response was read to its end, broke, or was closed. Only the first call counts."""
        if self.ended is not None:
            return
        self._exhausted, self._failed, self._reading = exhausted, failed, None
        self.ended = time.time_ns()
        if failed:
            self._request, self._chunks, self._received = b"", [], 0
        self._notify()

    def when_ended(self, callback: Callable[[], None]) -> None:
        """Call `callback` at the reply's end, or now if that has come. It replaces an earlier callback."""
        self._on_end[:] = [callback]
        if self.ended is not None:
            self._notify()

    def release(self) -> None:
        """Let go of the bytes: the application's response object keeps this one alive."""
        self._released = True
        self._request, self._chunks, self._last_chunk, self._received = b"", [], b"", 0
        self._reading = None
        self._on_end.clear()

    def request(self) -> Any:
        """Return the request's JSON, or None if it is not JSON."""
        if len(self._request) > MAX_BODY_BYTES:
            return cut(self._request)
        try:
            return load_json(self._request)
        except ValueError:
            return None

    def read(self) -> Reading:
        """Parse what has arrived so far."""
        reading = self._reading or self._read()
        self._reading = reading
        return reading

    def _notify(self) -> None:
        # Two threads may get here, and only one can pop.
        try:
            callback = self._on_end.pop()
        except IndexError:
            return
        callback()

    def _read(self) -> Reading:
        """Parse the reply, as a stream's events or as one JSON value."""
        if self._failed:
            return Reading(Outcome.FAILED, None, Reply())
        data = self._response_bytes()
        if len(data) > MAX_BODY_BYTES:
            whole = self._exhausted or b"[DONE]" in self._last_chunk
            return Reading(Outcome.COMPLETE if whole else Outcome.UNREAD, cut(data), Reply())
        if not _JSON_START.match(data):
            events = self.split_events(data)
            reply = read_reply(events)
            without_done = [event for event in events if event != DONE]
            return Reading(self._outcome(reply, len(events)), without_done, reply)
        try:
            body = load_json(data)
        except ValueError:
            body = None
        reply = read_reply(body)
        return Reading(self._outcome(reply, None), body, reply)

    def _outcome(self, reply: Reply, event_count: int | None) -> Outcome:
        """Return how far the reply got. `event_count` is None unless it is a stream."""
        if reply.failed:
            return Outcome.FAILED
        if not self._exhausted and reply.finished_at is None:
            return Outcome.PARTIAL
        if not reply.recognised:
            return Outcome.FOREIGN
        if self._exhausted or reply.finished_at is None or event_count is None:
            return Outcome.COMPLETE
        if self.inflate:
            return Outcome.UNREAD if self._tail_is_unread else Outcome.COMPLETE
        # Of the last chunk that the application asked for, only the first event was surely read.
        surely_read = event_count - len(self.split_events(self._last_chunk)) + 1
        return Outcome.COMPLETE if reply.finished_at < surely_read else Outcome.UNREAD

    def _response_bytes(self) -> bytes:
        if self.inflate is None:
            return b"".join(self._chunks)
        data = bytearray()
        # A stream that was closed early ends in the middle of a compressed block.
        with suppress_faults():
            for piece in self.inflate(self._chunks):
                data += piece
                if len(data) > MAX_BODY_BYTES:
                    break
        return bytes(data)


class Origin(NamedTuple):
    """What the context said when a request was sent. Ids are 0 where there was no such span."""

    trace_id: int
    span_id: int
    """The current span."""
    owner_id: int
    """The AI span that the current span is, or runs in."""
    latest_id: int
    """The AI span that was last started in this context, current or not."""


class ExchangePool:
    """The exchanges that wait for their model span to end, each with its origin, within a bound."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._lock = background.Lock()
        self._origins: dict[Exchange, Origin] = {}

    def admit(self, request: bytes, origin: Origin) -> Exchange:
        """Return a new exchange. Older ones may have to make room."""
        exchange = Exchange(request, self._trim)
        self._origins[exchange] = origin
        self._trim()
        return exchange

    def sent_under(self, step: Step) -> list[Exchange]:
        """Return the exchanges that began while this span was current."""
        return [
            exchange
            for exchange, origin in self._in_trace_of(step)
            if step.span_id in (origin.owner_id, origin.span_id)
        ]

    def sent_during(self, step: Step) -> dict[Exchange, Origin]:
        """Return the exchanges that began while `step` was open, and that the context gives to no other span."""
        start, end = step.span.start_time or 0, step.span.end_time or time.time_ns()
        owner_ids = {0, *(each.span_id for each in step.ancestors())}
        found = {}
        for exchange, origin in self._in_trace_of(step):
            # LlamaIndex dates a stream's span as ended before the request goes out.
            is_during = start <= exchange.started <= end or origin.latest_id == step.span_id
            if is_during and origin.owner_id in owner_ids:
                found[exchange] = origin
        return found

    def discard(self, exchange: Exchange) -> bool:
        """Remove an exchange, and let go of its bytes. Return False if somebody else was first."""
        if self._origins.pop(exchange, None) is None:
            return False
        exchange.release()
        return True

    def clear(self) -> None:
        for exchange in list(self._origins):
            self.discard(exchange)

    def _in_trace_of(self, step: Step) -> list[tuple[Exchange, Origin]]:
        """Return the exchanges that were sent in the step's trace, or with no span current."""
        trace_ids = (0, step.span.context.trace_id)
        return [(exchange, origin) for exchange, origin in self._origins.copy().items() if origin.trace_id in trace_ids]

    def _trim(self) -> None:
        """Discard the stale exchanges, and the oldest ones while the pool is past its bounds."""
        stale = time.time_ns() - _STALE_NANOSECONDS
        with self._lock:
            held = list(self._origins)
            size = sum(exchange.size for exchange in held)
            for exchange in held:
                is_stale = exchange.ended is not None and exchange.ended < stale
                is_full = size > MAX_POOL_BYTES or len(self._origins) > MAX_EXCHANGES
                if is_stale or is_full:
                    size -= exchange.size
                    self.discard(exchange)
                    if not is_stale:
                        self._counters.problem("debug_wire_evicted")
