"""A queue and the thread that empties it in batches."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from agent_capture.background import inside_capture

T = TypeVar("T")

_HURRY_LENGTH = 256


class _Signal:
    """An event that clears itself. `threading.Event` deadlocks if garbage collection ends a span in its `wait`."""

    def __init__(self) -> None:
        self._unset = threading.Lock()
        self._unset.acquire()

    def set(self) -> None:
        if self._unset.locked():
            with suppress(RuntimeError):
                self._unset.release()

    def wait(self, timeout: float = -1) -> None:
        self._unset.acquire(timeout=timeout)


class Pump(Generic[T]):
    """Lingers before each batch, since waking a thread costs more than most items do. Callers bound the queue."""

    def __init__(self, name: str, handle: Callable[[T], None], after_batch: Callable[[], None], linger: float) -> None:
        self._name = name
        self._handle = handle
        self._after_batch = after_batch
        self._linger = linger
        self.queue: deque[T] = deque()
        self._work = _Signal()
        self._hurry = _Signal()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Start the thread. One that is stuck is thereby replaced, and ends when it comes back."""
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()
        if self.queue:
            self.hurry()

    def stop(self) -> list[T]:
        """End the thread, and return what it did not get to."""
        self._thread = None
        left = []
        while (item := self._next()) is not None:
            left.append(item)
        self.hurry()
        return left

    def put(self, item: T) -> None:
        self.queue.append(item)
        self._work.set()
        if len(self.queue) >= _HURRY_LENGTH:
            self.hurry()

    def hurry(self) -> None:
        self._hurry.set()
        self._work.set()

    def _next(self) -> T | None:
        try:
            return self.queue.popleft()
        except IndexError:
            return None

    def _run(self) -> None:
        inside_capture.set(True)
        me = threading.current_thread()
        while self._thread is me:
            self._work.wait()
            self._hurry.wait(self._linger)
            self._work.wait(0)
            while self._thread is me and (item := self._next()) is not None:
                self._handle(item)
                del item
            if self._thread is me:
                self._after_batch()
