"""Keep a span open for the whole of a call, whichever of Python's four kinds of function is called."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Protocol

from opentelemetry import context

# Above the size of a record, so that a stream which is cut here is also cut, and marked, there.
_MAX_STREAM_CHARACTERS = 2 * 1024 * 1024
_MAX_STREAM_ITEMS = 1000
_SUSPENDING: dict[type, Callable[[Any], bool]] = {
    AsyncGeneratorType: inspect.isasyncgenfunction,
    GeneratorType: inspect.isgeneratorfunction,
    CoroutineType: inspect.iscoroutinefunction,
}


class Operation(Protocol):
    def start(self) -> context.Context: ...

    def returned(self, value: Any) -> None: ...

    def end(self, error: BaseException | None) -> None: ...


def scoped(function: Callable[..., Any], operation_for: Callable[..., Operation]) -> Callable[..., Any]:
    """A function of the same kind. `operation_for` gets each call's arguments."""

    def begin(*args: Any, **kwargs: Any) -> _Call:
        return _Call(operation_for(*args, **kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        with begin(*args, **kwargs) as scope, scope.active:
            result = function(*args, **kwargs)
            if type(result) not in _SUSPENDING:
                return scope.returned(result)
            # The work is yet to be done, as when a plain decorator wraps an async function.
            scope.goes_on = True
            return _suspending(type(result), lambda: result, lambda: scope)()

    for kind, makes in _SUSPENDING.items():
        if makes(function) or makes(type(function).__call__):
            return _suspending(kind, function, begin)
    return call


def _suspending(kind: type, function: Callable[..., Any], begin: Callable[..., _Call]) -> Callable[..., Any]:
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with begin(*args, **kwargs) as scope, scope.active:
            return scope.returned(await function(*args, **kwargs))

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with begin(*args, **kwargs) as scope:
            inner = function(*args, **kwargs)
            resume, value = inner.send, None
            while True:
                try:
                    with scope.active:
                        item = resume(value)
                except StopIteration as stop:
                    return scope.returned(stop.value)
                try:
                    resume, value = inner.send, (yield scope.yielded(item))
                except GeneratorExit:
                    with scope.active:
                        inner.close()
                    raise
                except BaseException as error:
                    resume, value = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with begin(*args, **kwargs) as scope:
            inner = function(*args, **kwargs)
            resume, value = inner.asend, None
            while True:
                try:
                    with scope.active:
                        item = await resume(value)
                except StopAsyncIteration:
                    return
                try:
                    resume, value = inner.asend, (yield scope.yielded(item))
                except GeneratorExit:
                    with scope.active:
                        await inner.aclose()
                    raise
                except BaseException as error:
                    resume, value = inner.athrow, error

    return coroutine if kind is CoroutineType else generator if kind is GeneratorType else async_generator


class _Active:
    """The call's context, current only while its own code runs: a generator's consumer must not inherit it."""

    def __init__(self, current: context.Context) -> None:
        self._context = current

    def __enter__(self) -> None:
        self._token = context.attach(self._context)

    def __exit__(self, *exception: object) -> None:
        # A generator may be suspended inside a span of its own.
        self._context = context.get_current()
        context.detach(self._token)


class _Call:
    """One call from start to end, and what it gave: its return value, else its text chunks joined, else its items."""

    def __init__(self, operation: Operation) -> None:
        self.active = _Active(operation.start())
        self.goes_on = False
        """The call outlasts the present `with` block, and ends with the next."""
        self._operation = operation
        self._value: Any = None
        self._texts: list[str] = []
        self._characters = 0
        self._items: list[Any] = []

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.goes_on:
            self.goes_on = False
            return
        value = self._value if self._value is not None else "".join(self._texts) or self._items or None
        if value is not None:
            self._operation.returned(value)
        self._operation.end(error)

    def returned(self, value: Any) -> Any:
        self._value = value
        return value

    def yielded(self, item: Any) -> Any:
        if not isinstance(item, str):
            if len(self._items) <= _MAX_STREAM_ITEMS:
                self._items.append(item if len(self._items) < _MAX_STREAM_ITEMS else "[more items left out]")
        elif item and self._characters < _MAX_STREAM_CHARACTERS:
            self._texts.append(item)
            self._characters += len(item)
        return item
