"""Runs the team's store: started once, given time-outs, and never in the way of the log record."""

import time
from collections.abc import Awaitable, Callable

from agent_capture.core.record import CaptureRecord
from agent_capture.core.store import CaptureStore
from agent_capture.pipeline.calls import EventLoop, TimedOutError
from agent_capture.pipeline.counters import Counters

# A store that keeps hanging would let through one log record for each time-out, so it is left alone for a while.
_TIMEOUTS_BEFORE_REST = 3
_REST_IN_TIMEOUTS = 10


class StoreRunner:
    def __init__(self, store: CaptureStore, ledger: Counters) -> None:
        self.store = store
        self.loop = EventLoop("agent-capture-store")
        self._ledger = ledger
        self._started = False
        self._timeouts = 0
        self._resting_until = 0.0

    def append(self, record: CaptureRecord, timeout: float) -> bool:
        if time.monotonic() < self._resting_until:
            self._ledger.problem("store_skipped", "after repeated time-outs")
            return False
        self._started = self._started or self._call(self.store.start, timeout)
        return self._started and self._call(lambda: self.store.append(record), timeout)

    def close(self, timeout: float) -> None:
        if self._started:
            self._started = False
            self._call(self.store.close, timeout)
        self.loop.stop()

    def _call(self, method: Callable[[], Awaitable[None]], timeout: float) -> bool:
        async def on_loop() -> None:
            await method()

        try:
            self.loop.wait_for(on_loop(), timeout)
        except TimedOutError:
            self._ledger.problem("store_timeout")
            self._timeouts += 1
            if self._timeouts >= _TIMEOUTS_BEFORE_REST:
                self._resting_until = time.monotonic() + timeout * _REST_IN_TIMEOUTS
            return False
        except BaseException as error:
            self._ledger.problem("store_error", type(error).__name__)
            return False
        self._timeouts = 0
        return True
