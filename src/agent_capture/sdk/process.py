"""The ends of a process: fork, exit and SIGTERM."""

import atexit

# Imported for its exit hook, which has to be registered before ours: a store may need its executors at exit.
import concurrent.futures.thread  # noqa: F401
import functools
import os
import signal
import sys
import threading
import time
import weakref
from contextlib import suppress

from agent_capture.sdk.engine import Engine
from agent_capture.sdk.host import GRACE_SECONDS, wait_for_all

# What exit still waits when the flush just before it has used up the grace.
_LAST_CHANCE_SECONDS = 0.1


class Process:
    def __init__(self) -> None:
        self.engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._hooked = False
        self._grace_used_until = 0.0

    def add(self, engine: Engine) -> None:
        """Call again whenever a provider has been made: exit hooks run in reverse, and ours must precede its."""
        self.engines.add(engine)
        atexit.unregister(self._finish)
        atexit.register(self._finish)
        if self._hooked:
            return
        self._hooked = True
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        # This hook runs in a `multiprocessing` child too, which skips atexit.
        with suppress(RuntimeError):
            threading._register_atexit(self._flush)  # type: ignore[attr-defined]
        self._watch_sigterm()

    def _watch_sigterm(self) -> None:
        """uvicorn handles SIGTERM, and then raises it again with the default action, which skips every exit hook.

        A handler of our own would be worse: a process in a long C call would no longer die of the signal.
        """
        raise_signal = signal.raise_signal

        @functools.wraps(raise_signal)
        def finish_and_raise(number: int, /) -> None:
            try:
                # Process 1 ignores the default action, and lives on.
                if number == signal.SIGTERM and signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1:
                    self._finish_aside()
            finally:
                raise_signal(number)

        signal.raise_signal = finish_and_raise

    def watch_pool_worker(self) -> None:
        """Leaving `with Pool()` terminates its workers. Only one that has run an agent gets a handler for that."""
        multiprocessing = sys.modules.get("multiprocessing")
        is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
        on_main_thread = threading.current_thread() is threading.main_thread()
        if is_child and on_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _raise_again)

    def _after_fork(self) -> None:
        if signal.getsignal(signal.SIGTERM) is _raise_again:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for engine in list(self.engines):
            engine.after_fork()

    def _flush(self) -> None:
        if not wait_for_all([engine.begin_flush() for engine in list(self.engines)], GRACE_SECONDS):
            self._grace_used_until = time.monotonic() + GRACE_SECONDS

    def _finish(self) -> None:
        grace = _LAST_CHANCE_SECONDS if time.monotonic() < self._grace_used_until else GRACE_SECONDS
        wait_for_all([engine.begin_shutdown() for engine in list(self.engines) if not engine.closed], grace)

    def _finish_aside(self) -> None:
        """On another thread, as the one that a signal interrupted may hold a lock that finishing needs."""
        finishing = threading.Thread(target=self._finish, name="agent-capture-sigterm", daemon=True)
        finishing.start()
        finishing.join(GRACE_SECONDS + _LAST_CHANCE_SECONDS)


def _raise_again(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


process = Process()
