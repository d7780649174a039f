"""The ends of a process: fork, exit and SIGTERM."""

import atexit

# Imported for its exit hook, which has to be registered before ours: a store may need its executors at exit.
import concurrent.futures.thread  # noqa: F401
import os
import signal
import threading
import time
import weakref
from contextlib import suppress
from types import FrameType

from agent_capture.capture.engine import Engine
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
        # SIGTERM's default action skips every exit hook, and uvicorn ends by raising it again.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _after_fork(self) -> None:
        for engine in list(self.engines):
            engine.after_fork()

    def _flush(self) -> None:
        if not wait_for_all([engine.begin_flush() for engine in list(self.engines)], GRACE_SECONDS):
            self._grace_used_until = time.monotonic() + GRACE_SECONDS

    def _finish(self) -> None:
        grace = _LAST_CHANCE_SECONDS if time.monotonic() < self._grace_used_until else GRACE_SECONDS
        wait_for_all([engine.begin_shutdown() for engine in list(self.engines) if not engine.closed], grace)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        # A handler that chains to ours decides by itself whether to end. Process 1 ignores the default action.
        if signal.getsignal(number) != self._on_sigterm or os.getpid() == 1:
            return
        signal.signal(number, signal.SIG_DFL)
        try:
            # On another thread, as the interrupted one may hold a lock that finishing needs.
            finishing = threading.Thread(target=self._finish, name="agent-capture-sigterm", daemon=True)
            finishing.start()
            finishing.join(GRACE_SECONDS + _LAST_CHANCE_SECONDS)
        finally:
            signal.raise_signal(number)


process = Process()
