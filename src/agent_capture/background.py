"""Threads, locks and waiting that are right under plain threads, gevent, eventlet and fork.

gevent and eventlet run their green threads on one native thread, and may patch the standard library before or after
this module is imported. So each function here asks how things stand at the moment of the call.
"""

from __future__ import annotations

import _thread
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

from agent_capture import lifecycle

inside_capture: ContextVar[bool] = ContextVar("agent_capture.inside_capture", default=False)
"""True on our own threads. An agent that a rule or redactor runs is guarded, but not captured in a loop."""

_FIRST_POLL_SECONDS = 0.001
_LONGEST_POLL_SECONDS = 0.02


class ThreadEnded(BaseException):
    """Ends one of our green threads that a forked child has inherited. Whoever catches everything must let it pass."""


def green_library() -> str | None:
    """`"gevent"` or `"eventlet"`, if one of them has replaced threads."""
    gevent = sys.modules.get("gevent.monkey")
    if gevent is not None and gevent.is_module_patched("threading"):
        return "gevent"
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet is not None and eventlet.is_monkey_patched("thread"):
        return "eventlet"
    return None


def computes_natively() -> bool:
    """Whether long work that touches nothing of the application's should ask for a native thread.

    Under gevent that keeps it from holding up the greenlets. Under eventlet a native thread can hang on a green lock.
    """
    return green_library() == "gevent"


def _unpatched(name: str) -> Any:
    """A member of `_thread`, as it was before any patch."""
    library = green_library()
    if library == "gevent":
        return sys.modules["gevent.monkey"].get_original("_thread", name)
    if library == "eventlet":
        return getattr(sys.modules["eventlet.patcher"].original("_thread"), name)
    return getattr(_thread, name)


class _Hub:
    """The native thread on which the application's green threads run, and ours among them."""

    def __init__(self) -> None:
        self._thread_id = _thread.get_native_id()
        self._green_threads: weakref.WeakSet[Any] = weakref.WeakSet()
        lifecycle.on_fork(self._after_fork)

    def library(self) -> Any:
        """The module `gevent` or `eventlet` if the caller is a green thread of this hub, or else None."""
        name = green_library()
        if name is None or _thread.get_native_id() != self._thread_id:
            return None
        return sys.modules[name]

    def spawn(self, function: Callable[[], None]) -> None:
        """Start a green thread. Unlike `Thread.start`, this does not switch away from a caller that holds a lock."""
        library = self.library()
        spawn = library.spawn_raw if library.__name__ == "gevent" else library.spawn_n
        self._green_threads.add(spawn(function))

    def _after_fork(self) -> None:
        """End our green threads in a forked child. They live on there, with the parent's records and connections."""
        self._thread_id = _thread.get_native_id()
        library = self.library()
        for thread in list(self._green_threads):
            # A green thread is false until it has started, and can then be thrown only its library's own exception.
            exception = (ThreadEnded,) if thread else ()
            if library.__name__ == "gevent":
                library.kill(thread, *exception)
            else:
                library.hubs.get_hub().schedule_call_global(0, thread.throw, *exception)
        self._green_threads.clear()


_hub = _Hub()


def start_thread(name: str, function: Callable[[], None], *, native: bool = False) -> None:
    """Run `function` in the background. Raises `RuntimeError` if no thread can be had.

    Under gevent or eventlet the thread is green, so that it can use the application's connections and locks. Ask for
    a `native` one for work that would hold up every green thread: long computation, an event loop, a gRPC call.
    """

    def run() -> None:
        inside_capture.set(True)
        with suppress(ThreadEnded):
            function()

    library = green_library()
    if library is None:
        threading.Thread(target=run, name=name, daemon=True).start()
        return
    # A process's first hub imports modules under green locks. Two native threads that do so at once can deadlock.
    sys.modules["gevent" if library == "gevent" else "eventlet.hubs"].get_hub()
    if native or _hub.library() is None:
        _unpatched("start_new_thread")(run, ())
    else:
        _hub.spawn(run)


def sleep(seconds: float) -> None:
    """Sleep, and let other green threads run meanwhile."""
    (_hub.library() or time).sleep(seconds)


def is_green() -> bool:
    """Whether the caller is a green thread, which gives the others a turn only when it sleeps."""
    return _hub.library() is not None


def importing() -> AbstractContextManager[object]:
    """Keep green threads from importing at once. Python's own import lock takes them all for one thread."""
    if _hub.library() is None:
        return nullcontext()
    return _green_import_lock()


@functools.cache
def _green_import_lock() -> AbstractContextManager[object]:
    return threading.RLock()


class Lock:
    """A reentrant lock for `with`, which a forked child finds released.

    It is native, so it does not keep green threads from each other: never sleep, log or do I/O while holding it.
    It is reentrant because garbage collection can end a span anywhere.
    """

    # The native lock is held only through its methods. eventlet swaps each one that it can find for a green lock.
    __slots__ = ("__enter__", "__exit__", "__weakref__")
    __enter__: Callable[..., bool]
    __exit__: Callable[..., None]

    def __init__(self) -> None:
        self._renew()
        lifecycle.on_fork(self._renew, first=True)

    def _renew(self) -> None:
        native = _unpatched("RLock")()
        self.__enter__ = native.__enter__
        self.__exit__ = native.__exit__

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let go of the lock for a block, if this thread holds it.

        A signal handler that waits for our threads may have interrupted code of ours that holds it, and they need it.
        """
        depth = 0
        with suppress(RuntimeError):  # This thread does not hold it, or no longer.
            while True:
                self.__exit__(None, None, None)
                depth += 1
        try:
            yield
        finally:
            for _ in range(depth):
                self.__enter__()

    def give_way(self) -> None:
        """Pause if another thread holds the lock. For background work, between two of its pieces.

        Two busy threads that once wait for one lock go on taking turns at each use of it, since each gets it while
        the other has the GIL. That added up to 30 µs to a run. A pause on our side ends it.
        """
        if self.__enter__(False):
            self.__exit__(None, None, None)
        else:
            sleep(_FIRST_POLL_SECONDS)


class Signal:
    """Wakes one waiter, of any kind of thread, and clears itself.

    `threading.Event` cannot join green and native threads, and deadlocks if garbage collection sets it inside `wait`.
    """

    def __init__(self) -> None:
        self._unset = _unpatched("allocate_lock")()
        self._unset.acquire()

    def set(self) -> None:
        if self._unset.locked():
            with suppress(RuntimeError):  # Another thread was first.
                self._unset.release()

    def wait(self, timeout: float = threading.TIMEOUT_MAX) -> bool:
        """Return True once the signal is set, or False after `timeout` seconds."""
        if _hub.library() is None:
            return bool(self._unset.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX)))
        # Blocking on a native lock would stop every green thread.
        deadline = time.monotonic() + timeout
        pause = _FIRST_POLL_SECONDS
        while not self._unset.acquire(False):
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                return False
            sleep(min(pause, remaining))
            pause = min(pause * 2, _LONGEST_POLL_SECONDS)
        return True
