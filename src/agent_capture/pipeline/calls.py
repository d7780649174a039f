"""Calling the team's code, which may be async, may raise and may hang."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from agent_capture.background import inside_capture

if TYPE_CHECKING:
    import asyncio

_PROBE_SECONDS = 0.5


class TimedOutError(Exception):
    """An awaited call took too long, and was cancelled."""


class GivenUpError(Exception):
    """A blocking call came back after the watchdog had closed its books and replaced its thread."""


class Watchdog:
    """Blocking calls run on the worker's own thread, as a hand-over would cost more than most rules do."""

    def __init__(self) -> None:
        self._calls: dict[tuple[float, str, Any], bool] = {}
        self.stuck = 0
        """Threads that were given up and have not come back."""

    def call(self, stage: str, job: Any, function: Callable[[Any], Any], argument: Any) -> Any:
        token = (time.monotonic(), stage, job)
        self._calls[token] = True
        try:
            return function(argument)
        finally:
            # Whoever takes the token decides the outcome.
            if not self._calls.pop(token, False):
                self.stuck -= 1
                raise GivenUpError

    def give_up(self, timeout: float) -> list[tuple[str, Any]]:
        """The stage and job of each call that has taken longer than `timeout`."""
        started_before = time.monotonic() - timeout
        overdue = [
            token for token in self._calls.copy() if token[0] <= started_before and self._calls.pop(token, False)
        ]
        self.stuck += len(overdue)
        return [(stage, job) for _, stage, job in overdue]


class EventLoop:
    """An asyncio loop on a thread of its own. asyncio is imported only once something async is to run."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> asyncio.AbstractEventLoop:
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(self._loop,), name=self._name, daemon=True).start()
        return self._loop

    def stop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)

    def wait_for(self, awaitable: Awaitable[Any], timeout: float) -> Any:
        import asyncio
        import concurrent.futures

        future = asyncio.run_coroutine_threadsafe(_outcome(awaitable), self.start())
        try:
            result, error = future.result(timeout)
        except concurrent.futures.TimeoutError:
            future.cancel()
            raise TimedOutError from None
        if error is not None:
            raise error
        return result

    def is_blocked(self) -> bool:
        """Whether something is holding the loop's thread."""
        answered = threading.Event()
        self.start().call_soon_threadsafe(answered.set)
        return not answered.wait(_PROBE_SECONDS)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    inside_capture.set(True)
    try:
        loop.run_forever()
    finally:
        loop.close()


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    # asyncio would log a late exception with its text, and SystemExit would stop the loop.
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
