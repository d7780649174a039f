"""Keep a span open for the whole of a call, whichever of Python's four kinds of function is called."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Protocol

from opentelemetry import context

AnyFunction = Callable[..., Any]

# Above the size of a record, so that a stream which is cut here is also cut, and marked, there.
_MAX_STREAM_CHARACTERS = 2 * 1024 * 1024
_MAX_STREAM_ITEMS = 1000


class Operation(Protocol):
    """The span of one call."""

    def start(self) -> context.Context: ...

    def function_to_run(self, function: AnyFunction) -> AnyFunction: ...

    def returned(self, value: Any) -> None: ...

    def end(self, error: BaseException | None) -> None: ...


def traced(function: AnyFunction, operation_for: Callable[..., Operation]) -> AnyFunction:
    """Wrap `function` in one of the same kind. `operation_for` gets each call's arguments, and makes its span."""

    def begin(*args: Any, **kwargs: Any) -> _Call:
        operation = operation_for(*args, **kwargs)
        target = operation.function_to_run(function)
        return _Call(operation, lambda: target(*args, **kwargs))

    # The second candidate is for an object with a `__call__` method.
    for candidate in (function, type(function).__call__):
        if inspect.isasyncgenfunction(candidate):
            return _async_generator_function(begin)
        if inspect.isgeneratorfunction(candidate):
            return _generator_function(begin)
        if inspect.iscoroutinefunction(candidate):
            return _coroutine_function(begin)
    return _plain_function(begin)


def _plain_function(begin: Callable[..., _Call]) -> AnyFunction:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with begin(*args, **kwargs) as call, call.context:
            result = call.run()
            wrap = _WRAPPERS.get(type(result))
            if wrap is None:
                return call.returned(result)
            # The work is yet to be done, as when a plain decorator wraps an async function.
            call.continue_with(result)
            return wrap(lambda: call)()

    return wrapper


def _coroutine_function(begin: Callable[..., _Call]) -> AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with begin(*args, **kwargs) as call, call.context:
            return call.returned(await call.run())

    return wrapper


def _generator_function(begin: Callable[..., _Call]) -> AnyFunction:
    """Return a wrapper that does as `yield from`, written out so that the context can change at each step."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with begin(*args, **kwargs) as call:
            inner = call.run()
            resume, value = inner.send, None
            while True:
                try:
                    with call.context:
                        item = resume(value)
                except StopIteration as stop:
                    return call.returned(stop.value)
                call.yielded(item)
                try:
                    value = yield item
                    resume = inner.send
                except GeneratorExit:
                    with call.context:
                        inner.close()
                    raise
                except BaseException as error:
                    resume, value = inner.throw, error

    return wrapper


def _async_generator_function(begin: Callable[..., _Call]) -> AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with begin(*args, **kwargs) as call:
            inner = call.run()
            resume, value = inner.asend, None
            while True:
                try:
                    with call.context:
                        item = await resume(value)
                except StopAsyncIteration:
                    return
                call.yielded(item)
                try:
                    value = yield item
                    resume = inner.asend
                except GeneratorExit:
                    with call.context:
                        await inner.aclose()
                    raise
                except BaseException as error:
                    resume, value = inner.athrow, error

    return wrapper


_WRAPPERS: dict[type, Callable[[Callable[..., _Call]], AnyFunction]] = {
    CoroutineType: _coroutine_function,
    GeneratorType: _generator_function,
    AsyncGeneratorType: _async_generator_function,
}


class _CallContext:
    """A call's context, current only while its own code runs: a generator's consumer must not inherit it."""

    def __init__(self, current: context.Context) -> None:
        self._context = current

    def __enter__(self) -> None:
        self._token = context.attach(self._context)

    def __exit__(self, *exception: object) -> None:
        # A generator may be suspended inside a span of its own.
        self._context = context.get_current()
        context.detach(self._token)


class _Call:
    """One call of a decorated function. Its span starts at once, and ends with the `with` block."""

    def __init__(self, operation: Operation, run: Callable[[], Any]) -> None:
        self.context = _CallContext(operation.start())
        self.run = run
        self._operation = operation
        self._outlasts_block = False
        self._return_value: Any = None
        self._texts: list[str] = []
        self._characters = 0
        self._items: list[Any] = []

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._outlasts_block:
            self._outlasts_block = False
            return
        result = self._result()
        if result is not None:
            self._operation.returned(result)
        self._operation.end(error)

    def continue_with(self, work: Any) -> None:
        """Keep the span open for a second `with` block, which runs this coroutine or generator."""
        self._outlasts_block = True
        self.run = lambda: work

    def returned(self, value: Any) -> Any:
        self._return_value = value
        return value

    def yielded(self, item: Any) -> None:
        """Keep an item for the call's result, up to the limits."""
        if isinstance(item, str):
            if item and self._characters < _MAX_STREAM_CHARACTERS:
                self._texts.append(item)
                self._characters += len(item)
        elif len(self._items) < _MAX_STREAM_ITEMS:
            self._items.append(item)
        elif len(self._items) == _MAX_STREAM_ITEMS:
            self._items.append("[more items left out]")

    def _result(self) -> Any:
        """Return what the call gave: its return value, else its text chunks joined, else its other items."""
        if self._return_value is not None:
            return self._return_value
        return "".join(self._texts) or self._items or None
