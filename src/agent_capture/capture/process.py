"""The ends of a process: fork, exit and SIGTERM."""

import atexit

# Imported for its exit hook, which has to be registered before ours: a store may need its executors at exit.
import concurrent.futures.thread  # noqa: F401
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType


class ProcessHooks:
    def __init__(self, after_fork: Callable[[], None], flush: Callable[[], None], finish: Callable[[], None]) -> None:
        self._after_fork, self._flush, self._finish = after_fork, flush, finish
        self._registered = False

    def register(self) -> None:
        """Call again whenever a provider has been made: exit hooks run in reverse, and ours must precede its."""
        atexit.unregister(self._finish)
        atexit.register(self._finish)
        if self._registered:
            return
        self._registered = True
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        # This hook runs in a `multiprocessing` child too, which skips atexit.
        with suppress(RuntimeError):
            threading._register_atexit(self._flush)  # type: ignore[attr-defined]
        # SIGTERM's default action skips every exit hook, and uvicorn ends by raising it again.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        # A handler that has replaced ours and chains to it decides by itself whether the process ends.
        if signal.getsignal(number) != self._on_sigterm:
            return
        signal.signal(number, signal.SIG_DFL)
        try:
            self._flush()
        finally:
            signal.raise_signal(number)
