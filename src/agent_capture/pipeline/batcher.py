"""A queue that is bounded in bytes, and the thread that empties it in batches."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from agent_capture import background
from agent_capture.lifecycle import Wait
from agent_capture.pipeline.budget import Quota

Item = TypeVar("Item")

# With this many items waiting, the thread stops lingering.
_HURRY_ITEMS = 512
# A thread that has spent this long on one batch is not worth waiting for.
_STALLED_SECONDS = 1.0
_ROOM_POLL_SECONDS = 0.002
_TURN_SECONDS = 0.001


class _Call(NamedTuple):
    """A function that waits its turn among the items."""

    function: Callable[[], None]


class Batcher(Generic[Item]):
    """Hands queued items to `handle`, in order, on a thread of its own. An item counts until it has been handled.

    In a forked child the owner must make a new one.

    Args:
        on_error: Is told of an exception from `handle`, and of the items that it was handling.
        quota: Bounds the queue.
        linger: Seconds to wait for more after the first item. Waking a thread costs more than most items do.
        batch_items, batch_bytes: The most that one call of `handle` is given. One item may be larger.
        periodic: Look at the queue after each `linger`, and do not wait for a first item. To wake a thread only so
            that it can linger costs the application's about 300 µs.
        native: See `background.start_thread`.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[list[Item]], None],
        on_error: Callable[[BaseException, list[Item]], None],
        quota: Quota,
        *,
        linger: float,
        batch_bytes: int,
        batch_items: int = 512,
        periodic: bool = False,
        native: Callable[[], bool] = bool,
    ) -> None:
        self.quota = quota
        self.linger = linger
        self.set_sizes(batch_bytes)
        self._is_periodic = periodic
        self._name = name
        self._handle = handle
        self._on_error = on_error
        self._batch_items = batch_items
        self._native = native
        self._queue: deque[tuple[Item | _Call, int]] = deque()
        self._queued_bytes = 0
        self._bytes_in_hand = 0
        self._busy_since: float | None = None
        self._is_hurried = False
        self._turn_ends = 0.0
        self._work = background.Signal()
        self._hurry = background.Signal()
        self._thread: object | None = None
        """Stands for the thread in charge. Any other ends as soon as it sees that."""

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    @property
    def is_idle(self) -> bool:
        """Whether all that was queued has been handled."""
        with self.quota.lock:
            return not self._queue and self._busy_since is None

    def set_sizes(self, batch_bytes: int, hurry_bytes: int | None = None) -> None:
        """Set the size of a batch, and how much may be queued before the thread stops lingering.

        By default that is a batch, or a quarter of the quota. So call this when the quota's limit has changed too.
        """
        self.batch_bytes = batch_bytes
        self._hurry_bytes = min(batch_bytes, self.quota.limit // 4) if hurry_bytes is None else hurry_bytes

    def start(self) -> None:
        """Start the thread, in place of one that is stuck. Raises `RuntimeError` if no thread can be had."""
        self.disown_thread()
        thread = self._thread = object()
        try:
            background.start_thread(self._name, lambda: self._run(thread), native=self._native())
        except RuntimeError:
            self._thread = None
            raise
        if self._queue:
            self.hurry()

    def stop(self) -> list[Item]:
        """End the thread, and return the items that it did not get to."""
        self.disown_thread()
        with self.quota.lock:
            left, self._queue = self._queue, deque()
            self.quota.release(self._queued_bytes)
            self._queued_bytes = 0
        self.hurry()
        return [item for item, _ in left if not isinstance(item, _Call)]

    def disown_thread(self) -> None:
        """Give up the thread and the batch that it has in hand. If it is stuck, it ends when it comes back."""
        with self.quota.lock:
            self._let_go_of_batch()
            self._thread = None

    def put(self, item: Item | _Call, size: int, *, force: bool = False) -> bool:
        """Queue an item without blocking. Returns False if it does not fit, and is not forced in."""
        quota = self.quota
        with quota.lock:
            if quota.held + size > quota.limit and not force:
                return False
            quota.add(size)
            self._queued_bytes += size
            self._queue.append((item, size))
            length = len(self._queue)
        has_enough = length >= _HURRY_ITEMS or self._queued_bytes >= self._hurry_bytes
        # What lingers here takes room from whatever else shares the quota, such as the open runs.
        is_short_of_room = quota.held * 2 >= quota.limit
        if has_enough or is_short_of_room:
            self.hurry()
        elif length == 1:
            self._work.set()
        return True

    def put_when_room(self, item: Item, size: int) -> bool:
        """Queue an item, and wait for room as long as the thread gets on. Never for the application's threads."""
        while not self.put(item, size, force=self.quota.held == 0):
            busy_since = self._busy_since
            is_stalled = busy_since is not None and time.monotonic() - busy_since > _STALLED_SECONDS
            if is_stalled or not self.is_running:
                return False
            self.hurry()
            background.sleep(_ROOM_POLL_SECONDS)
        return True

    def put_back(self, item: Item, size: int) -> None:
        """Queue an item before all others, whatever the limit. It is one that a disowned thread did not get to."""
        with self.quota.lock:
            self.quota.add(size)
            self._queued_bytes += size
            self._queue.appendleft((item, size))

    def call(self, function: Callable[[], None], size: int = 0) -> bool:
        """Call `function` on the thread, after all that is queued. One with a `size` may not fit."""
        queued = self.put(_Call(function), size, force=size == 0)
        self.hurry()
        return queued

    def begin_flush(self) -> Wait:
        """Handle all that is queued without lingering. The result waits for that."""
        done = background.Signal()
        self.call(done.set)
        return done.wait

    def hurry(self) -> None:
        """Have the thread handle what is queued now, without lingering."""
        self._hurry.set()
        self._work.set()

    def take_turns(self) -> None:
        """Let the application run, after each millisecond of work. `handle` may call this between two items.

        An event loop would otherwise wait 5 ms for the GIL at each of its steps, which doubled its p99 latency.
        In a hurry, only green threads get their turn.
        """
        if time.monotonic() < self._turn_ends:
            return
        self._is_hurried = self._is_hurried or self._hurry.wait(0)
        if not self._is_hurried or background.is_green():
            background.sleep(0)
        self._turn_ends = time.monotonic() + _TURN_SECONDS

    def drain_here(self) -> None:
        """Handle what is queued on the caller's thread, where no other can be had."""
        self._drain(None)

    def _run(self, thread: object) -> None:
        while self._thread is thread:
            if not (self._is_periodic and self.linger):
                self._work.wait()
            self._is_hurried = self._hurry.wait(self.linger)
            self._work.wait(0)
            self._drain(thread)

    def _drain(self, thread: object | None) -> None:
        """Handle batches until the queue is empty, or another thread is in charge."""
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        while batch := self._take_next(thread):
            self._handle_batch(batch, thread)
            if self._thread is not thread:
                return
            self.take_turns()
            # With a backlog the thread needs every turn that it can get.
            if len(self._queue) < _HURRY_ITEMS:
                self.quota.lock.give_way()

    def _handle_batch(self, batch: list[Any], thread: object | None) -> None:
        """Handle items, or make one call. An exception goes to `on_error`, unless the thread was disowned."""
        is_call = type(batch[0]) is _Call
        try:
            if is_call:
                batch[0].function()
            else:
                self._handle(batch)
        except background.ThreadEnded:
            raise
        except BaseException as error:
            if self._thread is thread:
                self._on_error(error, [] if is_call else batch)

    def _take_next(self, thread: object | None) -> list[Any]:
        """Let go of the last batch, and return the next: items, or one call. It is empty if the thread is to stop."""
        with self.quota.lock:
            if self._thread is not thread:
                return []
            self._let_go_of_batch()
            queue = self._queue
            if not queue:
                return []
            first, taken = queue.popleft()
            batch = [first]
            while len(batch) < self._batch_items and queue and type(first) is not _Call:
                item, size = queue[0]
                if type(item) is _Call or taken + size > self.batch_bytes:
                    break
                queue.popleft()
                batch.append(item)
                taken += size
            self._queued_bytes -= taken
            self._bytes_in_hand, self._busy_since = taken, time.monotonic()
        return batch

    def _let_go_of_batch(self) -> None:
        self.quota.add(-self._bytes_in_hand)
        self._bytes_in_hand, self._busy_since = 0, None
