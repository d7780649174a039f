"""Calling the application's rule, redactor and store, which may be async, may raise and may hang."""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from agent_capture import background
from agent_capture.core.record import CaptureRecord
from agent_capture.core.store import CaptureStore
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.decision import DroppedError

if TYPE_CHECKING:
    import asyncio

# A hung call's thread cannot be ended. With this many, runs queue up until one comes back.
_MAX_STUCK_THREADS = 128
_PROBE_SECONDS = 0.5
# A store that keeps hanging would let through one log record for each time-out, so it is left alone for a while.
_TIMEOUTS_BEFORE_REST = 3
_REST_IN_TIMEOUTS = 10


class _TimedOutError(Exception):
    """An awaited call took too long, and was cancelled."""


class GivenUp(BaseException):
    """A blocking call came back after it was counted as timed out and its thread was replaced."""


class EventLoop:
    """An asyncio loop on a native thread. On a green one it would keep the application from running a loop itself."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._started: background.Signal | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> None:
        if self._started is None:
            started = background.Signal()
            background.start_thread(self._name, lambda: self._serve(started), native=True)
            self._started = started

    def stop(self) -> None:
        if self._started is not None:
            loop = self._running_loop()
            self._started = self._loop = None
            loop.call_soon_threadsafe(loop.stop)

    def wait_for(self, awaitable: Awaitable[Any], timeout: float) -> Any:
        """Run `awaitable` on the loop, and return its result or raise its exception."""
        loop = self._running_loop()
        done = background.Signal()
        tasks: list[asyncio.Task[None]] = []
        results: list[Any] = []
        errors: list[BaseException] = []

        async def run() -> None:
            # asyncio would log a late exception with its text, and SystemExit would stop the loop.
            try:
                results.append(await awaitable)
            except BaseException as error:
                errors.append(error)
            done.set()

        loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(run())))
        if not done.wait(timeout):
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise _TimedOutError
        if errors:
            raise errors.pop()
        return results.pop()

    def is_blocked(self) -> bool:
        """Whether something is holding the loop's thread."""
        answered = background.Signal()
        self._running_loop().call_soon_threadsafe(answered.set)
        return not answered.wait(_PROBE_SECONDS)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        """Return the loop, once its thread has made it."""
        self.start()
        if self._loop is None and self._started is not None:
            self._started.wait()
            self._started.set()  # For any other thread that waits.
        if self._loop is None:
            self._started = None
            raise RuntimeError("no event loop could be made")
        return self._loop

    def _serve(self, started: background.Signal) -> None:
        import asyncio

        try:
            loop = self._loop = asyncio.new_event_loop()
        finally:
            started.set()
        try:
            loop.run_forever()
            # asyncio logs each task that is left unfinished.
            for task in asyncio.all_tasks(loop):
                task.cancel()
            loop.run_until_complete(asyncio.sleep(0))
        finally:
            loop.close()


class Caller:
    """Calls rules and redactors with a time-out.

    A blocking one runs on the worker's own thread, as a hand-over would cost more than most rules do. If it hangs,
    `give_up` says so, and the worker goes on with a new thread.
    """

    def __init__(self, budget: Budget) -> None:
        self.loop = EventLoop("agent-capture-loop")
        self._budget = budget
        self._calls: dict[tuple[float, str], bool] = {}
        self._stuck_threads = 0

    @property
    def may_replace_thread(self) -> bool:
        return self._stuck_threads < _MAX_STUCK_THREADS

    def call(self, stage: str, function: Callable[[Any], Any], argument: Any) -> Any:
        """Return the function's result, awaited if need be. Raises `DroppedError` or `GivenUp`."""
        try:
            result = self._watched(stage, function, argument)
            if isinstance(result, (bool, CaptureRecord)) or not inspect.isawaitable(result):
                return result
            return self.loop.wait_for(result, self._budget.limits.call_timeout_seconds)
        except (GivenUp, background.ThreadEnded):
            raise
        except _TimedOutError:
            if self.may_replace_thread and self.loop.is_blocked():
                self._stuck_threads += 1
                self.loop.stop()
            raise DroppedError(f"{stage}_timeout") from None
        except BaseException as error:
            # Its text may quote the content.
            raise DroppedError(f"{stage}_error", type(error).__name__) from None

    def give_up(self, timeout: float) -> str | None:
        """Give up the blocking call in progress if it has taken longer than `timeout`, and return its stage."""
        for call in self._calls.copy():
            began, stage = call
            if time.monotonic() - began >= timeout and self._calls.pop(call, False):
                self._stuck_threads += 1
                return stage
        return None

    def _watched(self, stage: str, function: Callable[[Any], Any], argument: Any) -> Any:
        """Call the function where `give_up` can see it. Raises `GivenUp` if it comes back too late."""
        call = (time.monotonic(), stage)
        self._calls[call] = True
        try:
            return function(argument)
        finally:
            # Whoever takes the call out decides its outcome.
            if not self._calls.pop(call, False):
                self._stuck_threads -= 1
                raise GivenUp


class StoreCaller:
    """Calls one store: started once, given time-outs, and never in the way of the log record."""

    def __init__(self, store: CaptureStore, counters: Counters) -> None:
        self.store = store
        self.loop = EventLoop("agent-capture-store")
        self._counters = counters
        self._started = False
        self._timeouts = 0
        self._resting_until = 0.0

    def append(self, record: CaptureRecord, timeout: float) -> bool:
        """Return whether the store has taken the record."""
        if time.monotonic() < self._resting_until:
            self._counters.problem("store_skipped", "after repeated time-outs")
            return False
        if not self._started:
            self._started = self._call(self.store.start, timeout)
        return self._started and self._call(lambda: self.store.append(record), timeout)

    def close(self, timeout: float) -> None:
        if self._started:
            self._started = False
            self._call(self.store.close, timeout)
        self.loop.stop()

    def _call(self, method: Callable[[], Awaitable[None]], timeout: float) -> bool:
        """Await one of the store's methods. Return whether it succeeded, and count a problem if not."""

        async def on_loop() -> None:
            await method()

        try:
            self.loop.wait_for(on_loop(), timeout)
        except _TimedOutError:
            self._counters.problem("store_timeout")
            self._timeouts += 1
            if self._timeouts >= _TIMEOUTS_BEFORE_REST:
                self._resting_until = time.monotonic() + timeout * _REST_IN_TIMEOUTS
            return False
        except background.ThreadEnded:
            raise
        except BaseException as error:
            self._counters.problem("store_error", type(error).__name__)
            return False
        self._timeouts = 0
        return True
