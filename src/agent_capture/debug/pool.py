"""HTTP exchanges that wait for their model span to end, within a bound."""

import time
from collections.abc import Collection
from typing import NamedTuple

from agent_capture import background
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
    """Each exchange that no turn has taken yet, with its origin."""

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

    def take(self, exchange: Exchange) -> bool:
        """Remove an exchange. Return False if somebody else was first."""
        return self._origins.pop(exchange, None) is not None

    def discard(self, exchanges: Collection[Exchange]) -> None:
        for exchange in exchanges:
            if self.take(exchange):
                exchange.release()

    def clear(self) -> None:
        self.discard(list(self._origins))

    def _in_trace_of(self, step: Step) -> list[tuple[Exchange, Origin]]:
        """Return the exchanges that were sent in the step's trace, or with no span current."""
        trace_ids = (0, step.span.context.trace_id)
        return [(exchange, origin) for exchange, origin in self._origins.copy().items() if origin.trace_id in trace_ids]

    def _trim(self) -> None:
        stale = time.time_ns() - _STALE_NANOSECONDS
        with self._lock:
            held = list(self._origins)
            size = sum(exchange.size for exchange in held)
            for exchange in held:
                is_stale = exchange.ended is not None and exchange.ended < stale
                if is_stale or size > MAX_BYTES or len(self._origins) > MAX_EXCHANGES:
                    size -= exchange.size
                    self.discard([exchange])
                    if not is_stale:
                        self._counters.problem("debug_wire_evicted")
