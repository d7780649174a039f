"""Lets an exception that a signal handler raises reach the application, through code that keeps all others from it.

A handler runs in the middle of whatever the main thread is doing, and Celery's soft time limit raises an ordinary
`Exception` there. Swallowing that would leave the task running.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import CodeType


def reraise_interrupt(error: BaseException) -> None:
    """Raise `error` again if it came out of a signal handler. Call this wherever an exception is kept from the host."""
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    if any(frame.f_code in handlers for frame, _ in walk_tb(error.__traceback__)):
        raise error


@contextmanager
def suppress_faults() -> Iterator[None]:
    """Suppress any `Exception` that did not come out of a signal handler."""
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)


def _code_of(handler: object) -> CodeType | None:
    """Return the code of a function, a method, a `partial` or a callable object. A built-in handler has none."""
    function = getattr(handler, "func", handler)
    if callable(function) and not hasattr(function, "__code__"):
        function = type(function).__call__
    return getattr(function, "__code__", None)
