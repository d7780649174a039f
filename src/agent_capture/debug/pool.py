"""HTTP exchanges that wait for their model span to end, within a bound."""

import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from agent_capture.core.step import Step
from agent_capture.debug.exchange import Exchange
from agent_capture.pipeline.counters import Counters

MAX_BYTES = 64 * 1024 * 1024
MAX_EXCHANGES = 2048
# A model span ends soon after its reply. What lies this long was a call that nothing traces.
_STALE_NANOSECONDS = 60 * 10**9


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
    def __init__(self, ledger: Counters) -> None:
        self._ledger = ledger
        self._lock = threading.RLock()
        self._origins: dict[Exchange, Origin] = {}

    def admit(self, request: bytes, origin: Origin) -> Exchange:
        exchange = Exchange(request, self._trim)
        self._origins[exchange] = origin
        self._trim()
        return exchange

    def sent_under(self, span_id: int) -> list[Exchange]:
        """The exchanges that began while this span was current."""
        return [each for each, origin in self._snapshot() if span_id in (origin.owner_id, origin.span_id)]

    def sent_during(self, step: Step, ancestor_ids: Collection[int]) -> dict[Exchange, Origin]:
        """The exchanges that began while `step` was open, and that the context gives to no other span."""
        context, start, end = step.span.context, step.span.start_time or 0, step.span.end_time or time.time_ns()
        trace_ids = (0, context.trace_id if context else 0)
        return {
            each: origin
            for each, origin in self._snapshot()
            # LlamaIndex dates a stream's span as ended before the request goes out.
            if (start <= each.started <= end or origin.latest_id == step.span_id)
            and origin.trace_id in trace_ids
            and (not origin.owner_id or origin.owner_id in ancestor_ids)
        }

    def take(self, exchange: Exchange) -> bool:
        """False if somebody else was first."""
        return self._origins.pop(exchange, None) is not None

    def discard(self, exchanges: Collection[Exchange]) -> None:
        for exchange in exchanges:
            if self.take(exchange):
                exchange.release()

    def clear(self) -> None:
        self.discard(list(self._origins))

    def _snapshot(self) -> list[tuple[Exchange, Origin]]:
        return list(self._origins.copy().items())

    def _trim(self) -> None:
        stale = time.time_ns() - _STALE_NANOSECONDS
        with self._lock:
            held = self._snapshot()
            size, count = sum(exchange.size for exchange, _ in held), len(held)
            for exchange, _ in held:
                is_stale = exchange.ended is not None and exchange.ended < stale
                is_over = size > MAX_BYTES or count > MAX_EXCHANGES
                if is_over or is_stale:
                    size, count = size - exchange.size, count - 1
                    self.discard([exchange])
                    if not is_stale:
                        self._ledger.problem("debug_wire_evicted")
