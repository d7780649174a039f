"""The one registry of what must happen when the process forks or ends. It keeps nothing alive."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

GRACE_SECONDS = 5.0
"""How long shutdown and exit wait for queued work."""

LAST_CHANCE_SECONDS = 0.2
"""What they still wait when an earlier step has used up the grace."""

Wait = Callable[[float], bool]
"""Waits at most this many seconds for work that has begun. Returns whether it is done."""


def nothing_to_wait_for(timeout: float) -> bool:
    """The `Wait` for work that is already done."""
    return True


def wait_for_all(waits: Iterable[Wait], timeout: float) -> bool:
    """Wait for each in turn, within one time-out for all."""
    deadline = time.monotonic() + timeout
    outcomes = [wait(max(0.0, deadline - time.monotonic())) for wait in waits]
    return all(outcomes)


class _Methods:
    """Bound methods, one for each object, which are forgotten with their objects."""

    def __init__(self) -> None:
        self._functions: weakref.WeakKeyDictionary[object, Callable[[Any], Any]] = weakref.WeakKeyDictionary()

    def add(self, method: Any) -> None:
        self._functions[method.__self__] = method.__func__

    def call_all(self) -> list[Any]:
        # `keyrefs` is a snapshot, so other threads may go on adding.
        owners = [reference() for reference in self._functions.keyrefs()]
        return [self._functions[owner](owner) for owner in owners if owner is not None]


_first_on_fork = _Methods()
_on_fork = _Methods()
_before_exit = _Methods()
_on_exit = _Methods()
_was_forked = False
_grace_left = GRACE_SECONDS


def on_fork(method: Callable[[], None], *, first: bool = False) -> None:
    """Call this bound method in each forked child. Locks come `first`, as the other methods may take them."""
    registry = _first_on_fork if first else _on_fork
    registry.add(method)


def before_exit(method: Callable[[], Wait]) -> None:
    """Call this bound method when the main thread ends, while thread pools still take work."""
    _before_exit.add(method)


def on_exit(method: Callable[[], Wait]) -> None:
    """Call this bound method at exit, and wait for the work that it begins.

    Call it again when a provider has been made: exit hooks run in reverse, and ours must precede the provider's.
    """
    _on_exit.add(method)
    atexit.unregister(finish)
    atexit.register(finish)


def finish() -> None:
    """Do what is due at exit. All of it shares one grace period."""
    global _grace_left
    grace, _grace_left = _grace_left, GRACE_SECONDS
    wait_for_all(_on_exit.call_all(), max(grace, LAST_CHANCE_SECONDS))


def is_child_process() -> bool:
    """Whether this is a forked or pool process, whose normal way to end is `os._exit()`."""
    pools = [sys.modules.get(name) for name in ("multiprocessing.process", "billiard.process")]
    return _was_forked or any(pool.current_process()._parent_pid is not None for pool in pools if pool is not None)


def _main_thread_ended() -> None:
    """Do what is due before thread pools stop, and take the time for it out of the grace period."""
    global _grace_left
    began = time.monotonic()
    wait_for_all(_before_exit.call_all(), GRACE_SECONDS)
    _grace_left = GRACE_SECONDS - (time.monotonic() - began)


def _after_fork() -> None:
    global _was_forked
    _was_forked = True
    _first_on_fork.call_all()
    _on_fork.call_all()


def _register_hooks() -> None:
    # Its exit hook stops the thread pools. Hooks run in reverse, so it has to be registered before ours.
    import concurrent.futures.thread  # noqa: F401

    with suppress(RuntimeError):  # The interpreter is already ending.
        threading._register_atexit(_main_thread_ended)  # type: ignore[attr-defined]
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


_register_hooks()
